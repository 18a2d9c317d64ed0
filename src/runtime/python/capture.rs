//! Reads a thread's chain of frames from outside. `source/live/bpf/python.h` does the same at the sample.

use super::layout::Layout;
use crate::model::{Capture, Captured, CapturedFrame, HashMap, Recipe, Tid};
use crate::runtime::{Memory, memory::number_in};
use std::sync::{Arc, Mutex};

const MAX_THREADS: usize = 8192;
const MAX_INTERPRETERS: usize = 64;
const NAME_TAIL: u64 = 48;
/// A frame's caller is mostly just below it, so one read serves many.
const WINDOW_BYTES: u64 = 4096;
/// The C library keeps a new thread's record at the top of its stack.
const MAX_STACK_BYTES: u64 = 1 << 28;

pub struct Interpreter {
    pub memory: Arc<dyn Memory>,
    pub layout: Layout,
    /// The address of the pointer to it.
    first_interpreter: u64,
    states: Mutex<HashMap<Tid, ThreadState>>,
}

#[derive(Clone, Copy)]
struct ThreadState {
    address: u64,
    pointer: u64,
}

fn mix(sum: u64, word: u64) -> u64 {
    let sum = (sum ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    sum ^ sum >> 29
}

impl Interpreter {
    /// `runtime` is the address of `_PyRuntime`.
    pub fn new(memory: Arc<dyn Memory>, layout: Layout, runtime: u64) -> Self {
        Self {
            memory,
            first_interpreter: runtime.wrapping_add(layout.first_interpreter),
            layout,
            states: Mutex::default(),
        }
    }

    /// The newest come first.
    fn all_states(&self) -> impl Iterator<Item = ThreadState> {
        let (memory, layout) = (&*self.memory, &self.layout);
        let list = move |first, next| std::iter::successors(first, move |&at| memory.pointer(at, next));
        let interpreters = list(memory.pointer(self.first_interpreter, 0), layout.next_interpreter);
        let threads = interpreters
            .take(MAX_INTERPRETERS)
            .flat_map(move |at| list(memory.pointer(at, layout.first_thread), layout.next_thread));
        threads.take(MAX_THREADS).filter_map(|address| {
            Some(ThreadState { address, pointer: memory.word(address, layout.thread_pointer)? })
        })
    }

    fn find_state(&self, tid: Tid, stack_pointer: u64) -> Option<ThreadState> {
        if let Some(offset) = self.layout.thread_tid {
            let tid = self.memory.inner_tid(tid)?.0 as u64;
            let is_it = |state: &ThreadState| self.memory.word(state.address, offset) == Some(tid);
            if let Some(state) =
                self.all_states().filter(is_it).find(|&state| self.innermost(state).is_some())
            {
                return Some(state);
            }
        }
        // Without a tid, or with the one from before a fork. The oldest is the main thread's.
        let states: Vec<_> = self.all_states().collect();
        let height = |state: &ThreadState| state.pointer.wrapping_sub(stack_pointer);
        let nearest =
            states.iter().copied().min_by_key(height).filter(|state| height(state) < MAX_STACK_BYTES);
        let is_main_stack = states.iter().all(|state| state.pointer < stack_pointer);
        nearest
            .filter(|_| self.layout.thread_tid.is_none())
            .or(states.last().copied().filter(|_| is_main_stack))
    }

    fn innermost(&self, state: ThreadState) -> Option<u64> {
        let frame = self.memory.pointer(state.address, self.layout.thread_frame)?;
        self.layout.cframe_frame.map_or(Some(frame), |offset| self.memory.pointer(frame, offset))
    }

    fn state(&self, tid: Tid, stack_pointer: u64) -> Option<ThreadState> {
        let mut states = self.states.lock().ok()?;
        let is_still_its = |state: &&ThreadState| {
            self.memory.word(state.address, self.layout.thread_pointer) == Some(state.pointer)
        };
        if let Some(&state) = states.get(&tid).filter(is_still_its) {
            return Some(state);
        } else if states.len() >= MAX_THREADS {
            states.clear();
        }
        let state = self.find_state(tid, stack_pointer)?;
        // A thread that has no state of its own was given its neighbour's, and may yet get one.
        if states.iter().any(|(other, known)| *other != tid && known.address == state.address) {
            states.retain(|_, known| known.address != state.address);
        }
        Some(*states.entry(tid).insert_entry(state).get())
    }

    /// In one call. They end at the first that cannot be read.
    fn read_all(&self, pieces: Vec<(u64, usize)>) -> Vec<Vec<u8>> {
        let mut bytes = vec![0; pieces.iter().map(|(_, size)| size).sum()];
        let read = self.memory.gather(&pieces, &mut bytes);
        let mut rest = &bytes[..read];
        pieces.iter().map_while(|&(_, size)| rest.split_off(..size).map(<[u8]>::to_vec)).collect()
    }

    /// Of code objects, as far as they can be read. A freed object's address is used again, and often those
    /// of its strings are too. So the end of its name is part of it.
    pub fn fingerprints(&self, codes: impl Iterator<Item = u64>) -> Vec<u64> {
        let layout = &self.layout;
        let field = |bytes: &[u8], offset, size| number_in(bytes, offset, size).unwrap_or(0);
        let objects = self.read_all(codes.map(|code| (code, layout.code_bytes() as usize)).collect());
        let names = || objects.iter().map(|object| field(object, layout.code_name, 8));
        let lengths =
            self.read_all(names().map(|name| (name.wrapping_add(layout.string_length), 8)).collect());
        let lengths = || lengths.iter().map(|length| field(length, 0, 8));
        let tail = |(name, length): (u64, u64)| {
            let size = length.min(NAME_TAIL);
            (name.wrapping_add(layout.ascii_data).wrapping_add(length - size), size as usize)
        };
        let tails = self.read_all(names().zip(lengths()).map(tail).collect());
        let sum = |((object, length), mut tail): ((&Vec<u8>, u64), Vec<u8>)| {
            let [name, file, lines] =
                [layout.code_name, layout.code_file, layout.code_lines].map(|at| field(object, at, 8));
            tail.resize(NAME_TAIL as usize, 0);
            let words = tail.as_chunks().0.iter().copied().map(u64::from_le_bytes);
            [file, lines, length, field(object, layout.code_first_line, 4)]
                .into_iter()
                .chain(words)
                .fold(name, mix)
        };
        objects.iter().zip(lengths()).zip(tails).map(sum).collect()
    }

    /// And whether they are all.
    fn frames_from(&self, mut address: u64) -> (Vec<CapturedFrame>, bool) {
        let (layout, mut frames) = (&self.layout, Vec::new());
        let (mut window, mut window_at) = (Vec::new(), 0);
        while address != 0 && frames.len() < Captured::MAX_FRAMES {
            let end = address.saturating_add(layout.frame_bytes());
            if address < window_at || end - window_at > window.len() as u64 {
                window_at = if layout.minor >= 11 { address - address % WINDOW_BYTES } else { address };
                let Some(bytes) = self.memory.bytes(window_at, (end - window_at) as usize) else { break };
                window = bytes;
            }
            let field =
                |offset: u64, size| number_in(&window, address - window_at + offset, size).unwrap_or(0);
            let is_entry = field(layout.frame_mark, 1) >= layout.entry_mark;
            // The low bits are a tag.
            let code = if is_entry && layout.entry_mark > 1 { 0 } else { field(layout.frame_code, 8) & !7 };
            frames.push(CapturedFrame {
                code,
                fingerprint: 0,
                position: field(layout.frame_position, 8),
                is_entry,
            });
            address = field(layout.frame_caller, 8);
        }
        (frames, address == 0)
    }
}

impl Capture for Interpreter {
    fn recipe(&self) -> Recipe {
        let layout = &self.layout;
        [
            self.first_interpreter,
            layout.next_interpreter,
            layout.first_thread,
            layout.next_thread,
            layout.thread_pointer,
            layout.thread_frame,
            layout.cframe_frame.unwrap_or(u64::MAX),
            layout.frame_bytes(),
            layout.frame_caller,
            layout.frame_code,
            layout.frame_position,
            layout.frame_mark,
            layout.entry_mark,
            layout.code_bytes(),
            layout.code_name,
            layout.code_file,
            layout.code_first_line,
            layout.code_lines,
            layout.string_length,
            layout.ascii_data,
        ]
    }

    fn capture(&self, tid: Tid, stack_pointer: u64) -> Option<Captured> {
        let state = self.state(tid, stack_pointer)?;
        // A running thread may return from a frame while it is read.
        let attempt = || Some(self.frames_from(self.innermost(state)?));
        let (mut frames, is_whole) = attempt().filter(|(_, is_whole)| *is_whole).or_else(attempt)?;
        let fingerprints =
            self.fingerprints(frames.iter().rev().map(|frame| frame.code).filter(|&code| code != 0));
        for (frame, fingerprint) in frames.iter_mut().rev().filter(|frame| frame.code != 0).zip(fingerprints)
        {
            frame.fingerprint = fingerprint;
        }
        Some(Captured { frames, is_whole, is_late: false })
    }
}
