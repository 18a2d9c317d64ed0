//! What only the events of waiting time have: idle threads, the callers that wait, and the lengths of waits.

use super::functions::{Functions, stacks_with};
use super::{Data, Label, Labeller, Owner, Query, Question, Span, percent};
use crate::model::*;
use crate::profile::{Profile, Tally, WaitTotals};
use hdrhistogram::Histogram;
use std::collections::BTreeSet;

/// Images and names of the code that waits on a program's behalf. Its caller says more.
const SYSTEM_IMAGES: [&str; 12] = [
    Image::KERNEL,
    "libc.so",
    "libc-",
    "libpthread",
    "librt",
    "ld-",
    "libstdc++",
    "libc++",
    Image::VDSO,
    "libjvm",
    "libjava",
    "libnio",
];
const SYSTEM_NAMES: [&str; 13] = [
    "std::",
    "<std::",
    "<&std::",
    "core::",
    "<core::",
    "__",
    "runtime.",
    "syscall.",
    "sync.",
    "internal/",
    "java.",
    "jdk.",
    "sun.",
];

/// The share of its time that an idle thread may take to start and to exit.
const IDLE_SLACK: f64 = 0.01;

/// How many threads are left out, as they were blocked throughout. By their reason, rarest first.
pub type IdleThreads = Vec<(Option<Reason>, usize)>;

