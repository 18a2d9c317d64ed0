//! Runs x86 instructions on symbols in place of values, as far as they bear on the stack.

use iced_x86::{Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind, Register};

/// Registers go by their DWARF numbers on x86-64, in 32-bit code too.
pub const STACK_POINTER: u16 = 7;
pub const FRAME_POINTER: u16 = 6;
const MAX_STORES: usize = 48;

/// What an offset is added to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Base {
    /// What the register held at the start.
    Register(u16),
    /// What memory held at the start, at an offset from that.
    Loaded(u16, i64),
    /// Memory at an offset from such a loaded address.
    LoadedTwice(u16, i64, i64),
    /// The result of the instruction at this address, such as an aligned stack pointer.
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

    pub fn plus(self, bytes: i64) -> Self {
        Self { offset: self.offset.wrapping_add(bytes), ..self }
    }
}

#[derive(Clone)]
pub struct Machine {
    pub word: i64,
    registers: [Value; 16],
    /// Addresses, and the words that were stored there.
    pub stores: Vec<(Value, Value)>,
}

fn number(register: Register) -> Option<u16> {
    const BY_ENCODING: [u16; 16] = [0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15];
    register.is_gpr().then(|| BY_ENCODING[register.full_register().number()])
}

impl Machine {
    pub fn new(word: i64) -> Self {
        let registers = std::array::from_fn(|number| Value::of(Base::Register(number as u16)));
        Self { word, registers, stores: Vec::new() }
    }

    /// The registers that a function leaves as it found them, beside the stack pointer.
    pub fn preserved(&self) -> &'static [u16] {
        if self.word == 8 { &[3, 6, 12, 13, 14, 15] } else { &[3, 4, 5, 6] }
    }

    pub fn get(&self, number: u16) -> Value {
        self.registers[usize::from(number)]
    }

    fn set(&mut self, number: u16, value: Value) {
        self.registers[usize::from(number)] = value;
    }

    pub fn load(&self, address: Value) -> Option<Value> {
        let stored = self.stores.iter().find(|(at, _)| *at == address).map(|&(_, value)| value);
        stored.or(match address.base {
            Base::Register(number) => Some(Value::of(Base::Loaded(number, address.offset))),
            Base::Loaded(number, first) => Some(Value::of(Base::LoadedTwice(number, first, address.offset))),
            _ => None,
        })
    }

    fn store(&mut self, address: Value, value: Value) {
        self.stores.retain(|(at, _)| *at != address);
        // The first stores are those that save registers, and the last may be popped again.
        if self.stores.len() == MAX_STORES {
            self.stores.remove(MAX_STORES / 2);
        }
        self.stores.push((address, value));
    }

    fn push(&mut self, value: Value) {
        let top = self.get(STACK_POINTER).plus(-self.word);
        self.set(STACK_POINTER, top);
        self.store(top, value);
    }

    fn pop(&mut self) -> Option<Value> {
        let top = self.get(STACK_POINTER);
        self.set(STACK_POINTER, top.plus(self.word));
        self.load(top)
    }

    fn whole_register(&self, instruction: &Instruction, operand: u32) -> Option<u16> {
        let register = instruction.op_register(operand);
        let is_whole =
            instruction.op_kind(operand) == OpKind::Register && register.size() as i64 == self.word;
        number(register).filter(|_| is_whole)
    }

    fn signed(&self, value: u64) -> i64 {
        if self.word == 8 { value as i64 } else { i64::from(value as i32) }
    }

    fn address(&self, instruction: &Instruction) -> Option<Value> {
        let base =
            number(instruction.memory_base()).filter(|_| instruction.memory_index() == Register::None)?;
        Some(self.get(base).plus(self.signed(instruction.memory_displacement64())))
    }

    fn operand(&self, instruction: &Instruction, operand: u32) -> Option<Value> {
        match instruction.op_kind(operand) {
            OpKind::Memory => self.load(self.address(instruction)?),
            _ => Some(self.get(self.whole_register(instruction, operand)?)),
        }
    }

    pub fn run(&mut self, instruction: &Instruction, effects: &mut InstructionInfoFactory) {
        let unknown = Value::of(Base::Result(instruction.ip()));
        let target = self.whole_register(instruction, 0);
        let constant = instruction.try_immediate(1).ok().map(|value| self.signed(value));
        let result = match (instruction.mnemonic(), target, constant) {
            (Mnemonic::Push | Mnemonic::Pushfd | Mnemonic::Pushfq, ..) => {
                return self.push(target.map_or(unknown, |number| self.get(number)));
            }
            (Mnemonic::Pop | Mnemonic::Popfd | Mnemonic::Popfq, ..) => self.pop(),
            (Mnemonic::Leave, ..) => {
                self.set(STACK_POINTER, self.get(FRAME_POINTER));
                let saved = self.pop().unwrap_or(unknown);
                return self.set(FRAME_POINTER, saved);
            }
            // 32-bit code finds its own address in this way.
            (Mnemonic::Call, ..) if instruction.near_branch_target() == instruction.next_ip() => {
                return self.push(unknown);
            }
            (Mnemonic::Call, ..) => {
                let preserved = self.preserved();
                let is_lost = |number: &u16| *number != STACK_POINTER && !preserved.contains(number);
                return (0..16).filter(is_lost).for_each(|number| self.set(number, unknown));
            }
            (Mnemonic::Mov, None, _) if instruction.op0_kind() == OpKind::Memory => {
                let value = self.operand(instruction, 1).unwrap_or(unknown);
                return self.address(instruction).into_iter().for_each(|address| self.store(address, value));
            }
            (Mnemonic::Mov, Some(_), None) => self.operand(instruction, 1),
            (Mnemonic::Lea, Some(_), _) => self.address(instruction),
            (Mnemonic::Add, Some(number), Some(bytes)) => Some(self.get(number).plus(bytes)),
            (Mnemonic::Sub, Some(number), Some(bytes)) => Some(self.get(number).plus(bytes.wrapping_neg())),
            _ => {
                let is_read_only = |access| matches!(access, OpAccess::Read | OpAccess::CondRead);
                let used = effects.info(instruction).used_registers().iter();
                let written = used.filter(|used| !is_read_only(used.access()));
                return written
                    .filter_map(|used| number(used.register()))
                    .for_each(|number| self.set(number, unknown));
            }
        };
        if let Some(number) = target {
            self.set(number, result.unwrap_or(unknown));
        }
    }
}
