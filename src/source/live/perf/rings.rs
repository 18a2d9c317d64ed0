//! The two rings of each CPU.
//!
//! Samples have one ring, and records of processes another, so that a flood of samples never
//! costs a mapping.

use super::attributes;
use crate::failure::{Result, Status};
use crate::model::Cpu;
use crate::pmc::{Reach, Spec};
use crate::source::live::plan::{Plan, RingSizes, TRACKING_RING, too_little_memory};
use perf_event::Sampler;

const ALL_EXIT_RINGS: usize = 32 << 20;

pub struct Rings {
    pub samples: Sampler,
    pub tracking: Sampler,
    pub sizes: RingSizes,
}

/// Hands on each record's type, flags and body. It takes at most a ring's worth, which is all that was
/// there at the start, and returns the bytes taken.
pub fn drain(ring: &mut Sampler, capacity: usize, mut take: impl FnMut(u32, u16, &[u8])) -> usize {
    let mut taken = 0;
    while taken < capacity
        && let Some(record) = ring.next_record()
    {
        taken += record.len() + 8;
        take(record.ty(), record.misc(), &record.to_contiguous());
    }
    taken
}

/// Maps the rings of every CPU, smaller if another profiler has used up the allowance.
pub fn map_all(plan: &Plan) -> Result<Vec<Rings>> {
    let mut sizes = plan.sizes;
    loop {
        let rings = plan.cpus.iter().map(|&cpu| {
            Ok(map(plan, cpu, sizes.samples)?
                .zip(map(plan, cpu, sizes.tracking)?)
                .map(|(samples, tracking)| Rings { samples, tracking, sizes }))
        });
        if let Some(rings) = rings.collect::<Result<_>>()? {
            return Ok(rings);
        }
        sizes = sizes.smaller().ok_or_else(too_little_memory)?;
    }
}

/// One of `count` rings for the reports of threads that exit, if any memory may still be locked.
pub fn for_exits(plan: &Plan, cpu: Cpu, count: usize) -> Option<(Sampler, usize)> {
    let (page, share) = (rustix::param::page_size(), (ALL_EXIT_RINGS / count).min(TRACKING_RING));
    let sizes = (page.ilog2()..=share.max(page).ilog2()).rev().map(|power| 1 << power);
    sizes.into_iter().find_map(|bytes| Some((map(plan, cpu, bytes).ok()??, bytes)))
}

/// A ring is owned by an event on ourselves, so it needs no privilege and outlives every target.
pub(super) fn map(plan: &Plan, cpu: Cpu, bytes: usize) -> Result<Option<Sampler>> {
    let spec = Spec::dummy();
    let owner = attributes::base(plan, &spec, cpu)
        .and_then(|mut builder| builder.wakeup_watermark(bytes / 3).build());
    match owner.map_err(|error| plan.access.explain(&error, &spec, Reach::Own))?.sampled(bytes) {
        Ok(ring) => Ok(Some(ring)),
        Err(error) if matches!(error.raw_os_error(), Some(libc::EPERM | libc::ENOMEM)) => Ok(None),
        Err(error) => {
            Err(Status::System
                .because(format!("cannot map a sample ring: {}", crate::failure::describe(&error))))
        }
    }
}
