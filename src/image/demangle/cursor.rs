//! Reading a mangled name from left to right.

/// How deep the parts of a name may nest. Real names stay far below it, and so does the stack's size.
pub const MAX_DEPTH: usize = 256;
/// Back references let a short symbol expand without end.
pub const MAX_STEPS: usize = 100_000;

/// What is still to be read.
#[derive(Clone, Copy)]
pub struct Cursor<'a>(pub &'a str);

impl<'a> Cursor<'a> {
    /// Zero past the end.
    pub fn peek(self, ahead: usize) -> u8 {
        self.0.as_bytes().get(ahead).copied().unwrap_or(0)
    }

    pub fn at(self, prefixes: &[&str]) -> bool {
        prefixes.iter().any(|prefix| self.0.starts_with(prefix))
    }

    pub fn expect(&mut self, prefix: &str) -> Option<()> {
        self.0 = self.0.strip_prefix(prefix)?;
        Some(())
    }

    pub fn eat(&mut self, prefix: &str) -> bool {
        self.expect(prefix).is_some()
    }

    /// Reads one of a table's codes, and gives what it stands for.
    pub fn lookup<T: Copy>(&mut self, table: &[(&str, T)]) -> Option<T> {
        let first = self.peek(0);
        table.iter().find(|(code, _)| code.as_bytes()[0] == first && self.eat(code)).map(|entry| entry.1)
    }

    pub fn take(&mut self, bytes: usize) -> Option<&'a str> {
        let taken;
        (taken, self.0) = self.0.split_at_checked(bytes)?;
        Some(taken)
    }

    /// No number is longer than this reads, and so looking ahead is cheap.
    pub fn take_while(&mut self, wanted: impl Fn(&u8) -> bool) -> &'a str {
        self.take(self.0.bytes().take(64).take_while(wanted).count()).unwrap_or_default()
    }

    pub fn digits(&mut self) -> &'a str {
        self.take_while(u8::is_ascii_digit)
    }

    pub fn number(&mut self) -> Option<usize> {
        self.digits().parse::<u32>().ok().map(|number| number as usize)
    }

    /// An identifier behind its length.
    pub fn identifier(&mut self) -> Option<&'a str> {
        self.number().filter(|&length| length > 0).and_then(|length| self.take(length))
    }
}
