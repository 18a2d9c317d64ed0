//! Which of a dump's functions is at each address.

use crate::image::{CodeChange, CodeSource, DumpedCode};
use crate::model::{Address, Position, Text};
use std::{collections::BTreeMap, ops::Range, rc::Rc};

pub struct DumpedFunction {
    pub start: Address,
    pub size: u64,
    /// Unique in its process.
    pub version: u32,
    pub code: DumpedCode,
    nanos: u64,
}

/// Addresses, and their function unless they have had several at unknown times.
#[derive(Clone)]
struct Piece {
    end: Address,
    function: Option<Rc<DumpedFunction>>,
}

#[derive(Clone, Default)]
pub struct Functions {
    /// They never overlap.
    pieces: BTreeMap<Address, Piece>,
}

impl Functions {
    pub const MAX: usize = 1 << 20;

    pub fn is_full(&self) -> bool {
        self.pieces.len() >= Self::MAX
    }

    pub fn find(&self, address: Address) -> Option<&Rc<DumpedFunction>> {
        self.pieces
            .range(..=address)
            .next_back()
            .filter(|(_, piece)| address < piece.end)?
            .1
            .function
            .as_ref()
    }

    pub fn has_any_in(&self, range: Range<Address>) -> bool {
        self.last_in(&range).is_some()
    }

    fn last_in(&self, range: &Range<Address>) -> Option<(Address, &Piece)> {
        let (&start, piece) = self.pieces.range(..range.end).next_back()?;
        (piece.end > range.start).then_some((start, piece))
    }

    fn put(&mut self, Range { start, end }: Range<Address>, function: Option<Rc<DumpedFunction>>) {
        if start < end {
            self.pieces.insert(start, Piece { end, function });
        }
    }

    /// Returns the addresses that may have another function now. Without `nanos`, its time is unknown.
    pub fn apply(&mut self, change: CodeChange, nanos: Option<u64>, version: u32) -> [Range<Address>; 2] {
        let CodeChange { start, size, source, .. } = change;
        let (range, mut vacated) = (start..start.end_of(size), Range::default());
        let code = match source {
            CodeSource::Loaded(code) => Some(code),
            CodeSource::Lost => None,
            CodeSource::MovedFrom(old) => {
                let moved = self.find(old).filter(|function| function.start == old).cloned();
                if let Some(moved) = moved.as_ref().filter(|_| nanos.is_some()) {
                    vacated = self.clear(old..old.end_of(moved.size));
                }
                moved.map(|function| function.code.clone())
            }
        };
        let function = code
            .filter(|_| !self.is_full())
            .map(|code| Rc::new(DumpedFunction { start, size, version, code, nanos: nanos.unwrap_or(0) }));
        let present = self.last_in(&range).and_then(|(_, piece)| piece.function.as_ref());
        let changed = match nanos {
            _ if range.is_empty() => range,
            // A forked child writes again what its parent had buffered.
            Some(nanos) if present.is_some_and(|present| present.nanos > nanos) => Range::default(),
            Some(_) => {
                let cleared = self.clear(range.clone());
                function.into_iter().for_each(|function| self.put(range.clone(), Some(function)));
                cleared
            }
            None if present.zip(function.as_ref()).is_some_and(|(old, new)| old.is_like(new)) => {
                Range::default()
            }
            None => {
                self.add_untimed(range.clone(), function);
                range
            }
        };
        [vacated, changed]
    }

    /// Removes all that overlaps a range, and returns the range with that added.
    fn clear(&mut self, range: Range<Address>) -> Range<Address> {
        let mut cleared = range.clone();
        while let Some((start, piece)) = self.last_in(&range) {
            cleared = cleared.start.min(start)..cleared.end.max(piece.end);
            self.pieces.remove(&start);
        }
        cleared
    }

    fn add_untimed(&mut self, range: Range<Address>, function: Option<Rc<DumpedFunction>>) {
        if self.is_full() {
            // There is no room to cut pieces.
            self.clear(range);
            return;
        }
        let mut reused = range.end..range.start;
        while let Some((start, old)) = self.last_in(&range).map(|(start, old)| (start, old.clone())) {
            self.pieces.remove(&start);
            self.put(start..range.start, old.function.clone());
            self.put(range.end..old.end, old.function);
            reused = start.max(range.start)..reused.end.max(old.end.min(range.end));
        }
        if reused.is_empty() {
            return self.put(range, function);
        }
        self.put(range.start..reused.start, function.clone());
        self.put(reused.end..range.end, function);
        self.put(reused, None);
    }
}

impl DumpedFunction {
    fn is_like(&self, other: &Self) -> bool {
        (self.start, self.size) == (other.start, other.size) && self.code.name() == other.code.name()
    }

    pub fn line(&self, address: Address) -> Option<(Text, u32)> {
        self.code.line(address.bytes_from(self.start), self.size)
    }
}
