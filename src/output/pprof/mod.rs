//! The pprof format, with all events. Addresses are the linker's, so that every process shares
//! one mapping for each part of an image.

mod proto;
pub mod pyroscope;

use super::{Subject, frame_lines, name_or_image};
use crate::model::*;
use crate::query::{Cost, Label, Labeller, Naming};
use flate2::{Compression, write::GzEncoder};
use prost::Message;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{self, Write};

struct Builder<'a> {
    tables: &'a Tables,
    labeller: Labeller<'a>,
    profile: proto::Profile,
    strings: Table<TextId, String>,
    locations: HashMap<LocationId, u64>,
    functions: HashMap<(LabelId, Option<TextId>), u64>,
    mappings: HashMap<(ImageId, Option<CodeRange>), usize>,
    /// For a store that has no binaries, and would show or drop bare addresses.
    names_every_location: bool,
}

fn signed(value: u64) -> i64 {
    value.try_into().unwrap_or(i64::MAX)
}

fn unit(event: &Event) -> &'static str {
    if event.unit == Unit::Events { "count" } else { "nanoseconds" }
}

impl<'a> Builder<'a> {
    fn new(tables: &'a Tables, naming: Naming) -> Self {
        let mut builder = Self {
            tables,
            labeller: Labeller::new(tables, naming),
            profile: proto::Profile::default(),
            strings: Table::default(),
            locations: HashMap::default(),
            functions: HashMap::default(),
            mappings: HashMap::default(),
            names_every_location: false,
        };
        builder.string("");
        builder
    }

    fn finish(self) -> proto::Profile {
        proto::Profile { string_table: self.strings.since(0).cloned().collect(), ..self.profile }
    }

    fn string(&mut self, text: &str) -> i64 {
        self.strings.intern(text.to_owned()).index() as i64
    }

    fn value_type(&mut self, name: &str, unit: &str) -> proto::ValueType {
        proto::ValueType { name: self.string(name), unit: self.string(unit) }
    }

    /// The index of the mapping that holds an address. Without a segment, it grows to hold it.
    fn mapping(&mut self, id: ImageId, address: LinkAddress) -> usize {
        let image = &self.tables.images[id];
        let segment = image.segments.iter().find(|segment| address.is_within(segment.address, segment.size));
        let new = self.profile.mapping.len();
        let index = *self.mappings.entry((id, segment.copied())).or_insert(new);
        let CodeRange { offset: FileOffset(offset), address: LinkAddress(address), size } =
            segment.copied().unwrap_or(CodeRange { offset: FileOffset(address.0), address, size: 1 });
        if index == new {
            let mapping = proto::Mapping {
                id: new as u64 + 1,
                memory_start: u64::MAX,
                file_offset: u64::MAX,
                filename: self.string(&image.path),
                build_id: image.build_id.as_ref().map_or(0, |id| self.string(&id.to_string())),
                ..Default::default()
            };
            self.profile.mapping.push(mapping);
        }
        let mapping = &mut self.profile.mapping[index];
        mapping.memory_start = mapping.memory_start.min(address);
        mapping.memory_limit = mapping.memory_limit.max(address.saturating_add(size));
        mapping.file_offset = mapping.file_offset.min(offset);
        index
    }

    fn function(&mut self, label: LabelId, file: Option<TextId>) -> u64 {
        let new = self.profile.function.len() as u64 + 1;
        let id = *self.functions.entry((label, file)).or_insert(new);
        if id == new {
            let name = &self.labeller.labels()[label];
            let name = if self.names_every_location { name_or_image(name) } else { name.name.clone() };
            let name = self.string(&name);
            let filename = file.map_or(0, |file| self.string(&self.tables.texts[file]));
            self.profile.function.push(proto::Function { id, name, filename });
        }
        id
    }

    fn location(&mut self, location: LocationId) -> u64 {
        let (tables, new) = (self.tables, self.profile.location.len() as u64 + 1);
        let id = *self.locations.entry(location).or_insert(new);
        if id != new {
            return id;
        }
        let labels = self.labeller.frames(location).to_vec();
        let mut line = Vec::new();
        // A nameless location has no line, so that a store which has the binary can still name it.
        if self.names_every_location || &*self.labeller.labels()[labels[0]].name != Label::UNKNOWN {
            for (label, source) in labels.into_iter().zip(frame_lines(tables, location)) {
                let function_id = self.function(label, source.and_then(|source| source.file));
                line.push(proto::Line { function_id, line: source.map_or(0, |source| source.line.into()) });
            }
            line.reverse();
        }
        // pprof wants an address within the call, not the one that it returns to.
        let address = tables.address_of(location).minus(tables.locations[location].is_return.into());
        let mapping = self.mapping(tables.locations[location].image, address);
        let mapping = &mut self.profile.mapping[mapping];
        mapping.has_functions |= !line.is_empty();
        mapping.has_line_numbers |= line.iter().any(|line| line.line > 0);
        mapping.has_filenames = mapping.has_line_numbers;
        mapping.has_inline_frames |= line.len() > 1;
        self.profile.location.push(proto::Location { id, mapping_id: mapping.id, address: address.0, line });
        id
    }

