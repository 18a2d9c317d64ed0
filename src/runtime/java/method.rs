//! A method: its name, its file and its lines. None of that is on the Java heap, so none of it moves.

use super::layout::{Field, Tables};
use super::stream::Stream;
use crate::model::Text;
use crate::runtime::{
    Clock, Memory,
    cache::{Cache, Decoded},
    frame::{FrameTable, RuntimeFrame, SourceFunction},
};
use std::{ops::Range, rc::Rc, sync::Arc};

const HAS_LINES: u64 = 1;
const MAX_LINE_TABLE_BYTES: u64 = 64 << 10;

#[derive(PartialEq)]
pub struct Method {
    pub function: Rc<SourceFunction>,
    /// Empty for a native method.
    pub bytecode: Range<u64>,
    lines: Vec<(u32, u32)>,
    frames: FrameTable,
}

impl Method {
    pub fn frame(&self, index: u32) -> Rc<RuntimeFrame> {
        let line = self.line(index);
        self.frames.get(super::IMAGE, line as usize, || vec![(self.function.clone(), line)])
    }

    /// 0 if it is not known.
    pub fn line(&self, index: u32) -> u32 {
        self.lines[..self.lines.partition_point(|&(start, _)| start <= index)]
            .last()
            .map_or(0, |&(_, line)| line)
    }
}

impl Decoded for Method {
    fn bytes(&self) -> usize {
        64 * self.lines.len() + 2 * self.function.name.len()
    }
}

struct MethodReader {
    excludes_zero: bool,
    constant_part: Field,
    pool: Field,
    words: Field,
    flags: Field,
    bytecode_bytes: Field,
    name: Field,
    class: Field,
    file: Field,
    class_name: Field,
    symbol_length: Field,
    symbol_body: u64,
    constant_part_bytes: u64,
    pool_bytes: u64,
}

impl MethodReader {
    fn new(tables: &Tables, version: u64) -> Option<Self> {
        let field = |name| tables.field(name);
        Some(Self {
            excludes_zero: version >= 20,
            constant_part: field("Method::_constMethod")?,
            pool: field("ConstMethod::_constants")?,
            words: field("ConstMethod::_constMethod_size")?,
            flags: field("ConstMethod::_flags").or(field("ConstMethod::_flags._flags"))?,
            bytecode_bytes: field("ConstMethod::_code_size")?,
            name: field("ConstMethod::_name_index")?,
            class: field("ConstantPool::_pool_holder")?,
            file: field("ConstantPool::_source_file_name_index")?,
            class_name: field("Klass::_name")?,
            symbol_length: field("Symbol::_length")?,
            symbol_body: field("Symbol::_body")?.offset,
            constant_part_bytes: tables.size("ConstMethod")?,
            pool_bytes: tables.size("ConstantPool")?,
        })
    }

    fn symbol(&self, memory: &(dyn Memory + 'static), symbol: u64) -> Option<String> {
        let length = self.symbol_length.read(memory, symbol).filter(|length| (1..=4096).contains(length))?;
        Some(
            String::from_utf8_lossy(&memory.bytes(symbol.checked_add(self.symbol_body)?, length as usize)?)
                .into(),
        )
    }

    fn read(&self, memory: &(dyn Memory + 'static), method: u64) -> Option<Method> {
        let address = self.constant_part.read(memory, method)?;
        let part = memory.bytes(address, self.constant_part_bytes as usize)?;
        let pool = self.pool.within(&part)?;
        let constant = |index: u64| {
            self.symbol(
                memory,
                memory.word(pool, self.pool_bytes + 8 * (index & 0xffff)).filter(|_| index > 0)?,
            )
        };
        let class = self.symbol(memory, self.class_name.read(memory, self.class.read(memory, pool)?)?)?;
        // A hidden class, such as a lambda's, has its address in its name.
        let class = class.split_once("+0x").map_or(&*class, |(name, _)| name);
        let package = &class[..class.rfind('/').map_or(0, |slash| slash + 1)];
        let name = format!("{}.{}", class.replace('/', "."), constant(self.name.within(&part)?)?);
        let file = self
            .file
            .read(memory, pool)
            .and_then(constant)
            .map(|file| Text::from(format!("{package}{file}")));

        let start = address.checked_add(self.constant_part_bytes)?;
        let bytecode = start..start.checked_add(self.bytecode_bytes.within(&part)?)?;
        let end = address.checked_add(self.words.within(&part)?.checked_mul(8)?)?;
        let rest = end.checked_sub(bytecode.end)?.min(MAX_LINE_TABLE_BYTES);
        let table =
            (self.flags.within(&part)? & HAS_LINES != 0).then(|| memory.bytes(bytecode.end, rest as usize));
        let lines =
            Stream { bytes: &table.flatten().unwrap_or_default(), excludes_zero: self.excludes_zero }.lines();
        let first_line = lines.iter().map(|&(_, line)| line).min().unwrap_or(0);
        Some(Method {
            function: SourceFunction { name: name.into(), file, first_line }.into(),
            bytecode,
            lines,
            frames: FrameTable::default(),
        })
    }
}

pub struct Methods {
    reader: MethodReader,
    cache: Cache<Method>,
}

impl Methods {
    pub fn new(memory: &Arc<dyn Memory>, tables: &Tables, version: u64) -> Option<Self> {
        Some(Self { reader: MethodReader::new(tables, version)?, cache: Cache::new(memory) })
    }

    pub fn excludes_zero(&self) -> bool {
        self.reader.excludes_zero
    }

    pub fn get(&mut self, method: u64, clock: Clock) -> Option<Rc<Method>> {
        self.cache.get(method, clock, |memory| self.reader.read(memory, method))
    }
}
