//! One thread's elapsed time, from its switches and from the looks at it while it is blocked.
//!
//! A long wait is sure to be looked at, and gets its own length. Short ones share their total.

use super::short_waits::{Share, ShortWaits};
use crate::model::*;
use crate::source::live::bpf::TracedWait;

/// A wait so many times as long as a sure one, and still missed, is no part of the short ones.
const MISSED_FACTOR: u64 = 4;

#[derive(Clone)]
pub struct Sighting {
    pub state: ThreadState,
    pub dump: Option<Box<StackDump>>,
    /// It holds only if the thread had not run by then.
    pub until: Nanos,
}

struct Wait {
    began: Nanos,
    sighting: Option<Sighting>,
    looks: u64,
    /// Once a part of it has been passed on: its state, and whether it had a stack.
    passed_on: Option<(ThreadState, bool)>,
}

enum Phase {
    Running,
    /// It was runnable when we came. Its first switch shows whether it had a CPU.
    Unsure,
    Runnable,
    Blocked(Wait),
}

/// Some time in one state, with one stack.
#[derive(Debug, PartialEq)]
pub struct Piece {
    pub at: Nanos,
    pub state: ThreadState,
    pub nanos: u64,
    pub wake_delay: u64,
    pub ended: EndedWaits,
    pub waker: Option<Waker>,
    pub stack: WaitStack,
}

#[derive(Clone, Copy)]
pub struct Limits {
    pub period: u64,
    /// A wait of this length is sure to be looked at.
    pub sure: u64,
}

pub struct Account {
    pub task: Task,
    pub cpu: Cpu,
    phase: Phase,
    born: Nanos,
    /// The time before this is accounted for.
    since: Nanos,
    ran: u64,
    /// Runnable time that is in no piece yet, and all that has ended in a switch.
    runnable: u64,
    all_runnable: u64,
    /// What the kernel's run delay would be without the wake-ups whose delay is yet to be passed on.
    explained_delay: Option<i64>,
    short: ShortWaits,
    /// Whether a traced wait is being passed on while it lasts.
    has_ongoing: bool,
    pieces: Vec<Piece>,
    /// What rounding to periods has left over: of the time in the pieces' states, and of their wake delays.
    remainders: [u64; 2],
}

impl Wait {
    fn new(began: Nanos) -> Self {
        Self { began, sighting: None, looks: 0, passed_on: None }
    }
}

impl Piece {
    fn new(at: Nanos, state: ThreadState, nanos: u64, stack: WaitStack) -> Self {
        Self { at, state, nanos, wake_delay: 0, ended: EndedWaits::default(), waker: None, stack }
    }

    /// It is dated by the look, since the mappings of that moment fit its stack.
    fn of_sighting(sighting: Sighting, nanos: u64, lasts: bool) -> Self {
        let stack = sighting.dump.map_or(WaitStack::Unseen, |dump| WaitStack::New { dump, lasts });
        Self::new(sighting.until, sighting.state, nanos, stack)
    }

    fn continued(at: Nanos, (state, has_stack): (ThreadState, bool), nanos: u64) -> Self {
        Self::new(at, state, nanos, if has_stack { WaitStack::Same } else { WaitStack::Unseen })
    }

    fn unseen(at: Nanos, nanos: u64) -> Self {
        Self::continued(at, (ThreadState::BlockedUnseen, false), nanos)
    }

    fn ending(self, count: u64, nanos: u64) -> Self {
        Self { ended: EndedWaits::new(count.try_into().unwrap_or(u32::MAX), nanos), ..self }
    }
}

impl Account {
    fn new(task: Task, cpu: Cpu, phase: Phase, since: Nanos, period: u64) -> Self {
        Self {
            task,
            cpu,
            phase,
            born: since,
            since,
            ran: 0,
            runnable: 0,
            all_runnable: 0,
            explained_delay: None,
            short: ShortWaits::default(),
            has_ongoing: false,
            pieces: Vec::new(),
            remainders: [period / 2; 2],
        }
    }

    /// Of a thread that was there before we came.
    pub fn found(task: Task, cpu: Cpu, is_blocked: bool, since: Nanos, period: u64) -> Self {
        Self::new(
            task,
            cpu,
            if is_blocked { Phase::Blocked(Wait::new(since)) } else { Phase::Unsure },
            since,
            period,
        )
    }

    pub fn forked(task: Task, cpu: Cpu, since: Nanos, period: u64) -> Self {
        Self { explained_delay: Some(0), ..Self::new(task, cpu, Phase::Runnable, since, period) }
    }

