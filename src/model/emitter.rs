//! The producing end of a record stream: defines each thing once per segment, before its first use.

use super::*;

const SEGMENT_SAMPLES: usize = 65_536;
const SEGMENT_MICROS: u64 = 60_000_000;
/// One sample can define thousands of these. Both limits are a little under a size at which a table doubles.
const SEGMENT_FRAMES: usize = 220_000;
const SEGMENT_LOCATIONS: usize = 50_000;

#[derive(Default)]
pub struct Emitter {
    tables: Tables,
    records: Vec<Record>,
    /// The host and the latest version of each event.
    metas: Vec<Meta>,
    notices: NoticeList,
    segment: u32,
    segment_start: Time,
    segment_samples: usize,
    /// For a stream that goes into no log. A segment then holds any number of samples.
    pub has_long_segments: bool,
}

/// A method that interns a value and, if it is new, defines it.
macro_rules! defining {
    ($method:ident, $table:ident, $value:ty, $id:ty, $variant:ident) => {
        pub fn $method(&mut self, value: &$value) -> $id {
            self.tables.$table.find(value).unwrap_or_else(|| {
                self.records.push(Record::Define(Definition::$variant(value.clone().into())));
                self.tables.$table.intern(value.clone())
            })
        }
    };
}

impl Emitter {
    defining!(text, texts, Text, TextId, Text);
    defining!(image, images, Image, ImageId, Image);
    defining!(process, processes, Process, ProcessId, Process);
    defining!(thread, threads, Thread, ThreadId, Thread);
    defining!(function, functions, Function, FunctionId, Function);

    /// The location's id, and whether it is new in this segment and so has yet to be named.
    pub fn location(&mut self, location: Location) -> (LocationId, bool) {
        let (id, new) = self.tables.locations.insert(location);
        if new {
            self.records.push(Record::Define(Definition::Location(location)));
        }
        (id, new)
    }

    pub fn marker(&mut self, label: &str) -> LocationId {
        let image = self.image(&Image::marker(label));
        self.location(Location::at(image, FileOffset(0))).0
    }

    pub fn stack(&mut self, caller: Option<StackId>, location: LocationId) -> StackId {
        let frame = Frame { caller, location };
        let (id, new) = self.tables.stacks.insert(frame);
        if new {
            self.records.push(Record::Define(Definition::Stack(frame)));
        }
        id
    }

    pub fn name(&mut self, location: LocationId, function: &Function) {
        let function = self.function(function);
        if self.tables.names.insert(location, function) != Some(function) {
            self.records.push(Record::Define(Definition::Name(location, function)));
        }
    }

    pub fn lines(&mut self, location: LocationId, lines: &[SourceLine<Text>]) {
        let lines: Box<[_]> = lines.iter().map(|line| line.map(|text| self.text(text))).collect();
        if !lines.is_empty() && self.tables.lines.get(&location) != Some(&lines) {
            self.tables.lines.insert(location, lines.clone());
            self.records.push(Record::Define(Definition::Lines(location, lines)));
        }
    }

    pub fn details(&mut self, lifetime: Lifetime, details: &Details) {
        if self.tables.details_of(lifetime).unwrap_or(&Details::default()) != details {
            self.tables.set_details(lifetime, details.clone());
            self.records.push(Record::Define(Definition::Details(lifetime, details.clone().into())));
        }
    }

    pub fn resident(&mut self, lifetime: Lifetime, resident: Resident) {
        self.records.push(Record::Define(Definition::Resident(lifetime, resident)));
    }

    pub fn gap(&mut self, gap: std::ops::Range<Time>) {
        self.records.push(Record::Define(Definition::Gap(gap)));
    }

    pub fn meta(&mut self, meta: Meta) {
        if let Meta::Notice(notice) = meta {
            return self.records.extend(self.notices.add(notice).map(|added| Record::Meta(added.into())));
        }
        let is_replaced = |known: &&mut Meta| match (&**known, &meta) {
            (Meta::Event(known, _), Meta::Event(id, _)) => known == id,
            (known, meta) => matches!((known, meta), (Meta::Host(_), Meta::Host(_))),
        };
        match self.metas.iter_mut().find(is_replaced) {
            Some(known) if *known == meta => return,
            Some(known) => *known = meta.clone(),
            None => self.metas.push(meta.clone()),
        }
        self.records.push(Record::Meta(meta));
    }

    pub fn fact(&mut self, fact: Fact) {
        self.segment_samples += usize::from(matches!(fact, Fact::Sample(_)));
        self.records.push(Record::Fact(fact));
    }

    pub fn is_full(&self, now: Time) -> bool {
        self.segment_samples >= SEGMENT_SAMPLES && !self.has_long_segments
            || self.tables.stacks.len() >= SEGMENT_FRAMES
            || self.tables.locations.len() >= SEGMENT_LOCATIONS
            || now.0.saturating_sub(self.segment_start.0) >= SEGMENT_MICROS
    }

    /// Starts a segment if the present one is full, which voids every id handed out so far.
    pub fn restart_if_due(&mut self, now: Time) {
        if self.is_full(now) {
            self.tables = Tables::default();
            self.segment += 1;
            self.segment_start = now;
            self.segment_samples = 0;
            self.records.push(Record::Restart);
            let notices = self.notices.iter().cloned().map(Meta::Notice);
            self.records.extend(self.metas.iter().cloned().chain(notices).map(Record::Meta));
        }
    }

    /// Ids stay valid for as long as this number stays the same.
    pub(super) fn segment(&self) -> u32 {
        self.segment
    }

    pub fn pending(&self) -> usize {
        self.records.len()
    }

    pub fn take(&mut self) -> Vec<Record> {
        std::mem::take(&mut self.records)
    }

    pub fn into_tables(self) -> Tables {
        self.tables
    }
}
