//! The samples that the user is looking at: what a filter, a search and an opened function leave.

use super::functions::stacks_with;
use super::members::searched;
use super::{Label, Naming, Narrowing, Owner, Pmc, ProcessList, Query, Question};
use crate::model::*;
use crate::profile::{Cost, Profile, Slice};

#[derive(Clone, Debug, PartialEq)]
enum Subject {
    Function(Label),
    Functions(String),
    Process(Owner),
    Processes(String),
}

/// All that a query's focus depends on.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Focus {
    pmc: Pmc,
    naming: Naming,
    narrowing: Narrowing,
    subject: Option<Subject>,
}

/// By cell: whether its samples are in focus.
pub(super) struct FocusedCells(Vec<bool>);

impl Focus {
    pub fn of(query: &Query) -> Self {
        let search = query.is_search().then(|| query.search.clone());
        let subject = match &query.question {
            Question::Neighbours(label) | Question::Annotation(label) => {
                Some(Subject::Function(label.clone()))
            }
            Question::Processes { threads_of: Some(owner), .. } => Some(Subject::Process(owner.clone())),
            Question::Processes { list: ProcessList::MembersOf(group), .. } if search.is_none() => {
                Some(Subject::Process(group.clone()))
            }
            Question::Processes { .. } => search.map(Subject::Processes),
            _ => search.map(Subject::Functions),
        };
        Self { pmc: query.pmc, naming: query.naming, narrowing: query.narrowing.clone(), subject }
    }

    /// Whether it leaves out some of the PMC's samples.
    pub fn is_narrow(&self) -> bool {
        self.subject.is_some() || self.narrowing != Narrowing::default()
    }

    pub fn cells(&self, profile: &Profile, query: &Query) -> FocusedCells {
        let (tables, keeps) = (profile.tables(), self.narrowing.test(profile.tables(), self.naming));
        let by_thread = |test: &dyn Fn(ThreadId) -> bool| {
            Some(Vec::from_iter(tables.threads.iter().map(|(id, _)| test(id))))
        };
        let (stacks, threads) = match &self.subject {
            Some(Subject::Function(wanted)) => {
                (Some(stacks_with(tables, self.naming, |label| label == wanted)), None)
            }
            Some(Subject::Functions(_)) => (
                Some(stacks_with(tables, self.naming, |label| query.matches(&[&label.name, &label.image]))),
                None,
            ),
            Some(Subject::Process(owner)) => (None, by_thread(&|thread| owner.owns(thread, tables))),
            Some(Subject::Processes(_)) => {
                let matches = |process: &Process| {
                    query.matches(&[&process.pid.to_string()])
                        || query.matches(&searched(
                            &process.name,
                            tables.cmdline_of(process),
                            process.cgroup.as_ref(),
                        ))
                };
                let found = Vec::from_iter(tables.processes.iter().map(|(_, process)| matches(process)));
                (None, by_thread(&|thread| found[tables.threads[thread].process.index()]))
            }
            None => (None, None),
        };
        let is_in_focus = |cell| {
            keeps(cell)
                && self.pmc.has(cell.event, cell.cpu)
                && stacks.as_ref().is_none_or(|kept| kept[cell.stack.index()])
                && threads.as_ref().is_none_or(|kept| kept[cell.thread.index()])
        };
        FocusedCells(profile.cells().map(is_in_focus).collect())
    }
}

impl FocusedCells {
    pub fn samples<'a>(&'a self, slice: &'a Slice) -> impl Iterator<Item = (CellId, Cost)> {
        slice.costs().filter(|(cell, _)| self.has(*cell))
    }

    fn has(&self, cell: CellId) -> bool {
        self.0.get(cell.index()).is_some_and(|&has| has)
    }

    pub fn period(&self, slice: &Slice) -> u64 {
        // Without a branch, which could not be predicted.
        slice.costs().fold(0, |sum, (cell, cost)| sum.saturating_add(cost.period * u64::from(self.has(cell))))
    }
}
