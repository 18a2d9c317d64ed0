//! The code that one process, or the kernel, made at run time.
//!
//! A sample is named only from a map that has all the lines written before it. While a worker is
//! still reading those, its location has no name, and gets one afterwards.

use super::{Shared, jit_dump::Dumps, namer::give_name, space::Region};
use crate::image::{Growth, JitFile, JitMap, Symbol};
use crate::model::*;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, SystemTime};

const HINT: &str = "JIT code has no names until its runtime writes a map: node --perf-basic-prof; \
                    java -XX:+PreserveFramePointer, then jcmd PID Compiler.perfmap; python3.12 -X perf";
/// The hint is not worth the line for a stray sample in a trampoline or a regular expression.
const SAMPLES_BEFORE_HINT: u32 = 100;
const MAX_NAMELESS: usize = 1 << 18;
/// The version of a location that will get no name.
const NEVER_NAMED: u32 = u32::MAX;
/// For another tool's stream, whose clock we do not know.
const POLL_INTERVAL: Duration = Duration::from_millis(90);
/// So much is read, and so many functions are copied, in about a millisecond.
const QUICKLY_READ_BYTES: u64 = 128 << 10;
const QUICKLY_COPIED_FUNCTIONS: usize = 16_384;

/// Empty while a worker is reading it. A fork shares it, as it does the code.
pub type SharedMap = Arc<OnceLock<JitMap>>;

/// A location that was emitted without a name.
#[derive(Clone)]
struct Nameless {
    /// The mapped file that holds it, if any.
    file: Option<Text>,
    version: u32,
    first_sampled: Time,
}

pub struct Jit {
    image: Image,
    pub map: SharedMap,
    file: Option<JitFile>,
    /// They come before the map, as they have times and lines.
    pub dumps: Option<Box<Dumps>>,
    /// The file was last polled at this time, so the map is good for all samples before it.
    polled_to: Time,
    /// The times of the last writes that the records have passed, and have yet to pass.
    last_write: Time,
    next_write: Option<Time>,
    /// Whether the nameless have yet to be looked up in `map`.
    is_reading: bool,
    /// The first function that comes to cover one names it.
    nameless: HashMap<Site<FileOffset>, Nameless>,
    /// Those sampled before a write that is still being read, and that may have replaced them.
    earlier_nameless: Vec<(Site<FileOffset>, Nameless)>,
    nameless_made: u32,
    unlisted_samples: u32,
    has_replaced: bool,
}

fn image_in(file: &Option<Text>, image: &Image) -> Image {
    Image { path: file.as_ref().unwrap_or(&image.path).clone(), ..image.clone() }
}

impl Jit {
    pub fn new(image: Image, file: Option<JitFile>, inherited: Option<SharedMap>) -> Self {
        Self {
            image,
            is_reading: inherited.is_some(),
            map: inherited.unwrap_or_else(|| Arc::new(JitMap::default().into())),
            file,
            dumps: None,
            polled_to: Time(0),
            last_write: Time(0),
            next_write: None,
            nameless: HashMap::default(),
            earlier_nameless: Vec::new(),
            nameless_made: 0,
            unlisted_samples: 0,
            has_replaced: false,
        }
    }

    pub fn put(&mut self, symbol: Symbol) {
        if let Some(map) = Arc::make_mut(&mut self.map).get_mut() {
            map.put(symbol);
        }
    }

    pub fn covers(&self, site: Site<Address>) -> bool {
        self.is_in_map(site) || self.dumps.as_ref().is_some_and(|dumps| dumps.covers(site))
    }

    pub fn lists_code_in(&self, region: &Region) -> bool {
        let [start, end] = [region.start, region.end].map(|address| address.without_file().without_file());
        self.map.get().is_some_and(|map| map.has_any_in(start, end))
            || self.dumps.as_ref().is_some_and(|dumps| dumps.has_any_in(region.start..region.end))
    }

    /// Whether the process has a map or a dump.
    pub fn is_described(&self) -> bool {
        self.dumps.is_some() || self.file.as_ref().is_some_and(JitFile::exists)
    }

    fn is_in_map(&self, site: Site<Address>) -> bool {
        let address = site.instruction().without_file().without_file();
        self.map.get().is_some_and(|map| map.find(address).is_some())
    }

    pub fn locate(&mut self, site: Site<Address>, is_replaced: bool, shared: &mut Shared) -> LocationId {
        self.locate_in(None, site, is_replaced, shared)
    }

    /// Code in a mapped file has an image of that file's name.
    pub fn locate_in(
        &mut self,
        file: Option<Text>,
        site: Site<Address>,
        is_replaced: bool,
        shared: &mut Shared,
    ) -> LocationId {
        let (image, is_in_map) = (image_in(&file, &self.image), self.is_in_map(site));
        let is_dumped = |dumps: &&mut Box<Dumps>| dumps.covers(site) || !is_in_map && !dumps.is_certain();
        if let Some(dumps) = self.dumps.as_mut().filter(is_dumped) {
            return dumps.locate(site, is_replaced, &image, shared);
        }
        let Shared { out, now, .. } = shared;
        let (site, image) = (site.map(Address::without_file), out.image(&image));
        self.has_replaced |= is_replaced;
        let address = site.instruction().without_file();
        let Some(latest) = self.map.get().filter(|_| !self.is_reading).and_then(|map| map.find(address))
        else {
            if !is_replaced && !self.is_reading && !self.is_described() {
                self.unlisted_samples = self.unlisted_samples.saturating_add(1);
                if self.unlisted_samples == SAMPLES_BEFORE_HINT {
                    out.meta(NoticeKind::UnlistedCode.notice(HINT).into());
                }
            }
            return out
                .location(Location {
                    version: self.nameless_version(site, file, *now),
                    is_replaced,
                    ..site.in_image(image)
                })
                .0;
        };
        let function = latest.as_of(*now, address);
        let version = function.map_or(NEVER_NAMED, |function| function.version);
        let (location, new) = out.location(Location { version, is_replaced, ..site.in_image(image) });
        if new && let Some(symbol) = function.and_then(|function| function.symbol()) {
            give_name(location, image, &symbol, out);
        }
        location
    }

