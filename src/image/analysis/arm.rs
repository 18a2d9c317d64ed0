//! What 64-bit Arm instructions do, as far as they bear on the stack.

use super::code::Flow;
use super::machine::{Base, Machine, Value};

/// As an operand it is the stack pointer in some instructions, and zero in the others.
const STACK_OR_ZERO: u16 = 31;

fn field(word: u32, lowest: u32, bits: u32) -> u32 {
    word >> lowest & ((1 << bits) - 1)
}

fn signed(word: u32, lowest: u32, bits: u32) -> i64 {
    ((word << (32 - lowest - bits)) as i32 >> (32 - bits)).into()
}

pub fn flow(word: u32, address: u64) -> Flow {
    let target = |lowest, bits| address.wrapping_add_signed(4 * signed(word, lowest, bits));
    match word {
        0xd503_201f => Flow::Padding,
        0xd400_0001 => Flow::SystemCall,
        0xd65f_03c0 | 0xd65f_0bff | 0xd65f_0fff => Flow::Return { popped: 0 },
        // `br x17`, with which a PLT stub ends.
        0xd61f_0220 => Flow::TailCall,
        _ if word >> 26 == 0b00_0101 => Flow::Jump(target(0, 26)),
        _ if word >> 26 == 0b10_0101 => Flow::Call(Some(target(0, 26))),
        _ if word >> 24 == 0x54 || field(word, 25, 6) == 0b01_1010 => Flow::Branch(target(5, 19)),
        _ if field(word, 25, 6) == 0b01_1011 => Flow::Branch(target(5, 14)),
        _ if word >> 25 == 0b110_1011 && field(word, 21, 3) == 1 => Flow::Call(None),
        _ if word >> 25 == 0b110_1011 => Flow::IndirectJump,
        _ if word >> 24 == 0xd4 || word >> 16 == 0 => Flow::Stop,
        _ => Flow::Next,
    }
}

impl Machine {
    fn or_zero(&self, number: u16) -> Value {
        if number == STACK_OR_ZERO { Value::constant(0) } else { self.get(number) }
    }

    fn set_unless_zero(&mut self, number: u16, value: Value) {
        if number != STACK_OR_ZERO {
            self.set(number, value);
        }
    }

    /// For an instruction that the next one follows.
    pub fn run_arm(&mut self, word: u32, address: u64) {
        let unknown = Value::of(Base::Result(address));
        let [target, first, second] = [0, 5, 16].map(|lowest| field(word, lowest, 5) as u16);
        let (is_wide, sign) = (word >> 31 == 1, if field(word, 30, 1) == 1 { -1 } else { 1 });
        let sets_flags = field(word, 29, 1) == 1;
        if field(word, 23, 6) == 0b10_0010 && !sets_flags {
            let added = sign * i64::from(field(word, 10, 12) << (12 * field(word, 22, 1)));
            self.set(target, if is_wide { self.get(first).plus(added) } else { unknown });
        } else if field(word, 21, 8) == 0b0101_1001 && !sets_flags {
            // A frame of over 4 KiB has its size in a register.
            let added = self
                .or_zero(second)
                .above(Value::constant(0))
                .filter(|_| is_wide && field(word, 10, 6) == 24);
            self.set(target, added.map_or(unknown, |added| self.get(first).plus(added.wrapping_mul(sign))));
        } else if field(word, 23, 8) == 0b1010_0101 {
            let value = i64::from(field(word, 5, 16)) << (16 * field(word, 21, 2));
            self.set_unless_zero(target, Value::constant(value));
        } else if word & 0xffe0_ffe0 == 0xaa00_03e0 {
            self.set_unless_zero(target, self.or_zero(second));
        } else if field(word, 23, 6) == 0b10_0100 && field(word, 29, 2) != 0b11 {
            // A logical operation with a constant can align the stack pointer.
            self.set(target, unknown);
        } else if field(word, 25, 1) == 0 && field(word, 27, 1) == 1 {
            self.transfer(word, unknown);
        } else if field(word, 26, 3) == 0b100
            || field(word, 25, 3) == 0b101
            || word >> 20 == 0xd53
            || writes_from_vector(word)
        {
            self.set_unless_zero(target, unknown);
        }
    }

    /// Loads and stores.
    fn transfer(&mut self, word: u32, unknown: Value) {
        let [first, base, second] = [0, 5, 10].map(|lowest| field(word, lowest, 5) as u16);
        let (is_vector, size) = (field(word, 26, 1) == 1, word >> 30);
        let (registers, is_whole, is_load, offset, mode) = match field(word, 28, 2) {
            0b10 => {
                let scale = if is_vector { 2 + size } else { 2 + size / 2 };
                (
                    &[first, second][..],
                    size == 2,
                    field(word, 22, 1) == 1,
                    signed(word, 15, 7) << scale,
                    field(word, 23, 2),
                )
            }
            0b11 if field(word, 24, 1) == 1 => {
                (&[first][..], size == 3, field(word, 22, 2) != 0, i64::from(field(word, 10, 12) << size), 0)
            }
            0b11 if field(word, 21, 1) == 0 => {
                (&[first][..], size == 3, field(word, 22, 2) != 0, signed(word, 12, 9), field(word, 10, 2))
            }
            // With an index register, or atomic. Only a plain store is known to write no register.
            _ if is_vector || word & 0x3fe0_0c00 == 0x3820_0800 => return,
            _ => return self.set_unless_zero(first, unknown),
        };
        let (is_post_indexed, writes_back) = (mode == 1, mode % 2 == 1);
        let (old, new) = (self.get(base), self.get(base).plus(offset));
        for (&number, within) in registers.iter().zip([0, 8]).filter(|_| !is_vector) {
            let at = if is_post_indexed { old } else { new }.plus(within);
            match (is_load, is_whole) {
                (true, _) => {
                    self.set_unless_zero(number, self.load(at).filter(|_| is_whole).unwrap_or(unknown))
                }
                (false, true) => self.store(at, self.or_zero(number)),
                (false, false) => {}
            }
        }
        if writes_back {
            self.set(base, new);
        }
    }
}

/// A conversion or a move from a vector register to a general one.
fn writes_from_vector(word: u32) -> bool {
    let is_conversion = word & 0x7f20_fc00 == 0x1e20_0000 && matches!(field(word, 16, 3), 0 | 1 | 4..=6);
    is_conversion || word & 0xbfe0_ec00 == 0x0e00_2c00
}
