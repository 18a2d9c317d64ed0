//! Machine code as text, in the syntax that `objdump` uses.

use crate::model::Architecture;
use iced_x86::{Decoder, DecoderOptions, Formatter, GasFormatter, OpKind};
use yaxpeax_arch::{Decoder as _, U8Reader};
use yaxpeax_arm::armv8::a64::{InstDecoder, Opcode, Operand};

pub struct Decoded {
    pub address: u64,
    pub text: String,
    /// Where it jumps or calls to.
    pub target: Option<u64>,
}

pub fn disassemble(architecture: Architecture, code: &[u8], start: u64) -> Vec<Decoded> {
    match architecture {
        Architecture::X86_64 | Architecture::X86 => x86(8 * architecture.word_bytes() as u32, code, start),
        Architecture::Aarch64 => code
            .as_chunks()
            .0
            .iter()
            .zip(0..)
            .map(|(word, index): (_, u64)| arm(word, start.wrapping_add(4 * index)))
            .collect(),
    }
}

fn x86(bits: u32, code: &[u8], start: u64) -> Vec<Decoded> {
    let mut formatter = GasFormatter::new();
    let options = formatter.options_mut();
    options.set_first_operand_char_index(8);
    options.set_uppercase_hex(false);
    options.set_branch_leading_zeros(false);
    options.set_rip_relative_addresses(true);
    let decode = |instruction: iced_x86::Instruction| {
        let mut text = String::new();
        formatter.format(&instruction, &mut text);
        let target = matches!(instruction.op0_kind(), OpKind::NearBranch64 | OpKind::NearBranch32)
            .then(|| instruction.near_branch_target());
        Decoded { address: instruction.ip(), text, target }
    };
    Decoder::with_ip(bits, code, start, DecoderOptions::NONE).into_iter().map(decode).collect()
}

fn arm(word: &[u8; 4], address: u64) -> Decoded {
    let Ok(instruction) = InstDecoder::default().decode(&mut U8Reader::new(word)) else {
        return Decoded {
            address,
            text: format!(".inst   {:#010x}", u32::from_le_bytes(*word)),
            target: None,
        };
    };
    let mut text = instruction.to_string();
    let mut target = None;
    for operand in instruction.operands {
        if let Operand::PCOffset(distance) = operand {
            let is_page = instruction.opcode == Opcode::ADRP;
            let absolute = if is_page { address & !0xfff } else { address }.wrapping_add_signed(distance);
            text = text.replace(&operand.to_string(), &format!("{absolute:#x}"));
            target = (!is_page).then_some(absolute);
        }
    }
    let (mnemonic, operands) = text.split_once(' ').unwrap_or((&text, ""));
    Decoded { address, text: format!("{mnemonic:7} {operands}").trim_end().to_owned(), target }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(architecture: Architecture, code: &[u8]) -> Vec<(u64, String, Option<u64>)> {
        disassemble(architecture, code, 0x1000)
            .into_iter()
            .map(|decoded| (decoded.address, decoded.text, decoded.target))
            .collect()
    }

    #[test]
    fn both_architectures_give_the_targets_of_their_calls() {
        let x86 = read(Architecture::X86_64, &[0x48, 0x89, 0xe5, 0xe8, 0xf8, 0, 0, 0]);
        assert_eq!(
            x86,
            [(0x1000, "mov     %rsp,%rbp".into(), None), (0x1003, "call    0x1100".into(), Some(0x1100))]
        );
        let arm = read(Architecture::Aarch64, &[0x00, 0x04, 0x00, 0x91, 0xff, 0xff, 0xff, 0x97]);
        assert_eq!(
            arm,
            [(0x1000, "add     x0, x0, #0x1".into(), None), (0x1004, "bl      0x1000".into(), Some(0x1000))]
        );
    }
}
