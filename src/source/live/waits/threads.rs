//! The accounts of all the threads whose waits are measured, and the records that they give.

use super::account::{Account, Limits, Piece};
use super::{cpu_limit::CpuLimits, probe::Prober, reason};
use crate::model::*;
use crate::procfs;
use crate::source::live::bpf::{TracedWait, WaitTracer};
use crate::source::live::perf::Item;
use crate::source::live::plan::{Plan, Scope};
use crate::source::live::tasks::{RootThread, TargetTree, targets};
use std::ops::Range;

/// Runnable time is put down to a CPU limit that held the cgroup back for this part of it.
const THROTTLED_PART: f64 = 0.5;

pub struct Threads {
    accounts: HashMap<Tid, Account>,
    /// Those that are not in a wait that has been looked at and passed on.
    awake: HashSet<Tid>,
    scope: Scope,
    tree: TargetTree,
    events: Vec<EventId>,
    pub limits: Limits,
    pub prober: Prober,
    captures_seen: u64,
    cpu_limits: CpuLimits,
    /// Pieces for the next batch, with whether they are their thread's last.
    finished: Vec<(Task, Cpu, Vec<Piece>, bool)>,
    tracer: Option<WaitTracer>,
    /// We cannot look at our own thread.
    own: Pid,
}

/// The threads that may be there before any record names them.
pub fn candidates(plan: &Plan, scope: Scope, roots: &[RootThread]) -> Vec<Task> {
    let pids = match scope {
        Scope::System => procfs::pids(),
        Scope::Own => targets::owned_by(plan.access.uid),
        Scope::Targets { .. } => return roots.iter().map(|root| root.task).collect(),
    };
    pids.into_iter()
        .flat_map(|pid| procfs::threads(pid).into_iter().map(move |tid| Task { pid, tid }))
        .collect()
}

impl Threads {
    pub fn new(
        events: Vec<EventId>,
        scope: Scope,
        roots: &[RootThread],
        limits: Limits,
        tracer: Option<WaitTracer>,
        captures: Captures,
    ) -> Self {
        Self {
            accounts: HashMap::default(),
            awake: HashSet::default(),
            scope,
            tree: TargetTree::new(roots, true),
            events,
            limits,
            prober: Prober::new(captures),
            captures_seen: 0,
            cpu_limits: CpuLimits::default(),
            finished: Vec::new(),
            tracer,
            own: procfs::own_pid(),
        }
    }

    pub fn len(&self) -> usize {
        self.accounts.len()
    }

    pub fn is_traced(&self) -> bool {
        self.tracer.is_some()
    }

    fn trace(&mut self, task: Task, since: Nanos) {
        if let Some(tracer) = self.tracer.as_mut().filter(|_| task.pid != self.own) {
            tracer.follow(task.tid, since, self.limits.period);
        }
    }

    fn wants(&self, task: Task) -> bool {
        let is_in_scope =
            !matches!(self.scope, Scope::Targets { .. }) || self.tree.has(task.tid, self.scope.extent());
        task.tid.0 > 0 && task.pid != self.own && is_in_scope
    }

    fn begin(&mut self, account: Account) {
        self.awake.insert(account.task.tid);
        self.accounts.insert(account.task.tid, account);
    }

    fn end(&mut self, tid: Tid, at: Nanos) {
        self.awake.remove(&tid);
        if let Some(mut account) = self.accounts.remove(&tid) {
            self.finished.push((
                account.task,
                account.cpu,
                account.settle(at, self.limits, None, true),
                true,
            ));
        }
    }

    /// Takes up a thread in the state that it has now.
    pub fn find(&mut self, task: Task, since: Nanos) {
        // A held command is not wanted yet, but must be traced before it starts.
        self.trace(task, since);
        let found = self.wants(task).then(|| procfs::scheduling(task.tid)).flatten();
        if let Some((state, cpu)) = found.filter(|(state, _)| !b"ZX".contains(state)) {
            self.begin(Account::found(
                task,
                cpu,
                state != b'R' && !self.is_traced(),
                since,
                self.limits.period,
            ));
        }
    }

    /// After lost records, any thread may be in another state than we think.
    pub fn find_again(&mut self, at: Nanos) {
        for task in Vec::from_iter(self.accounts.values().map(|account| account.task)) {
            self.end(task.tid, at);
            self.find(task, at);
        }
    }

    pub fn switch(&mut self, at: Nanos, cpu: Cpu, task: Task, switch: Switch) {
        let Some(account) = self.accounts.get_mut(&task.tid) else {
            // One of the user's processes that inherited nothing, such as a new login.
            return if self.scope == Scope::Own {
                self.find(task, at)
            };
        };
        if account.is_asleep() {
            self.awake.insert(task.tid);
        }
        match switch {
            Switch::In => account.switch_in(at, cpu, self.limits),
            Switch::Out { is_preempted } => account.switch_out(at, is_preempted),
        }
    }

