//! The `perf_event_attr` of each kind of event that writes into a ring.

use crate::model::{Architecture, Cpu, Rate};
use crate::pmc::{Modes, Spec};
use crate::source::live::plan::{Plan, Planned};
use crate::source::live::request::Stacks;
use crate::source::perf_record::register_mask;
use perf_event::{Builder, Clock, ReadFormat, SampleFlag};
use std::io;

const TIMES: ReadFormat = ReadFormat::TOTAL_TIME_ENABLED.union(ReadFormat::TOTAL_TIME_RUNNING);

/// What all events that share a ring must agree on.
pub fn base(plan: &Plan, spec: &Spec, cpu: Cpu) -> io::Result<Builder<'static>> {
    let mut builder = spec.on(cpu)?;
    builder
        .sample(SampleFlag::IDENTIFIER | SampleFlag::TID | SampleFlag::TIME)
        .sample_id_all(true)
        .clockid(Clock::MONOTONIC);
    builder.read_format(if plan.features.counts_lost { ReadFormat::LOST } else { ReadFormat::empty() });
    Ok(builder)
}

/// The event that reports processes and their mappings.
pub fn tracker(plan: &Plan, cpu: Cpu) -> io::Result<Builder<'static>> {
    let mut builder = base(plan, &Spec::dummy(), cpu)?;
    // Even without samples, since only mappings show that an exec has kept its events.
    builder.mmap(true).mmap2(true).comm(true).comm_exec(true).task(true);
    // Neither build ids nor kernel symbols are asked for. On many kernels, either one damages the
    // records of other profilers, and no version number says on which.
    Ok(builder)
}

/// The event that reports switches, or that the BPF program writes its samples of waits through. It
/// also reports the threads that come and go.
pub fn switches(plan: &Plan, cpu: Cpu) -> io::Result<Builder<'static>> {
    let mut builder =
        if plan.traces_waits { stack_copies(plan, cpu)? } else { base(plan, &Spec::dummy(), cpu)? };
    if plan.traces_waits {
        builder.sample(SampleFlag::REGS_USER).sample_regs_user(register_mask(Architecture::NATIVE));
    }
    builder.context_switch(!plan.traces_waits).comm(true).comm_exec(true).task(true);
    Ok(builder)
}

pub fn sampler(plan: &Plan, event: &Planned, cpu: Cpu, stack_bytes: u32) -> io::Result<Builder<'static>> {
    let mut builder = base(plan, &event.spec, cpu)?;
    builder.sample(SampleFlag::IP);
    match event.rate {
        Rate::Hertz(hertz) => builder.sample_frequency(hertz).sample(SampleFlag::PERIOD),
        // With the period in its samples, a software event would ignore the one that is set.
        Rate::Period(period) => builder.sample_period(period),
        Rate::Unknown | Rate::Counted { .. } => &mut builder,
    };
    if !event.spec.is_software() {
        builder.attrs_mut().read_format |= TIMES.bits();
    }
    if event.stacks != Stacks::None {
        builder.sample_max_stack(plan.access.max_stack);
        // Some kernels refuse an ordinary user the kernel's part of a chain, even if it is always empty.
        builder.sample(SampleFlag::CALLCHAIN).exclude_callchain_kernel(event.spec.modes == Modes::User);
    }
    if event.stacks == Stacks::Unwound {
        builder.sample(SampleFlag::REGS_USER).sample_regs_user(register_mask(Architecture::NATIVE));
        if !event.uses_bpf {
            builder.sample(SampleFlag::STACK_USER).sample_stack_user(stack_bytes);
        }
    }
    if plan.follows_tasks(event) && plan.features.inherits_reads {
        // Else the kernel swaps the events of a parent and its child at a switch, and the child takes
        // the parent's unfinished period with it when it exits.
        builder.sample(SampleFlag::READ);
    }
    builder.exclude_idle(plan.kernel_leaves_out_idle(event));
    builder.inherit_thread(plan.features.inherit_thread && event.leaves_out_children() && !event.is_filtered);
    Ok(builder)
}

/// An event that needs no hardware, and runs wherever a sampled one of a thread is wanted.
pub fn reference(sampler: &Builder, cpu: Cpu) -> io::Result<Builder<'static>> {
    let mut builder = Spec::dummy().on(cpu)?;
    builder.read_format(TIMES).inherit_thread(sampler.attrs().inherit_thread() != 0);
    Ok(builder)
}

/// The event through which the BPF program writes its copies of stacks.
pub fn stack_copies(plan: &Plan, cpu: Cpu) -> io::Result<Builder<'static>> {
    let mut builder = base(plan, &Spec::bpf_output(), cpu)?;
    builder.sample(SampleFlag::RAW).sample_period(1).any_pid();
    Ok(builder)
}
