//! Registers and stack slots that hold symbols in place of values.

use crate::image::LINK_REGISTER;
use crate::model::Architecture;

const MAX_STORES: usize = 48;

/// What an offset is added to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Base {
    Zero,
    /// What the register held at the start.
    Register(u16),
    /// What memory held at the start, at an offset from that.
    Loaded(u16, i32),
    /// Memory at an offset from such a loaded address.
    LoadedTwice(u16, i32, i32),
    /// The first stack pointer plus an offset, rounded down by a mask.
    Aligned(i32, i32),
    /// The result of the instruction at this address.
    Result(u64),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Value {
    pub base: Base,
    pub offset: i64,
}

impl Value {
    pub fn of(base: Base) -> Self {
        Self { base, offset: 0 }
    }

    pub fn constant(offset: i64) -> Self {
        Self { base: Base::Zero, offset }
    }

    pub fn plus(self, bytes: i64) -> Self {
        Self { offset: self.offset.wrapping_add(bytes), ..self }
    }

    /// How far it is above another, if that is known.
    pub fn above(self, other: Self) -> Option<i64> {
        (self.base == other.base).then_some(self.offset.wrapping_sub(other.offset))
    }
}

/// Registers go by the numbers of [`crate::model::Registers`].
#[derive(Clone)]
pub struct Machine {
    pub architecture: Architecture,
    registers: [Value; 32],
    /// Addresses, and the words that were stored there.
    pub stores: Vec<(Value, Value)>,
}

impl Machine {
    pub fn new(architecture: Architecture) -> Self {
        let registers = std::array::from_fn(|number| Value::of(Base::Register(number as u16)));
        Self { architecture, registers, stores: Vec::new() }
    }

    /// The registers that a function leaves as it found them, beside the stack pointer.
    pub fn preserved(&self) -> &'static [u16] {
        match self.architecture {
            Architecture::X86_64 => &[6, 3, 12, 13, 14, 15],
            Architecture::X86 => &[6, 3, 4, 5],
            Architecture::Aarch64 => &[29, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28],
        }
    }

    /// How far a call moves the stack pointer.
    pub fn pushed_by_call(&self) -> i64 {
        if self.architecture.is_x86() { self.architecture.word_bytes() } else { 0 }
    }

    pub fn stack_register(&self) -> u16 {
        self.architecture.stack_and_frame_pointer().0
    }

    pub fn stack_pointer(&self) -> Value {
        self.get(self.stack_register())
    }

    /// How far the stack has grown since the start, if that is known.
    pub fn depth(&self) -> Option<i64> {
        Value::of(Base::Register(self.stack_register())).above(self.stack_pointer())
    }

    /// Where a return would lead now.
    pub fn return_address(&self) -> Option<Value> {
        if self.architecture.is_x86() {
            self.load(self.stack_pointer())
        } else {
            Some(self.get(LINK_REGISTER))
        }
    }

    pub fn get(&self, number: u16) -> Value {
        self.registers[usize::from(number)]
    }

    pub fn set(&mut self, number: u16, value: Value) {
        self.registers[usize::from(number)] = value;
    }

    /// The first slot that holds what a register did at the start.
    pub fn slot_of(&self, number: u16) -> Option<Value> {
        let original = Value::of(Base::Register(number));
        let is_in_stack = |at: Value| {
            matches!(at.base, Base::Aligned(..)) || at.base == Base::Register(self.stack_register())
        };
        self.stores.iter().find(|&&(at, value)| value == original && is_in_stack(at)).map(|&(at, _)| at)
    }

    pub fn load(&self, address: Value) -> Option<Value> {
        let stored = self.stores.iter().find(|(at, _)| *at == address).map(|&(_, value)| value);
        stored.or_else(|| match (address.base, address.offset.try_into().ok()?) {
            (Base::Register(number), offset) => Some(Value::of(Base::Loaded(number, offset))),
            (Base::Loaded(number, first), offset) => {
                Some(Value::of(Base::LoadedTwice(number, first, offset)))
            }
            _ => None,
        })
    }

    pub fn store(&mut self, address: Value, value: Value) {
        self.stores.retain(|(at, _)| *at != address);
        // The first stores are those that save registers, and the last may be popped again.
        if self.stores.len() == MAX_STORES {
            self.stores.remove(MAX_STORES / 2);
        }
        self.stores.push((address, value));
    }

    /// The effect of a call that has returned, and has taken `popped` bytes of arguments off the stack.
    pub fn call(&mut self, unknown: Value, popped: i64) {
        let (preserved, stack) = (self.preserved(), self.stack_pointer().plus(popped));
        (0..32).filter(|number| !preserved.contains(number)).for_each(|number| self.set(number, unknown));
        self.set(self.stack_register(), stack);
    }

    /// A value rounded down by a mask.
    pub fn aligned(&self, value: Value, mask: i64) -> Option<Value> {
        (value.base == Base::Register(self.stack_register()) && mask < 0).then_some(())?;
        Some(Value::of(Base::Aligned(value.offset.try_into().ok()?, mask.try_into().ok()?)))
    }
}
