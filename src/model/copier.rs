//! Copies facts out of one set of tables into a new stream, with just the definitions they need.

use super::*;

#[derive(Default)]
pub struct Copier {
    pub out: Emitter,
    stacks: PerSegment<Copies<StackId>>,
    locations: PerSegment<Copies<LocationId>>,
}

/// The new id of each old one that has been copied.
pub struct Copies<I>(Vec<Option<I>>);

impl<I> Default for Copies<I> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<I: Id> Copies<I> {
    pub fn get(&self, original: I) -> Option<I> {
        *self.0.get(original.index())?
    }

    pub fn insert(&mut self, original: I, copy: I) -> I {
        self.0.resize(self.0.len().max(original.index() + 1), None);
        *self.0[original.index()].insert(copy)
    }
}

impl Copier {
    pub fn fact(&mut self, from: &Tables, mut fact: Fact) {
        if let Some(time) = fact.time() {
            self.out.restart_if_due(time);
        }
        match &mut fact {
            Fact::Sample(sample) => {
                sample.thread = self.thread(from, sample.thread);
                sample.ended.waker = sample.ended.waker.map(|id| self.thread(from, id));
                sample.stack = self.stack(from, sample.stack);
            }
            Fact::Count(count) => count.thread = count.thread.map(|id| self.thread(from, id)),
            Fact::Placement(placement) => placement.image = self.out.image(&from.images[placement.image]),
            Fact::Loss(_) | Fact::Change(_) | Fact::Progress(_) | Fact::Began(_) => {}
        }
        self.out.fact(fact);
    }

    /// To be called when the stacks that are copied from have been replaced.
    pub fn forget_stacks(&mut self) {
        self.stacks.clear();
    }

    pub fn thread(&mut self, from: &Tables, thread: ThreadId) -> ThreadId {
        let original = from.process_of(thread);
        let process = self.out.process(original);
        if let Some(details) = from.details_of(original.lifetime) {
            self.out.details(original.lifetime, details);
        }
        self.out.thread(&Thread { process, ..from.threads[thread].clone() })
    }

    pub fn stack(&mut self, from: &Tables, stack: StackId) -> StackId {
        let callers = std::iter::successors(Some(stack), |&id| from.stacks[id].caller);
        let mut copy = None;
        let is_missing = |id: &StackId| {
            copy = self.stacks.get(&self.out).get(*id);
            copy.is_none()
        };
        let missing: Vec<_> = callers.take_while(is_missing).collect();
        for id in missing.into_iter().rev() {
            let original = from.stacks[id].location;
            let location =
                self.locations.get(&self.out).get(original).unwrap_or_else(|| self.location(from, original));
            self.locations.get(&self.out).insert(original, location);
            let new = self.out.stack(copy, location);
            copy = Some(self.stacks.get(&self.out).insert(id, new));
        }
        copy.expect("a stack has a frame")
    }

    /// Copies a location with whatever names it has by now.
    pub fn location(&mut self, from: &Tables, location: LocationId) -> LocationId {
        let image = self.out.image(from.image_at(location));
        let (copy, _) = self.out.location(Location { image, ..from.locations[location] });
        if let Some(function) = from.function_at(location) {
            self.out.name(copy, &Function { image, ..from.functions[function].clone() });
        }
        let lines = from.lines_at(location).iter().map(|line| line.map(|&id| from.texts[id].clone()));
        self.out.lines(copy, &lines.collect::<Vec<_>>());
        copy
    }
}
