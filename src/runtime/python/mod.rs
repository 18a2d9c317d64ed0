//! CPython. Its frames are on the heap, so they are captured beside the stack. Each native call of the
//! interpreter's loop runs some of them, from an entry frame inwards.

mod capture;
mod code;
mod layout;
mod lines;
mod offsets;
mod trampoline;

use super::{Build, Memory, MergedFrame, Runtime, RuntimeFrame, Step, Unwinding, unreadable};
use crate::image::{Analysis, Binary, Elf, UnwindTables};
use crate::model::*;
use capture::Interpreter;
use code::Code;
use layout::Layout;
use std::{ops::Range, rc::Rc, sync::Arc};

const IMAGE: &str = "[python]";
const MAX_CACHED_BYTES: usize = 16 << 20;
const FRAME_BYTES: usize = 128;
const MAX_TRAMPOLINES: usize = 1 << 16;
const MAX_LOOP_PARTS: usize = 64;
const LATE: &str = "Python frames are approximate, as they are read just after each sample: the BPF sampler, which needs root, reads them at it";

/// The addresses are the linker's.
#[derive(Clone)]
pub struct PythonBuild {
    layout: Layout,
    runtime: u64,
    code: Vec<Range<u64>>,
    /// The interpreter's loop, with the parts that the compiler split off.
    loop_parts: Vec<Range<u64>>,
}

/// Before 3.11 there is no number, so it goes by what was added to the API.
fn version(elf: &Elf) -> Option<(u8, u8, bool)> {
    if let Some([level, _, minor, major]) = elf.exported_value("Py_Version") {
        const RELEASE_CANDIDATE: u8 = 0xc0;
        return Some((major, minor, level >= RELEASE_CANDIDATE));
    }
    let added =
        [("Py_NewRef", 10), ("PyCMethod_New", 9)].into_iter().find(|(name, _)| elf.export(name).is_some());
    added.map(|(_, minor)| (3, minor, true))
}

fn loop_parts(binary: &Arc<Binary>, elf: &Elf) -> Option<Vec<Range<u64>>> {
    let (start, size) = elf.export("_PyEval_EvalFrameDefault")?;
    let (mut parts, mut tables) =
        (Vec::from_iter(Some(start.0..start.end_of(size).0)), UnwindTables::load(binary.clone()));
    for target in Analysis::new(binary.elf()?)?.branches_out(start, size) {
        if parts.len() < MAX_LOOP_PARTS && !parts.iter().any(|part| part.contains(&target.0)) {
            parts.extend(tables.bounds(target).map(|(start, size)| start.0..start.end_of(size).0));
        }
    }
    Some(parts)
}

pub fn recognise(binary: &Arc<Binary>) -> Option<Result<Rc<dyn Build>, String>> {
    let elf = binary.elf()?;
    elf.export("PyEval_EvalFrameEx")?;
    let Some((major, minor, is_released)) = version(elf) else {
        return Some(Err(unreadable("Python before 3.9")));
    };
    let build = || {
        (major == 3 && minor <= layout::NEWEST && is_released).then_some(())?;
        let LinkAddress(runtime) = elf.export("_PyRuntime")?.0;
        let layout = Layout::new(minor, &elf.bytes_at(runtime, layout::TABLE_BYTES).unwrap_or_default())?;
        let code = elf.code.iter().map(|range| range.address.0..range.address.end_of(range.size).0).collect();
        Some(Rc::new(PythonBuild { layout, runtime, code, loop_parts: loop_parts(binary, elf)? }) as _)
    };
    let stage = if is_released { "" } else { ", in an alpha or beta," };
    Some(build().ok_or_else(|| unreadable(format_args!("Python {major}.{minor}{stage}"))))
}

impl Build for PythonBuild {
    fn language(&self) -> &'static str {
        "Python"
    }

    fn attach(&self, memory: Arc<dyn Memory>, bias: u64) -> Result<Box<dyn Runtime>, String> {
        Ok(Box::new(Python {
            interpreter: Interpreter::new(memory, self.layout.clone(), self.runtime.wrapping_add(bias))
                .into(),
            build: self.clone(),
            bias,
            codes: HashMap::default(),
            cached_bytes: 0,
            trampolines: HashMap::default(),
            unknown: RuntimeFrame::unknown(IMAGE),
        }))
    }
}

struct Python {
    interpreter: Arc<Interpreter>,
    build: PythonBuild,
    bias: u64,
    /// By address and fingerprint, so an entry never goes stale.
    codes: HashMap<(u64, u64), Code>,
    cached_bytes: usize,
    trampolines: HashMap<Address, Option<trampoline::Pushed>>,
    unknown: Rc<RuntimeFrame>,
}

impl Python {
    fn is_in(&self, ranges: &[Range<u64>], frame: &MergedFrame) -> bool {
        let MergedFrame::Native(site) = frame else { return false };
        ranges.iter().any(|range| range.contains(&site.instruction().0.wrapping_sub(self.bias)))
    }

