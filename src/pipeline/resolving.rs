//! A source of raw records, the resolver and its workers, as one stream.

use super::workers::{Workers, background};
use super::{Delivery, DwarfBudget, Stream};
use crate::debuginfod::Debuginfod;
use crate::failure::Result;
use crate::image::Binary;
use crate::model::{FileOffset, Image, Nanos, NoticeKind, Raw, RawKind, Site};
use crate::resolve::{Done, Resolver};
use crate::source::Source;
use crossbeam_channel::{Receiver, Sender, never, select};
use std::time::{Duration, Instant};
use std::{collections::VecDeque, sync::Arc};

/// Waking the next thread costs more than many records do, so they are passed on in bulk.
const DELIVERY_NANOS: u64 = 100_000_000;
const DELIVERY_RECORDS: usize = 4096;
/// For the sake of the first screen.
const FIRST_DELIVERY_NANOS: u64 = 25_000_000;
const FIRST_DELIVERIES_UNTIL: u64 = 300_000_000;

/// How long a live run that has ended waits for debuginfod.
const FETCH_GRACE: Duration = Duration::from_secs(5);
const UNFETCHED: &str = "some debug files had not come when the run ended: reading its log fetches them";

const TRIM_NANOS: u64 = 5_000_000_000;

/// What the screen and the signals may ask of a running resolver.
pub enum Control {
    /// Source lines are wanted from now on, and for these locations.
    Lines(Vec<(Image, Vec<Site<FileOffset>>)>),
    /// The binary of an image, if it is still open.
    Binary(Image, Sender<Arc<Binary>>),
    /// At the end, do not wait for source lines.
    Hurry,
}

pub struct Resolving {
    /// Until it has ended.
    source: Option<Box<dyn Source>>,
    resolver: Resolver,
    workers: Workers,
    controls: Receiver<Control>,
    /// Read, and not yet resolved.
    raws: VecDeque<Raw>,
    has_more: bool,
    delivered_step: u64,
    trimmed_at: u64,
    delivery: Delivery,
    hurried: bool,
    awaits_fetches: bool,
    fetch_deadline: Receiver<Instant>,
}

impl Resolving {
    pub fn new(source: Box<dyn Source>, resolver: Resolver, controls: Receiver<Control>) -> Result<Self> {
        Self::within(DwarfBudget::USUAL, source, resolver, controls)
    }

    pub fn within(
        budget: DwarfBudget,
        source: Box<dyn Source>,
        mut resolver: Resolver,
        controls: Receiver<Control>,
    ) -> Result<Self> {
        if source.is_live() {
            resolver.scan_tables_in(background("unwind tables")?);
            resolver.read_jit_maps_in(background("jit maps")?);
        }
        Ok(Self {
            source: Some(source),
            resolver,
            workers: Workers::start(budget)?,
            controls,
            raws: VecDeque::new(),
            has_more: true,
            delivered_step: u64::MAX,
            trimmed_at: 0,
            delivery: Delivery::default(),
            hurried: false,
            awaits_fetches: true,
            fetch_deadline: never(),
        })
    }

    fn complete(&mut self, done: Done) {
        match &done {
            Done::Symbols(_) => {
                self.workers.loading -= 1;
                self.delivery.has_late_names = true;
            }
            Done::Lines(_, found) => {
                self.workers.finding_lines -= 1;
                self.delivery.has_late_lines |= !found.is_empty();
            }
            Done::NoRoomForLines(_) => self.workers.finding_lines -= 1,
            Done::Fetched { has_come, .. } => {
                self.workers.fetching -= 1;
                self.delivery.has_late_names |= has_come;
            }
        }
        self.resolver.complete(done);
    }

    fn obey(&mut self, control: Control) {
        match control {
            Control::Lines(earlier) => self.resolver.want_lines(earlier),
            Control::Binary(image, reply) => {
                if let Some(binary) = self.resolver.binary(&image) {
                    _ = reply.send(binary);
                }
            }
            Control::Hurry => self.hurried = true,
        }
    }

