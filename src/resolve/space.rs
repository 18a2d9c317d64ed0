//! The executable mappings of an address space. A fork shares them until either side changes one.

use super::library::{is_anonymous, without_deleted_mark};
use super::{Shared, module::Module};
use crate::model::*;
use std::cell::{Cell, OnceCell};
use std::{ops::Range, path::Path, rc::Rc};

/// What was mapped. It outlives the parts of its mapping that later ones cover.
struct Backing {
    mapping: Mapping,
    seen: Time,
    module: OnceCell<Option<Rc<Module>>>,
    /// Whether it is a file in which a JIT has listed code.
    is_generated: Cell<bool>,
}

#[derive(Clone)]
pub struct Region {
    pub start: Address,
    pub end: Address,
    backing: Rc<Backing>,
}

impl Region {
    pub fn new(mapping: Mapping, seen: Time) -> Self {
        Self {
            start: mapping.start,
            end: mapping.end,
            backing: Backing { mapping, seen, module: OnceCell::new(), is_generated: false.into() }.into(),
        }
    }

    pub fn with_module(self, module: Rc<Module>) -> Self {
        self.backing.module.get_or_init(|| Some(module));
        self
    }

    pub fn path(&self) -> &Path {
        without_deleted_mark(&self.backing.mapping.path)
    }

    pub fn is_deleted(&self) -> bool {
        self.path().as_os_str() != self.backing.mapping.path.as_os_str()
    }

    pub fn is_of_file(&self) -> bool {
        self.path().is_absolute() && !is_anonymous(self.path())
    }

    /// False if its build id or its name shows it to be a binary, even one that cannot be read.
    pub fn may_be_generated(&self) -> bool {
        let name = self.path().file_name().unwrap_or_default().as_encoded_bytes();
        let is_library = name.ends_with(b".so") || memchr::memmem::find(name, b".so.").is_some();
        is_anonymous(self.path())
            || self.is_of_file() && !is_library && !matches!(self.backing.mapping.file, FileId::BuildId(_))
    }

    pub fn set_generated(&self) {
        self.backing.is_generated.set(true);
    }

    /// Whether both are left of one mapping.
    pub fn is_part_of(&self, other: &Self) -> bool {
        Rc::ptr_eq(&self.backing, &other.backing)
    }

    /// Whether its whole mapping overlaps or touches another region.
    pub fn is_near(&self, other: &Self) -> bool {
        self.backing.mapping.start <= other.end && other.start <= self.backing.mapping.end
    }

    pub fn offset_of(&self, address: Address) -> FileOffset {
        let mapping = &self.backing.mapping;
        mapping.offset.plus(address.bytes_from(mapping.start))
    }

    /// The binary here, opened through `task` if it was not yet; `None` for code made at run time.
    pub fn module(&self, task: Task, shared: &mut Shared) -> Option<&Rc<Module>> {
        let Backing { mapping, seen, module, is_generated } = &*self.backing;
        (!is_generated.get()).then_some(())?;
        module.get_or_init(|| shared.library.module(&mut *shared.host, task, mapping, *seen)).as_ref()
    }

    /// The location of a run-time address. The first in each segment also emits the region's placement.
    pub fn locate(
        &self,
        module: &Rc<Module>,
        lifetime: Lifetime,
        (site, is_replaced): (Site<Address>, bool),
        cache: &mut LocationCache,
        shared: &mut Shared,
    ) -> LocationId {
        let Self { start, end, .. } = *self;
        let placed = cache.placed.get(&shared.out);
        if !placed.contains(&start) {
            placed.push(start);
            let image = module.id(&mut shared.out);
            shared.out.fact(Fact::Placement(
                Placement { lifetime, image, start, end, offset: self.offset_of(start) }.into(),
            ));
        }
        shared.namer.locate(module, site.map(|address| self.offset_of(address)), is_replaced, &mut shared.out)
    }
}

