//! The consuming end of a record stream: gathers its definitions into tables that outlast segments.

use super::*;

/// What holds for the whole recording.
#[derive(Clone, Debug, Default)]
pub struct About {
    pub host: Host,
    pub events: Vec<Event>,
    pub notices: NoticeList,
}

impl About {
    pub fn event(&self, id: EventId) -> &Event {
        &self.events[id.index()]
    }

    pub fn events(&self) -> impl Iterator<Item = (EventId, &Event)> + Clone {
        self.events.iter().enumerate().map(|(index, event)| (EventId::at(index), event))
    }

    pub fn metas(&self) -> impl Iterator<Item = Meta> {
        let events = self.events().map(|(id, event)| Meta::Event(id, event.clone().into()));
        let notices = self.notices.iter().cloned().map(Meta::Notice);
        [Meta::Host(self.host.clone().into())].into_iter().chain(events).chain(notices)
    }

    fn learn(&mut self, meta: Meta) {
        match meta {
            Meta::Host(host) => self.host = *host,
            Meta::Event(id, event) => match self.events.get_mut(id.index()) {
                Some(known) => *known = *event,
                None => self.events.push(*event),
            },
            Meta::Notice(notice) => _ = self.notices.add(notice),
        }
    }
}

/// A stack of the stream. Its frame is kept, so that it can be interned again if our stacks are replaced.
#[derive(Clone, Copy, Debug)]
struct SegmentStack {
    /// The stream's id.
    caller: Option<StackId>,
    location: LocationId,
    ours: Option<StackId>,
}

/// Our id for each id of the stream's present segment.
#[derive(Clone, Debug, Default)]
struct Translation {
    texts: Vec<TextId>,
    images: Vec<ImageId>,
    functions: Vec<FunctionId>,
    locations: Vec<LocationId>,
    stacks: Vec<SegmentStack>,
    processes: Vec<ProcessId>,
    threads: Vec<ThreadId>,
}

impl Translation {
    fn stack(&mut self, id: StackId, table: &mut Table<StackId, Frame>) -> StackId {
        self.stacks[id.index()].ours.unwrap_or_else(|| self.intern_again(id, table))
    }

    #[cold]
    fn intern_again(&mut self, id: StackId, table: &mut Table<StackId, Frame>) -> StackId {
        let callers = std::iter::successors(Some(id), |id| self.stacks[id.index()].caller);
        let missing: Vec<_> = callers.take_while(|id| self.stacks[id.index()].ours.is_none()).collect();
        for id in missing.into_iter().rev() {
            let SegmentStack { caller, location, .. } = self.stacks[id.index()];
            let caller = caller.and_then(|caller| self.stacks[caller.index()].ours);
            self.stacks[id.index()].ours = Some(table.intern(Frame { caller, location }));
        }
        self.stacks[id.index()].ours.expect("it has just been interned")
    }
}

#[derive(Clone, Debug, Default)]
pub struct Catalog {
    pub about: About,
    /// May be replaced right after a restart, when no id of the stream points into it.
    pub tables: Tables,
    ours: Translation,
}

impl Catalog {
    /// Takes in a record. A fact is handed back, with ids that point into our tables.
    pub fn absorb(&mut self, record: Record) -> Option<Fact> {
        match record {
            Record::Restart => self.ours = Translation::default(),
            Record::Meta(meta) => self.about.learn(meta),
            Record::Define(definition) => self.define(definition),
            Record::Fact(fact) => return Some(self.translate(fact)),
        }
        None
    }

    /// Like `absorb`, for a consumer that keeps nothing from one segment to the next.
    pub fn absorb_briefly(&mut self, record: Record) -> Option<Fact> {
        if matches!(record, Record::Restart) {
            self.tables = Tables::default();
        }
        self.absorb(record)
    }

    /// Voids the ids of stacks that were handed out. Unlike the other tables, this may change at any time.
    pub fn replace_stacks(&mut self, stacks: Table<StackId, Frame>) {
        self.tables.stacks = stacks;
        self.ours.stacks.iter_mut().for_each(|stack| stack.ours = None);
    }

    fn define(&mut self, definition: Definition) {
        let Self { tables, ours, .. } = self;
        match definition {
            Definition::Text(text) => ours.texts.push(tables.texts.intern(text)),
            Definition::Image(image) => ours.images.push(tables.images.intern(*image)),
            Definition::Process(process) => ours.processes.push(tables.processes.intern(*process)),
            Definition::Function(function) => {
                let image = ours.images[function.image.index()];
                ours.functions.push(tables.functions.intern(Function { image, ..*function }));
            }
            Definition::Location(location) => {
                let image = ours.images[location.image.index()];
                ours.locations.push(tables.locations.intern(Location { image, ..location }));
            }
            Definition::Stack(frame) => {
                let caller = frame.caller.map(|caller| ours.stack(caller, &mut tables.stacks));
                let location = ours.locations[frame.location.index()];
                let id = tables.stacks.intern(Frame { caller, location });
                ours.stacks.push(SegmentStack { caller: frame.caller, location, ours: Some(id) });
            }
            Definition::Thread(thread) => {
                let process = ours.processes[thread.process.index()];
                ours.threads.push(tables.threads.intern(Thread { process, ..thread }));
            }
            Definition::Name(location, function) => {
                let (location, function) =
                    (ours.locations[location.index()], ours.functions[function.index()]);
                if tables.names.insert(location, function) != Some(function) {
                    tables.named.push(location);
                }
            }
            Definition::Lines(location, lines) => {
                let lines = lines.iter().map(|line| line.map(|text| ours.texts[text.index()]));
                let location = ours.locations[location.index()];
                if tables.lines.insert(location, lines.collect()).as_ref() != tables.lines.get(&location) {
                    tables.lined.push(location);
                }
            }
            Definition::Details(lifetime, details) => tables.set_details(lifetime, *details),
            Definition::Resident(..) | Definition::Gap(_) => {}
        }
    }

    fn translate(&mut self, mut fact: Fact) -> Fact {
        let Self { tables, ours, .. } = self;
        match &mut fact {
            Fact::Sample(sample) => {
                sample.thread = ours.threads[sample.thread.index()];
                sample.ended.waker = sample.ended.waker.map(|id| ours.threads[id.index()]);
                sample.stack = ours.stack(sample.stack, &mut tables.stacks);
            }
            Fact::Count(count) => count.thread = count.thread.map(|id| ours.threads[id.index()]),
            Fact::Placement(placement) => placement.image = ours.images[placement.image.index()],
            Fact::Loss(_) | Fact::Change(_) | Fact::Progress(_) | Fact::Began(_) => {}
        }
        fact
    }
}
