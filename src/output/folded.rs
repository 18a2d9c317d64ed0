//! Folded stacks: `comm;outermost;...;leaf WEIGHT`, sorted.

use super::{Subject, Weighting, miscount_notice};
use crate::model::*;
use crate::query::{Cost, Labeller};
use std::io::{self, Write};

/// A path of names. Stacks that differ only in addresses, or in threads of one name, share it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Step {
    outer: Option<StackId>,
    name: TextId,
}

/// Each distinct stack of names with its cost, outermost first. The first name is the thread's.
#[derive(Default)]
pub struct Folded {
    names: Table<TextId, Text>,
    paths: Table<StackId, Step>,
    costs: HashMap<(TextId, StackId), Cost>,
}

impl Folded {
    pub fn of(subject: Subject) -> Self {
        let Some((event, _)) = subject.main_event() else { return Self::default() };
        let tables = subject.profile.tables();
        let mut labeller = Labeller::new(tables, subject.naming);
        let (mut names, mut paths) = (Table::default(), Table::default());
        let mut name_of_label: Vec<TextId> = Vec::new();
        let mut path_of_stack: Vec<Option<StackId>> = Vec::with_capacity(tables.stacks.len());
        for (_, frame) in tables.stacks.iter() {
            labeller.frames(frame.location);
            let new = (name_of_label.len()..labeller.labels().len())
                .map(|new| &labeller.labels()[LabelId::at(new)]);
            name_of_label.extend(new.map(|label| names.intern(field(&label.name))));
            let outer = frame.caller.and_then(|caller| path_of_stack[caller.index()]);
            let is_shown = outer.is_none() || labeller.is_shown(frame.location);
            let steps = labeller.frames(frame.location).iter().filter(|_| is_shown);
            path_of_stack.push(steps.fold(outer, |outer, label| {
                Some(paths.intern(Step { outer, name: name_of_label[label.index()] }))
            }));
        }
        let threads: Vec<_> =
            tables.threads.iter().map(|(_, thread)| names.intern(field(&thread.name))).collect();
        let mut costs = HashMap::<_, Cost>::default();
        for (cell, cost) in subject.cells(event) {
            let path = path_of_stack[cell.stack.index()].expect("a stack has a frame");
            *costs.entry((threads[cell.thread.index()], path)).or_default() += cost;
        }
        Self { names, paths, costs }
    }

    pub fn miscount_notice(&self, event: &Event) -> Option<String> {
        miscount_notice(event, self.costs.iter().map(|(line, &cost)| (line, cost)))
    }
}

/// A semicolon would split a name such as `[u8; 2]` into two frames.
fn field(name: &Text) -> Text {
    match &**name {
        "" => "[unknown]".into(),
        text if text.contains(';') => text.replace(';', ":").into(),
        _ => name.clone(),
    }
}

pub fn write(folded: Folded, weighting: Weighting, out: &mut dyn Write) -> io::Result<()> {
    let Folded { names, paths, costs } = folded;
    // Sorting by rank spares comparing, and holding, the text of every line.
    let mut sorted: Vec<_> = names.iter().collect();
    sorted.sort_unstable_by_key(|&(_, name)| name);
    let mut rank = vec![0u32; sorted.len()];
    (0..).zip(&sorted).for_each(|(place, (id, _))| rank[id.index()] = place);
    let line = |((thread, path), cost): ((TextId, StackId), Cost)| {
        let steps = std::iter::successors(Some(paths[path]), |step| Some(paths[step.outer?]));
        let mut ranks: Vec<_> =
            steps.map(|step| step.name).chain([thread]).map(|name| rank[name.index()]).collect();
        ranks.reverse();
        (ranks, weighting.of(cost))
    };
    let mut lines: Vec<_> = costs.into_iter().map(line).collect();
    lines.sort_unstable();
    let mut text = Vec::new();
    for (ranks, weight) in lines {
        text.clear();
        for rank in ranks {
            text.extend(sorted[rank as usize].1.as_bytes());
            text.push(b';');
        }
        text.pop();
        writeln!(text, " {weight}")?;
        out.write_all(&text)?;
    }
    Ok(())
}