    /// All are strings: stores index only those, and pprof drops a numeric label that is 0.
    fn labels(&mut self, id: ThreadId) -> Vec<proto::Label> {
        let (thread, process) = (&self.tables.threads[id], self.tables.process_of(id));
        let labels = [
            ("pid", process.pid.known().map(|pid| pid.to_string())),
            ("thread", thread.tid.known().map(|tid| tid.to_string())),
            ("comm", Some(thread.name.to_string())),
            ("process", Some(process.name.to_string())),
            ("cgroup", process.cgroup.as_ref().map(Text::to_string)),
        ];
        let label = |(key, text): (&str, Option<String>)| {
            text.map(|text| proto::Label { key: self.string(key), text: self.string(&text) })
        };
        labels.into_iter().filter_map(label).collect()
    }

    /// pprof takes the first mapping for the program, so that is the busiest one that is no library.
    fn map_the_program(&mut self, subject: Subject) {
        let tables = self.tables;
        let mut images = BTreeMap::<ImageId, (u64, LocationId)>::new();
        for (cell, cost) in subject.data().cells() {
            let is_in_program = |&location: &LocationId| {
                let image = tables.image_at(location);
                image.mode == Mode::User && image.path.starts_with('/') && !image.name().contains(".so")
            };
            if let Some(location) = tables.walk(cell.stack).find(is_in_program) {
                images.entry(tables.locations[location].image).or_insert((0, location)).0 += cost.samples;
            }
        }
        if let Some((_, location)) = images.into_values().min_by_key(|&(samples, _)| Reverse(samples)) {
            self.location(location);
        }
    }

    /// Two columns for each event, its samples and its period; the first alone if it has no period.
    fn describe(&mut self, subject: Subject) {
        let main = subject.main_event().map(|(id, _)| id);
        let mut taken = HashSet::default();
        for (id, event) in subject.events() {
            // Stores join the parts of a profile's type with colons.
            let mut name = event.name.replace(':', "_");
            if !taken.insert(name.clone()) {
                name = format!("{name}_{}", id.index());
            }
            let mut columns = vec![self.value_type(&format!("{name}_samples"), "count")];
            columns.extend(event.has_period().then(|| self.value_type(&name, unit(event))));
            if main == Some(id) {
                let total: Cost =
                    subject.data().cells().filter(|(cell, _)| cell.event == id).map(|(_, cost)| cost).sum();
                let kind = if event.unit == Unit::Nanoseconds { "cpu" } else { &name };
                self.profile.period_type = Some(self.value_type(kind, unit(event)));
                self.profile.period = signed(
                    total.period.checked_div(total.samples).filter(|_| event.has_period()).unwrap_or(0),
                );
                self.profile.default_sample_type = columns[columns.len() - 1].name;
            }
            self.profile.sample_type.extend(columns);
            for notice in subject.notices(id) {
                let comment = self.string(&notice);
                if !self.profile.comment.contains(&comment) {
                    self.profile.comment.push(comment);
                }
            }
        }
        let began =
            subject.about().host.wall_clock.map_or(0, |zero| zero.saturating_add(subject.tally.from.0));
        self.profile.time_nanos = signed(began.saturating_mul(1000));
        self.profile.duration_nanos = signed(Nanos::from(Time::from(subject.tally.recorded())).0);
    }
}

pub fn write(subject: Subject, out: &mut dyn Write) -> io::Result<()> {
    let tables = subject.profile.tables();
    let mut builder = Builder::new(tables, subject.naming);
    builder.describe(subject);
    builder.map_the_program(subject);
    let mut samples = BTreeMap::<_, BTreeMap<EventId, Cost>>::new();
    for (cell, cost) in subject.data().cells() {
        *samples.entry((cell.thread, cell.stack)).or_default().entry(cell.event).or_default() += cost;
    }
    let events: Vec<_> = subject.events().collect();
    for ((thread, stack), costs) in samples {
        let values = |(id, event): &(EventId, &Event)| {
            let cost = costs.get(id).copied().unwrap_or_default();
            [cost.samples].into_iter().chain(event.has_period().then_some(cost.period)).map(signed)
        };
        let sample = proto::Sample {
            location_id: tables
                .shown(stack, subject.naming.native)
                .map(|location| builder.location(location))
                .collect(),
            value: events.iter().flat_map(values).collect(),
            label: builder.labels(thread),
        };
        builder.profile.sample.push(sample);
    }
    let mut compressed = GzEncoder::new(out, Compression::default());
    compressed.write_all(&builder.finish().encode_to_vec())?;
    compressed.finish().map(drop)
}
