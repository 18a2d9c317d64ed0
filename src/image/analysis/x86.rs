//! What x86 instructions do, as far as they bear on the stack.

use super::code::Flow;
use super::machine::{Base, Machine, Value};
use iced_x86::{FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind, Register};

const STACK_POINTER: u16 = 7;
const FRAME_POINTER: u16 = 6;

pub fn flow(instruction: &Instruction) -> Flow {
    let target = instruction.near_branch_target();
    match (instruction.mnemonic(), instruction.flow_control()) {
        (Mnemonic::Nop, _) => Flow::Padding,
        // In 32-bit code, which has no longer one.
        (Mnemonic::Lea, _)
            if instruction.memory_base() == instruction.op0_register()
                && instruction.memory_index() == Register::None
                && instruction.memory_displacement64() == 0 =>
        {
            Flow::Padding
        }
        (Mnemonic::Syscall | Mnemonic::Sysenter | Mnemonic::Int, _) => Flow::SystemCall,
        (Mnemonic::Hlt, _) => Flow::Stop,
        (Mnemonic::Ret, _) => Flow::Return { popped: instruction.try_immediate(0).unwrap_or(0) as i64 },
        // 32-bit code finds its own address in this way.
        (Mnemonic::Call, _)
            if target == instruction.next_ip() && instruction.op0_kind() == OpKind::NearBranch32 =>
        {
            Flow::Next
        }
        (_, FlowControl::Call) => Flow::Call(Some(target)),
        (_, FlowControl::IndirectCall) => Flow::Call(None),
        (_, FlowControl::ConditionalBranch) => Flow::Branch(target),
        (_, FlowControl::UnconditionalBranch) => Flow::Jump(target),
        (_, FlowControl::IndirectBranch) => {
            let is_slot = instruction.op0_kind() == OpKind::Memory
                && instruction.memory_index() == Register::None
                && matches!(instruction.memory_base(), Register::RIP | Register::None | Register::EBX);
            if is_slot { Flow::TailCall } else { Flow::IndirectJump }
        }
        (_, FlowControl::Return | FlowControl::Exception | FlowControl::Interrupt) => Flow::Stop,
        (_, FlowControl::Next | FlowControl::XbeginXabortXend) => Flow::Next,
    }
}

/// The register, if the instruction is `mov (%esp), REGISTER`.
pub fn loads_return_address(instruction: &Instruction) -> Option<u16> {
    let is_it = instruction.mnemonic() == Mnemonic::Mov && instruction.memory_base() == Register::ESP;
    number(instruction.op0_register()).filter(|_| is_it)
}

fn number(register: Register) -> Option<u16> {
    const BY_ENCODING: [u16; 16] = [0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15];
    register.is_gpr().then(|| BY_ENCODING[register.full_register().number()])
}

impl Machine {
    fn push(&mut self, value: Value) {
        let top = self.get(STACK_POINTER).plus(-self.architecture.word_bytes());
        self.set(STACK_POINTER, top);
        self.store(top, value);
    }

    fn pop(&mut self) -> Option<Value> {
        let top = self.get(STACK_POINTER);
        self.set(STACK_POINTER, top.plus(self.architecture.word_bytes()));
        self.load(top)
    }

    fn whole_register(&self, instruction: &Instruction, operand: u32) -> Option<u16> {
        let register = instruction.op_register(operand);
        let is_whole = instruction.op_kind(operand) == OpKind::Register
            && register.size() as i64 == self.architecture.word_bytes();
        number(register).filter(|_| is_whole)
    }

    fn signed(&self, value: u64) -> i64 {
        if self.architecture.word_bytes() == 8 { value as i64 } else { i64::from(value as i32) }
    }

    fn address(&self, instruction: &Instruction) -> Option<Value> {
        let base =
            number(instruction.memory_base()).filter(|_| instruction.memory_index() == Register::None)?;
        Some(self.get(base).plus(self.signed(instruction.memory_displacement64())))
    }

    fn operand(&self, instruction: &Instruction, operand: u32) -> Option<Value> {
        match instruction.op_kind(operand) {
            OpKind::Memory => self.load(self.address(instruction)?),
            OpKind::Register => Some(self.get(self.whole_register(instruction, operand)?)),
            _ => Some(Value::constant(self.signed(instruction.try_immediate(operand).ok()?))),
        }
    }

    /// For an instruction that the next one follows.
    pub fn run_x86(&mut self, instruction: &Instruction, effects: &mut InstructionInfoFactory) {
        let unknown = Value::of(Base::Result(instruction.ip()));
        let target = self.whole_register(instruction, 0);
        let source = (instruction.op_count() == 2).then(|| self.operand(instruction, 1)).flatten();
        let constant = source.and_then(|source| source.above(Value::constant(0)));
        let narrow =
            number(instruction.op0_register()).filter(|_| instruction.op0_kind() == OpKind::Register);
        let result = match (instruction.mnemonic(), target, constant) {
            (Mnemonic::Push, ..) => return self.push(self.operand(instruction, 0).unwrap_or(unknown)),
            (Mnemonic::Pushfd | Mnemonic::Pushfq | Mnemonic::Call, ..) => return self.push(unknown),
            (Mnemonic::Pop | Mnemonic::Popfd | Mnemonic::Popfq, ..) => self.pop(),
            (Mnemonic::Leave, ..) => {
                self.set(STACK_POINTER, self.get(FRAME_POINTER));
                let saved = self.pop().unwrap_or(unknown);
                return self.set(FRAME_POINTER, saved);
            }
            (Mnemonic::Mov, None, _) if instruction.op0_kind() == OpKind::Memory => {
                return self
                    .address(instruction)
                    .into_iter()
                    .for_each(|at| self.store(at, source.unwrap_or(unknown)));
            }
            (Mnemonic::Mov, Some(_), _) => source,
            // Short forms for small numbers, as of system calls.
            (Mnemonic::Mov, None, Some(value @ 0..)) => {
                return narrow.into_iter().for_each(|number| self.set(number, Value::constant(value)));
            }
            (Mnemonic::Xor, ..)
                if narrow.is_some() && instruction.op0_register() == instruction.op1_register() =>
            {
                return narrow.into_iter().for_each(|number| self.set(number, Value::constant(0)));
            }
            (Mnemonic::Lea, Some(_), _) => self.address(instruction),
            (Mnemonic::Add, Some(number), Some(bytes)) => Some(self.get(number).plus(bytes)),
            (Mnemonic::Sub, Some(number), Some(bytes)) => Some(self.get(number).plus(bytes.wrapping_neg())),
            (Mnemonic::And, Some(number), Some(mask)) => self.aligned(self.get(number), mask),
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