/// The locations of an address space that have been looked up.
#[derive(Default)]
pub struct LocationCache {
    /// By site, and by whether it is replaced.
    pub locations: PerSegment<HashMap<(Site<Address>, bool), LocationId>>,
    /// The starts of the regions whose placement has been emitted.
    placed: PerSegment<Vec<Address>>,
    /// Counts the changes after which an address may have another location.
    pub changes: u32,
}

impl LocationCache {
    pub fn forget(&mut self) {
        *self = Self { changes: self.changes.wrapping_add(1), ..Self::default() };
    }
}

#[derive(Clone, Default)]
pub struct Space {
    /// In order of address, and never overlapping.
    regions: Rc<Vec<Region>>,
    /// How many have been added.
    pub additions: u64,
}

impl Space {
    pub fn regions(&self) -> &[Region] {
        &self.regions
    }

    pub fn end(&self) -> Address {
        self.regions().last().map_or(Address(0), |region| region.end)
    }

    pub fn find(&self, address: Address) -> Option<&Region> {
        self.regions
            .get(self.regions.partition_point(|region| region.end <= address))
            .filter(|region| region.start <= address)
    }

    pub fn overlapping(&self, range: Range<Address>) -> &[Region] {
        let rest = &self.regions[self.regions.partition_point(|region| region.end <= range.start)..];
        &rest[..rest.partition_point(|region| region.start < range.end)]
    }

    pub fn has_part_of(&self, region: &Region) -> bool {
        self.overlapping(region.start..region.end).iter().any(|part| part.is_part_of(region))
    }

    /// Puts `new` in the place of what is left of `old` in a range.
    pub fn replace(&mut self, old: &Region, new: &Region, range: Range<Address>) {
        let parts = self.overlapping(range.clone()).iter().filter(|part| part.is_part_of(old));
        let clipped = |part: &Region| Region {
            start: part.start.max(range.start),
            end: part.end.min(range.end),
            ..new.clone()
        };
        parts.map(clipped).collect::<Vec<_>>().into_iter().for_each(|part| self.insert(part));
    }

    /// The kernel reports no unmapping, so a new mapping replaces whatever was in its place.
    pub fn insert(&mut self, region: Region) {
        if region.start < region.end {
            let at = self.remove(region.start, region.end);
            self.additions += 1;
            Rc::make_mut(&mut self.regions).insert(at, region);
        }
    }

    /// Clears a range, and returns the index at which it would now be.
    pub fn remove(&mut self, start: Address, end: Address) -> usize {
        let regions = Rc::make_mut(&mut self.regions);
        let first = regions.partition_point(|region| region.end <= start);
        let last = regions.partition_point(|region| region.start < end).max(first);
        let hit = &regions[first..last];
        let below = hit
            .first()
            .filter(|region| region.start < start)
            .map(|region| Region { end: start, ..region.clone() });
        let above = hit
            .last()
            .filter(|region| region.end > end)
            .map(|region| Region { start: end, ..region.clone() });
        let at = first + usize::from(below.is_some());
        regions.splice(first..last, below.into_iter().chain(above));
        at
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::seeded(256))]

        #[test]
        fn an_address_belongs_to_the_last_mapping_over_it(maps in prop::collection::vec((0..60u64, 0..30u64), 0..12)) {
            let mut space = Space::default();
            for (index, &(start, size)) in (0..).zip(&maps) {
                let mapping = Mapping { start: Address(start), end: Address(start + size), offset: FileOffset(index * 1000), path: "x".into(), file: FileId::Unknown };
                space.insert(Region::new(mapping, Time(0)));
            }
            for address in 0..90 {
                let last = (0..).zip(&maps).filter(|(_, (start, size))| (*start..start + size).contains(&address)).last();
                let expected = last.map(|(index, (start, _))| index * 1000 + address - start);
                prop_assert_eq!(space.find(Address(address)).map(|region| region.offset_of(Address(address)).0), expected);
            }
        }
    }
}
