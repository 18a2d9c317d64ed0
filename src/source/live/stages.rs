//! What each item goes through once it is in order of time, on its way to becoming raw records.

use super::count::ThreadSplitter;
use super::guard::{CountGuard, IdlenessGuard, LossEstimator, SampleGuard};
use super::perf::{Content, Writer};
use super::plan::Plan;
use super::tasks::{DetachmentDetector, Extent, RootThread, TargetTree};
use super::{request::Request, sample::RecordFilter, waits::RunningTime};
use crate::model::*;

pub struct Stages {
    pub tree: TargetTree,
    pub sample_guard: SampleGuard,
    pub losses: LossEstimator,
    count_guard: Option<CountGuard>,
    idleness: Option<IdlenessGuard>,
    running_time: RunningTime,
    detachments: DetachmentDetector,
    filter: RecordFilter,
    splitter: ThreadSplitter,
    /// Whether a task is still heard of once the kernel has taken its own events away.
    tracks_cpus: bool,
    /// How far the events that can be taken away reach.
    detachable: Vec<Extent>,
}

impl Stages {
    pub fn new(plan: &Plan, request: &Request, roots: &[RootThread]) -> Self {
        let following = plan.events.iter().filter(|event| plan.follows_tasks(event));
        Self {
            tree: TargetTree::new(roots, !request.counting.no_inherit),
            sample_guard: SampleGuard::new(plan),
            losses: LossEstimator::new(plan),
            count_guard: CountGuard::new(plan, request),
            idleness: IdlenessGuard::new(plan),
            running_time: RunningTime::new(plan),
            detachments: DetachmentDetector::default(),
            filter: RecordFilter::new(plan, request),
            splitter: ThreadSplitter::new(plan),
            tracks_cpus: plan.tracks_cpus(),
            detachable: following.map(|event| event.scope.extent()).collect(),
        }
    }

    /// Whose CPU time the guards need.
    pub fn guarded_extents(&self) -> impl Iterator<Item = Extent> {
        let of_counts = self.count_guard.as_ref().map(|guard| guard.extent);
        self.sample_guard
            .extents()
            .chain(self.losses.extents())
            .chain(of_counts)
            .chain(self.idleness.as_ref().map(|guard| guard.extent))
    }

    pub fn pass(&mut self, nanos: Nanos, content: Content, out: &mut Vec<Raw>) {
        let first = out.len();
        let mut emit = |kind| out.push(Raw { nanos, kind });
        match content {
            Content::Record(kind, writer) => self.record(nanos, kind, writer, &mut emit),
            Content::Count(report) => self.splitter.take(nanos, report, &self.tree, &mut emit),
            Content::Multiplexed(_) => {}
            Content::Usage(usage) => {
                if let Some(guard) = &mut self.count_guard {
                    guard.note_usage(&usage);
                }
                self.losses.note_usage(&usage);
                self.release_losses().into_iter().for_each(&mut emit);
                let idleness = self.idleness.as_mut().and_then(|guard| guard.compare(nanos, &usage));
                self.sample_guard
                    .compare(&usage)
                    .into_iter()
                    .chain(idleness)
                    .for_each(|notice| emit(notice.into()));
                return;
            }
        }
        for Raw { kind, .. } in &out[first..] {
            self.sample_guard.observe(kind);
            if let Some(guard) = &mut self.count_guard {
                guard.observe(kind);
            }
        }
    }

    fn record(
        &mut self,
        nanos: Nanos,
        mut kind: RawKind,
        writer: Option<Writer>,
        emit: &mut dyn FnMut(RawKind),
    ) {
        if let (Some(program), RawKind::Exit(task)) = (self.detachments.observe(&kind), &kind) {
            if self.detachable.iter().any(|&extent| self.tree.has(task.tid, extent)) {
                self.sample_guard.note_detachment();
                let text = format!(
                    "{program} is set-id or unreadable, so the kernel stopped measuring it: -S or -s as root sees it"
                );
                emit(NoticeKind::Coverage.notice(text).into());
            }
            if self.tracks_cpus {
                return;
            }
        }
        self.tree.observe(nanos, &kind);
        if let Some(notice) = self.filter.notice_for(&kind) {
            emit(notice);
        }
        if self.filter.keeps(&mut kind, writer, &self.tree) && self.running_time.keeps(&mut kind) {
            self.splitter.observe(nanos, &kind, writer.map(|writer| writer.cpu), &self.tree, emit);
            if let Some(kind) = self.losses.admit(kind) {
                emit(kind);
            }
        }
    }

    fn release_losses(&mut self) -> Vec<RawKind> {
        let losses = self.losses.release();
        losses.iter().for_each(|loss| self.sample_guard.observe(loss));
        losses
    }

    /// What only the end of the run can give.
    pub fn finish(&mut self) -> impl Iterator<Item = RawKind> {
        let losses = self.release_losses();
        let notices = [self.sample_guard.renew(), self.count_guard.as_ref().and_then(CountGuard::notice)];
        losses.into_iter().chain(notices.into_iter().flatten().map(RawKind::from))
    }
}