    fn advance(&mut self, to: Nanos) -> u64 {
        let to = to.max(self.since);
        (to - std::mem::replace(&mut self.since, to)).0
    }

    /// A second record of one switch changes nothing.
    pub fn switch_out(&mut self, at: Nanos, is_preempted: bool) {
        if matches!(self.phase, Phase::Running | Phase::Unsure) {
            self.ran += self.advance(at);
            self.phase = if is_preempted { Phase::Runnable } else { Phase::Blocked(Wait::new(self.since)) };
        }
    }

    pub fn switch_in(&mut self, at: Nanos, cpu: Cpu, limits: Limits) {
        self.cpu = cpu;
        match std::mem::replace(&mut self.phase, Phase::Running) {
            Phase::Running => {}
            Phase::Unsure | Phase::Runnable => {
                self.charge_runnable(at, limits.period);
                self.explained_delay = self.explained_delay.map(|delay| delay + self.all_runnable as i64);
                self.all_runnable = 0;
            }
            Phase::Blocked(wait) => self.end_wait(wait, at, limits.sure),
        }
    }

    fn charge_runnable(&mut self, at: Nanos, least: u64) {
        let nanos = self.advance(at);
        (self.runnable, self.all_runnable) = (self.runnable + nanos, self.all_runnable + nanos);
        if self.runnable >= least {
            let nanos = std::mem::take(&mut self.runnable);
            self.pieces.push(Piece::new(at, ThreadState::Runnable, nanos, WaitStack::LastRunning));
        }
    }

    fn end_wait(&mut self, wait: Wait, at: Nanos, sure: u64) {
        let (nanos, length) = (self.advance(at), (at - wait.began).0);
        let piece = match (wait.passed_on, wait.sighting.filter(|sighting| sighting.until <= at)) {
            (Some(known), _) => Piece::continued(at, known, nanos),
            (None, Some(sighting)) if length >= sure => Piece::of_sighting(sighting, nanos, false),
            (None, None) if length >= MISSED_FACTOR * sure => Piece::unseen(at, nanos),
            (None, sighting) => return self.short.add(nanos, length, sighting, wait.looks),
        };
        self.pieces.push(piece.ending(1, length));
    }

    /// Takes up a traced wait that goes on at `now`. Its end is the next thing to be heard of the thread.
    pub fn take_ongoing(
        &mut self,
        began: Nanos,
        is_preempted: bool,
        now: Nanos,
        look: impl FnOnce() -> Option<Sighting>,
    ) {
        if self.has_ongoing {
            return;
        }
        self.phase = match if is_preempted { None } else { look() } {
            Some(sighting) => Phase::Blocked(Wait {
                sighting: Some(Sighting { until: now, ..sighting }),
                ..Wait::new(began)
            }),
            None if is_preempted => Phase::Runnable,
            None => return,
        };
        (self.since, self.has_ongoing) = (began.max(self.born), true);
    }

    /// Takes a wait that the BPF program has sampled, less the part that was passed on while it lasted.
    pub fn take_traced(&mut self, cpu: Cpu, state: ThreadState, wait: TracedWait) {
        let TracedWait { began, woken, ended, weight, waker, dump, .. } = wait;
        let from = if std::mem::take(&mut self.has_ongoing) { self.since } else { began.max(self.born) };
        let (blocked, delay, length) =
            ((woken - from).0, (ended - woken.max(from)).0, (ended - began).0.max(1));
        let times = weight.map_or(1.0, |weight| weight as f64 / length as f64);
        let scaled = |amount: u64| (amount as f64 * times).round() as u64;
        let mut piece = match std::mem::replace(&mut self.phase, Phase::Running) {
            Phase::Blocked(Wait { passed_on: Some(known), .. }) => Piece::continued(ended, known, 0),
            _ => Piece::of_sighting(Sighting { state, dump, until: ended }, 0, false),
        };
        if piece.state == ThreadState::Runnable {
            piece.nanos = scaled(blocked + delay);
        } else {
            piece = Piece { nanos: scaled(blocked), wake_delay: scaled(delay), waker, ..piece }
                .ending(scaled(1), length);
        }
        self.cpu = cpu;
        self.pieces.push(piece);
    }

    /// Counts a look, and takes it unless an earlier one has seen this wait.
    pub fn look(&mut self, take: impl FnOnce() -> Option<Sighting>) {
        if let Phase::Blocked(wait @ Wait { passed_on: None, .. }) = &mut self.phase {
            wait.sighting = wait.sighting.take().or_else(take);
            wait.looks += u64::from(wait.sighting.is_some());
        }
    }

