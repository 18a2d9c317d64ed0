//! A function's name and script, from its `SharedFunctionInfo`.

use super::heap::{Heap, Object, small_integer};
use super::positions::Position;
use crate::model::Text;
use crate::runtime::cache::{Cache, Decoded};
use crate::runtime::{Clock, Memory, frame::SourceFunction};
use std::{rc::Rc, sync::Arc};

const MAX_SOURCE_UNITS: u64 = 16 << 20;
const SCRIPT_FIELDS: u64 = 12;
const MAX_FUNCTIONS: usize = 1024;
/// With so many, a scope keeps their names in a table of its own.
const MANY_VARIABLES: u64 = 75;

#[derive(PartialEq)]
pub struct Script {
    file: Option<Text>,
    first_line: i32,
    /// Absent if the source cannot be read.
    line_ends: Option<Vec<u32>>,
}

impl Decoded for Script {
    fn bytes(&self) -> usize {
        4 * self.line_ends.as_ref().map_or(0, Vec::len)
    }
}

impl Script {
    /// The source is too long to watch.
    fn read(watched: Heap, memory: &(dyn Memory + 'static), script: Object) -> Option<Self> {
        watched.is(script, watched.layout.types.script).then_some(())?;
        let name = watched.field(script, 16).filter(|&name| watched.is_string(name));
        let name = match name {
            Some(name) => Some(watched.text(name)?).filter(|name| !name.is_empty()),
            None => None,
        };
        let source = Heap { memory, ..watched }.units(watched.field(script, 8)?, MAX_SOURCE_UNITS);
        let ends =
            |source: Vec<u16>| (0..).zip(source).filter(|&(_, unit)| unit == 10).map(|(at, _)| at).collect();
        Some(Self {
            file: name.map(|name| name.strip_prefix("file://").unwrap_or(&name).into()),
            first_line: watched.integer(script, 24)?.saturating_add(1),
            line_ends: source.map(ends),
        })
    }

    fn line(&self, offset: u32) -> Option<u32> {
        (self.line_ends.as_ref()?.partition_point(|&end| end < offset) as u32)
            .checked_add_signed(self.first_line)
    }
}

#[derive(Clone, PartialEq)]
pub struct Function {
    pub source: Rc<SourceFunction>,
    script: Rc<Script>,
}

impl Function {
    /// With its line, or 0.
    pub fn at(&self, position: Option<Position>) -> (Rc<SourceFunction>, u32) {
        (self.source.clone(), position.and_then(|position| self.script.line(position.offset?)).unwrap_or(0))
    }
}

/// A function's name, or the one that V8 inferred for it, and where it starts. Other scopes have neither.
fn name_and_start(heap: Heap, scope: Object) -> Option<(String, u32)> {
    let word = |index: u64| heap.memory.word(scope.0, index.checked_add(1)?.checked_mul(8)?);
    let (fixed, variables) =
        (heap.layout.scope_variables_index, u64::try_from(small_integer(word(2)?)?).ok()?);
    let first = fixed + variables + if variables < MANY_VARIABLES { variables } else { 1 };
    let string = |word: u64| Object::of(word).filter(|&object| heap.is_string(object));
    let (name, slot, inferred) = (word(first)?, word(first + 1)?, word(first + 2)?);
    let is_function = (name == 0 || string(name).is_some())
        && small_integer(slot).is_some()
        && Object::of(inferred)
            .is_some_and(|object| heap.is_string(object) || heap.is(object, heap.layout.types.oddball));
    if !is_function {
        return Some((String::new(), 0));
    }
    let text = |word| string(word).map_or(Some(String::new()), |string| heap.text(string));
    let name = text(name)?;
    let start = small_integer(word(if fixed > 3 { 3 } else { first + 3 })?)?;
    Some((if name.is_empty() { text(inferred)? } else { name }, start.try_into().ok()?))
}

pub struct Scripts {
    memory: Arc<dyn Memory>,
    cache: Cache<Script>,
    /// That of the last function read.
    latest: Option<Object>,
}

impl Scripts {
    pub fn new(memory: &Arc<dyn Memory>) -> Self {
        Self { memory: memory.clone(), cache: Cache::new(memory), latest: None }
    }

