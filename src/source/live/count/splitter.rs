//! Turns the running values of counters into what was gained: in all, and by each thread.

use super::exits::Exits;
use crate::model::*;
use crate::source::live::perf::{Descriptor, Moment, ReadCause, Report, Values};
use crate::source::live::plan::{Method, Plan, Scope};
use crate::source::live::request::Counted;
use crate::source::live::tasks::{EXIT_GRACE, Extent, TargetTree};
use std::collections::BTreeMap;

/// A thread's counters report a moment after the record of its exit.
const GRACE: Nanos = Nanos::from_millis(100);

const LOST: &str = "some records of counters were lost, so threads' counts may be too low";

type Gains = BTreeMap<(EventId, Cpu), Reading>;
type Emit<'a> = &'a mut dyn FnMut(RawKind);

#[derive(Clone, Copy)]
struct Rule {
    counted: Counted,
    extent: Extent,
    is_system_wide: bool,
    /// Its counters count more than the targets, so its total is that of their parts.
    is_filtered: bool,
}

/// The counters that were opened on one thread with one extent.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct RootCounters {
    root: Task,
    extent: Extent,
}

#[derive(Default)]
struct Account {
    /// Its own part of each inherited counter, so far.
    parts: HashMap<u64, Reading>,
    unemitted: Gains,
    /// Since it last came onto a CPU.
    stay: Gains,
    /// Whether it may have counted much more than we know. Its parts are then emitted as incomplete.
    lags: bool,
    /// How many incomplete parts no later one has made up for.
    incomplete_parts: BTreeMap<(EventId, Cpu), i64>,
    /// It has exited, and owes a report to these counters.
    owes_report_to: Vec<RootCounters>,
    reported: Vec<u64>,
    exited: Option<Nanos>,
}

#[derive(Default)]
struct Balance {
    total: Reading,
    /// How much of it has been dealt out.
    dealt: Reading,
    /// Whether thread readings are missing since then.
    has_gap: bool,
}

#[derive(Default)]
pub struct ThreadSplitter {
    rules: HashMap<EventId, Rule>,
    splits: bool,
    sees_switches: bool,
    expects_last_part: bool,
    /// The roots whose counters hold an unknown part of some descendant's count.
    incomplete_roots: HashSet<RootCounters>,
    balances: HashMap<(Cpu, u64), Balance>,
    accounts: HashMap<Task, Account>,
    /// Since the last reading that was due: by the counters, and by the threads that were emitted.
    gained: Gains,
    emitted: Gains,
    /// The latest times by which a thread's part is scaled, so that parts add up to the whole.
    coverage: Gains,
    /// A thread has lost its ids by the time it last leaves its CPU.
    last_exit: HashMap<Cpu, Task>,
    exits: Option<Exits>,
    has_lost: bool,
    is_closed: bool,
}

impl ThreadSplitter {
    pub fn new(plan: &Plan) -> Self {
        let rules = plan.counted().map(|(id, event, counted)| {
            let is_system_wide = event.scope == Scope::System;
            let is_filtered = !is_system_wide && plan.counts_cpus(event);
            (id, Rule { counted, extent: event.scope.extent(), is_system_wide, is_filtered })
        });
        Self {
            rules: rules.collect(),
            splits: plan.method != Method::Unsplit,
            sees_switches: plan.sees_switches,
            expects_last_part: plan.features.reports_exits || plan.method == Method::Filtered,
            exits: plan.counted().any(|(_, _, counted)| counted.at_exit).then(Exits::default),
            ..Self::default()
        }
    }

    /// Must see each record before it is passed on, since a thread's name may change with it.
    pub fn observe(
        &mut self,
        nanos: Nanos,
        record: &RawKind,
        cpu: Option<Cpu>,
        tree: &TargetTree,
        emit: Emit,
    ) {
        match *record {
            _ if !self.splits => return,
            RawKind::Fork { child, .. } => {
                self.emit_thread(child, emit);
                self.accounts.remove(&child);
            }
            RawKind::Exec { task, .. } => {
                self.emit_thread(task, emit);
                // Another thread than the main one takes the main one's id when it executes.
                if self.accounts.get(&task).is_some_and(|account| account.exited.is_some()) {
                    let survivor =
                        self.accounts.iter().find(|(other, at)| other.pid == task.pid && at.exited.is_none());
                    let account = survivor
                        .map(|(&survivor, _)| survivor)
                        .and_then(|survivor| self.accounts.remove(&survivor));
                    self.accounts.insert(task, account.unwrap_or_default());
                }
            }
            RawKind::Exit(task) => {
                let account = self.accounts.entry(task).or_default();
                account.exited = Some(nanos);
                let inherited =
                    |extent| Some(RootCounters { root: tree.inherited_from(task.tid, extent)?, extent });
                account.owes_report_to = Extent::ALL.into_iter().filter_map(inherited).collect();
                account.lags |= !self.expects_last_part && !account.owes_report_to.is_empty();
                self.last_exit.extend(cpu.map(|cpu| (cpu, task)));
                // Its counts follow its exit, which is only noted of a process that is known by then.
                let covers = |rule: &Rule| rule.is_system_wide || tree.has(task.tid, rule.extent);
                let event = self.rules.iter().filter(|(_, rule)| covers(rule)).map(|(&event, _)| event).min();
                if let Some(key) = event.zip(cpu).filter(|_| task.tid == task.pid.main_thread()) {
                    emit(self.count(task, key, Occasion::Interval, Reading::default()));
                }
            }
            _ => {}
        }
        if let Some(exits) = &mut self.exits {
            exits.observe(nanos, record, emit);
        }
    }

