//! pmcstat's `-g` and `-M`: a BSD gmon file for each image and event, and the map of their names.

use super::{Subject, Weighting, quoted};
use crate::model::*;
use crate::query::{Cost, Pmc};
use std::collections::BTreeMap;
use std::io::{self, Read, Write};

const VERSION: u32 = 0x0005_1879;
const BUCKET_SPAN: u64 = 4;
/// More code than any real image has. A file's size follows the range, whatever the samples.
const MAX_RANGE: u64 = 512 << 20;
const MAX_NAME_BYTES: usize = 200;

/// What a count stands for. It is the same in all the files of an event, so that they can be compared.
#[derive(Clone, Copy, Default)]
struct Scale {
    /// Without one, a count is a sample.
    period: Option<f64>,
    /// Counts in a second, from which gprof has its times. Zero for an event that is no clock.
    hertz: u64,
}

impl Scale {
    /// Leaves room for the count that rounding may add.
    const MAX_COUNT: f64 = (u16::MAX - 1) as f64;
    /// How far gprof's seconds may be off because the rate is a whole number.
    const RATE_TOLERANCE: f64 = 0.005;

    /// Samples if they give the true shares and times, else the finest counts that fit 16 bits.
    fn choose(event: &Event, weighting: Weighting, buckets: impl Iterator<Item = Cost>) -> Self {
        let largest = buckets.max().unwrap_or_default();
        let finest = (largest.period as f64 / Self::MAX_COUNT).max(1.0);
        if event.unit == Unit::Events || !event.has_period() || largest.period == 0 {
            return Self { period: (weighting == Weighting::Period).then_some(finest.ceil()), hertz: 0 };
        }
        let rate = 1e9 * largest.samples as f64 / largest.period as f64;
        if weighting == Weighting::Samples && (rate.round() / rate - 1.0).abs() <= Self::RATE_TOLERANCE {
            return Self { period: None, hertz: (rate.round() as u64).min(i32::MAX as u64) };
        }
        let hertz = (1e9 / finest).floor().max(1.0);
        Self { period: Some(1e9 / hertz), hertz: hertz as u64 }
    }

    fn count(self, cost: Cost) -> u64 {
        self.period.map_or(cost.samples, |period| (cost.period as f64 / period).round() as u64)
    }
}

/// One event's samples in one image.
#[derive(Default)]
pub struct Gmon {
    /// By address divided by `BUCKET_SPAN`.
    buckets: BTreeMap<u64, Cost>,
    /// By the addresses of caller and callee.
    arcs: BTreeMap<(u64, u64), Cost>,
    scale: Scale,
    /// The first and last address of the code.
    range: Option<(u64, u64)>,
    pub event: Text,
    pub directory: String,
}

pub struct ImageFiles {
    pub path: Text,
    pub name: String,
    pub events: Vec<Gmon>,
}

#[derive(Clone, Copy)]
pub struct GmonLayout {
    address_bytes: usize,
    bucket_bytes: usize,
}

impl GmonLayout {
    pub fn new(host: &Host, wide: bool) -> Self {
        let architecture = &*host.architecture;
        let is_32_bit = matches!(architecture, "i386" | "i486" | "i586" | "i686" | "arm")
            || architecture.starts_with("armv");
        Self { address_bytes: if is_32_bit { 4 } else { 8 }, bucket_bytes: if wide { 8 } else { 2 } }
    }

    fn largest(bytes: usize) -> u64 {
        u64::MAX >> (64 - 8 * bytes)
    }
}

/// A name that stays in its directory, and that no earlier file there has.
fn file_name(name: &str, taken: &mut HashSet<String>) -> String {
    let name = name.trim_matches(['[', ']']).replace('/', "_");
    let name = &name[..name.floor_char_boundary(MAX_NAME_BYTES)];
    let name = if matches!(name, "" | "." | "..") { "_" } else { name };
    let mut names = [name.to_owned()].into_iter().chain((1..).map(|number| format!("{name}~{number:03}")));
    names.find(|name| taken.insert(name.clone())).expect("the numbers do not end")
}