    /// An address can lose its name and get another, so each spell without one has a version.
    fn nameless_version(&mut self, site: Site<FileOffset>, file: Option<Text>, now: Time) -> u32 {
        let known = self.nameless.get(&site);
        if let Some(known) = known.filter(|known| {
            known.file == file && (!self.is_reading || known.first_sampled >= self.last_write)
        }) {
            return known.version;
        } else if self.nameless.len() + self.earlier_nameless.len() >= MAX_NAMELESS {
            return NEVER_NAMED;
        }
        self.nameless_made = self.nameless_made.wrapping_add(1);
        let version = !self.nameless_made;
        let earlier = self.nameless.insert(site, Nameless { file, version, first_sampled: now });
        self.earlier_nameless.extend(earlier.map(|earlier| (site, earlier)));
        version
    }

    /// Brings the map up to the time of the record in hand, and says whether a name may have changed.
    pub fn advance(&mut self, shared: &mut Shared) -> bool {
        let mut has_changed = self.name_if_read(&mut shared.out) | self.pass_write(shared.now);
        if self.polled_to <= shared.now {
            has_changed |= self.poll(shared) | self.pass_write(shared.now);
        }
        has_changed | self.dumps.as_mut().is_some_and(|dumps| dumps.advance(shared))
    }

    /// Reads on for a process that will have no more samples, and says whether all is named.
    pub fn conclude(&mut self, is_gone: bool, shared: &mut Shared) -> bool {
        self.name_if_read(&mut shared.out);
        self.dumps.take_if(|dumps| dumps.conclude(is_gone, shared));
        self.dumps.is_none() && !self.awaits_names()
    }

    fn pass_write(&mut self, now: Time) -> bool {
        let passed = self.next_write.take_if(|time| *time <= now);
        self.last_write = passed.unwrap_or(self.last_write);
        passed.is_some()
    }

    /// Starts reading what was added to the file, and says whether there was anything.
    pub fn poll(&mut self, shared: &mut Shared) -> bool {
        let Some(file) = &mut self.file else { return false };
        self.polled_to = match shared.host.time_of(SystemTime::now()) {
            Some(present) => present,
            None if shared.host.has_ended() => Time(u64::MAX),
            None => Time(shared.now.0.saturating_add(Time::from(POLL_INTERVAL).0)),
        };
        let Some(growth) = file.poll() else { return false };
        if std::mem::take(&mut self.unlisted_samples) >= SAMPLES_BEFORE_HINT {
            shared.out.meta(NoticeKind::UnlistedCode.notice("").into());
        }
        if growth.is_too_large() {
            let notice = format!("JIT maps over {} GiB give no names", JitFile::MAX_BYTES >> 30);
            shared.out.meta(NoticeKind::Names.notice(notice).into());
        }
        let written = shared.host.time_of(growth.written);
        let is_quick = self.reads_quickly(&growth);
        let (old, new) = (std::mem::take(&mut self.map), self.map.clone());
        let read = move || {
            // The worker goes in order, so it has filled the old one.
            let mut map = Arc::unwrap_or_clone(old).into_inner().unwrap_or_default();
            map.read(&growth, written);
            _ = new.set(map);
        };
        if is_quick {
            read()
        } else {
            shared.jit_reader.run(read)
        }
        (self.is_reading, self.next_write) = (true, written);
        self.name_if_read(&mut shared.out);
        true
    }

    fn reads_quickly(&self, growth: &Growth) -> bool {
        let is_shared = Arc::strong_count(&self.map) > 1;
        growth.bytes() <= QUICKLY_READ_BYTES
            && self.map.get().is_some_and(|map| !is_shared || map.count() <= QUICKLY_COPIED_FUNCTIONS)
    }

    /// Whether some location will be named once a worker is done.
    fn awaits_names(&self) -> bool {
        self.is_reading && !self.nameless.is_empty()
    }

    /// Names the nameless if a reading has just ended, and says whether one has.
    fn name_if_read(&mut self, out: &mut Emitter) -> bool {
        let Some(map) = self.map.get().filter(|_| self.is_reading) else { return false };
        self.is_reading = false;
        if map.is_full() {
            let notice = format!(
                "a JIT map lists over {} functions, and the later ones have no names",
                JitMap::MAX_FUNCTIONS
            );
            out.meta(NoticeKind::Names.notice(notice).into());
        }
        // Says whether the site is listed now.
        let mut name = |site: Site<FileOffset>, &Nameless { ref file, version, first_sampled }: &Nameless| {
            let address = site.instruction().without_file();
            let Some(latest) = map.find(address) else { return false };
            if let Some(symbol) = latest.as_of(first_sampled, address).and_then(|function| function.symbol())
            {
                let image = out.image(&image_in(file, &self.image));
                for twin in (Location { version, ..site.in_image(image) }).twins(self.has_replaced) {
                    give_name(out.location(twin).0, image, &symbol, out);
                }
            }
            true
        };
        for (site, nameless) in self.earlier_nameless.drain(..) {
            name(site, &nameless);
        }
        self.nameless.retain(|&site, nameless| !name(site, nameless));
        true
    }
}