    pub fn take_traced(&mut self, cpu: Cpu, task: Task, wait: TracedWait) {
        if let Some(account) = self.accounts.get_mut(&task.tid) {
            self.awake.insert(task.tid);
            account.take_traced(cpu, reason::of_traced(&wait), wait);
        }
    }

    pub fn track(&mut self, at: Nanos, cpu: Cpu, record: &RawKind) {
        self.tree.observe(at, record);
        match *record {
            RawKind::Fork { child, .. } if self.wants(child) && !self.accounts.contains_key(&child.tid) => {
                // Its maker may not have been traced yet.
                self.trace(child, at);
                let period = self.limits.period;
                self.begin(match self.tracer {
                    Some(_) => Account::found(child, cpu, false, at, period),
                    None => Account::forked(child, cpu, at, period),
                })
            }
            // A held command starts here. So does a thread that takes the id of its main thread.
            RawKind::Exec { task, .. } if self.wants(task) && !self.accounts.contains_key(&task.tid) => {
                let others = self.accounts.values().filter(|account| account.task.pid == task.pid);
                for tid in Vec::from_iter(others.map(|account| account.task.tid)) {
                    self.end(tid, at);
                }
                let mut account = Account::found(task, cpu, false, at, self.limits.period);
                account.switch_in(at, cpu, self.limits);
                self.begin(account);
            }
            RawKind::Exit(task) => self.end(task.tid, at),
            _ => {}
        }
    }

    pub fn look(&mut self) {
        for tid in &self.awake {
            if let Some(account) = self.accounts.get_mut(tid) {
                let task = account.task;
                account.look(|| self.prober.look(task));
            }
        }
    }

    /// The threads of an interpreter that has just been recognised were seen without its frames.
    fn look_again_at_interpreters(&mut self, now: Nanos) {
        let pids = self.prober.captures.added(&mut self.captures_seen);
        let accounts = (!pids.is_empty()).then(|| self.accounts.values_mut()).into_iter().flatten();
        for account in accounts.filter(|account| account.is_asleep() && pids.contains(&account.task.pid)) {
            let task = account.task;
            let began = self.tracer.as_ref().map(|tracer| tracer.ongoing(task.tid).map(|wait| wait.began));
            let sighting = self.prober.look(task);
            if began.is_none_or(|began| began.is_some_and(|began| began < now)) {
                account.replace_sighting(sighting, now);
            }
        }
    }

    /// The records of a window of time, dated no later than `last`. Sleepers give theirs only if `takes_all`.
    pub fn settle(
        &mut self,
        window: &Range<Nanos>,
        last: Nanos,
        takes_all: bool,
        is_last: bool,
    ) -> Vec<Item> {
        self.look_again_at_interpreters(window.end);
        let tids: Vec<_> = if takes_all {
            self.accounts.keys().copied().collect()
        } else {
            self.awake.iter().copied().collect()
        };
        let (now, length) = (window.end, (window.end - window.start).0.max(1) as f64);
        let limits = if self.is_traced() { Limits { sure: 0, ..self.limits } } else { self.limits };
        for tid in tids {
            let Some(account) = self.accounts.get_mut(&tid) else { continue };
            if let Some(tracer) = self.tracer.as_ref().filter(|_| !account.is_asleep())
                && let Some(wait) = tracer.ongoing(tid).filter(|wait| wait.long_from <= now)
            {
                let task = account.task;
                let look = || self.prober.look(task).filter(|_| tracer.ongoing(tid) == Some(wait));
                account.take_ongoing(wait.began, wait.is_preempted, now, look);
            }
            account
                .check_for_stop(|| procfs::scheduling(tid).is_some_and(|(state, _)| b"Tt".contains(&state)));
            let run_delay =
                (account.has_run() && self.tracer.is_none()).then(|| procfs::run_delay(tid)).flatten();
            let mut pieces = account.settle(now, limits, run_delay, is_last);
            let is_runnable = |piece: &&mut Piece| piece.state == ThreadState::Runnable;
            let runnable: u64 = pieces.iter_mut().filter(is_runnable).map(|piece| piece.nanos).sum();
            let least_share = THROTTLED_PART * runnable as f64 / length;
            if runnable > 0 && self.cpu_limits.throttled_share(account.task.pid, now) >= least_share {
                pieces.iter_mut().filter(is_runnable).for_each(|piece| piece.state = ThreadState::Throttled);
            }
            if account.is_asleep() {
                self.awake.remove(&tid);
            }
            self.finished.push((account.task, account.cpu, pieces, is_last));
        }
        let mut items = Vec::new();
        for (task, cpu, pieces, is_last) in self.finished.drain(..) {
            for Piece { at, state, nanos: period, wake_delay, ended, waker, stack } in pieces {
                for (&event, stack) in self.events.iter().zip(std::iter::repeat_n(stack, self.events.len())) {
                    let waker = waker.clone();
                    let wait =
                        RawWait { event, cpu, task, state, period, wake_delay, ended, waker, stack, is_last };
                    items.push(Item::new(at.min(last).max(window.start), RawKind::Wait(wait.into())));
                }
            }
        }
        items.sort_by_key(|item| item.nanos);
        items
    }
}
