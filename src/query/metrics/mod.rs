//! The ratios that a set of events allows.

#[derive(Clone, Debug, PartialEq)]
pub struct Ratio {
    pub title: &'static str,
    /// Indices into the events.
    pub part: usize,
    pub whole: usize,
    pub is_percent: bool,
}

const PAIRS: [(&str, &str, &str); 8] = [
    ("IPC", "instructions", "cycles"),
    ("BR-MISS", "branch-misses", "branches"),
    ("CACHE-MISS", "cache-misses", "cache-references"),
    ("L1D-MISS", "L1-dcache-load-misses", "L1-dcache-loads"),
    ("L1I-MISS", "L1-icache-load-misses", "L1-icache-loads"),
    ("LLC-MISS", "LLC-load-misses", "LLC-loads"),
    ("DTLB-MISS", "dTLB-load-misses", "dTLB-loads"),
    ("ITLB-MISS", "iTLB-load-misses", "iTLB-loads"),
];

impl Ratio {
    pub fn of(&self, part: f64, whole: f64) -> Option<f64> {
        (whole > 0.0).then(|| part / whole * if self.is_percent { 100.0 } else { 1.0 })
    }
}

/// Two events pair up only if they count in the same modes. `comparable` has any further say.
pub fn ratios<'a>(
    names: impl Iterator<Item = &'a str>,
    comparable: impl Fn(usize, usize) -> bool,
) -> Vec<Ratio> {
    let split = |name: &'a str| {
        name.split_once(':')
            .map_or((name, ""), |(base, modifiers)| (base, modifiers.trim_end_matches(['p', 'P'])))
    };
    let names: Vec<_> = names.map(split).collect();
    let ratio = |(part, &(base, modes)): (usize, &(&str, &str))| {
        let &(title, _, partner) = PAIRS.iter().find(|(_, name, _)| *name == base)?;
        let whole =
            (0..names.len()).find(|&whole| names[whole] == (partner, modes) && comparable(part, whole))?;
        Some(Ratio { title, part, whole, is_percent: title != "IPC" })
    };
    names.iter().enumerate().filter_map(ratio).collect()
}

/// The ratios among a recording's events. Samples are never divided by counts.
pub fn ratios_of(events: &[crate::model::Event]) -> Vec<Ratio> {
    ratios(events.iter().map(|event| &*event.name), |a, b| {
        let (a, b) = (&events[a], &events[b]);
        (a.is_sampled(), a.system_wide, &a.cpus) == (b.is_sampled(), b.system_wide, &b.cpus)
            && a.has_period()
            && b.has_period()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn events_pair_only_within_one_mode() {
        let names = ["cycles:u", "instructions", "instructions:upp", "branch-misses", "branches"];
        let found: Vec<_> = ratios(names.into_iter(), |_, _| true)
            .into_iter()
            .map(|ratio| (ratio.title, ratio.part, ratio.whole))
            .collect();
        assert_eq!(found, [("IPC", 2, 0), ("BR-MISS", 3, 4)]);
    }
}