    /// Bytecode does not lead to its function. But a caller is often in the script of its callee.
    pub fn owner(&self, heap: Heap, bytecode: Object) -> Option<Object> {
        let functions = heap.find(self.latest?, SCRIPT_FIELDS, heap.layout.types.weak_array)?;
        let count = usize::try_from(heap.integer(functions, 8)?).ok()?.min(MAX_FUNCTIONS);
        let words = heap.memory.bytes(functions.0 + 16, 8 * count)?;
        let functions = words.as_chunks().0.iter().filter_map(|&word| Object::of(u64::from_le_bytes(word)));
        let functions = Vec::from_iter(functions.filter(|function| function.0 > 0));
        let mut data = vec![0; 8 * functions.len()];
        heap.memory.gather(&Vec::from_iter(functions.iter().map(|function| (function.0 + 8, 8))), &mut data);
        let mut pairs = functions.into_iter().zip(data.as_chunks().0);
        pairs
            .find(|&(_, &word)| Object::of(u64::from_le_bytes(word)) == Some(bytecode))
            .map(|(function, _)| function)
    }

    pub fn function(&mut self, heap: Heap, shared: Object, clock: Clock) -> Option<Function> {
        let (layout, types) = (heap.layout, &heap.layout.types);
        heap.is(shared, types.shared).then_some(())?;
        let scope = heap.field(shared, layout.shared_name).filter(|&scope| heap.is(scope, types.scope))?;
        let (name, start) = name_and_start(heap, scope)?;
        let script = heap.field(shared, layout.shared_script)?;
        let script =
            if heap.is(script, types.debug_info) { heap.find(script, 4, types.script)? } else { script };
        self.latest = Some(script);
        // The function leads to it now, so it is the script of now.

        let script = self.cache.get(script.0, clock.now(), |memory| {
            Script::read(Heap { memory, layout }, &*self.memory, script)
        })?;
        let (file, first_line) = (script.file.clone(), script.line(start).unwrap_or(0));
        let name = match &file {
            _ if !name.is_empty() => name,
            Some(file) => format!("(anonymous {}:{first_line})", file.rsplit('/').next()?),
            None => "(anonymous)".to_owned(),
        };
        Some(Function { source: SourceFunction { name: name.into(), file, first_line }.into(), script })
    }
}

/// That of a closure. The collector leaves a young object's new address in its old place.
pub fn shared_of(heap: Heap, closure: Object) -> Option<Object> {
    let map = heap.memory.word(closure.0, 0)?;
    let closure = if map & 1 == 0 { Object::of(map | 1)? } else { closure };
    heap.layout.types.functions.contains(&heap.kind(closure)?).then_some(())?;
    heap.field(closure, heap.layout.function_shared)
        .filter(|&shared| heap.is(shared, heap.layout.types.shared))
}

/// It may be behind baseline code, and behind a copy of the interpreter's entry.
pub fn bytecode_of(heap: Heap, shared: Object) -> Option<Object> {
    let types = &heap.layout.types;
    let mut data = heap.field(shared, 8)?;
    if heap.is(data, types.code) {
        data = heap.field(data, heap.layout.code_data)?;
    }
    if heap.is(data, types.interpreter_data) {
        data = heap.find(data, 3, types.bytecode)?;
    }
    heap.is(data, types.bytecode).then_some(data)
}

/// The name of a function that is part of V8, such as `forEach`. It has no script.
pub fn builtin_name(heap: Heap, shared: Object) -> Option<String> {
    heap.is(heap.field(shared, heap.layout.shared_script)?, heap.layout.types.oddball).then_some(())?;
    heap.field(shared, heap.layout.shared_name).map_or(Some(String::new()), |name| heap.text(name))
}
