//! JavaScript on V8, as in Node. Its frames are on the thread's stack, and all keep a frame pointer.

mod code;
mod frames;
mod function;
mod heap;
mod layout;
mod positions;

use super::{Build, Memory, Runtime, unreadable};
use crate::image::Binary;
use crate::model::Architecture;
use layout::Layout;
use std::{rc::Rc, sync::Arc};

const IMAGE: &str = "[node]";

pub fn recognise(binary: &Arc<Binary>) -> Option<Result<Rc<dyn Build>, String>> {
    let elf = binary.elf()?;
    let exported = |name: &str| elf.exported_value(name).map(|bytes| u32::from_le_bytes(bytes).into());
    let major = exported("_ZN2v88internal7Version6major_E")?;
    if elf.architecture != Some(Architecture::X86_64) {
        return Some(Err(unreadable("Node on this architecture")));
    }
    Some(match Layout::new(major, |name| exported(&format!("v8dbg_{name}"))) {
        Some(layout) => Ok(Rc::new(layout)),
        None => Err(unreadable(format_args!("JavaScript on V8 {major}"))),
    })
}

impl Build for Layout {
    fn language(&self) -> &'static str {
        "Node"
    }

    fn attach(&self, memory: Arc<dyn Memory>, _: u64) -> Result<Box<dyn Runtime>, String> {
        Ok(Box::new(frames::Node::new(memory, self.clone())))
    }
}
