//! Folded stacks: `comm;outermost;...;leaf WEIGHT`, sorted.

use super::Subject;
use crate::model::*;
use crate::query::{Cost, Labeller};
use std::io::{self, Write};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Weighting {
    #[default]
    Samples,
    Period,
}

/// A path of names. Stacks that differ only in addresses, or in threads of one name, share it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Step {
    outer: Option<StackId>,
    name: TextId,
}

/// Each distinct stack of names with its cost, outermost first. The first name is the thread's.
struct Folded {
    names: Table<TextId, Text>,
    paths: Table<StackId, Step>,
    costs: HashMap<(TextId, StackId), Cost>,
}

impl Folded {
    fn of(subject: Subject, event: EventId) -> Self {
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
            let steps = labeller.frames(frame.location).iter();
            path_of_stack.push(steps.fold(outer, |outer, label| {
                Some(paths.intern(Step { outer, name: name_of_label[label.index()] }))
            }));
        }
        let threads: Vec<_> =
            tables.threads.iter().map(|(_, thread)| names.intern(field(&thread.name))).collect();
        let mut costs = HashMap::<_, Cost>::default();
        for (cell, cost) in subject.data().cells().filter(|(cell, _)| cell.event == event) {
            let path = path_of_stack[cell.stack.index()].expect("a stack has a frame");
            *costs.entry((threads[cell.thread.index()], path)).or_default() += cost;
        }
        Self { names, paths, costs }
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

pub fn write(subject: Subject, weight: Weighting, out: &mut dyn Write) -> io::Result<()> {
    let Some((event, _)) = subject.main_event() else { return Ok(()) };
    let Folded { names, paths, costs } = Folded::of(subject, event);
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
        (ranks, if weight == Weighting::Samples { cost.samples } else { cost.period })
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
