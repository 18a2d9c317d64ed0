//! Moves a record from one recording into another, which counts time and lifetimes in its own way.

use super::*;

impl Record {
    pub fn map_times(&mut self, map: impl Fn(Time) -> Time) {
        let time = match self {
            Self::Define(Definition::Resident(_, reading)) => &mut reading.time,
            Self::Define(Definition::Gap(gap)) => return *gap = map(gap.start)..map(gap.end),
            Self::Fact(Fact::Sample(sample)) => &mut sample.time,
            Self::Fact(Fact::Count(count)) => &mut count.time,
            Self::Fact(Fact::Loss(loss)) => &mut loss.time,
            Self::Fact(Fact::Change(change)) => &mut change.time,
            Self::Fact(Fact::Progress(time) | Fact::Began(time)) => time,
            Self::Restart | Self::Meta(_) | Self::Define(_) | Self::Fact(Fact::Placement(_)) => return,
        };
        *time = map(*time);
    }

    /// The kernel's stays as it is.
    pub fn map_lifetimes(&mut self, map: impl Fn(Lifetime) -> Lifetime) {
        let change = |lifetime: &mut Lifetime| {
            if *lifetime != Lifetime::NONE {
                *lifetime = map(*lifetime);
            }
        };
        match self {
            Self::Define(Definition::Process(process)) => change(&mut process.lifetime),
            Self::Define(Definition::Details(lifetime, _) | Definition::Resident(lifetime, _)) => {
                change(lifetime)
            }
            Self::Fact(Fact::Placement(placement)) => change(&mut placement.lifetime),
            Self::Fact(Fact::Change(own)) => {
                change(&mut own.lifetime);
                if let ChangeKind::Executed { previous: Some(previous), .. } = &mut own.kind {
                    change(previous);
                }
            }
            _ => {}
        }
    }

    pub fn event_mut(&mut self) -> Option<&mut EventId> {
        match self {
            Self::Meta(Meta::Event(id, _)) => Some(id),
            Self::Fact(Fact::Sample(sample)) => Some(&mut sample.event),
            Self::Fact(Fact::Count(count)) => Some(&mut count.event),
            Self::Fact(Fact::Loss(loss)) => Some(&mut loss.event),
            _ => None,
        }
    }
}
