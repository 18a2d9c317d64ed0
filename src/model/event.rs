//! What a recording says of each of its events.

use super::{Cpu, Text};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Event {
    /// What was measured.
    pub name: Text,
    /// What the user asked for: several names, joined by commas, if they fell back to one clock.
    pub requested: Text,
    pub unit: Unit,
    pub rate: Rate,
    pub system_wide: bool,
    /// The CPUs that have a copy of the event. Empty if that is not known.
    pub cpus: Vec<Cpu>,
    pub scale: Option<Scale>,
    pub topdown: Option<TopdownGroup>,
    /// Whether it is sampled, and has shared its counter, so that its periods have been scaled up.
    pub is_multiplexed: bool,
}

/// What one count of an event stands for, such as a fraction of a joule.
#[derive(Clone, Debug, PartialEq)]
pub struct Scale {
    pub factor: f64,
    pub unit: Text,
}

/// The events that have the same one are, in their order, the operands of a top-down formula.
#[derive(Clone, Debug, PartialEq)]
pub struct TopdownGroup {
    /// The PMU of their kind of core.
    pub core: Text,
    pub formula: Text,
    /// The pipeline's slots in each cycle, where the formula needs them.
    pub width: u32,
}

impl Event {
    /// The name without its modifiers, and the modifiers without those for precision.
    pub fn base_and_modes(&self) -> (&str, String) {
        match self.name.rsplit_once(':') {
            Some((base, marks)) if marks.chars().all(|mark| "ukhpUKHPGSDIWeb".contains(mark)) => {
                (base, marks.replace(['p', 'P'], ""))
            }
            _ => (&self.name, String::new()),
        }
    }

    /// Whether another recording's event measures the same, however precisely.
    pub fn is_like(&self, other: &Self) -> bool {
        let (ours, theirs) = (self.base_and_modes(), other.base_and_modes());
        ours.0.eq_ignore_ascii_case(theirs.0) && ours.1.eq_ignore_ascii_case(&theirs.1)
    }

    /// The kernel takes a while to find the period for a frequency, and till then weights are wild.
    pub fn few_samples_notice(&self, samples: u64) -> Option<String> {
        let is_rough =
            matches!(self.rate, Rate::Hertz(_)) && self.unit == Unit::Events && (1..50).contains(&samples);
        // A hardware event would flood the kernel at a period of 1, if its driver took that at all.
        let base = self.base_and_modes().0;
        let is_software =
            base.contains(':') || ["faults", "switches", "migrations"].iter().any(|end| base.ends_with(end));
        let advice =
            if is_software { "-n 1 takes one for every event" } else { "run for longer, or raise --freq" };
        is_rough.then(|| format!("{} has too few samples for true shares: {advice}", self.name))
    }

    /// A count, in the unit of the event's scale if it has one.
    pub fn in_unit(&self, count: f64) -> f64 {
        self.scale.as_ref().map_or(count, |scale| count * scale.factor)
    }

    /// A count with all its digits, or else in the unit of the event's scale.
    pub fn show(&self, count: u64) -> String {
        self.scale
            .as_ref()
            .map_or(count.to_string(), |scale| format!("{:.3}{}", self.in_unit(count as f64), scale.unit))
    }

    pub fn is_sampled(&self) -> bool {
        !matches!(self.rate, Rate::Counted { .. })
    }

    pub fn has_period(&self) -> bool {
        self.rate != Rate::Unknown
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Unit {
    #[default]
    Events,
    /// Time on a CPU.
    Nanoseconds,
    /// Elapsed time of threads, which may be off the CPU. A sample can stand for many periods.
    WaitingNanoseconds,
}

impl Unit {
    pub fn name(self) -> &'static str {
        match self {
            Self::Events => "events",
            Self::Nanoseconds | Self::WaitingNanoseconds => "nanoseconds",
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Rate {
    /// The recording does not say what a sample stands for, so each weighs 1.
    #[default]
    Unknown,
    Period(u64),
    Hertz(u64),
    /// Not sampled. `cumulative` asks for running totals in printed columns.
    Counted {
        cumulative: bool,
    },
}
