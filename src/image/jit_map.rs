//! Names for code made at run time.

use super::Symbol;
use super::jit_file::{Growth, LinePlace};
use crate::model::{LinkAddress, Position, Text, Time};
use std::collections::BTreeMap;

/// Further names stay in the file until they are wanted.
const MAX_HELD_NAME_BYTES: usize = 4 << 20;

/// Functions that never overlap.
#[derive(Clone, Debug, Default)]
pub struct JitMap {
    functions: BTreeMap<LinkAddress, JitFunction>,
    version: u32,
    held_name_bytes: usize,
}

#[derive(Clone, Debug)]
pub struct JitFunction {
    start: LinkAddress,
    size: u64,
    /// Higher than that of any function that was there before.
    pub version: u32,
    name: Name,
    replacement: Option<Box<Replacement>>,
}

#[derive(Clone, Debug)]
enum Name {
    Held(Text),
    InFile(LinePlace),
}

/// How a function took the place of others.
#[derive(Clone, Debug)]
struct Replacement {
    /// It had done so by this time.
    by: Time,
    /// What was there until then, if that is known to be the very time.
    previous: Option<JitFunction>,
}

/// When a line was written. A file's time is that of its last line, and only a bound for the others.
#[derive(Clone, Copy)]
enum Written {
    At(Time),
    By(Time),
    Unknown,
}

impl JitFunction {
    pub fn symbol(&self) -> Option<Symbol> {
        let name = match &self.name {
            Name::Held(name) => name.clone(),
            Name::InFile(place) => place.name()?,
        };
        Some(Symbol { start: self.start, size: self.size, name: Some(name) })
    }

    /// This function or the one that it replaced, whichever is known to have been at an address then.
    pub fn as_of(&self, time: Time, address: LinkAddress) -> Option<&Self> {
        match &self.replacement {
            Some(replacement) if time < replacement.by => replacement.previous.as_ref()?.as_of(time, address),
            _ => address.is_within(self.start, self.size).then_some(self),
        }
    }

    fn is(&self, symbol: &Symbol) -> bool {
        let has_name = |name: &Text| match &self.name {
            Name::Held(held) => held == name,
            Name::InFile(place) => place.has_name(name),
        };
        (self.start, self.size) == (symbol.start, symbol.size) && symbol.name.as_ref().is_some_and(has_name)
    }

    fn held_name_bytes(&self) -> usize {
        if let Name::Held(name) = &self.name { name.len() } else { 0 }
    }
}

impl JitMap {
    pub const MAX_FUNCTIONS: usize = 1 << 20;

    /// Adds a function in place of all that it overlaps. One without a name only removes them.
    pub fn put(&mut self, symbol: Symbol) {
        self.add(symbol, None, Written::Unknown);
    }

    /// Slow if the file grew by much. `written` is the time of its last write.
    pub fn read(&mut self, growth: &Growth, written: Option<Time>) {
        let is_whole = growth.for_each_line(|symbol, place| {
            let bound = if growth.ends_with(&place) { Written::At } else { Written::By };
            self.add(symbol, Some(place), written.map_or(Written::Unknown, bound));
        });
        // A line that cannot be read may replace any function.
        if !is_whole {
            *self = Self { version: self.version, ..Self::default() };
        }
    }

    fn add(&mut self, symbol: Symbol, place: Option<LinePlace>, written: Written) {
        // A map that is written anew lists the same functions again.
        if let Some(known) = self.functions.get_mut(&symbol.start).filter(|known| known.is(&symbol)) {
            if let (Name::InFile(old), Some(new)) = (&mut known.name, place) {
                *old = new;
            }
            return;
        }
        let (end, mut replaced) = (symbol.start.end_of(symbol.size), None);
        while let Some((&start, old)) = self.functions.range(..end).next_back()
            && start.end_of(old.size) > symbol.start
        {
            self.held_name_bytes -= old.held_name_bytes();
            replaced = self.functions.remove(&start);
        }
        let Some(name) = symbol.name.filter(|_| symbol.size > 0 && !self.is_full()) else { return };
        let replacement = match (replaced, written) {
            (None, _) | (_, Written::Unknown) => None,
            (Some(_), Written::By(by)) => Some(Replacement { by, previous: None }),
            (Some(mut previous), Written::At(by)) => {
                if let Some(earlier) = &mut previous.replacement {
                    earlier.previous = None;
                }
                Some(Replacement { by, previous: Some(previous) })
            }
        };
        self.version = self.version.wrapping_add(1).max(1);
        let function = JitFunction {
            start: symbol.start,
            size: symbol.size,
            version: self.version,
            name: place
                .filter(|_| self.held_name_bytes >= MAX_HELD_NAME_BYTES)
                .map_or(Name::Held(name), Name::InFile),
            replacement: replacement.map(Box::new),
        };
        self.held_name_bytes += function.held_name_bytes();
        self.functions.insert(symbol.start, function);
    }

    pub fn count(&self) -> usize {
        self.functions.len()
    }

    pub fn is_full(&self) -> bool {
        self.count() >= Self::MAX_FUNCTIONS
    }

    pub fn has_any_in(&self, start: LinkAddress, end: LinkAddress) -> bool {
        self.functions.range(..end).next_back().is_some_and(|(at, function)| at.end_of(function.size) > start)
    }

    /// The function that was last put at an address.
    pub fn find(&self, address: LinkAddress) -> Option<&JitFunction> {
        let (start, function) = self.functions.range(..=address).next_back()?;
        address.is_within(*start, function.size).then_some(function)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::image::JitFile;

    fn name(function: Option<&JitFunction>) -> Option<String> {
        Some(function?.symbol()?.name?.to_string())
    }

    #[test]
    fn a_later_line_replaces_all_that_it_overlaps() {
        let mut map = JitMap::default();
        let lines = b"100 20 old one\n0x120\t0X20  kept\r\nnonsense\n140 10\n110 8 new\x1b\n";
        JitFile::parse(lines).into_iter().for_each(|symbol| map.put(symbol));
        assert_eq!(
            [0x100, 0x110, 0x13f, 0x140].map(|address| name(map.find(LinkAddress(address)))),
            [None, Some("new\\x1b".into()), Some("kept".into()), None]
        );
    }

    #[test]
    fn an_address_has_no_name_while_it_may_have_been_reused() {
        let mut map = JitMap::default();
        for (line, written) in [
            ("100 20 first", Written::By(Time(10))),
            ("100 20 second", Written::At(Time(20))),
            ("200 20 first", Written::By(Time(10))),
            ("200 20 second", Written::By(Time(20))),
        ] {
            map.add(JitFile::parse(line.as_bytes()).remove(0), None, written);
        }
        let at =
            |address, time| name(map.find(LinkAddress(address))?.as_of(Time(time), LinkAddress(address)));
        assert_eq!([at(0x100, 19), at(0x100, 20)], [Some("first".into()), Some("second".into())]);
        assert_eq!([at(0x200, 19), at(0x200, 20)], [None, Some("second".into())]);
    }
}
