//! The rows of one row group. They hold no id of the recording, so a group outlasts its segments.

use crate::model::*;
use crate::output::{Batch, frame_lines};
use crate::query::{Cost, Labeller, charged_location, word};
use indexmap::{IndexMap, IndexSet};

const MAX_ROWS: usize = 1 << 17;
const MAX_BYTES: usize = 16 << 20;
const SECOND: u64 = 1_000_000;

type Hasher = foldhash::fast::RandomState;

/// What was measured, and on whom.
#[derive(PartialEq, Eq, Hash)]
pub struct Origin {
    pub host: Option<TextId>,
    pub labels: Vec<(TextId, TextId)>,
    pub event: TextId,
    pub unit: TextId,
    pub has_period: bool,
    pub pid: Pid,
    pub tid: Tid,
    pub process: TextId,
    pub comm: TextId,
    pub cgroup: Option<TextId>,
    pub container_id: Option<TextId>,
    pub pod_uid: Option<TextId>,
    pub systemd_unit: Option<TextId>,
}

/// A stack, and the frame that has its self cost.
#[derive(PartialEq, Eq, Hash)]
pub struct Code {
    pub function: TextId,
    pub image: Option<TextId>,
    pub build_id: Option<TextId>,
    pub file: Option<TextId>,
    pub line: Option<u32>,
    pub state: TextId,
    pub reason: Option<TextId>,
    /// Leaf first.
    pub stack: Box<[TextId]>,
}

pub struct Row<'a> {
    /// The start of its second, in microseconds since the Unix epoch.
    pub time: u64,
    pub origin: &'a Origin,
    pub code: &'a Code,
    pub cost: Cost,
}

#[derive(Default)]
pub struct RowGroup {
    pub texts: Table<TextId, Text>,
    origins: IndexSet<Origin, Hasher>,
    codes: IndexSet<Code, Hasher>,
    /// By time, origin and code.
    costs: IndexMap<(u64, usize, usize), Cost, Hasher>,
    /// Of the texts, origins and codes.
    bytes: usize,
}

impl RowGroup {
    pub fn is_full(&self) -> bool {
        self.costs.len() >= MAX_ROWS || self.bytes >= MAX_BYTES
    }

    pub fn rows(&self) -> impl Iterator<Item = Row<'_>> {
        self.costs.iter().map(|(&(time, origin, code), &cost)| Row {
            time,
            origin: &self.origins[origin],
            code: &self.codes[code],
            cost,
        })
    }

    /// Adds samples until it is full, and returns the rest.
    pub fn fill<'a>(&mut self, batch: Batch<'a>, labeller: &mut Labeller) -> &'a [Sample] {
        let (mut origins, mut codes, mut names) =
            (HashMap::default(), HashMap::default(), HashMap::default());
        let (zero, mut samples) = (batch.about.host.wall_clock.unwrap_or(0), batch.samples.iter());
        while !self.is_full()
            && let Some(&Sample { time, event, thread, stack, period, .. }) = samples.next()
        {
            let cost = Cost::of(period).in_periods_of(batch.about.event(event));
            if cost.samples > 0 {
                let origin =
                    *origins.entry((event, thread)).or_insert_with(|| self.origin(batch, event, thread));
                let code = *codes
                    .entry(stack)
                    .or_insert_with(|| self.code(stack, batch.tables, labeller, &mut names));
                let second = zero.saturating_add(time.0) / SECOND * SECOND;
                *self.costs.entry((second, origin, code)).or_default() += cost;
            }
        }
        samples.as_slice()
    }

    fn text(&mut self, text: impl Into<Text>) -> TextId {
        let (id, is_new) = self.texts.insert(text.into());
        self.bytes += if is_new { 2 * size_of::<Text>() + self.texts[id].len() } else { 0 };
        id
    }

    fn known(&mut self, text: Option<&str>) -> Option<TextId> {
        text.filter(|text| !text.is_empty()).map(|text| self.text(text))
    }

    fn origin(&mut self, Batch { about, tables, .. }: Batch, event: EventId, thread: ThreadId) -> usize {
        let (event, process, thread) =
            (about.event(event), tables.process_of(thread), &tables.threads[thread]);
        let cgroup = process.cgroup.as_deref();
        // A map must not have a key twice.
        let labels: IndexMap<_, _> = about.host.labels.iter().cloned().collect();
        let origin = Origin {
            host: self.known(Some(&about.host.name)),
            labels: labels.into_iter().map(|(key, value)| (self.text(key), self.text(value))).collect(),
            event: self.text(event.name.clone()),
            unit: self.text(event.unit.name()),
            has_period: event.has_period(),
            pid: process.pid,
            tid: thread.tid,
            process: self.text(process.name.clone()),
            comm: self.text(thread.name.clone()),
            cgroup: self.known(cgroup),
            container_id: self.known(cgroup.and_then(container_id_of)),
            pod_uid: self.known(cgroup.and_then(pod_of).as_deref()),
            systemd_unit: self.known(cgroup.and_then(unit_of)),
        };
        let bytes = size_of::<Origin>() + size_of_val(&origin.labels[..]);
        let (index, is_new) = self.origins.insert_full(origin);
        self.bytes += if is_new { bytes } else { 0 };
        index
    }

    fn code(
        &mut self,
        stack: StackId,
        tables: &Tables,
        labeller: &mut Labeller,
        names: &mut HashMap<LabelId, TextId>,
    ) -> usize {
        let mut labels = Vec::new();
        labeller.shown(stack).for_each(|location| labels.extend(labeller.frames(location).iter().rev()));
        let (charged, state) =
            (charged_location(stack, tables, labeller), ThreadState::of_stack(stack, tables));
        let depth = labeller.frames(charged).len() - 1;
        let source = frame_lines(tables, charged).nth(depth).flatten();
        let leaf = labeller.leaf(charged);
        let all = labeller.labels();
        let build_id = tables.image_at(charged).build_id.as_ref().map(BuildId::to_string);
        let code = Code {
            function: self.text(all[leaf].name.clone()),
            image: self.known(Some(&all[leaf].image)),
            build_id: self.known(build_id.as_deref()),
            file: source.and_then(|source| source.file).map(|file| self.text(tables.texts[file].clone())),
            line: source.map(|source| source.line).filter(|&line| line > 0),
            state: self.text(word(state.kind())),
            reason: state.reason().map(|reason| self.text(word(reason))),
            stack: labels
                .into_iter()
                .map(|id| *names.entry(id).or_insert_with(|| self.text(all[id].name.clone())))
                .collect(),
        };
        let bytes = size_of::<Code>() + size_of_val(&code.stack[..]);
        let (index, is_new) = self.codes.insert_full(code);
        self.bytes += if is_new { bytes } else { 0 };
        index
    }
}
