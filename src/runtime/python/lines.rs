//! The three encodings of a code object's lines.

/// The line of the instruction at an offset in bytes. Some instructions have none, and get the last before them.
pub fn line_at(minor: u8, table: &[u8], first_line: u32, offset: u64) -> Option<u32> {
    let (mut line, mut end) = (i64::from(first_line), 0);
    if minor <= 10 {
        for &[bytes, lines] in table.as_chunks().0 {
            end += u64::from(bytes);
            // 3.9 lists where a line starts, and 3.10 how long it lasts.
            if minor == 9 && end > offset {
                break;
            }
            line += if minor == 10 && lines == 0x80 { 0 } else { i64::from(lines as i8) };
            if end > offset {
                break;
            }
        }
        return line.try_into().ok();
    }
    for entry in table.chunk_by(|_, next| next & 0x80 == 0) {
        line += match entry[0] >> 3 & 15 {
            kind @ 10..=12 => i64::from(kind - 10),
            13 | 14 => signed_number(&entry[1..]),
            _ => 0,
        };
        end += 2 * u64::from((entry[0] & 7) + 1);
        if end > offset {
            return line.try_into().ok();
        }
    }
    None
}

/// Six bits to a byte, low ones first. The lowest of all is the sign.
fn signed_number(bytes: &[u8]) -> i64 {
    let length = bytes.iter().take(6).position(|byte| byte & 0x40 == 0).map_or(0, |last| last + 1);
    let number = bytes[..length].iter().rfold(0, |number, byte| number << 6 | i64::from(byte & 0x3f));
    if number & 1 == 0 { number >> 1 } else { -(number >> 1) }
}
