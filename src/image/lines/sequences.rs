//! Which addresses each sequence of a line program covers, and where its instructions are. gimli does
//! not tell the latter, and is several times slower for working out every row.

use gimli::{EndianSlice, Error, Reader as _, RunTimeEndian};
use std::ops::Range;

pub struct Sequence {
    pub addresses: Range<u64>,
    /// In `.debug_line`.
    pub bytes: Range<usize>,
    /// The file and line of its first row.
    pub source: (u64, u64),
}

/// Adds the sequences of the program at an offset, and takes its size from `budget`.
pub fn skim(
    section: EndianSlice<RunTimeEndian>,
    offset: usize,
    budget: &mut usize,
    out: &mut Vec<Sequence>,
) -> gimli::Result<()> {
    let mut rest = section;
    rest.skip(offset)?;
    let (size, format) = rest.read_initial_length()?;
    let mut code = rest.split(size)?;
    *budget = budget.checked_sub(size).ok_or(Error::TooManyIterations)?;
    let version = code.read_u16()?;
    code.skip(if version >= 5 { 2 } else { 0 })?;
    let size = code.read_length(format)?;
    let mut header = code.split(size)?;
    let step = u64::from(header.read_u8()?);
    header.skip(if version >= 4 { 2 } else { 1 })?;
    let (line_base, line_range, first_special) = (header.read_i8()?, header.read_u8()?, header.read_u8()?);
    let advance: [u8; 256] = std::array::from_fn(|opcode| {
        (opcode as u8).saturating_sub(first_special).checked_div(line_range).unwrap_or(0)
    });
    while !code.is_empty() {
        let from = code.offset_from(section);
        let (mut start, mut address, mut file, mut line, mut source) = (None, 0u64, 1, 1u64, None);
        loop {
            let opcode = code.read_u8()?;
            let steps = match gimli::DwLns(opcode) {
                gimli::DwLns(0) => {
                    let size = code.read_uleb128()?;
                    let mut operand = code.split(size as usize)?;
                    match gimli::DwLne(operand.read_u8()?) {
                        gimli::DW_LNE_end_sequence => break,
                        gimli::DW_LNE_set_address => {
                            address = operand.read_address(operand.len() as u8)?;
                            start.get_or_insert(address);
                        }
                        _ => {}
                    }
                    0
                }
                _ if opcode >= first_special => {
                    source.get_or_insert_with(|| {
                        let within = (opcode - first_special).checked_rem(line_range).unwrap_or(0);
                        (file, line.wrapping_add_signed(i64::from(line_base) + i64::from(within)))
                    });
                    advance[usize::from(opcode)].into()
                }
                gimli::DW_LNS_copy => {
                    source.get_or_insert((file, line));
                    0
                }
                gimli::DW_LNS_set_file => {
                    file = code.read_uleb128()?;
                    0
                }
                gimli::DW_LNS_advance_line => {
                    line = line.wrapping_add_signed(code.read_sleb128()?);
                    0
                }
                gimli::DW_LNS_fixed_advance_pc => {
                    address = address.wrapping_add(code.read_u16()?.into());
                    0
                }
                gimli::DW_LNS_advance_pc => code.read_uleb128()?,
                gimli::DW_LNS_const_add_pc => advance[255].into(),
                _ => {
                    let operands = header.get(usize::from(opcode) - 1).copied().unwrap_or(0);
                    (0..operands).try_for_each(|_| code.skip_leb128())?;
                    0
                }
            };
            address = address.wrapping_add(steps.wrapping_mul(step));
        }
        if let Some((start, source)) = start.zip(source) {
            out.push(Sequence { addresses: start..address, bytes: from..code.offset_from(section), source });
        }
    }
    Ok(())
}
