//! From the addresses and stack copy of a sample to one interned stack.

mod joiner;
mod unwind;

use super::{Shared, kernel::Kernel, processes::LiveProcess};
use crate::model::*;
use joiner::{Joiner, PreviousUnwind};
use unwind::{MAX_USER_FRAMES, UnwoundFrame, unwind};

/// What a thread's last sample left, which the next mostly repeats.
#[derive(Default)]
pub struct PreviousStack {
    unwind: PreviousUnwind,
    /// Outermost first.
    frames: Vec<(Site<Address>, Mode, StackId)>,
    /// The segment, the changes to both address spaces, and whether it was cut.
    valid_for: (u32, u32, u32, bool),
}

#[derive(Default)]
pub struct StackResolver {
    pub kernel: Kernel,
    joiner: Joiner,
    steps: Vec<UnwoundFrame>,
    /// The user frames of the sample at hand, innermost first.
    user: Vec<Site<Address>>,
}

fn sites(addresses: &[Address]) -> impl DoubleEndedIterator<Item = Site<Address>> {
    addresses.iter().enumerate().map(|(index, &at)| Site { at, is_return: index > 0 })
}

pub fn unknown(site: Site<Address>, mode: Mode, out: &mut Emitter) -> LocationId {
    let image = out.image(&Image::named(ImageKind::Unknown, mode, Image::UNKNOWN));
    out.location(site.map(Address::without_file).in_image(image)).0
}

impl StackResolver {
    /// The sample's stack, and how many of its frames were joined on.
    pub fn of(
        &mut self,
        sample: &RawSample,
        process: &mut LiveProcess,
        shared: &mut Shared,
    ) -> (StackId, u16) {
        let mut previous = std::mem::take(&mut process.thread(sample.task.tid).previous_stack);
        let (kernel, user) = sample.frames.split_at(sample.kernel_frames);
        let (cut, joined) = match &sample.dump {
            Some(dump) => self.unwind(sample, dump, process, &mut previous.unwind, shared),
            None => (self.follow_chain(user, process) || sample.cut, 0),
        };
        if !kernel.is_empty() {
            self.kernel.refresh(shared);
        }
        let kernel = sites(&kernel[..kernel.len().min(MAX_FRAMES - MAX_USER_FRAMES - 1)])
            .rev()
            .map(|site| (site, Mode::Kernel));
        let mut frames = self.user.iter().rev().map(|&site| (site, Mode::User)).chain(kernel).peekable();

        let valid_for = (shared.out.segment(), process.changes, self.kernel.changes, cut);
        if std::mem::replace(&mut previous.valid_for, valid_for) != valid_for {
            previous.frames.clear();
        }
        let same = previous
            .frames
            .iter()
            .take_while(|&&(site, mode, _)| frames.next_if_eq(&(site, mode)).is_some())
            .count();
        previous.frames.truncate(same);
        let mut stack = previous.frames.last().map(|&(_, _, stack)| stack);
        if cut && stack.is_none() {
            let marker = shared.out.marker(Image::CUT);
            stack = Some(shared.out.stack(None, marker));
        }
        for (site, mode) in frames {
            let location = match mode {
                Mode::User => process.locate(site, sample.task, shared),
                Mode::Kernel => self.kernel.locate(site, shared),
            };
            previous.frames.push((site, mode, *stack.insert(shared.out.stack(stack, location))));
        }
        // The innermost frame is located for every sample, as nameless JIT code counts them.
        previous.frames.pop();
        process.thread(sample.task.tid).previous_stack = previous;
        (stack.expect("a sample has a frame"), joined)
    }

    /// Takes a chain that the kernel walked, and says whether it ran into something that is no code.
    fn follow_chain(&mut self, addresses: &[Address], process: &LiveProcess) -> bool {
        let is_code =
            |site: &Site<Address>| !site.is_return || process.space.find(site.instruction()).is_some();
        self.user.clear();
        self.user.extend(sites(addresses).take_while(is_code).take(MAX_USER_FRAMES));
        addresses.get(self.user.len()).is_some_and(|&next| next != Address(0))
    }

    /// Says whether the stack is cut, and how many frames were joined on.
    fn unwind(
        &mut self,
        sample: &RawSample,
        dump: &StackDump,
        process: &mut LiveProcess,
        previous: &mut PreviousUnwind,
        shared: &mut Shared,
    ) -> (bool, u16) {
        self.user.clear();
        self.steps.clear();
        let in_kernel = sample.kernel_frames > 0;
        process.has_run |= !in_kernel || !dump.bytes.is_empty();
        if !process.has_run {
            return (false, 0);
        }
        let thread = process.thread(sample.task.tid).serial;
        let mut whole = unwind(dump, &process.space, sample.task, shared, &mut self.steps);
        let unwound = self.steps.len();
        self.joiner.learn(thread, &self.steps, whole, previous);
        whole = whole || self.joiner.extend(thread, &mut self.steps);
        self.user.extend(self.steps.iter().map(|step| step.site));
        if !in_kernel {
            // A precise event knows the instruction better than the registers at the interrupt.
            self.user[0] = Site::exact(sample.frames[0]);
        }
        (!whole, (self.steps.len() - unwound) as u16)
    }
}
