//! HotSpot's compressed numbers, and the tables of lines that are made of them.

#[derive(Clone, Copy)]
pub struct Stream<'a> {
    pub bytes: &'a [u8],
    /// Since JDK 20, each byte of a number is one more, so that none is zero.
    pub excludes_zero: bool,
}

impl Stream<'_> {
    fn byte(&mut self) -> Option<u8> {
        self.bytes.split_off_first().copied()
    }

    pub fn number(&mut self) -> Option<u32> {
        let mut sum = 0u32;
        for index in 0..5 {
            let byte = self.byte()?;
            sum = sum.wrapping_add(u32::from(byte.checked_sub(self.excludes_zero.into())?) << (6 * index));
            if byte < 192 {
                break;
            }
        }
        Some(sum)
    }

    fn signed(&mut self) -> Option<i32> {
        self.number().map(|number| (number >> 1) as i32 ^ -((number & 1) as i32))
    }

    /// Each bytecode index at which a line starts, with that line, in order.
    pub fn lines(mut self) -> Vec<(u32, u32)> {
        let (mut index, mut line) = (0u32, 0u32);
        let mut lines = Vec::from_iter(std::iter::from_fn(|| {
            let (bytes, lines) = match self.byte()? {
                0 => return None,
                0xff => (self.signed()?, self.signed()?),
                both => (i32::from(both >> 3), i32::from(both & 7)),
            };
            (index, line) = (index.wrapping_add_signed(bytes), line.wrapping_add_signed(lines));
            Some((index, line))
        }));
        lines.sort_by_key(|&(index, _)| index);
        lines
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_encodings_give_the_same_lines() {
        // Line 100 at 0, two lines on at 5, and one line back at 45.
        let old = Stream { bytes: &[0xff, 0, 200, 0, 5 << 3 | 2, 0xff, 80, 1, 0, 9], excludes_zero: false };
        let new = Stream { bytes: &[0xff, 1, 201, 1, 5 << 3 | 2, 0xff, 81, 2, 0, 9], excludes_zero: true };
        assert_eq!([old.lines(), new.lines()], [[(0, 100), (5, 102), (45, 101)]; 2]);
    }
}
