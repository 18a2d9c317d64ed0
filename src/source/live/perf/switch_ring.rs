//! A CPU's ring for the records of switches or of sampled waits, which only the events of waiting time need.

use super::{attributes, rings};
use crate::failure::{Context, Result, Status};
use crate::model::{Architecture, Cpu, EventId, Id};
use crate::source::live::plan::{Plan, too_little_memory};
use crate::source::perf_record::RecordLayout;
use perf_event::Sampler;

/// As powers of two. The larger holds 20 ms of a program that does nothing but switch.
const SIZES: std::ops::RangeInclusive<u32> = 14..=20;
/// An ordinary user's rings share an allowance, and those of the samples need most of it.
const USER_SIZE: u32 = 18;

pub struct SwitchRing {
    pub cpu: Cpu,
    pub records: Sampler,
    pub bytes: usize,
    pub layout: RecordLayout,
}

impl SwitchRing {
    /// One for each CPU, or none if no event measures waits.
    pub fn map_all(plan: &Plan) -> Result<Vec<Self>> {
        let map = |&cpu: &Cpu| {
            let builder =
                attributes::switches(plan, cpu).or_fail(Status::System, "cannot follow switches")?;
            let mut layout = RecordLayout::new(EventId::at(0), builder.attrs(), Some(Architecture::NATIVE));
            layout.has_stack_apart = plan.traces_waits;
            for power in SIZES.rev().filter(|&power| plan.access.capable || power <= USER_SIZE) {
                if let Some(records) = rings::map(plan, cpu, 1 << power)? {
                    return Ok(Self { cpu, records, bytes: 1 << power, layout });
                }
            }
            Err(too_little_memory())
        };
        plan.cpus.iter().filter(|_| plan.waiting().next().is_some()).map(map).collect()
    }
}
