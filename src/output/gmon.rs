//! pmcstat's `-g` and `-M`: a BSD gmon file for each image and event, and the map of their names.

use super::{Subject, quoted};
use crate::model::*;
use crate::query::Pmc;
use std::collections::BTreeMap;
use std::io::{self, Read, Write};

const VERSION: u32 = 0x0005_1879;
const BUCKET_SPAN: u64 = 4;
/// More code than any real image has. A file's size follows the range, whatever the samples.
const MAX_RANGE: u64 = 512 << 20;
const MAX_NAME_BYTES: usize = 200;

/// One event's samples in one image.
#[derive(Default)]
pub struct Gmon {
    /// By address divided by `BUCKET_SPAN`.
    buckets: BTreeMap<u64, u64>,
    /// By the addresses of caller and callee.
    arcs: BTreeMap<(u64, u64), u64>,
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
            let frames: Vec<_> = tables.walk(stack).take(depth).collect();
            let (gmon, address) =
                (gmons.entry(tables.locations[frames[0]].image).or_default(), tables.address_of(frames[0]).0);
            *gmon.buckets.entry(address / BUCKET_SPAN).or_default() += cost.samples;
            gmon.cover(address, 1);
            let mut seen = HashSet::default();
            for pair in frames.windows(2) {
                let Some((callee, caller)) = function(pair[0]).zip(function(pair[1])) else { continue };
                if caller.image == callee.image && seen.insert((caller, callee)) {
                    let arcs = &mut gmons.entry(caller.image).or_default().arcs;
                    *arcs.entry((caller.start.0, callee.start.0)).or_default() += cost.samples;
                }
            }
        }
        let directory = file_name(&event.name, &mut directories);
        for (image, mut gmon) in gmons {
            let Image { kind, segments, .. } = &tables.images[image];
            if *kind == ImageKind::Native && !gmon.buckets.is_empty() {
                segments.iter().for_each(|segment| gmon.cover(segment.address.0, segment.size));
                images.entry(image).or_default().push(Gmon {
                    event: event.name.clone(),
                    directory: directory.clone(),
                    ..gmon
                });
            }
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

    pub fn overflows(&self, layout: GmonLayout) -> bool {
        self.buckets.values().any(|&samples| samples > GmonLayout::largest(layout.bucket_bytes))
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
            // The rate, which an event does not have; the type of a bucket; a spare field.
            (0, 4),
            (if bucket_bytes == 8 { 64 } else { 0 }, 4),
            (0, 8),
        ];
        header.into_iter().try_for_each(|(value, bytes)| put(value, bytes, out))?;
        let mut next = first;
        for (&bucket, &samples) in &self.buckets {
            skip(bucket - next, out)?;
            put(samples, bucket_bytes, out)?;
            next = bucket + 1;
        }
        skip(first + count - next, out)?;
        let mut arcs = self.arcs.iter().flat_map(|(&(caller, callee), &samples)| [caller, callee, samples]);
        arcs.try_for_each(|value| put(value, address_bytes, out))
    }
}

pub fn write_map(images: &[ImageFiles], out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "MAP:")?;
    for image in images {
        write!(out, " {} => {}", quoted(&image.path), quoted(&image.name))?;
        for gmon in &image.events {
            write!(out, " {}/{}", gmon.event, gmon.buckets.values().sum::<u64>())?;
        }
        writeln!(out)?;
    }
    Ok(())
}