    pub fn take(&mut self, nanos: Nanos, report: Report, tree: &TargetTree, emit: Emit) {
        match report {
            _ if self.is_closed => {}
            Report::ThreadReading { task, cause, values } => {
                values.into_iter().for_each(|value| self.thread_reading(task, cause, value, tree, emit));
            }
            Report::Totals(moment, values) => self.totals(nanos, moment, &values, tree, emit),
            Report::Lost(cpu) => {
                self.balances.iter_mut().for_each(|((on, _), balance)| balance.has_gap |= *on == cpu);
                if !std::mem::replace(&mut self.has_lost, true) {
                    emit(notice(LOST));
                }
            }
        }
    }

    fn thread_reading(
        &mut self,
        task: Task,
        cause: ReadCause,
        value: (Descriptor, Reading),
        tree: &TargetTree,
        emit: Emit,
    ) {
        let (descriptor @ Descriptor { id, event, cpu, root }, reading) = value;
        let task =
            if task.tid == Tid::UNKNOWN { self.last_exit.get(&cpu).copied().unwrap_or(task) } else { task };
        let (rule, balance) = (self.rules[&event], self.balances.entry((cpu, id)).or_default());
        let before = match root {
            Some(_) => *self.accounts.entry(task).or_default().parts.entry(id).or_default(),
            None => balance.dealt,
        };
        let gain = match cause {
            ReadCause::Overflow => reading,
            _ => reading.since(&before),
        };
        balance.dealt += gain;
        let is_anyones = root.is_none() && std::mem::take(&mut balance.has_gap);
        if is_anyones || task.tid == Tid::UNKNOWN || rule.is_filtered && !tree.has(task.tid, rule.extent) {
            return;
        }
        let lags = cause == ReadCause::Overflow || cause == ReadCause::Clock && !self.sees_switches;
        let account = self.charge(task, descriptor, gain);
        account.lags = lags;
        if cause == ReadCause::Exit {
            account.reported.push(id);
        }
        if cause == ReadCause::Switch
            && let Some(stay) = self.accounts.get_mut(&task).and_then(|at| at.stay.remove(&(event, cpu)))
        {
            emit(self.count(task, (event, cpu), Occasion::TimeSlice, stay));
        }
    }

    fn charge(
        &mut self,
        task: Task,
        Descriptor { id, event, cpu, root }: Descriptor,
        gain: Reading,
    ) -> &mut Account {
        let account = self.accounts.entry(task).or_default();
        *account.unemitted.entry((event, cpu)).or_default() += gain;
        if root.is_some() {
            *account.parts.entry(id).or_default() += gain;
        }
        if self.rules[&event].counted.time_slices && task.pid != Pid(0) {
            *account.stay.entry((event, cpu)).or_default() += gain;
        }
        account
    }

    /// A thread's part with the coverage of the whole counter. A part that is known only from
    /// samples has no times, and takes its share of the counter's.
    fn covered(&self, key: (EventId, Cpu), part: Reading) -> Reading {
        let whole = self.coverage.get(&key).copied().unwrap_or_default();
        let running = match part.running {
            0 if part.value > 0 && whole.value > 0 => {
                let share = (u128::from(whole.running) * u128::from(part.value)).div_ceil(whole.value.into());
                share.try_into().unwrap_or(u64::MAX)
            }
            running => running,
        };
        Reading::new(part.value, Reading { value: running, ..whole }.scaled().unwrap_or(running), running)
    }

    fn count(&self, task: Task, key: (EventId, Cpu), occasion: Occasion, part: Reading) -> RawKind {
        RawKind::Count {
            event: key.0,
            cpu: key.1,
            task: Some(task),
            occasion,
            reading: self.covered(key, part),
        }
    }