    /// `None` for a frame that is no function of the program's.
    fn frame(&mut self, captured: &CapturedFrame) -> Option<MergedFrame> {
        (captured.code != 0).then_some(())?;
        if self.cached_bytes > MAX_CACHED_BYTES {
            (self.codes, self.cached_bytes) = Default::default();
        }
        let key = (captured.code, captured.fingerprint);
        if !self.codes.contains_key(&key) {
            let Some(code) = Code::read(&self.interpreter, captured) else {
                return Some(MergedFrame::Runtime(self.unknown.clone()));
            };
            self.cached_bytes += code.bytes();
            self.codes.insert(key, code);
        }
        let (frame, is_new) =
            self.codes.get_mut(&key).filter(|code| !code.is_glue())?.frame(&self.interpreter, captured);
        self.cached_bytes += usize::from(is_new) * FRAME_BYTES;
        Some(MergedFrame::Runtime(frame))
    }
}

/// The frames of each call of the loop. Since 3.15, a thread has an empty entry frame beneath them all.
fn runs(captured: &Captured) -> Vec<&[CapturedFrame]> {
    let mut runs: Vec<_> = captured.frames.split_inclusive(|frame| frame.is_entry).collect();
    while runs.pop_if(|run| matches!(run, [CapturedFrame { code: 0, .. }])).is_some() {}
    runs
}

impl Runtime for Python {
    fn step(&mut self, at: &Unwinding, registers: &mut Registers) -> Option<Step> {
        (at.is_generated && Architecture::NATIVE == Architecture::X86_64).then_some(())?;
        if self.trampolines.len() >= MAX_TRAMPOLINES {
            self.trampolines.clear();
        }
        let read = || trampoline::recognise(&self.interpreter.memory.bytes_up_to(at.site.at.0, 16));
        let pushed = (*self.trampolines.entry(at.site.at).or_insert_with(read))?;
        trampoline::unwind(pushed, registers, at.stack).map(Step::glue)
    }

    fn capture(&self) -> Option<Arc<dyn Capture>> {
        Some(self.interpreter.clone())
    }

    fn merge(
        &mut self,
        frames: &mut Vec<MergedFrame>,
        is_cut: bool,
        captured: Option<&Captured>,
    ) -> Option<&'static str> {
        let loops: Vec<_> =
            (0..frames.len()).filter(|&at| self.is_in(&self.build.loop_parts, &frames[at])).collect();
        let (mut runs, is_late) =
            captured.map_or((Vec::new(), false), |captured| (runs(captured), captured.is_late));
        if loops.is_empty() && (!is_cut || is_late || runs.is_empty()) {
            return None;
        }
        // The interpreter's code around the outermost loop starts the program, and stays.
        let inner = if is_cut { frames.len() } else { loops.last().map_or(0, |last| last + 1) };
        for frame in &mut frames[..inner] {
            if let (true, &mut MergedFrame::Native(site)) = (self.is_in(&self.build.code, frame), &mut *frame)
            {
                *frame = MergedFrame::Replaced(site);
            }
        }
        let is_whole = captured.is_some_and(|captured| captured.is_whole);
        let outermost = loops.last().copied().unwrap_or(0);
        let has_native_calls =
            frames[..outermost].iter().any(|frame| matches!(frame, MergedFrame::Native(_)));
        let agree = loops.len() == runs.len() || is_cut && loops.len() < runs.len();
        if is_late && !agree && has_native_calls {
            // The thread has moved on, and those calls were made by other frames.
            runs.clear();
        } else if !is_cut && is_whole && loops.len() > runs.len() {
            // The innermost loop has yet to link its first frame, or has let go of it.
            runs.splice(..0, std::iter::repeat_n(&[][..], loops.len() - runs.len()));
        }
        let (mut merged, mut runs, mut has_frames) =
            (Vec::with_capacity(2 * frames.len()), runs.into_iter(), false);
        for (at, native) in frames.drain(..).enumerate() {
            if loops.contains(&at) {
                let (before, run) = (merged.len(), runs.next());
                merged.extend(run.into_iter().flatten().filter_map(|frame| self.frame(frame)));
                if at == outermost && !is_cut {
                    merged.extend(runs.by_ref().flatten().filter_map(|frame| self.frame(frame)));
                }
                has_frames |= merged.len() > before;
                let is_missing = run.is_none() || at == outermost && !(has_frames && is_whole);
                let follows_unknown = merged.iter().rfind(|frame| !matches!(frame, MergedFrame::Replaced(_))).is_some_and(
                    |frame| matches!(frame, MergedFrame::Runtime(frame) if Rc::ptr_eq(frame, &self.unknown)),
                );
                merged.extend(
                    (is_missing && !follows_unknown).then(|| MergedFrame::Runtime(self.unknown.clone())),
                );
            }
            merged.push(native);
        }
        // Those beyond the end of a cut stack.
        merged.extend(runs.flatten().filter_map(|frame| self.frame(frame)));
        *frames = merged;
        is_late.then_some(LATE)
    }
}
