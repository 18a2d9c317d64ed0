//! A binary's instructions, and where each of them leads.

use super::callee::{Callee, Callees};
use super::machine::{Base, Machine, Value};
use super::{arm, x86};
use crate::image::Elf;
use crate::model::{Architecture, HashMap, LinkAddress, Position};
use iced_x86::{Decoder, DecoderOptions, InstructionInfoFactory};
use std::sync::Arc;

const PAGE_BYTES: u64 = 4096;
const MAX_PAGES: usize = 64;
const MAX_INSTRUCTION_BYTES: u64 = 15;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flow {
    Next,
    Padding,
    SystemCall,
    Call(Option<u64>),
    /// A conditional one.
    Branch(u64),
    Jump(u64),
    /// A jump to another binary's function.
    TailCall,
    /// To a case of a switch, or to another function.
    IndirectJump,
    Return {
        popped: i64,
    },
    Stop,
}

impl Flow {
    pub fn falls_through(self) -> bool {
        matches!(self, Self::Next | Self::Padding | Self::SystemCall | Self::Call(_) | Self::Branch(_))
    }
}

#[derive(Clone, Copy)]
pub struct Instruction {
    pub address: u64,
    pub next: u64,
    pub flow: Flow,
    operation: Operation,
}

#[derive(Clone, Copy)]
enum Operation {
    X86(iced_x86::Instruction),
    Arm(u32),
}

pub struct Code {
    pub architecture: Architecture,
    elf: Arc<Elf>,
    /// By their first address. Each goes on for as long as its last instruction might.
    pages: HashMap<u64, Vec<u8>>,
    pub callees: Callees,
    effects: InstructionInfoFactory,
}

impl Code {
    pub fn new(elf: &Arc<Elf>) -> Option<Self> {
        Some(Self {
            architecture: elf.architecture?,
            elf: elf.clone(),
            pages: HashMap::default(),
            callees: Callees::default(),
            effects: InstructionInfoFactory::new(),
        })
    }

    pub fn bytes(&self) -> usize {
        self.pages.len() * PAGE_BYTES as usize + self.callees.bytes()
    }

    /// Where the executable segment with an address starts.
    pub fn segment_start(&self, address: u64) -> Option<u64> {
        let segment =
            self.elf.code.iter().find(|code| LinkAddress(address).is_within(code.address, code.size));
        Some(segment?.address.0)
    }

    pub fn at(&mut self, address: u64) -> Option<Instruction> {
        let start = self.segment_start(address)?.max(address - address % PAGE_BYTES);
        if self.pages.len() >= MAX_PAGES && !self.pages.contains_key(&start) {
            self.pages.clear();
        }
        let read = || self.elf.bytes_at(start, PAGE_BYTES + MAX_INSTRUCTION_BYTES).unwrap_or_default();
        let bytes = self.pages.entry(start).or_insert_with(read).get((address - start) as usize..)?;
        if self.architecture.is_x86() {
            let bits = 8 * self.architecture.word_bytes() as u32;
            let decoded = Decoder::with_ip(bits, bytes, address, DecoderOptions::NONE).decode();
            let next = address.checked_add(decoded.len().max(1) as u64)?;
            return Some(Instruction {
                address,
                next,
                flow: x86::flow(&decoded),
                operation: Operation::X86(decoded),
            });
        }
        let (word, next) = (u32::from_le_bytes(*bytes.first_chunk()?), address.checked_add(4)?);
        address.is_multiple_of(4).then(|| Instruction {
            address,
            next,
            flow: arm::flow(word, address),
            operation: Operation::Arm(word),
        })
    }

    /// The instructions from one address to another, without regard to jumps. x86 code that is entered
    /// in the middle of an instruction falls into step after a few.
    pub fn sweep(&mut self, start: u64, end: u64) -> Vec<Instruction> {
        let mut address = self.segment_start(end.wrapping_sub(1)).map_or(start, |first| first.max(start));
        let next = || self.at(address).filter(|_| address < end).inspect(|found| address = found.next);
        std::iter::from_fn(next).collect()
    }

    /// The call that returns to an address.
    pub fn call_before(&mut self, address: u64) -> Option<Instruction> {
        let sizes: &[u64] = if self.architecture.is_x86() { &[5, 2, 3, 6, 7, 4] } else { &[4] };
        sizes.iter().find_map(|&size| {
            let call = self.at(address.checked_sub(size)?).filter(|call| call.next == address)?;
            let Flow::Call(target) = call.flow else { return None };
            target.is_none_or(|target| self.segment_start(target).is_some()).then_some(call)
        })
    }

    /// Has an instruction take effect, up to the point where the next one follows. False if none does.
    pub fn run(&mut self, instruction: &Instruction, machine: &mut Machine) -> bool {
        let unknown = Value::of(Base::Result(instruction.address));
        if let Some(register) = self.thunk_register(instruction) {
            machine.set(register, unknown);
            return true;
        }
        match (instruction.flow, &instruction.operation) {
            (Flow::Call(target), _) => match self.callee(target) {
                Callee::Returns { popped } => machine.call(unknown, popped),
                callee => {
                    machine.call(unknown, 0);
                    return callee == Callee::Unknown;
                }
            },
            (Flow::SystemCall, _) => machine.set(0, unknown),
            (Flow::Next, Operation::X86(decoded)) => machine.run_x86(decoded, &mut self.effects),
            (Flow::Next, Operation::Arm(word)) => machine.run_arm(*word, instruction.address),
            _ => {}
        }
        instruction.flow.falls_through()
    }

    /// 32-bit code finds its own address by calling a function that sets one register and no other.
    fn thunk_register(&mut self, call: &Instruction) -> Option<u16> {
        let (Flow::Call(Some(target)), Architecture::X86) = (call.flow, self.architecture) else {
            return None;
        };
        let Instruction { next, operation: Operation::X86(first), .. } = self.at(target)? else {
            return None;
        };
        x86::loads_return_address(&first)
            .filter(|_| self.at(next).is_some_and(|last| last.flow == Flow::Return { popped: 0 }))
    }

    pub fn elf(&self) -> &Elf {
        &self.elf
    }
}