    fn attend_to_others(&mut self) {
        while let Ok(control) = self.controls.try_recv() {
            self.obey(control);
        }
        while let Ok(done) = self.workers.done.try_recv() {
            self.complete(done);
        }
        for notice in Debuginfod::get().into_iter().flat_map(Debuginfod::take_notices) {
            self.resolver.output().meta(notice.into());
        }
        self.delivery.is_naming = self.is_waiting();
        self.resolver.take_jobs().into_iter().for_each(|job| self.workers.give(job));
    }

    /// Waits for the workers until one has finished a job, or we are asked something.
    fn wait(&mut self) {
        select! {
            recv(self.workers.done) -> done => self.complete(done.expect("the workers outlive their jobs")),
            recv(self.controls) -> control => match control {
                Ok(control) => self.obey(control),
                Err(_) => self.controls = never(),
            },
            recv(self.fetch_deadline) -> _ => {
                self.awaits_fetches = false;
                if self.workers.fetching > 0 {
                    self.resolver.output().meta(NoticeKind::Names.notice(UNFETCHED).into());
                }
            }
        }
        self.attend_to_others();
    }

    fn is_waiting(&self) -> bool {
        let Workers { loading, finding_lines, fetching, .. } = self.workers;
        loading > 0 || !self.hurried && (finding_lines > 0 || fetching > 0 && self.awaits_fetches)
    }

    fn await_names(&mut self) {
        self.attend_to_others();
        while self.is_waiting() {
            self.wait();
        }
    }

    /// Resolves what the source has, and says whether a delivery is due.
    fn read(&mut self) -> Result<bool> {
        let Some(source) = &mut self.source else { return Ok(true) };
        if self.raws.is_empty() {
            let mut raws = Vec::from(std::mem::take(&mut self.raws));
            self.has_more = source.read(&mut raws)?;
            self.raws = raws.into();
        }
        let (is_live, mut is_due) = (source.is_live(), !self.has_more);
        while self.resolver.output().pending() < Delivery::MAX_RECORDS
            && let Some(raw) = self.raws.pop_front()
        {
            // A file is read far faster than it was recorded, and its names would fall segments behind.
            if !is_live && self.resolver.output().is_full(raw.nanos.into()) {
                self.await_names();
            }
            let Nanos(nanos) = raw.nanos;
            if is_live && nanos.saturating_sub(self.trimmed_at) >= TRIM_NANOS {
                self.trimmed_at = nanos;
                trim_heap();
            }
            let length = if nanos < FIRST_DELIVERIES_UNTIL { FIRST_DELIVERY_NANOS } else { DELIVERY_NANOS };
            let step = nanos - nanos % length;
            is_due |= is_live
                && matches!(raw.kind, RawKind::Progress)
                && std::mem::replace(&mut self.delivered_step, step) != step;
            self.resolver.resolve(raw);
        }
        if !self.has_more && self.raws.is_empty() {
            self.source = None;
            self.fetch_deadline = if is_live { crossbeam_channel::after(FETCH_GRACE) } else { never() };
            self.resolver.finish();
        }
        Ok(is_due || self.resolver.output().pending() >= DELIVERY_RECORDS)
    }
}

impl Stream for Resolving {
    fn linger(&mut self) -> bool {
        select! {
            recv(self.workers.done) -> done => done.map(|done| self.complete(done)).is_ok(),
            recv(self.controls) -> control => control.map(|control| self.obey(control)).is_ok(),
        }
    }

    fn next(&mut self) -> Result<Option<Delivery>> {
        while !self.read()? {}
        self.attend_to_others();
        while self.source.is_none() && self.resolver.output().pending() == 0 {
            if !self.is_waiting() {
                return Ok(None);
            }
            self.wait();
        }
        Ok(Some(Delivery { records: self.resolver.output().take(), ..std::mem::take(&mut self.delivery) }))
    }
}

/// glibc would keep the pages of every binary that was closed, and every table that was outgrown.
pub fn trim_heap() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it only gives free memory back to the kernel.
    unsafe {
        libc::malloc_trim(0);
    }
}