    fn emit_thread(&mut self, task: Task, emit: Emit) {
        let Some(account) = self.accounts.get_mut(&task) else { return };
        let last_stay =
            if account.exited.is_some() { std::mem::take(&mut account.stay) } else { Gains::new() };
        let (unemitted, lags) = (std::mem::take(&mut account.unemitted), account.lags);
        let completed = if lags { BTreeMap::new() } else { std::mem::take(&mut account.incomplete_parts) };
        for &key in unemitted.keys().filter(|_| lags) {
            *account.incomplete_parts.entry(key).or_default() += 1;
        }
        let interval = |(event, cpu), reading| RawKind::Count {
            event,
            cpu,
            task: Some(task),
            occasion: Occasion::Interval,
            reading,
        };
        for (key, parts) in completed {
            emit(interval(key, Reading { incomplete: -parts, ..Reading::default() }));
        }
        for (key, part) in unemitted {
            let reading = self.covered(key, part);
            *self.emitted.entry(key).or_default() += reading;
            if let Some(exits) = self.exits.as_mut().filter(|_| self.rules[&key.0].counted.at_exit) {
                exits.add(task.pid, key.0, reading);
            }
            if part.value > 0 || part.running > 0 || lags {
                emit(interval(key, Reading { incomplete: lags.into(), ..reading }));
            }
        }
        last_stay.into_iter().for_each(|(key, stay)| emit(self.count(task, key, Occasion::TimeSlice, stay)));
    }

    fn totals(&mut self, nanos: Nanos, moment: Moment, values: &Values, tree: &TargetTree, emit: Emit) {
        let settled_to = if moment == Moment::Last { Nanos::MAX } else { nanos - GRACE };
        let shared = |extent| {
            tree.roots_with_descendants(extent, settled_to)
                .into_iter()
                .map(move |root| RootCounters { root, extent })
        };
        let with_descendants: HashSet<_> = Extent::ALL.into_iter().flat_map(shared).collect();
        self.note_missing_exit_reports(settled_to, values, emit);
        let mut incomplete = HashSet::default();
        for &(descriptor @ Descriptor { id, event, cpu, root }, reading) in values {
            let balance = self.balances.entry((cpu, id)).or_default();
            *self.gained.entry((event, cpu)).or_default() += reading.since(&balance.total);
            balance.total = reading;
            let Some(root) = root.filter(|_| self.splits && !self.has_lost) else { continue };
            // Once its descendants have all reported, the rest of a counter is its root's own.
            let rest = Reading { enabled: 0, ..reading.since(&balance.dealt) };
            let counters = RootCounters { root, extent: self.rules[&event].extent };
            if with_descendants.contains(&counters) {
                incomplete.insert(root.pid);
            } else if rest != Reading::default() && !self.incomplete_roots.contains(&counters) {
                balance.dealt += rest;
                self.charge(root, descriptor, rest).lags = false;
            }
        }
        self.coverage.extend(self.gained.iter().filter(|(_, gain)| gain.running > 0));
        let is_due = |account: &Account| moment != Moment::Between || account.exited.is_some();
        let mut tasks: Vec<_> =
            self.accounts.iter().filter(|(_, at)| is_due(at)).map(|(&task, _)| task).collect();
        tasks.sort_by_key(|task| (task.pid, task.tid));
        tasks.into_iter().for_each(|task| self.emit_thread(task, emit));
        self.accounts.retain(|_, account| match account.exited {
            Some(exited) => nanos < exited + EXIT_GRACE,
            None => !(account.parts.is_empty() && account.unemitted.is_empty() && account.stay.is_empty()),
        });
        self.is_closed = moment == Moment::Last;
        if let Some(exits) = &mut self.exits {
            exits.settle(|pid, ended| ended <= settled_to && !incomplete.contains(&pid), emit);
            for pid in exits.unsettled().filter(|_| self.is_closed) {
                emit(notice(&format!("process {pid} has no exact count at exit, as its children still run")));
            }
        }
        if moment != Moment::Between {
            self.emit_totals(emit);
        }
    }

    /// A report can find its ring full, or no ring. What it held is then in no known thread.
    fn note_missing_exit_reports(&mut self, settled_to: Nanos, values: &Values, emit: Emit) {
        let mut counters = HashMap::<_, Vec<_>>::default();
        for (Descriptor { id, event, root, .. }, _) in values {
            if let Some(root) = *root {
                counters
                    .entry(RootCounters { root, extent: self.rules[event].extent })
                    .or_default()
                    .push(*id);
            }
        }
        let settled =
            self.accounts.values_mut().filter(|at| at.exited.is_some_and(|time| time <= settled_to));
        for account in settled {
            for owed in std::mem::take(&mut account.owes_report_to) {
                let Some(ids) = counters.get(&owed) else { continue };
                if ids.iter().any(|id| !account.reported.contains(id))
                    && self.incomplete_roots.insert(owed)
                    && self.expects_last_part
                {
                    emit(notice(LOST));
                }
            }
        }
    }

    fn emit_totals(&mut self, emit: Emit) {
        let emitted = std::mem::take(&mut self.emitted);
        for ((event, cpu), gain) in std::mem::take(&mut self.gained) {
            let is_of_parts = self.rules[&event].is_filtered && (gain.running > 0 || !gain.is_multiplexed());
            let reading =
                if is_of_parts { emitted.get(&(event, cpu)).copied().unwrap_or_default() } else { gain };
            emit(RawKind::Count { event, cpu, task: None, occasion: Occasion::Interval, reading });
        }
    }
}

fn notice(text: &str) -> RawKind {
    NoticeKind::Counts.notice(text).into()
}

#[cfg(test)]
mod tests;
