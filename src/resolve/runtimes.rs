//! The language runtimes of one process: finding them, and merging their frames into its stacks.

use super::{
    Shared,
    module::Module,
    space::{Region, Space},
};
use crate::image::Caller;
use crate::model::*;
use crate::runtime::{MergedFrame, ProcessMemory, Runtime, Step, Unwinding};
use std::{rc::Rc, sync::Arc};

#[derive(Default)]
pub struct Runtimes {
    attached: Vec<Box<dyn Runtime>>,
    /// Those that hold a runtime, whether it can be read or not.
    met: Vec<Rc<Module>>,
    /// How many mappings had been added when all were last searched.
    searched_at: Option<u64>,
    /// Of the stack at hand, each with its frame's index.
    steps: Vec<(usize, Step)>,
    noticed: Vec<&'static str>,
}

impl Runtimes {
    /// Takes up the runtime of a binary that a stack passes through.
    #[inline]
    pub fn meet(&mut self, module: &Rc<Module>, region: &Region, task: Task, shared: &mut Shared) {
        if shared.captures.is_some()
            && module.runtime().is_some()
            && !self.met.iter().any(|met| Rc::ptr_eq(met, module))
        {
            self.met.push(module.clone());
            if let Some(Err(notice)) = self.attach(module, region, task, shared) {
                shared.out.meta(NoticeKind::Names.notice(notice).into());
            }
        }
    }

    /// Generated code says nothing of whose it is, so every binary of the process is tried.
    pub fn search(&mut self, space: &Space, task: Task, shared: &mut Shared) {
        if shared.captures.is_some()
            && self.attached.is_empty()
            && self.searched_at.replace(space.additions) != Some(space.additions)
        {
            for region in space.regions() {
                if let Some(module) = region.module(task, shared) {
                    self.meet(module, region, task, shared);
                }
            }
        }
    }

    #[cold]
    fn attach(
        &mut self,
        module: &Module,
        region: &Region,
        task: Task,
        shared: &Shared,
    ) -> Option<Result<(), String>> {
        let build = match module.runtime()? {
            Ok(build) => build,
            Err(notice) => return Some(Err(notice.clone())),
        };
        let Some(memory) = ProcessMemory::open(task.pid) else {
            return Some(Err(format!(
                "the frames of {} are missing, as its process may not be traced: that takes CAP_SYS_PTRACE, or a command that pmctop starts",
                build.language()
            )));
        };
        // A mapping starts at a page, and a segment anywhere in it.
        let inside = region.start.plus(region.end.bytes_from(region.start) / 2);
        let linked = CodeRange::address_of(&module.binary.image.segments, region.offset_of(inside))?;
        Some(build.attach(Arc::new(memory), inside.0.wrapping_sub(linked.0)).map(|runtime| {
            if let Some((captures, capture)) = shared.captures.as_ref().zip(runtime.capture()) {
                captures.add(task.pid, &capture);
            }
            self.attached.push(runtime);
        }))
    }

    pub fn is_empty(&self) -> bool {
        self.attached.is_empty()
    }

    /// That of the binary, by which the root of the source files is found.
    pub fn identity(&self) -> u64 {
        self.met.first().map_or(0, |module| module.binary.image.identity)
    }

    pub fn step(&mut self, index: usize, at: &Unwinding, registers: &mut Registers) -> Option<Caller> {
        let step = self.attached.iter_mut().find_map(|runtime| runtime.step(at, registers))?;
        let caller = step.caller;
        self.steps.push((index, step));
        Some(caller)
    }

    /// Whether a runtime has unwound some of the stack at hand, which then says nothing of other stacks.
    pub fn has_stepped(&self) -> bool {
        !self.steps.is_empty()
    }

    /// `is_listed` says whether a JIT map names the code, which then keeps that name.
    pub fn merge(
        &mut self,
        (native, is_cut): (&[Site<Address>], bool),
        captured: Option<&Captured>,
        is_listed: impl Fn(Site<Address>) -> bool,
        out: &mut Emitter,
    ) -> Vec<MergedFrame> {
        let (mut steps, mut notices) = (self.steps.drain(..).peekable(), Vec::new());
        let mut frames = Vec::with_capacity(2 * native.len());
        for (index, &site) in native.iter().enumerate() {
            match steps
                .next_if(|(at, _)| *at == index)
                .filter(|(_, step)| !(step.is_compiled && is_listed(site)))
            {
                Some((_, step)) => {
                    frames.extend(step.frame.map(MergedFrame::Runtime));
                    frames.push(MergedFrame::Replaced(site));
                    notices.extend(step.notice);
                }
                None => frames.push(MergedFrame::Native(site)),
            }
        }
        notices.extend(
            self.attached.iter_mut().filter_map(|runtime| runtime.merge(&mut frames, is_cut, captured)),
        );
        for notice in notices {
            if !self.noticed.contains(&notice) {
                self.noticed.push(notice);
                out.meta(NoticeKind::Names.notice(notice).into());
            }
        }
        frames
    }
}
