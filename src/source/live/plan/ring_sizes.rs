//! How large the rings can be, and how much of each stack is copied into them.

use super::{Abilities, Planned};
use crate::failure::{Failure, Result, Status};
use crate::model::{Notice, NoticeKind, Rate};
use crate::source::live::request::Stacks;

const DEFAULT_STACK_BYTES: u32 = 32 << 10;
const MIN_STACK_BYTES: u32 = 8 << 10;
/// How much of a stack the BPF sampler reads, and how much of that it sends with one sample. The
/// rest of a stack that is all new goes with the next.
pub const BPF_STACK_BYTES: u32 = 16 << 20;
pub const MAX_BPF_SENT_BYTES: usize = 1 << 20;
/// What it is assumed to send with a sample.
const USUAL_BPF_BYTES: usize = 16 << 10;
/// A sample without its stack copy, generously.
const BARE_SAMPLE_BYTES: usize = 512;
/// A ring should hold this fraction of a second of samples, and twice `MIN_SAMPLES`. Where
/// little may be locked, the copy of the stack shrinks before a ring holds fewer than those.
const FILLS_PER_SECOND: usize = 10;
const MIN_SAMPLES: usize = 12;
const MIN_RING: usize = 16 << 10;
const MAX_RING: usize = 32 << 20;
const MAX_ALL_RINGS: usize = 256 << 20;
pub const TRACKING_RING: usize = 256 << 10;
/// The rate to allow for where a period is given.
const ASSUMED_HERTZ: usize = 4000;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct RingSizes {
    pub samples: usize,
    pub tracking: usize,
    pub stack_bytes: u32,
    /// Whether less is copied than the default, for want of locked memory.
    shortened: bool,
    stack_bytes_are_fixed: bool,
}

impl RingSizes {
    pub fn fit(events: &[Planned], abilities: &Abilities, stack_bytes: Option<u32>) -> Result<Self> {
        let copies = events.iter().any(|event| event.stacks == Stacks::Unwound && !event.uses_bpf);
        let copied = if copies { stack_bytes.unwrap_or(DEFAULT_STACK_BYTES) } else { 0 };
        let uses_bpf = events.iter().any(|event| event.uses_bpf);
        let (sent, least) = if uses_bpf { (USUAL_BPF_BYTES, 2 * MAX_BPF_SENT_BYTES) } else { (0, 512 << 10) };
        let hertz = |event: &Planned| match event.rate {
            Rate::Hertz(hertz) => hertz as usize,
            Rate::Period(nanos) if event.spec.measures_waits() => (1_000_000_000 / nanos) as usize,
            _ => ASSUMED_HERTZ,
        };
        let per_fill = events.iter().map(hertz).sum::<usize>() / FILLS_PER_SECOND;
        let wanted = per_fill
            .max(2 * MIN_SAMPLES)
            .saturating_mul((copied as usize).max(sent) + BARE_SAMPLE_BYTES)
            .clamp(least, MAX_RING);
        let mut sizes = Self {
            samples: wanted.next_power_of_two(),
            tracking: TRACKING_RING,
            stack_bytes: copied,
            shortened: false,
            stack_bytes_are_fixed: stack_bytes.is_some(),
        };
        let each = |all: usize| all / abilities.present.len();
        let allowed = abilities.max_locked_bytes.map_or(usize::MAX, |bytes| {
            each(bytes as usize).saturating_add((abilities.access.ring_allowance as usize) << 10)
        });
        while sizes.samples + sizes.tracking + 2 * abilities.page_bytes
            > allowed.min(each(MAX_ALL_RINGS).max(2 << 20))
        {
            sizes = sizes.smaller().ok_or_else(too_little_memory)?;
        }
        Ok(sizes)
    }

    pub fn smaller(mut self) -> Option<Self> {
        if self.tracking >= self.samples && self.tracking > MIN_RING {
            self.tracking /= 2;
        } else {
            self.samples /= 2;
        }
        let holds = |sizes: &Self| sizes.samples / (sizes.stack_bytes as usize + BARE_SAMPLE_BYTES);
        while holds(&self) < MIN_SAMPLES && self.stack_bytes > MIN_STACK_BYTES && !self.stack_bytes_are_fixed
        {
            self.stack_bytes /= 2;
            self.shortened = true;
        }
        (holds(&self) >= 3 && self.samples >= MIN_RING).then_some(self)
    }

    pub fn notice(&self) -> Option<Notice> {
        let kib = self.stack_bytes >> 10;
        self.shortened.then(|| {
            NoticeKind::Fallback.notice(format!(
                "little memory may be locked, so only {kib} KiB of each stack is copied: raise ulimit -l"
            ))
        })
    }
}

pub fn too_little_memory() -> Failure {
    Status::NoPermission.because(
        "too little memory may be locked for the sample rings, which all your profilers share: \
         end another, raise ulimit -l, or: sudo sysctl kernel.perf_event_mlock_kb=8192",
    )
}
