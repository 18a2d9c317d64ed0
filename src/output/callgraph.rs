//! pmcstat's `-G`: under each sampled function, the tree of its callers.

use super::{Subject, name_or_address};
use crate::model::*;
use crate::query::{Labeller, Leaves, Trie, percent};
use std::cmp::Reverse;
use std::io::{self, Write};

#[derive(PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Entry {
    name: Text,
    path: Text,
    /// Distinguishes functions of one name.
    label: LabelId,
}

/// `depth` is the most frames shown of a stack.
pub fn write(subject: Subject, merge: bool, depth: usize, out: &mut dyn Write) -> io::Result<()> {
    let tables = subject.profile.tables();
    let mut labeller = Labeller::new(tables, subject.naming);
    let mut entries = Table::<TextId, Entry>::default();
    let mut known = HashMap::default();
    for pmc in subject.pmcs(merge).into_iter().rev() {
        let mut trie = Trie::default();
        for (stack, cost) in subject.stacks(pmc) {
            let mut path = Vec::new();
            for location in labeller.shown(stack).take(depth) {
                path.extend(labeller.frames(location).iter().rev().map(|&label| (location, label)));
            }
            if subject.naming.leaves != Leaves::Functions {
                path[0].1 = labeller.leaf(path[0].0);
            }
            let entry = |(location, id)| {
                *known.entry((location, id)).or_insert_with(|| {
                    let label = &labeller.labels()[id];
                    let name = name_or_address(label, tables, location);
                    entries.intern(Entry { name, path: label.path.clone(), label: id })
                })
            };
            trie.add(path.into_iter().take(depth).map(entry), cost);
        }
        if trie.total().samples > 0 {
            writeln!(out, "@ {} [{} samples]", subject.about().event(pmc.event).name, trie.total().samples)?;
            section(&trie, &entries, out)?;
        }
    }
    Ok(())
}

fn section(trie: &Trie<TextId>, entries: &Table<TextId, Entry>, out: &mut dyn Write) -> io::Result<()> {
    let mut previous = None;
    for step in trie.walk(|entry, cost| (Reverse(cost), &entries[entry])) {
        let (Entry { name, path, .. }, depth) = (&entries[step.key], step.depth);
        if depth == 0 {
            previous = None;
            writeln!(out)?;
        }
        let share = if step.cost == step.parent_cost {
            "100.0".to_owned()
        } else {
            format!("{:05.2}", percent(step.cost.period, step.parent_cost.period).min(99.99))
        };
        let count = format!(" [{}] ", step.cost.samples);
        write!(out, "{0:depth$}{share}% {count:12}{0:depth$}{name}", "")?;
        if previous.replace(path) != Some(path) && !path.is_empty() {
            write!(out, " @ {path}")?;
        }
        writeln!(out)?;
    }
    writeln!(out)
}