/// Arcs come from the `depth` innermost frames of each stack.
pub fn collect(subject: Subject, depth: usize) -> Vec<ImageFiles> {
    let tables = subject.profile.tables();
    let function = |location| tables.function_at(location).map(|function| &tables.functions[function]);
    let mut images = BTreeMap::<ImageId, Vec<Gmon>>::new();
    let mut directories = HashSet::default();
    for (id, event) in subject.events() {
        let mut gmons = HashMap::<ImageId, Gmon>::default();
        for (stack, cost) in subject.stacks(Pmc::merged(id)) {
            let frames: Vec<_> = tables.shown(stack, true).take(depth).collect();
            let (gmon, address) =
                (gmons.entry(tables.locations[frames[0]].image).or_default(), tables.address_of(frames[0]).0);
            *gmon.buckets.entry(address / BUCKET_SPAN).or_default() += cost;
            gmon.cover(address, 1);
            let mut seen = HashSet::default();
            for pair in frames.windows(2) {
                let Some((callee, caller)) = function(pair[0]).zip(function(pair[1])) else { continue };
                if caller.image == callee.image && seen.insert((caller, callee)) {
                    let arcs = &mut gmons.entry(caller.image).or_default().arcs;
                    *arcs.entry((caller.start.0, callee.start.0)).or_default() += cost;
                }
            }
        }
        let directory = file_name(&event.name, &mut directories);
        gmons.retain(|&image, gmon| {
            tables.images[image].kind == ImageKind::Native && !gmon.buckets.is_empty()
        });
        let buckets = gmons.values().flat_map(|gmon| gmon.buckets.values().copied());
        let scale = Scale::choose(event, subject.weighting(id), buckets);
        for (image, mut gmon) in gmons {
            tables.images[image]
                .segments
                .iter()
                .for_each(|segment| gmon.cover(segment.address.0, segment.size));
            let (event, directory) = (event.name.clone(), directory.clone());
            images.entry(image).or_default().push(Gmon { event, directory, scale, ..gmon });
        }
    }
    let mut taken = HashSet::default();
    let named = |(image, events): (ImageId, _)| {
        let image = &tables.images[image];
        ImageFiles { path: image.path.clone(), name: file_name(image.name(), &mut taken) + ".gmon", events }
    };
    images.into_iter().map(named).collect()
}

impl Gmon {
    fn cover(&mut self, start: u64, size: u64) {
        let last = start.saturating_add(size.saturating_sub(1));
        self.range = Some(self.range.map_or((start, last), |(low, high)| (low.min(start), high.max(last))));
    }

    /// The first bucket and the number of them.
    fn extent(&self) -> (u64, u64) {
        let (low, high) = self.range.unwrap_or_default();
        (low / BUCKET_SPAN, high / BUCKET_SPAN - low / BUCKET_SPAN + 1)
    }

    pub fn is_too_large(&self) -> bool {
        self.extent().1 > MAX_RANGE / BUCKET_SPAN
    }

    /// Each bucket with its count. What rounding takes from one it gives to the next, or a function
    /// whose cost is spread thinly would get nothing.
    fn counts(&self) -> impl Iterator<Item = (u64, u64)> {
        self.buckets.iter().scan(Cost::default(), |sum, (&bucket, &cost)| {
            let before = self.scale.count(*sum);
            *sum += cost;
            Some((bucket, self.scale.count(*sum) - before))
        })
    }

    pub fn overflows(&self, layout: GmonLayout) -> bool {
        self.counts().any(|(_, count)| count > GmonLayout::largest(layout.bucket_bytes))
    }

    pub fn write(&self, layout: GmonLayout, out: &mut dyn Write) -> io::Result<()> {
        let GmonLayout { address_bytes, bucket_bytes } = layout;
        let put = |value: u64, bytes: usize, out: &mut dyn Write| {
            out.write_all(&value.min(GmonLayout::largest(bytes)).to_le_bytes()[..bytes])
        };
        let skip = |buckets: u64, out: &mut dyn Write| {
            io::copy(&mut io::repeat(0).take(buckets * bucket_bytes as u64), out)
        };
        let (first, count) = self.extent();
        let header = [
            (first * BUCKET_SPAN, address_bytes),
            ((first + count).saturating_mul(BUCKET_SPAN), address_bytes),
            (2 * address_bytes as u64 + 24 + count * bucket_bytes as u64, 4),
            (VERSION.into(), 4),
            (self.scale.hertz, 4),
            // The type of a bucket, and a spare field.
            (if bucket_bytes == 8 { 64 } else { 0 }, 4),
            (0, 8),
        ];
        header.into_iter().try_for_each(|(value, bytes)| put(value, bytes, out))?;
        let mut next = first;
        for (bucket, count) in self.counts() {
            skip(bucket - next, out)?;
            put(count, bucket_bytes, out)?;
            next = bucket + 1;
        }
        skip(first + count - next, out)?;
        // gprof shares a function's time among its callers by these counts, so they are weighted too.
        let calls = |cost| self.scale.count(cost).max(1);
        let mut arcs = self.arcs.iter().flat_map(|(&(caller, callee), &cost)| [caller, callee, calls(cost)]);
        arcs.try_for_each(|value| put(value, address_bytes, out))
    }
}

pub fn write_map(images: &[ImageFiles], out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "MAP:")?;
    for image in images {
        write!(out, " {} => {}", quoted(&image.path), quoted(&image.name))?;
        for gmon in &image.events {
            write!(out, " {}/{}", gmon.event, gmon.buckets.values().map(|cost| cost.samples).sum::<u64>())?;
        }
        writeln!(out)?;
    }
    Ok(())
}
