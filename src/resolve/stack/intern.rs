//! Gives each frame of a walked stack its location, and the whole one id.

use super::WalkedStack;
use crate::model::*;
use crate::resolve::{Shared, kernel::Kernel, processes::LiveProcess};
use crate::runtime::MergedFrame;

/// A thread's last stack. The next one mostly repeats its outer frames, which need no lookup then.
#[derive(Default)]
pub struct PreviousStack {
    /// Outermost first.
    frames: Vec<InternedFrame>,
    valid_for: Conditions,
}

struct InternedFrame {
    site: Site<Address>,
    mode: Mode,
    stack: StackId,
}

/// While these stay the same, the same frames make the same stack.
#[derive(Clone, Copy, Default, PartialEq)]
struct Conditions {
    process_changes: u32,
    kernel_changes: u32,
    cut: Option<Cut>,
}

pub fn unknown(site: Site<Address>, mode: Mode, out: &mut Emitter) -> LocationId {
    let image = out.image(&Image::named(ImageKind::Unknown, mode, Image::UNKNOWN));
    out.location(site.map(Address::without_file).in_image(image)).0
}

pub fn intern(
    walked: &WalkedStack,
    task: Task,
    process: &mut LiveProcess,
    kernel: &mut Kernel,
    shared: &mut Shared,
) -> StackId {
    if !walked.kernel.is_empty() {
        kernel.refresh(shared);
    }
    if !walked.merged.is_empty() {
        return intern_merged(walked, task, process, kernel, shared);
    }
    let user_frames = walked.user.iter().rev().map(|&site| (site, Mode::User));
    let mut frames =
        user_frames.chain(walked.kernel.iter().rev().map(|&site| (site, Mode::Kernel))).peekable();

    let mut previous = std::mem::take(process.thread(task.tid).previous_stack.get(&shared.out));
    let conditions = Conditions {
        process_changes: process.cache.changes,
        kernel_changes: kernel.cache.changes,
        cut: walked.cut,
    };
    if std::mem::replace(&mut previous.valid_for, conditions) != conditions {
        previous.frames.clear();
    }
    let is_repeated = |frame: &&InternedFrame| frames.next_if_eq(&(frame.site, frame.mode)).is_some();
    previous.frames.truncate(previous.frames.iter().take_while(is_repeated).count());
    let mut caller = previous.frames.last().map(|frame| frame.stack);
    caller = caller.or_else(|| walked.cut.map(|cut| shared.cut(cut)));
    for (site, mode) in frames {
        let location = match mode {
            Mode::User => process.locate(site, false, task, shared),
            Mode::Kernel => kernel.locate(site, shared),
        };
        let stack = *caller.insert(shared.out.stack(caller, location));
        previous.frames.push(InternedFrame { site, mode, stack });
    }
    // The innermost frame is located for every sample, as nameless JIT code counts them.
    previous.frames.pop();
    *process.thread(task.tid).previous_stack.get(&shared.out) = previous;
    caller.expect("a sample has a frame")
}

fn intern_merged(
    walked: &WalkedStack,
    task: Task,
    process: &mut LiveProcess,
    kernel: &mut Kernel,
    shared: &mut Shared,
) -> StackId {
    let mut caller = walked.cut.map(|cut| shared.cut(cut));
    for frame in walked.merged.iter().rev() {
        let location = match *frame {
            MergedFrame::Native(site) => process.locate(site, false, task, shared),
            MergedFrame::Replaced(site) => process.locate(site, true, task, shared),
            MergedFrame::Runtime(ref frame) => frame.locate(process.runtimes.identity(), &mut shared.out),
        };
        caller = Some(shared.out.stack(caller, location));
    }
    for &site in walked.kernel.iter().rev() {
        let location = kernel.locate(site, shared);
        caller = Some(shared.out.stack(caller, location));
    }
    caller.expect("a sample has a frame")
}
