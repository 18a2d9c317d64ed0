//! Interning tables: each distinct value is stored once and known by a small integer.

use super::*;
use hashbrown::hash_table::{Entry, HashTable};
use std::hash::{BuildHasher, Hash};
use std::{marker::PhantomData, ops::Index};

/// Lookups are bound by cache misses, so the index holds only 32 bits for each value, and no hash is kept.
#[derive(Clone, Debug)]
pub struct Table<I, T> {
    values: Vec<T>,
    index: HashTable<u32>,
    hasher: foldhash::fast::RandomState,
    id: PhantomData<I>,
}

impl<I, T> Default for Table<I, T> {
    fn default() -> Self {
        Self { values: Vec::new(), index: HashTable::new(), hasher: Default::default(), id: PhantomData }
    }
}

impl<I: Id, T: Hash + Eq> Table<I, T> {
    pub fn intern(&mut self, value: T) -> I {
        self.insert(value).0
    }

    /// The value's id, and whether the value is new.
    pub fn insert(&mut self, value: T) -> (I, bool) {
        let Self { values, index, hasher, .. } = self;
        let hash_at = |&at: &u32| hasher.hash_one(&values[at as usize]);
        match index.entry(hasher.hash_one(&value), |&at| values[at as usize] == value, hash_at) {
            Entry::Occupied(known) => (I::at(*known.get() as usize), false),
            Entry::Vacant(place) => {
                place.insert(values.len() as u32);
                values.push(value);
                (I::at(values.len() - 1), true)
            }
        }
    }

    pub fn find(&self, value: &T) -> Option<I> {
        let found = self.index.find(self.hasher.hash_one(value), |&at| self.values[at as usize] == *value);
        found.map(|&at| I::at(at as usize))
    }

    pub fn len(&self) -> usize {
        self.values.len()
    }

    pub fn is_empty(&self) -> bool {
        self.values.is_empty()
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (I, &T)> {
        self.values.iter().enumerate().map(|(index, value)| (I::at(index), value))
    }

    /// The values that came after the first `known`.
    pub fn since(&self, known: usize) -> impl Iterator<Item = &T> {
        self.values[known..].iter()
    }

    /// Memory in use, with `extra` bytes for what each value points to.
    pub fn bytes(&self, extra: usize) -> usize {
        self.index.allocation_size() + self.len() * (size_of::<T>() + extra)
    }
}

/// An estimate of a map's memory, without what its entries point to.
pub fn map_bytes<K, V>(map: &HashMap<K, V>) -> usize {
    const OVERHEAD: usize = 32;
    match map.capacity() {
        0 => 0,
        capacity => OVERHEAD + (capacity * 8 / 7 + 1) * (size_of::<(K, V)>() + 1),
    }
}

impl<I: Id, T> Index<I> for Table<I, T> {
    type Output = T;
    fn index(&self, id: I) -> &T {
        &self.values[id.index()]
    }
}

/// A stack's caller always has a smaller id than the stack.
#[derive(Clone, Debug, Default)]
pub struct Tables {
    pub texts: Table<TextId, Text>,
    pub images: Table<ImageId, Image>,
    pub functions: Table<FunctionId, Function>,
    pub locations: Table<LocationId, Location>,
    pub stacks: Table<StackId, Frame>,
    pub processes: Table<ProcessId, Process>,
    pub threads: Table<ThreadId, Thread>,
    pub(super) names: HashMap<LocationId, FunctionId>,
    pub(super) lines: HashMap<LocationId, Box<[SourceLine]>>,
    details: HashMap<Lifetime, Details>,
    /// Of their texts.
    detail_bytes: usize,
    /// The locations that have got a name, and those that have got lines, in the order that they did.
    pub named: Vec<LocationId>,
    pub lined: Vec<LocationId>,
}

impl Tables {
    pub fn function_at(&self, location: LocationId) -> Option<FunctionId> {
        self.names.get(&location).copied()
    }

