//! `pmctop summary`: for each event, the names of the processes that had most of it.

use super::Subject;
use crate::model::*;
use crate::query::Cost;
use std::cmp::Reverse;
use std::io::{self, Write};

#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    /// So many rows, of events or time.
    Top(usize),
    /// Every row, of samples.
    Full,
}

fn name(tables: &Tables, thread: ThreadId, by_thread: bool) -> &Text {
    if by_thread { &tables.threads[thread].name } else { &tables.process_of(thread).name }
}

/// Of the full form, which counts samples.
pub fn miscount_notices(subject: Subject, by_thread: bool) -> Vec<String> {
    subject.miscount_notices(|cell| name(subject.profile.tables(), cell.thread, by_thread))
}

pub fn write(subject: Subject, form: Form, by_thread: bool, out: &mut dyn Write) -> io::Result<()> {
    let tables = subject.profile.tables();
    for (id, event) in subject.events() {
        let mut costs = HashMap::<&Text, Cost>::default();
        for (cell, cost) in subject.cells(id) {
            *costs.entry(name(tables, cell.thread, by_thread)).or_default() += cost;
        }
        let total: Cost = costs.values().copied().sum();
        let value = |cost: Cost| Reverse(if form == Form::Full { cost.samples } else { cost.period });
        let mut rows: Vec<_> = costs.into_iter().map(|(name, cost)| (value(cost), name)).collect();
        rows.sort_unstable();
        let indent = match form {
            Form::Top(most) => {
                rows.truncate(most);
                writeln!(out, "{}:", event.name)?;
                "\t"
            }
            Form::Full => {
                let mean_period = total.period.checked_div(total.samples).filter(|_| event.has_period());
                writeln!(out, "idx: {} name: {} rate: {}", id.index(), event.name, mean_period.unwrap_or(0))?;
                ""
            }
        };
        rows.iter().try_for_each(|(Reverse(value), name)| writeln!(out, "{indent}{name}: {value}"))?;
    }
    Ok(())
}
