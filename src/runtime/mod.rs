//! The frames of a program in its own language. Each runtime has a folder, and implements [`Runtime`].
//!
//! All is read from the running process's memory, which is untrusted and changes while it is read. So
//! every walk is bounded, and whatever does not add up gives a frame without a name.

mod cache;
mod code_map;
mod frame;
mod java;
mod memory;
mod node;
mod python;
mod x86;

pub use frame::{MergedFrame, RuntimeFrame};
pub use memory::{Memory, ProcessMemory};

use crate::image::{Binary, Caller, Stack};
use crate::model::{Address, Capture, Captured, Registers, Site, Time};
use std::{rc::Rc, sync::Arc};

/// A runtime in one process.
pub trait Runtime {
    /// Unwinds a frame that has no unwind rule, if it is the runtime's. `registers` become the caller's.
    fn step(&mut self, at: &Unwinding, registers: &mut Registers) -> Option<Step>;

    /// For a runtime whose frames are not on the stack: how the samplers get them.
    fn capture(&self) -> Option<Arc<dyn Capture>> {
        None
    }

    /// Puts those frames among the native ones, which are innermost first. It may return a notice.
    fn merge(
        &mut self,
        _frames: &mut Vec<MergedFrame>,
        _is_cut: bool,
        _captured: Option<&Captured>,
    ) -> Option<&'static str> {
        None
    }
}

/// A frame that is to be unwound.
pub struct Unwinding<'a> {
    pub site: Site<Address>,
    /// Whether the code is in no file.
    pub is_generated: bool,
    /// Whether it is in a binary that holds a runtime.
    pub is_in_runtime: bool,
    /// Whether an address is mapped as code.
    pub is_code: &'a dyn Fn(u64) -> bool,
    pub stack: Stack<'a>,
    pub clock: Clock,
}

#[derive(Clone, Copy, Default)]
pub struct Clock {
    pub sampled: Time,
    /// Memory is read at this time or later.
    pub present: Time,
}

impl Clock {
    /// For what is reached from an object that has just been read.
    fn now(self) -> Self {
        Self { sampled: self.present, ..self }
    }
}

/// The native frame is replaced.
pub struct Step {
    pub caller: Caller,
    /// Absent for the runtime's glue.
    pub frame: Option<Rc<RuntimeFrame>>,
    /// Whether the code is that of this function alone, so that a JIT map could name it too.
    pub is_compiled: bool,
    pub notice: Option<&'static str>,
}

impl Step {
    fn of(frame: &Rc<RuntimeFrame>, caller: Caller) -> Self {
        Self { frame: Some(frame.clone()), ..Self::glue(caller) }
    }

    fn glue(caller: Caller) -> Self {
        Self { caller, frame: None, is_compiled: false, notice: None }
    }
}

/// A runtime's binary, which many processes may share.
pub trait Build {
    fn language(&self) -> &'static str;

    /// `bias` is what has been added to the linker's addresses. The error is a notice.
    fn attach(&self, memory: Arc<dyn Memory>, bias: u64) -> Result<Box<dyn Runtime>, String>;
}

/// Runtimes that cannot be read: an exported symbol, what the binary's path must contain, the language, and
/// what a user can do. Lua needs the path, as many servers embed it and never run it.
const OTHERS: [(&str, &str, &str, &str); 6] = [
    ("ruby_init", "", "Ruby", "rbspy shows its methods, and 'ruby --yjit-perf' names its JIT code here"),
    (
        "zend_execute",
        "",
        "PHP",
        "phpspy shows its functions, and opcache.jit_debug=0x10 names its JIT code here",
    ),
    ("Perl_runops_standard", "", "Perl", "Devel::NYTProf shows its subroutines"),
    ("lua_pcall", "lua", "LuaJIT or Lua 5.1", "'luajit -jp' shows its functions"),
    ("lua_pcallk", "lua", "Lua", "a hook of debug.sethook can sample its functions"),
    ("Rf_eval", "", "R", "Rprof shows its functions"),
];

fn unreadable(runtime: impl std::fmt::Display) -> String {
    format!("the frames of {runtime} cannot be read by this pmctop, so only native frames are shown")
}

/// Goes by what a binary exports, as many programs embed a runtime. The error is a notice.
pub fn recognise(binary: &Arc<Binary>) -> Option<Result<Rc<dyn Build>, String>> {
    let elf = binary.elf()?;
    [python::recognise, java::recognise, node::recognise]
        .iter()
        .find_map(|recognise| recognise(binary))
        .or_else(|| {
            let (.., language, remedy) = OTHERS.into_iter().find(|(symbol, path, ..)| {
                binary.image.path.contains(path) && elf.export(symbol).is_some()
            })?;
            Some(Err(format!("{language} is shown only by its interpreter's native frames: {remedy}")))
        })
}