#[derive(Clone, Debug, Default)]
pub struct Waiting {
    pub idle_threads: IdleThreads,
    /// Of the waits under the function that is opened.
    pub lengths: Option<WaitLengths>,
    /// In the processes view.
    pub states: HashMap<Owner, StateTimes>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct WaitLengths {
    pub count: u64,
    pub median: u64,
    pub p99: u64,
    pub longest: u64,
    /// What ended them, by its share of their time, largest first.
    pub wakers: Vec<Wakers>,
}

/// The threads of one name that ended waits.
#[derive(Clone, Debug, PartialEq)]
pub struct Wakers {
    pub name: Text,
    pub tids: Vec<Tid>,
    pub share: f64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct StateTimes {
    /// By `StateKind`.
    pub by_kind: [u64; 3],
    /// The part of the runnable time that is due to a CPU limit.
    pub throttled: u64,
}

pub(super) fn is_asked(profile: &Profile, query: &Query) -> bool {
    profile
        .about()
        .events
        .get(query.pmc.event.index())
        .is_some_and(|event| event.unit == Unit::WaitingNanoseconds)
}

/// One thread, in the time that is shown.
#[derive(Default)]
struct Life {
    time: f64,
    awake: f64,
    reason: Option<Reason>,
    ended: WaitTotals,
}

impl Life {
    /// Whether one wait fills its time: one that goes on, or one from its start to its exit.
    fn is_idle(&self) -> bool {
        let slack = IDLE_SLACK * self.time;
        self.awake <= slack
            && (self.ended.sum as f64 <= slack || (self.ended.longest as f64 - self.time).abs() <= slack)
    }
}

/// Takes out the threads that were blocked throughout, unless no other is left.
pub(super) fn fold_idle(profile: &Profile, tally: &mut Tally, event: EventId) -> IdleThreads {
    let tables = profile.tables();
    let key = |thread| (tables.process_of(thread).lifetime, tables.threads[thread].tid);
    let mut lives = HashMap::<_, Life>::default();
    for (cell, cost) in
        tally.costs.iter().map(|&(id, cost)| (profile.cell(id), cost)).filter(|(cell, _)| cell.event == event)
    {
        let life = lives.entry(key(cell.thread)).or_default();
        let state = ThreadState::of_stack(cell.stack, tables);
        let is_blocked = state.kind() == StateKind::Blocked;
        life.reason = state.reason().filter(|_| cost.period as f64 > life.time).or(life.reason);
        life.time += cost.period as f64;
        life.awake += if is_blocked { 0.0 } else { cost.period as f64 };
    }
    for (&(_, thread), &ended) in tally.counters.waits.iter().filter(|((of, _), _)| *of == event) {
        lives.entry(key(thread)).and_modify(|life| life.ended += ended);
    }
    let threads = lives.len();
    lives.retain(|_, life| life.is_idle());
    if lives.len() == threads {
        return Vec::new();
    }
    tally.costs.retain(|&(id, _)| {
        profile.cell(id).event != event || !lives.contains_key(&key(profile.cell(id).thread))
    });
    let mut counts = HashMap::<_, usize>::default();
    lives.values().for_each(|life| *counts.entry(life.reason).or_default() += 1);
    let mut counts = Vec::from_iter(counts);
    counts.sort_by_key(|&(reason, count)| (count, reason.map(|reason| reason as u8)));
    counts
}

impl Waiting {
    pub(super) fn of(data: Data, query: &Query, idle_threads: IdleThreads) -> Self {
        let mut waiting = Self { idle_threads, ..Self::default() };
        match &query.question {
            Question::Neighbours(label) => waiting.lengths = lengths(data, query, label),
            Question::Processes { threads_of, .. } => {
                waiting.states = states(data, query, threads_of.is_some())
            }
            _ => {}
        }
        waiting
    }
}

fn states(data: Data, query: &Query, by_thread: bool) -> HashMap<Owner, StateTimes> {
    let (tables, mut states) = (data.tables(), HashMap::<_, StateTimes>::default());
    for (_, cell, cost) in data.selected(query) {
        let mut owner = Owner::of_process(tables.process_of(cell.thread));
        if by_thread {
            (owner.tid, owner.name) =
                (Some(tables.threads[cell.thread].tid), tables.threads[cell.thread].name.clone());
        }
        let (state, times) = (ThreadState::of_stack(cell.stack, tables), states.entry(owner).or_default());
        let add = |time: &mut u64| *time = time.saturating_add(cost.period);
        add(&mut times.by_kind[state.kind() as usize]);
        if state == ThreadState::Throttled {
            add(&mut times.throttled);
        }
    }
    states
}

/// Of the waits that ended in the shown time, as far as the history has it.
fn lengths(data: Data, query: &Query, label: &Label) -> Option<WaitLengths> {
    let (profile, Tally { from, to, .. }) = (data.profile, data.tally);
    let intervals = match &query.span {
        Span::Intervals(range) => range.clone(),
        _ => profile.interval_at(*from)..=profile.interval_at(Time(to.0.saturating_sub(1))),
    };
    let (has_label, keeps) = (
        stacks_with(data.tables(), query.naming, |other| other == label),
        query.narrowing.test(data.tables(), query.naming),
    );
    let (mut histogram, mut longest) =
        (Histogram::<u64>::new(2).expect("two digits are within the limit"), 0);
    let (mut wakers, mut whole) = (HashMap::<&Text, (BTreeSet<Tid>, f64)>::default(), 0.0);
    for (id, EndedWaits { count, nanos, waker }) in
        profile.slices(&intervals).flat_map(|slice| slice.ended_waits())
    {
        let cell = profile.cell(id);
        if query.pmc.has(cell.event, cell.cpu) && keeps(cell) && has_label[cell.stack.index()] {
            _ = histogram.record_n(nanos, count.into());
            longest = longest.max(nanos);
            let time = nanos as f64 * f64::from(count);
            whole += time;
            if let Some(Thread { name, tid, .. }) = waker.map(|id| &data.tables().threads[id]) {
                let (tids, sum) = wakers.entry(name).or_default();
                tids.extend(tid.known().map(Tid));
                *sum += time;
            }
        }
    }
    let [median, p99] =
        [0.5, 0.99].map(|at| histogram.median_equivalent(histogram.value_at_quantile(at)).min(longest));
    let mut wakers = Vec::from_iter(wakers.into_iter().map(|(name, (tids, time))| Wakers {
        name: name.clone(),
        tids: tids.into_iter().collect(),
        share: 100.0 * time / whole.max(1.0),
    }));
    wakers.sort_by(|a, b| b.share.total_cmp(&a.share).then_with(|| a.name.cmp(&b.name)));
    (!histogram.is_empty()).then(|| WaitLengths { count: histogram.len(), median, p99, longest, wakers })
}

fn is_system(label: &Label) -> bool {
    label.kind == ImageKind::Marker
        || SYSTEM_IMAGES.iter().any(|start| label.image.starts_with(start))
        || SYSTEM_NAMES.iter().any(|start| label.name.starts_with(start))
}

/// Where a table of self cost charges a stack. A wait goes to the innermost code of the program's own.
pub fn charged_location(stack: StackId, tables: &Tables, labeller: &mut Labeller) -> LocationId {
    let mut shown = labeller.shown(stack).peekable();
    let leaf = shown.next().expect("a stack has a frame");
    if ThreadState::of_stack(stack, tables) == ThreadState::Running {
        return leaf;
    }
    let caller = shown.peek().copied();
    let is_own = |&location: &LocationId| {
        let function = labeller.frames(location)[0];
        !is_system(&labeller.labels()[function])
    };
    shown.find(is_own).or(caller).unwrap_or(leaf)
}

/// Gives the row of each waiting state, as its callers, the innermost functions of the program's own.
pub(super) fn name_callers(functions: &mut Functions, data: Data, query: &Query) {
    let (tables, mut labeller) = (data.tables(), Labeller::new(data.tables(), query.naming));
    let (mut by_stack, mut whole) = (HashMap::<_, u64>::default(), 0u64);
    for (_, cell, cost) in data.selected(query) {
        let sum = by_stack.entry(cell.stack).or_default();
        (*sum, whole) = (sum.saturating_add(cost.period), whole.saturating_add(cost.period));
    }
    let mut callers = HashMap::<ThreadState, HashMap<Text, u64>>::default();
    for (stack, period) in by_stack {
        let state = ThreadState::of_stack(stack, tables);
        if state != ThreadState::Running {
            let location = charged_location(stack, tables, &mut labeller);
            let frames = labeller.frames(location).to_vec();
            let caller = frames.iter().rfind(|&&id| !is_system(&labeller.labels()[id])).unwrap_or(&frames[0]);
            let sum =
                callers.entry(state).or_default().entry(labeller.labels()[*caller].name.clone()).or_default();
            *sum = sum.saturating_add(period);
        }
    }
    for row in &mut functions.rows {
        let Some(callers) = callers.remove(&ThreadState::of_frame(row.label.kind, &row.label.name)) else {
            continue;
        };
        row.has_several_callers = callers.len() > 1;
        row.callers = callers.into_iter().map(|(name, period)| (name, percent(period, whole))).collect();
        row.callers.sort_by(|a, b| b.1.total_cmp(&a.1).then_with(|| a.0.cmp(&b.0)));
        row.callers.truncate(row.callers.partition_point(|(_, share)| *share >= query.threshold).max(1));
    }
}
