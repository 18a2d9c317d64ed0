//! The tables that lead from an offset in code to one in the source.

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Position {
    /// In UTF-16 units from the start of the script.
    pub offset: Option<u32>,
    /// Which of the code's inlined calls it is in.
    pub inlined: Option<u16>,
}

impl Position {
    pub fn of(word: u64) -> Self {
        let is_in_script = word & 1 == 0;
        Self {
            offset: (word as u32 >> 1 & ((1 << 30) - 1)).checked_sub(1).filter(|_| is_in_script),
            inlined: ((word >> 31) as u16).checked_sub(1),
        }
    }
}

#[derive(Default, PartialEq)]
pub struct Positions(Vec<(i32, Position)>);

fn zigzag(number: u64) -> i64 {
    (number >> 1) as i64 ^ -((number & 1) as i64)
}

impl Positions {
    /// Each entry has two differences from the last. The first offset is -1, for a function's entry.
    pub fn decode(table: &[u8], has_flags: bool) -> Self {
        let numbers = table.split_inclusive(|byte| byte & 0x80 == 0);
        let mut numbers =
            numbers.map(|bytes| bytes.iter().rfold(0, |number, byte| number << 7 | u64::from(byte & 0x7f)));
        let (mut offset, mut position) = (-1i32, 0u64);
        Self(Vec::from_iter(std::iter::from_fn(|| {
            offset = offset.wrapping_add((numbers.next()? >> if has_flags { 2 } else { 1 }) as i32);
            position = position.wrapping_add_signed(zigzag(numbers.next()?));
            Some((offset, Position::of(position)))
        })))
    }

    /// The index of the entry that covers an offset.
    pub fn index(&self, offset: u64) -> usize {
        self.0.partition_point(|&(start, _)| i64::from(start) <= offset as i64).saturating_sub(1)
    }

    pub fn get(&self, index: usize) -> Option<Position> {
        self.0.get(index).map(|&(_, position)| position)
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&*self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_encodings_give_offsets_and_inlined_calls() {
        let old = [0x19, 0xc4, 1, 0x21, 0xe8, 0xfe, 0xff, 0xff, 0x0f];
        let new = [0x32, 0xc4, 1, 0x42, 0xe8, 0xfe, 0xff, 0xff, 0x0f];
        for positions in [Positions::decode(&old, false), Positions::decode(&new, true)] {
            let at = |offset| positions.get(positions.index(offset)).unwrap();
            assert_eq!(at(26), Position { offset: Some(48), inlined: None });
            assert_eq!(at(27), Position { offset: Some(10), inlined: Some(0) });
        }
    }
}
