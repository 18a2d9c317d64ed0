//! A CPU's ring for the records of switches, which only the events of waiting time need.

use super::{attributes, rings};
use crate::failure::{Context, Result, Status};
use crate::model::{Cpu, EventId, Id};
use crate::source::live::plan::{Plan, too_little_memory};
use crate::source::perf_record::{Origin, Parsed, RecordLayout};
use perf_event::Sampler;

/// As powers of two. The larger holds 20 ms of a program that does nothing but switch.
const SIZES: std::ops::RangeInclusive<u32> = 14..=20;
/// An ordinary user's rings share an allowance, and those of the samples need most of it.
const USER_SIZE: u32 = 18;

pub struct SwitchRing {
    pub cpu: Cpu,
    pub records: Sampler,
    bytes: usize,
    layout: RecordLayout,
}

impl SwitchRing {
    /// One for each CPU, or none if no event measures waits.
    pub fn map_all(plan: &Plan) -> Result<Vec<Self>> {
        let map = |&cpu: &Cpu| {
            let builder =
                attributes::switches(plan, cpu).or_fail(Status::System, "cannot follow switches")?;
            let layout = RecordLayout::new(EventId::at(0), builder.attrs(), None);
            for power in SIZES.rev().filter(|&power| plan.access.capable || power <= USER_SIZE) {
                if let Some(records) = rings::map(plan, cpu, 1 << power)? {
                    return Ok(Self { cpu, records, bytes: 1 << power, layout });
                }
            }
            Err(too_little_memory())
        };
        plan.cpus.iter().filter(|_| plan.waiting().next().is_some()).map(map).collect()
    }

    /// Takes at most a ring's worth, which is all that was there at the start.
    pub fn drain(&mut self, mut take: impl FnMut(Origin, Parsed)) {
        let mut taken = 0;
        while taken < self.bytes
            && let Some(record) = self.records.next_record()
        {
            taken += record.len() + 8;
            if let Some((origin, parsed)) =
                self.layout.decode(record.ty(), record.misc(), &record.to_contiguous())
            {
                take(origin, parsed);
            }
        }
    }
}
