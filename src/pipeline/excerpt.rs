//! A filtered stream emitted anew, so that it keeps no name or stack of what was left out.

use crate::model::*;
use crate::query::Filter;

#[derive(Default)]
pub struct Excerpt {
    filter: Filter,
    pub drops_cmdlines: bool,
    /// Its locations outlast segments, as a name may come segments after its samples.
    catalog: Catalog,
    copier: Copier,
    /// The catalog's ids for those of the stream's present segment.
    images: Vec<ImageId>,
    locations: Vec<LocationId>,
    /// The excerpt's id for each event that it keeps.
    events: HashMap<EventId, EventId>,
    used_stacks: HashSet<StackId>,
    used_locations: HashSet<LocationId>,
    /// The processes that the filters name, and those that have kept a sample.
    named: HashSet<Lifetime>,
    sampled: HashSet<Lifetime>,
    /// The processes that have kept a sample or a count.
    described: HashSet<Lifetime>,
    /// Readings of memory wait for a fact that is kept: those of the described for any, the others for their own.
    due_residents: Vec<(Lifetime, Resident)>,
    residents: HashMap<Lifetime, Resident>,
    /// Those of the stream's present segment, and how many of them ours has emitted.
    placements: HashMap<Lifetime, Vec<Placement>>,
    emitted_placements: PerSegment<HashMap<Lifetime, usize>>,
}

impl Excerpt {
    /// For a stream whose samples and counts have passed `filter`.
    pub fn new(filter: Filter) -> Self {
        Self { filter, ..Self::default() }
    }

    pub fn rewrite(&mut self, records: Vec<Record>) -> Vec<Record> {
        for record in records {
            match record {
                Record::Restart => {
                    self.catalog.absorb(record);
                    self.catalog.replace_stacks(Table::default());
                    self.copier.forget_stacks();
                    self.used_stacks.clear();
                    self.images.clear();
                    self.locations.clear();
                    self.placements.clear();
                    self.emitted_placements.clear();
                }
                Record::Meta(meta) => self.meta(meta),
                Record::Define(definition) => self.define(definition),
                Record::Fact(_) => {
                    if let Some(fact) = self.catalog.absorb(record) {
                        _ = self.fact(fact);
                    }
                }
            }
        }
        self.copier.out.take()
    }

    fn meta(&mut self, mut meta: Meta) {
        if let Meta::Event(id, event) = &mut meta {
            if !self.events.contains_key(id) && self.filter.drops_event(event) {
                return;
            }
            let next = EventId::at(self.events.len());
            *id = *self.events.entry(*id).or_insert(next);
        }
        match &mut meta {
            // It may be a process that is left out.
            Meta::Host(host) if self.filter.is_by_task() => host.target = Target::default(),
            Meta::Host(host) if self.drops_cmdlines => host.target.arguments = Text::default(),
            _ => {}
        }
        self.copier.out.meta(meta);
    }

    fn define(&mut self, mut definition: Definition) {
        if let Definition::Details(_, details) = &mut definition {
            details.cmdline.take_if(|_| self.drops_cmdlines);
        }
        self.catalog.absorb(Record::Define(definition.clone()));
        let tables = &self.catalog.tables;
        match definition {
            Definition::Image(image) => self.images.extend(tables.images.find(&image)),
            Definition::Location(location) => {
                let image = self.images[location.image.index()];
                self.locations.extend(tables.locations.find(&Location { image, ..location }));
            }
            Definition::Name(location, _) | Definition::Lines(location, _) => {
                let location = self.locations[location.index()];
                if self.used_locations.contains(&location) {
                    self.copier.location(tables, location);
                }
            }
            Definition::Details(lifetime, details) if self.described.contains(&lifetime) => {
                self.copier.out.details(lifetime, &details)
            }
            Definition::Resident(lifetime, reading) if self.described.contains(&lifetime) => {
                self.due_residents.push((lifetime, reading))
            }
            Definition::Gap(gap) => self.copier.out.gap(gap),
            Definition::Resident(lifetime, reading) => _ = self.residents.insert(lifetime, reading),
            _ => {}
        }
    }

    /// `None` if the fact is left out.
    fn fact(&mut self, mut fact: Fact) -> Option<()> {
        match &mut fact {
            Fact::Sample(sample) => {
                sample.event = *self.events.get(&sample.event)?;
                self.prepare_for(sample);
            }
            Fact::Count(count) => count.event = *self.events.get(&count.event)?,
            Fact::Loss(loss) => loss.event = *self.events.get(&loss.event)?,
            Fact::Change(change) => self.keeps(change).then_some(())?,
            Fact::Placement(placement) => {
                self.placements.entry(placement.lifetime).or_default().push(**placement);
                return None;
            }
            Fact::Progress(_) | Fact::Began(_) => {}
        }
        self.emit_residents(&fact);
        self.copier.fact(&self.catalog.tables, fact);
        Some(())
    }

    fn emit_residents(&mut self, fact: &Fact) {
        let thread = match fact {
            Fact::Sample(sample) => Some(sample.thread),
            Fact::Count(count) => count.thread,
            _ => None,
        };
        let lifetime = thread.map(|thread| self.catalog.tables.process_of(thread).lifetime);
        if let Some(lifetime) = lifetime.filter(|&lifetime| self.described.insert(lifetime)) {
            self.due_residents.extend(self.residents.remove_entry(&lifetime));
        }
        // One that is still ahead is past the end of the range.
        for (lifetime, reading) in self.due_residents.drain(..).filter(|due| Some(due.1.time) <= fact.time())
        {
            self.copier.out.resident(lifetime, reading);
        }
    }

    fn keeps(&mut self, change: &Change) -> bool {
        if !self.filter.is_by_task() || change.lifetime == Lifetime::NONE {
            return true;
        }
        if !self.filter.cgroups.is_empty() {
            // A change does not say in which cgroup it was.
            return self.sampled.contains(&change.lifetime);
        }
        if self.filter.names_process_of(change) {
            self.named.insert(change.lifetime);
        }
        self.named.contains(&change.lifetime) != self.filter.exclude
            || self.sampled.contains(&change.lifetime)
    }

    fn prepare_for(&mut self, sample: &Sample) {
        let tables = &self.catalog.tables;
        if self.used_stacks.insert(sample.stack) {
            self.used_locations.extend(tables.walk(sample.stack));
        }
        self.copier.out.restart_if_due(sample.time);
        let lifetime = tables.process_of(sample.thread).lifetime;
        self.sampled.insert(lifetime);
        for lifetime in [Lifetime::NONE, lifetime] {
            let Some(placements) = self.placements.get(&lifetime) else { continue };
            let emitted = self.emitted_placements.get(&self.copier.out).entry(lifetime).or_default();
            for &placement in &placements[std::mem::replace(emitted, placements.len())..] {
                self.copier.fact(tables, Fact::Placement(placement.into()));
            }
        }
    }
}