    /// Gives the rest of a wait that goes on another stack.
    pub fn replace_sighting(&mut self, sighting: Option<Sighting>, now: Nanos) {
        if let (Phase::Blocked(Wait { passed_on: Some((state, has_stack)), .. }), Some(sighting)) =
            (&mut self.phase, sighting)
        {
            *has_stack = sighting.dump.is_some();
            self.pieces.push(Piece::of_sighting(Sighting { state: *state, until: now, ..sighting }, 0, true));
        }
    }

    /// A stopped thread still seems to be in the call that the signal interrupted. To ask is too dear for every look.
    pub fn check_for_stop(&mut self, is_stopped: impl FnOnce() -> bool) {
        if let Phase::Blocked(Wait { sighting: Some(sighting), .. }) = &mut self.phase
            && is_stopped()
        {
            sighting.state = ThreadState::Blocked(Reason::Other);
        }
    }

    /// Whether it is in a wait that needs no further look.
    pub fn is_asleep(&self) -> bool {
        matches!(self.phase, Phase::Blocked(Wait { passed_on: Some(_), .. }))
    }

    pub fn has_run(&self) -> bool {
        self.ran > 0
    }

    /// The time since the last call, in whole periods. Every switch up to `now` must be known. `run_delay` is the
    /// kernel's total of the thread's waits for a CPU. Unless `is_last`, what may yet get a stack is held back.
    pub fn settle(
        &mut self,
        now: Nanos,
        limits: Limits,
        run_delay: Option<u64>,
        is_last: bool,
    ) -> Vec<Piece> {
        self.charge_phase(now, limits, is_last);
        self.share_short_waits(now, limits, is_last);
        let mut pieces = std::mem::take(&mut self.pieces);
        if let Some(delay) = run_delay {
            self.move_wake_delays(&mut pieces, delay as i64);
        }
        for piece in &mut pieces {
            for (nanos, remainder) in
                [&mut piece.nanos, &mut piece.wake_delay].into_iter().zip(&mut self.remainders)
            {
                let total = *nanos + *remainder;
                (*nanos, *remainder) = (total - total % limits.period, total % limits.period);
            }
        }
        let ran = std::mem::take(&mut self.ran);
        pieces.extend(
            (ran > 0 || is_last).then(|| Piece::new(now, ThreadState::Running, ran, WaitStack::Unseen)),
        );
        pieces
    }

    fn charge_phase(&mut self, now: Nanos, limits: Limits, is_last: bool) {
        let (nanos, sure) = ((now - self.since).0, if is_last { 0 } else { limits.sure });
        let piece = match &mut self.phase {
            Phase::Running | Phase::Unsure => return self.ran += self.advance(now),
            Phase::Runnable => return self.charge_runnable(now, if is_last { 1 } else { limits.period }),
            Phase::Blocked(Wait { passed_on: Some(known), .. }) => Piece::continued(now, *known, nanos),
            Phase::Blocked(wait) => {
                match wait.sighting.take_if(|sighting| nanos >= sure && sighting.until <= now) {
                    Some(sighting) => {
                        wait.passed_on = Some((sighting.state, sighting.dump.is_some()));
                        Piece::of_sighting(sighting, nanos, true)
                    }
                    None if is_last => Piece::unseen(now, nanos),
                    None => return,
                }
            }
        };
        self.advance(now);
        self.pieces.push(piece);
    }

    fn share_short_waits(&mut self, now: Nanos, limits: Limits, is_last: bool) {
        let most_held = if is_last { 0 } else { MISSED_FACTOR * limits.sure };
        for Share { sighting, nanos, count, length } in self.short.share(now, most_held) {
            let piece = sighting
                .map_or(Piece::unseen(now, nanos), |sighting| Piece::of_sighting(sighting, nanos, false));
            self.pieces.push(piece.ending(count, length));
        }
    }