    pub fn lines_at(&self, location: LocationId) -> &[SourceLine] {
        self.lines.get(&location).map_or(&[], |lines| lines)
    }

    pub fn image_at(&self, location: LocationId) -> &Image {
        &self.images[self.locations[location].image]
    }

    pub fn address_of(&self, location: LocationId) -> LinkAddress {
        self.image_at(location).address(&self.locations[location])
    }

    pub fn process_of(&self, thread: ThreadId) -> &Process {
        &self.processes[self.threads[thread].process]
    }

    pub fn details_of(&self, lifetime: Lifetime) -> Option<&Details> {
        self.details.get(&lifetime)
    }

    /// The latest that is known.
    pub fn cmdline_of(&self, process: &Process) -> Option<&Text> {
        self.details_of(process.lifetime)?.cmdline.as_ref()
    }

    pub(super) fn set_details(&mut self, lifetime: Lifetime, details: Details) {
        let bytes = |Details { parent, cmdline }: &Details| {
            cmdline.iter().chain(parent.iter().map(|(_, name)| name)).map(|text| text.len()).sum::<usize>()
        };
        self.detail_bytes += bytes(&details);
        self.detail_bytes -= self.details.insert(lifetime, details).as_ref().map_or(0, bytes);
    }

    /// The locations of a stack, innermost first.
    pub fn walk(&self, stack: StackId) -> impl Iterator<Item = LocationId> {
        std::iter::successors(Some(&self.stacks[stack]), |frame| Some(&self.stacks[frame.caller?]))
            .map(|frame| frame.location)
    }

    /// A stack has the frames of a runtime both natively and in the program's language. One kind is shown.
    pub fn is_shown(&self, location: LocationId, native: bool) -> bool {
        if native {
            self.image_at(location).kind != ImageKind::Interpreted
        } else {
            !self.locations[location].is_replaced
        }
    }

    /// The stack without the innermost frames that are not shown. It is never empty.
    pub fn shown_part(&self, stack: StackId, native: bool) -> StackId {
        let mut callers = std::iter::successors(Some(stack), |&id| self.stacks[id].caller);
        callers.find(|&id| self.is_shown(self.stacks[id].location, native)).unwrap_or(stack)
    }

    pub fn leaf(&self, stack: StackId, native: bool) -> LocationId {
        self.stacks[self.shown_part(stack, native)].location
    }

    /// The leaf of every stack.
    pub fn leaves(&self, native: bool) -> Vec<LocationId> {
        let is_shown = Vec::from_iter(self.locations.iter().map(|(id, _)| self.is_shown(id, native)));
        let mut leaves = Vec::with_capacity(self.stacks.len());
        for (_, &Frame { caller, location }) in self.stacks.iter() {
            let hidden_under = caller.filter(|_| !is_shown[location.index()]);
            leaves.push(hidden_under.map_or(location, |caller| leaves[caller.index()]));
        }
        leaves
    }

    /// The locations that are shown, innermost first. There is at least one.
    pub fn shown(&self, stack: StackId, native: bool) -> impl Iterator<Item = LocationId> {
        let mut locations = self.walk(self.shown_part(stack, native));
        locations.next().into_iter().chain(locations.filter(move |&id| self.is_shown(id, native)))
    }

    /// An estimate of the memory in use, without the characters of texts and of functions' names.
    pub fn bytes_without_stacks(&self) -> usize {
        self.texts.bytes(32)
            + self.images.bytes(160)
            + self.functions.bytes(32)
            + self.locations.bytes(0)
            + self.processes.bytes(64)
            + self.threads.bytes(32)
            + map_bytes(&self.details)
            + self.detail_bytes
            + map_bytes(&self.names)
            + map_bytes(&self.lines)
            + self.lines.len() * 64
            + (self.named.capacity() + self.lined.capacity()) * size_of::<LocationId>()
    }
}
