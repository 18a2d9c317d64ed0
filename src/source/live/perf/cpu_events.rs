//! The events that write into one CPU's rings. The attacher adds them; the sampler looks them up.

use super::{Descriptor, ReadCause, Rings, SwitchRing, Turns};
use crate::model::{Architecture, Cpu, EventId, HashMap, Id};
use crate::source::live::plan::RingSizes;
use crate::source::perf_record::RecordLayout;
use perf_event::{Builder, Counter, Sampler};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::sync::{Mutex, MutexGuard, PoisonError};

/// What an event in a CPU's rings is for.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Tracking,
    Sampling(EventId),
    /// The BPF program writes through it.
    StackCopies,
    Switches,
}

pub struct Member {
    pub counter: Counter,
    pub layout: RecordLayout,
    pub purpose: Purpose,
    /// Whether it is left for the start of the run to enable.
    pub awaits_start: bool,
    /// How many of its lost samples have been emitted.
    pub lost: u64,
    /// Present if it samples a hardware event.
    pub turns: Option<Turns>,
    /// Whether its tasks had all exited at the last look.
    was_finished: bool,
    is_of_whole_cpu: bool,
}

impl Member {
    fn add_count(&mut self, counts: &mut HashMap<EventId, u64>) {
        if let Purpose::Sampling(event) = self.purpose
            && !self.is_of_whole_cpu
        {
            *counts.entry(event).or_default() +=
                self.counter.read().unwrap_or(0) + self.turns.as_ref().map_or(0, |turns| turns.added);
        }
    }

    fn reference(&mut self) -> Option<&mut Counter> {
        self.turns.as_mut()?.reference.as_mut()
    }

    /// Its reference runs only while it is enabled itself.
    fn enable(&mut self) -> io::Result<()> {
        self.counter.enable()?;
        self.awaits_start = false;
        self.reference().map_or(Ok(()), Counter::enable)
    }

    fn disable(&mut self) {
        _ = self.reference().map(Counter::disable);
        _ = self.counter.disable();
    }
}

/// A perf event that makes the kernel write the current values of `counters` into a ring buffer.
pub struct ReadTrigger {
    pub layout: RecordLayout,
    pub read_format: u64,
    pub cause: ReadCause,
    pub counters: Vec<Descriptor>,
}

pub struct CpuEvents {
    pub cpu: Cpu,
    /// Whether the kernel can say how many samples each event lost.
    pub counts_lost: bool,
    pub sizes: RingSizes,
    sample_ring: OwnedFd,
    tracking_ring: OwnedFd,
    switch_ring: Option<OwnedFd>,
    members: Mutex<HashMap<u64, Member>>,
    /// What the members that were closed had counted.
    closed_counts: Mutex<HashMap<EventId, u64>>,
    triggers: Mutex<HashMap<u64, ReadTrigger>>,
    exit_rings: Mutex<Vec<(Sampler, usize)>>,
}

pub fn descriptor(counter: &Counter) -> BorrowedFd<'_> {
    // SAFETY: the counter owns the descriptor, and is borrowed for as long as the result.
    unsafe { BorrowedFd::borrow_raw(counter.as_raw_fd()) }
}