    /// No record says when a thread was woken. So the delay that preemption does not explain is shared
    /// equally among the waits that ended.
    fn move_wake_delays(&mut self, pieces: &mut [Piece], run_delay: i64) {
        let explained = self.explained_delay.get_or_insert(run_delay);
        let unexplained = (run_delay - *explained).max(0);
        *explained += unexplained;
        let wakes: u64 = pieces.iter().map(|piece| u64::from(piece.ended.count)).sum();
        for piece in pieces.iter_mut().filter(|piece| piece.ended.count > 0) {
            let part = unexplained as f64 * f64::from(piece.ended.count) / wakes as f64;
            piece.wake_delay = piece.nanos.min(part as u64);
            piece.nanos -= piece.wake_delay;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: u64 = 1_000_000;
    const LIMITS: Limits = Limits { period: MS, sure: 5 * MS };

    fn account() -> Account {
        let mut account = Account::forked(Task { pid: Pid(7), tid: Tid(7) }, Cpu(0), Nanos(0), MS);
        account.switch_in(Nanos(0), Cpu(0), LIMITS);
        account
    }

    fn look(account: &mut Account, reason: Reason, until: u64) {
        let dump = StackDump::new(Architecture::X86_64, Address(1), Registers::default(), None);
        account.look(|| {
            Some(Sighting {
                state: ThreadState::Blocked(reason),
                dump: Some(dump.into()),
                until: Nanos(until * MS),
            })
        });
    }

    fn wait(account: &mut Account, from: u64, to: u64, seen: Option<(Reason, u64)>) {
        account.switch_out(Nanos(from * MS), false);
        if let Some((reason, until)) = seen {
            look(account, reason, until);
        }
        account.switch_in(Nanos(to * MS), Cpu(0), LIMITS);
    }

    /// The state, milliseconds, wake delay and ended waits of each piece.
    fn settle(account: &mut Account, now: u64, run_delay: u64) -> Vec<(ThreadState, u64, u64, u32)> {
        let pieces = account.settle(Nanos(now * MS), LIMITS, Some(run_delay * MS), false);
        pieces
            .iter()
            .map(|piece| (piece.state, piece.nanos / MS, piece.wake_delay / MS, piece.ended.count))
            .collect()
    }

    use {Reason::*, ThreadState::*};

    #[test]
    fn a_long_wait_has_its_own_length_and_short_ones_share_theirs_by_looks() {
        let mut account = account();
        wait(&mut account, 10, 40, Some((Timer, 12)));
        for index in 0..12 {
            let from = 40 + 2 * index;
            let reason = [Some(Pipe), Some(Pipe), Some(Lock), None][index as usize % 4];
            wait(&mut account, from, from + 1, reason.map(|reason| (reason, from)));
        }
        let pieces = settle(&mut account, 100, 0);
        let sum = |state| pieces.iter().filter(|piece| piece.0 == state).map(|piece| piece.1).sum::<u64>();
        assert_eq!([Blocked(Timer), Running].map(sum), [30, 58]);
        assert!(
            sum(Blocked(Pipe)) + sum(Blocked(Lock)) == 12 && (3..=5).contains(&sum(Blocked(Lock))),
            "{pieces:?}"
        );
        assert_eq!(pieces.iter().map(|piece| piece.3).sum::<u32>(), 13);
    }

    #[test]
    fn a_wait_is_passed_on_while_it_lasts_and_ends_with_its_whole_length() {
        let mut account = account();
        account.switch_out(Nanos(0), false);
        look(&mut account, Lock, 1);
        assert_eq!(settle(&mut account, 100, 0), [(Blocked(Lock), 100, 0, 0)]);
        assert!(account.is_asleep());
        account.switch_in(Nanos(130 * MS), Cpu(0), LIMITS);
        let last = account.settle(Nanos(130 * MS), LIMITS, None, false).remove(0);
        assert_eq!(
            (last.nanos, last.stack, last.ended),
            (30 * MS, WaitStack::Same, EndedWaits::new(1, 130 * MS))
        );
    }

    #[test]
    fn a_look_that_the_thread_overtook_gives_no_stack() {
        let mut account = account();
        wait(&mut account, 0, 50, Some((Timer, 51)));
        assert_eq!(account.settle(Nanos(50 * MS), LIMITS, None, false)[0].stack, WaitStack::Unseen);
    }

    #[test]
    fn the_delay_that_preemption_does_not_explain_follows_a_wake_up() {
        let mut account = account();
        account.switch_out(Nanos(0), true);
        account.switch_in(Nanos(20 * MS), Cpu(0), LIMITS);
        wait(&mut account, 20, 50, Some((Timer, 22)));
        assert_eq!(settle(&mut account, 50, 28), [(Runnable, 20, 0, 0), (Blocked(Timer), 22, 8, 1)]);
        wait(&mut account, 50, 60, Some((Timer, 52)));
        assert_eq!(settle(&mut account, 60, 28), [(Blocked(Timer), 10, 0, 1)]);
    }
}
