//! pmcstat's `-F`: the callgrind format, with samples as the costs, or periods where those vary.

use super::{Subject, Weighting, frame_lines, name_or_address, target};
use crate::model::*;
use crate::query::Labeller;
use std::collections::BTreeMap;
use std::io::{self, Write};

const NO_FILE: &str = "???";
const ROOT: usize = 0;

/// An address and a line.
type Position = (LinkAddress, u32);
/// For each PMC.
type Costs = Vec<u64>;

#[derive(Default)]
struct Routine {
    image: Text,
    name: Text,
    file: Option<TextId>,
    /// Its address, and the first of its lines that was seen.
    start: Position,
    own: BTreeMap<Position, Costs>,
    /// By call site and callee: the samples that have the call, and what it is charged.
    calls: BTreeMap<(Position, usize), (u64, Costs)>,
}

struct Graph<'a> {
    tables: &'a Tables,
    labeller: Labeller<'a>,
    routines: Vec<Routine>,
    by_name: HashMap<(LabelId, Text), usize>,
    frames: HashMap<LocationId, Vec<(usize, Position)>>,
    columns: usize,
}

impl Graph<'_> {
    /// The routines at a location, outermost first, and where each of them is.
    fn frames_at(&mut self, location: LocationId) -> Vec<(usize, Position)> {
        let (tables, labels) = (self.tables, self.labeller.frames(location).to_vec());
        let address = tables.address_of(location);
        let outer = name_or_address(&self.labeller.labels()[labels[0]], tables, location);
        let frame = |(id, source): (LabelId, Option<&SourceLine>)| {
            let label = &self.labeller.labels()[id];
            let name: Text =
                if label.inlined { format!("{}@{outer}", label.name).into() } else { outer.clone() };
            let (file, line) = source.map_or((None, 0), |source| (source.file, source.line));
            let index = *self.by_name.entry((id, name.clone())).or_insert_with(|| {
                let start = (label.start.unwrap_or(address), line);
                self.routines.push(Routine { image: label.path.clone(), name, start, ..Routine::default() });
                self.routines.len() - 1
            });
            let routine = &mut self.routines[index];
            routine.file = routine.file.or(file);
            // A line of another file would be shown against the wrong text.
            let line = if routine.file == file { line } else { 0 };
            if line > 0 && (routine.start.1 == 0 || line < routine.start.1) {
                routine.start.1 = line;
            }
            (index, (address, line))
        };
        labels.into_iter().zip(frame_lines(tables, location)).map(frame).collect()
    }

    fn add(&mut self, stack: StackId, column: usize, samples: u64, weight: u64) {
        let (mut caller, mut site) = (ROOT, (LinkAddress(0), 0));
        let mut entered = HashSet::default();
        for location in self.labeller.shown(stack).collect::<Vec<_>>().into_iter().rev() {
            if !self.frames.contains_key(&location) {
                let frames = self.frames_at(location);
                self.frames.insert(location, frames);
            }
            for &(callee, position) in &self.frames[&location] {
                let calls = &mut self.routines[caller].calls;
                let (count, costs) =
                    calls.entry((site, callee)).or_insert_with(|| (0, vec![0; self.columns]));
                *count += samples;
                // Viewers add up the calls into a function, so recursion must not be charged again.
                if entered.insert(callee) {
                    charge(&mut costs[column], weight);
                }
                (caller, site) = (callee, position);
            }
        }
        let own = self.routines[caller].own.entry(site).or_insert_with(|| vec![0; self.columns]);
        charge(&mut own[column], weight);
    }

    fn place(&self, routine: &Routine, keys: [Option<&str>; 3], out: &mut dyn Write) -> io::Result<()> {
        let file = routine.file.map_or(NO_FILE, |file| &self.tables.texts[file]);
        let fields = keys.into_iter().zip([&*routine.image, file, &routine.name]);
        fields.filter_map(|(key, name)| Some((key?, name))).try_for_each(|(key, name)| {
            // `(1)` would be read as a reference to an earlier name.
            match name
                .trim_start()
                .strip_prefix('(')
                .filter(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))
            {
                Some(rest) => writeln!(out, "{key}=\\x28{rest}"),
                None => writeln!(out, "{key}={}", if name.is_empty() { NO_FILE } else { name }),
            }
        })
    }
}

fn charge(cost: &mut u64, weight: u64) {
    *cost = cost.saturating_add(weight);
}

fn numbers(costs: &[u64]) -> String {
    costs.iter().map(|cost| format!(" {cost}")).collect()
}

pub fn write(subject: Subject, merge: bool, with_arguments: bool, out: &mut dyn Write) -> io::Result<()> {
    let (tables, pmcs) = (subject.profile.tables(), subject.pmcs(merge));
    let mut graph = Graph {
        tables,
        labeller: Labeller::new(tables, subject.naming),
        routines: vec![Routine::default()],
        by_name: HashMap::default(),
        frames: HashMap::default(),
        columns: pmcs.len(),
    };
    let (mut totals, mut titles) = (vec![0; pmcs.len()], Vec::new());
    writeln!(out, "version: 1\ncreator: pmctop")?;
    if let Some(command) = Some(target::describe(subject, with_arguments)).filter(|text| !text.is_empty()) {
        writeln!(out, "cmd: {command}")?;
    }
    writeln!(out, "positions: instr line")?;
    for (column, &pmc) in pmcs.iter().enumerate() {
        let (event, weighting) = (subject.about().event(pmc.event), subject.weighting(pmc.event));
        let title = format!("{}_{column}", event.name.replace(|c: char| !c.is_ascii_alphanumeric(), "_"));
        if weighting == Weighting::Period {
            writeln!(out, "desc: {title}: in {}, as the periods of its samples vary", event.unit.name())?;
        }
        titles.push(format!(" {title}"));
        for (stack, cost) in subject.stacks(pmc) {
            graph.add(stack, column, cost.samples, weighting.of(cost));
            charge(&mut totals[column], weighting.of(cost));
        }
    }
    writeln!(out, "events:{}\nsummary:{}", titles.concat(), numbers(&totals))?;
    for (index, routine) in graph.routines.iter().enumerate() {
        if index == ROOT {
            writeln!(out, "fl={NO_FILE}\nfn=root")?;
        } else {
            graph.place(routine, ["ob", "fl", "fn"].map(Some), out)?;
        }
        if routine.own.is_empty() {
            writeln!(out, "{:#x} {}{}", routine.start.0, routine.start.1, " 0".repeat(pmcs.len()))?;
        }
        for ((address, line), costs) in &routine.own {
            writeln!(out, "{address:#x} {line}{}", numbers(costs))?;
        }
        for (&((address, line), callee), (count, costs)) in &routine.calls {
            let callee = &graph.routines[callee];
            // callgrind_annotate shortens the paths of `fl` but not of `cfi`, and would see two functions.
            let file = (callee.file != routine.file).then_some("cfi");
            graph.place(callee, [Some("cob"), file, Some("cfn")], out)?;
            writeln!(out, "calls={count} {:#x} {}", callee.start.0, callee.start.1)?;
            writeln!(out, "{address:#x} {line}{}", numbers(costs))?;
        }
    }
    Ok(())
}
