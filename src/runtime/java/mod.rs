//! Java on HotSpot. All of its frames are on the thread's stack, so unwinding them is enough.

mod code_cache;
mod generated;
mod layout;
mod machine;
mod method;
mod stream;

use super::{Build, Memory, MergedFrame, Runtime, Step, Unwinding, unreadable};
use crate::image::Binary;
use crate::model::{Architecture, Captured, Registers, Time};
use layout::{FIELD_EXPORTS, TYPE_EXPORTS, Tables};
use machine::Machine;
use std::{rc::Rc, sync::Arc};

const IMAGE: &str = "[java]";
const UNREADABLE: &str =
    "the frames of this version of Java cannot be read by this pmctop, so only native frames are shown";

/// The linker's addresses of the exports.
struct JavaBuild {
    fields: [u64; 7],
    types: [u64; 4],
}

pub fn recognise(binary: &Arc<Binary>) -> Option<Result<Rc<dyn Build>, String>> {
    let elf = binary.elf()?;
    elf.export(FIELD_EXPORTS[0])?;
    let address = |name| elf.export(name).map_or(0, |(address, _)| address.0);
    Some(match elf.architecture {
        Some(Architecture::X86_64) => {
            Ok(Rc::new(JavaBuild { fields: FIELD_EXPORTS.map(address), types: TYPE_EXPORTS.map(address) }))
        }
        _ => Err(unreadable("Java on this architecture")),
    })
}

impl Build for JavaBuild {
    fn language(&self) -> &'static str {
        "Java"
    }

    fn attach(&self, memory: Arc<dyn Memory>, bias: u64) -> Result<Box<dyn Runtime>, String> {
        let moved = |address: u64| address.wrapping_add(bias);
        let exports = Self { fields: self.fields.map(moved), types: self.types.map(moved) };
        Ok(Box::new(Java::Starting { memory, exports, tried: None }))
    }
}

enum Java {
    /// The tables are filled in, and the interpreter is generated, as the machine starts.
    Starting {
        memory: Arc<dyn Memory>,
        exports: JavaBuild,
        tried: Option<Time>,
    },
    Running(Box<Machine>),
    Unreadable,
}

impl Java {
    fn start(memory: &Arc<dyn Memory>, exports: &JavaBuild) -> Option<Self> {
        let tables = Tables::read(&**memory, exports.fields, exports.types)?;
        let version = tables.value(&**memory, 0, "Abstract_VM_Version::_vm_major_version").unwrap_or(0);
        if !layout::VERSIONS.contains(&version) {
            return Some(Self::Unreadable);
        }
        let (interpreter, heaps) = (tables.interpreter(&**memory)?, tables.heaps(&**memory)?);
        let machine = Machine::new(memory, &tables, version, interpreter, heaps);
        Some(machine.map_or(Self::Unreadable, |machine| Self::Running(machine.into())))
    }
}

impl Runtime for Java {
    fn step(&mut self, at: &Unwinding, registers: &mut Registers) -> Option<Step> {
        at.is_generated.then_some(())?;
        if let Self::Starting { memory, exports, tried } = self
            && tried.is_none_or(|tried| at.clock.sampled > tried)
        {
            *tried = Some(at.clock.present);
            *self = Self::start(memory, exports)?;
        }
        let Self::Running(machine) = self else { return None };
        machine.step(at, registers)
    }

    fn merge(&mut self, _: &mut Vec<MergedFrame>, _: bool, _: Option<&Captured>) -> Option<&'static str> {
        matches!(self, Self::Unreadable).then_some(UNREADABLE)
    }
}
