//! The names of functions in BTF, the type information that is loaded along with a BPF program.

use crate::model::HashMap;

const FUNCTION: u32 = 12;

/// By type id. The list ends at the first type of an unknown kind, whose size is unknown too.
pub fn function_names(btf: &[u8]) -> HashMap<u32, &[u8]> {
    let word = |at: usize| Some(u32::from_ne_bytes(*btf.get(at..)?.first_chunk()?));
    let mut names = HashMap::default();
    let mut read = || {
        let [header, types, type_bytes, strings] =
            [word(4)?, word(8)?, word(12)?, word(16)?].map(|word| word as usize);
        let (mut at, end) = (header + types, header + types + type_bytes);
        for id in 1.. {
            let (name, info) = (word(at).filter(|_| at < end)?, word(at + 4)?);
            let (kind, members) = (info >> 24 & 0x1f, info as usize & 0xffff);
            if kind == FUNCTION {
                names.insert(
                    id,
                    btf.get(header + strings + name as usize..)?.split(|&byte| byte == 0).next()?,
                );
            }
            at += 12
                + match kind {
                    // Pointers, declarations, typedefs, qualifiers, functions, floats and type tags.
                    2 | 7..=12 | 16 | 18 => 0,
                    // Integers, variables and declaration tags.
                    1 | 14 | 17 => 4,
                    // Arrays.
                    3 => 12,
                    // Enums and prototypes.
                    6 | 13 => 8 * members,
                    // Structs, unions, data sections and 64-bit enums.
                    4 | 5 | 15 | 19 => 12 * members,
                    _ => break,
                };
        }
        Some(())
    };
    read();
    names
}