fn redirect(counter: &Counter, ring: BorrowedFd) -> io::Result<()> {
    // SAFETY: both are open perf event descriptors, and the request takes no pointer.
    let outcome = unsafe { perf_event_open_sys::ioctls::SET_OUTPUT(counter.as_raw_fd(), ring.as_raw_fd()) };
    if outcome < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

fn attach(counter: &Counter, program: BorrowedFd) -> io::Result<()> {
    // SAFETY: both descriptors are open, and the request takes no pointer.
    let outcome =
        unsafe { perf_event_open_sys::ioctls::SET_BPF(counter.as_raw_fd(), program.as_raw_fd() as u32) };
    if outcome < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

impl CpuEvents {
    pub fn new(
        cpu: Cpu,
        rings: &Rings,
        switches: Option<&SwitchRing>,
        counts_lost: bool,
    ) -> io::Result<Self> {
        Ok(Self {
            cpu,
            counts_lost,
            sizes: rings.sizes,
            sample_ring: descriptor(&rings.samples).try_clone_to_owned()?,
            tracking_ring: descriptor(&rings.tracking).try_clone_to_owned()?,
            switch_ring: switches.map(|ring| descriptor(&ring.records).try_clone_to_owned()).transpose()?,
            members: Mutex::default(),
            closed_counts: Mutex::default(),
            triggers: Mutex::default(),
            exit_rings: Mutex::default(),
        })
    }

    /// By the id that their records carry.
    pub fn members(&self) -> MutexGuard<'_, HashMap<u64, Member>> {
        self.members.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn triggers(&self) -> MutexGuard<'_, HashMap<u64, ReadTrigger>> {
        self.triggers.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// With their sizes. A thread that exits reports to its counter on every CPU, from wherever it
    /// runs, and a ring breaks if two CPUs write to it at once. The kernel lets the inherited copies of one
    /// counter report only one at a time, so each counter has a ring of its own.
    pub fn exit_rings(&self) -> MutexGuard<'_, Vec<(Sampler, usize)>> {
        self.exit_rings.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Takes the records of an event whose group is not yet enabled: into the sample ring, or its own.
    pub fn add_trigger(
        &self,
        counter: &Counter,
        builder: &Builder,
        cause: ReadCause,
        counters: Vec<Descriptor>,
        exit_ring: Option<(Sampler, usize)>,
    ) -> io::Result<()> {
        let layout = RecordLayout::new(counters[0].event, builder.attrs(), None);
        let read_format = builder.attrs().read_format;
        self.triggers().insert(counter.id(), ReadTrigger { layout, read_format, cause, counters });
        redirect(counter, exit_ring.as_ref().map_or(self.sample_ring.as_fd(), |(ring, _)| descriptor(ring)))?;
        self.exit_rings().extend(exit_ring);
        Ok(())
    }

    /// Opens an event, with the BPF program that copies its stacks, and returns its id. A sampled one
    /// waits for the start of the run or for an exec, and the others are enabled at once.
    pub fn add(
        &self,
        builder: &Builder,
        purpose: Purpose,
        is_of_whole_cpu: bool,
        program: Option<BorrowedFd>,
        turns: Option<Turns>,
    ) -> io::Result<u64> {
        let mut counter = builder.build()?;
        if let Some(program) = program {
            attach(&counter, program)?;
        }
        let ring = match purpose {
            Purpose::Tracking => &self.tracking_ring,
            Purpose::Switches => self.switch_ring.as_ref().expect("the plan measures waits"),
            Purpose::Sampling(_) | Purpose::StackCopies => &self.sample_ring,
        };
        // The sampler must not meet a record of this event before it is a member.
        let mut members = self.members();
        redirect(&counter, ring.as_fd())?;
        let (event, awaits_start) = match purpose {
            Purpose::Sampling(event) => (event, builder.attrs().enable_on_exec() == 0),
            Purpose::Tracking | Purpose::StackCopies | Purpose::Switches => {
                counter.enable().map(|()| (EventId::at(0), false))?
            }
        };
        let mut layout = RecordLayout::new(event, builder.attrs(), Some(Architecture::NATIVE));
        layout.has_stack_apart = program.is_some();
        let id = counter.id();
        members.insert(
            id,
            Member {
                counter,
                layout,
                purpose,
                awaits_start,
                lost: 0,
                turns,
                was_finished: false,
                is_of_whole_cpu,
            },
        );
        Ok(id)
    }

    pub fn enable(&self) -> io::Result<()> {
        let mut members = self.members();
        let mut waiting = members.values_mut().filter(|member| member.awaits_start);
        waiting.try_for_each(Member::enable)
    }

    pub fn disable(&self) {
        self.members().values_mut().for_each(Member::disable);
    }

    /// Adds what the sampled events that follow tasks have counted.
    pub fn add_counts(&self, counts: &mut HashMap<EventId, u64>) {
        self.members().values_mut().for_each(|member| member.add_count(counts));
        for (&event, count) in self.closed_counts.lock().unwrap_or_else(PoisonError::into_inner).iter() {
            *counts.entry(event).or_default() += count;
        }
    }

    /// The events of a whole CPU stay dead once it has been offline.
    pub fn close_dead(&self) {
        self.members().retain(|_, member| !member.is_of_whole_cpu);
    }

    /// Closes the events whose tasks had all exited by the last call. The caller lets the rings
    /// be drained between calls.
    pub fn close_finished(&self) {
        self.members().retain(|_, member| {
            let fd = descriptor(&member.counter);
            let mut polled = [PollFd::new(&fd, PollFlags::empty())];
            let finished = poll(&mut polled, Some(&Timespec::default())).is_ok()
                && polled[0].revents().contains(PollFlags::HUP);
            let is_closed = std::mem::replace(&mut member.was_finished, finished);
            if is_closed {
                member.add_count(&mut self.closed_counts.lock().unwrap_or_else(PoisonError::into_inner));
            }
            !is_closed
        });
    }
}
