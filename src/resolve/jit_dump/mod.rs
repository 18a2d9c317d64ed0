//! Names from the jitdump files of one process.
//!
//! Records are applied as the recording passes their times. But writers buffer, so a record can come
//! long after the samples that it explains. Until a later record shows that none is missing, a
//! location stands for one site during a short spell, and its name can be given late or taken back.

mod feed;
mod functions;

use super::{Shared, namer::give_name};
use crate::image::{JitDump, Symbol};
use crate::model::*;
use feed::{Due, Feed};
use functions::{DumpedFunction, Functions};
use std::time::{Duration, Instant};
use std::{collections::BTreeMap, fs::File, ops::Range, rc::Rc};

const MAX_DUMPS: usize = 4;
const MAX_SPELLS: usize = 1 << 17;
/// Spells grow with the run, so that a long one has few of them.
const MIN_SPELL: Duration = Duration::from_millis(20);
const SPELLS_PER_AGE: u32 = 8;
/// A live run reads for so long at each poll, and goes on at the next.
const SLICE: Duration = Duration::from_millis(20);
/// For another tool's stream, whose clock we do not know.
const POLL_INTERVAL: Duration = Duration::from_millis(90);
const COMPARED_BYTES: u64 = 512;
/// Keeps our versions apart from those of a JIT map, which count up from 0 and down from the top.
const FIRST_VERSION: u32 = 1 << 30;

/// The samples at one site from `first` to at most `end`.
struct Spell {
    image: Rc<Image>,
    first: Time,
    end: Time,
    /// What was there all that time, as far as is known.
    function: Option<Rc<DumpedFunction>>,
    /// The version of the function whose name it has.
    named_as: Option<u32>,
}

/// The instruction, whether it is a call that is returned to, and the version of its location.
type SpellKey = (Address, bool, u32);

pub struct Dumps {
    task: Task,
    started: Option<Time>,
    feeds: Vec<Feed>,
    /// Those whose header is still in their writer's buffer.
    headless: Vec<File>,
    functions: Rc<Functions>,
    versions: u32,
    spells: BTreeMap<SpellKey, Spell>,
    /// The spells that go on until `period` ends, each with the version of the function that it began with.
    current: HashMap<(Address, bool), (u32, Option<u32>)>,
    period: Range<Time>,
    first_sample: Option<Time>,
    last_sample: Time,
    /// Whether the functions of these versions were found in memory in this period.
    is_in_memory: HashMap<u32, bool>,
    polled_to: Time,
    reading_time: Duration,
    /// Whether records that are due have yet to be read.
    is_behind: bool,
    /// Whether nothing more will be written.
    is_complete: bool,
    has_late_records: bool,
    has_replaced: bool,
}

impl Dumps {
    pub fn new(task: Task, started: Option<Time>) -> Self {
        Self {
            task,
            started,
            feeds: Vec::new(),
            headless: Vec::new(),
            functions: Rc::default(),
            versions: 0,
            spells: BTreeMap::new(),
            current: HashMap::default(),
            period: Range::default(),
            first_sample: None,
            last_sample: Time(0),
            is_in_memory: HashMap::default(),
            polled_to: Time(0),
            reading_time: Duration::ZERO,
            is_behind: false,
            is_complete: false,
            has_late_records: false,
            has_replaced: false,
        }
    }

    pub fn forked(&self, child: Task, now: Time) -> Self {
        let feeds = self.feeds.iter().map(|feed| feed.forked(child.pid, now)).collect();
        Self {
            feeds,
            functions: self.functions.clone(),
            versions: self.versions,
            ..Self::new(child, Some(now))
        }
    }

    pub fn add(&mut self, file: File) {
        self.poll_feeds();
        if self.headless.len() < MAX_DUMPS && !self.feeds.iter().any(|feed| feed.dump.is_in(&file)) {
            self.headless.push(file);
            self.polled_to = Time(0);
        }
    }

    pub fn covers(&self, site: Site<Address>) -> bool {
        self.functions.find(site.instruction()).is_some()
    }

    pub fn has_any_in(&self, range: Range<Address>) -> bool {
        self.functions.has_any_in(range)
    }

    /// Whether no record up to the present can be missing.
    pub fn is_certain(&self) -> bool {
        !self.is_behind
            && (self.is_complete || self.headless.is_empty() && self.feeds.iter().all(Feed::is_ahead))
    }

    fn known_until(&self) -> Time {
        let times =
            self.feeds.iter().map(|feed| feed.known_until).chain(self.headless.iter().map(|_| Time(0)));
        if self.is_certain() { Time(u64::MAX) } else { times.min().unwrap_or(Time(0)) }
    }

    pub fn locate(
        &mut self,
        site: Site<Address>,
        is_replaced: bool,
        image: &Image,
        shared: &mut Shared,
    ) -> LocationId {
        self.has_replaced |= is_replaced;
        let address = site.instruction();
        let mut function = self.functions.find(address).cloned();
        let mut version = function.as_ref().map_or(FIRST_VERSION, |function| function.version);
        if !self.is_certain() {
            let key = self.spell(site, function.take(), image, shared);
            if let Some(spell) = self.spells.get(&key) {
                function = spell.function.clone().filter(|function| spell.named_as == Some(function.version));
            }
            version = key.2;
        }
        let (site, image) = (site.map(Address::without_file), shared.out.image(image));
        let (location, new) = shared.out.location(Location { version, is_replaced, ..site.in_image(image) });
        if new && let Some(function) = function {
            describe((location, image), address, Some(&function), false, &mut shared.out);
        }
        location
    }

    fn next_version(&mut self) -> u32 {
        self.versions = self.versions.saturating_add(1);
        FIRST_VERSION.saturating_add(self.versions)
    }

    fn spell(
        &mut self,
        site: Site<Address>,
        function: Option<Rc<DumpedFunction>>,
        image: &Image,
        shared: &Shared,
    ) -> SpellKey {
        let (place, holder) =
            ((site.instruction(), site.is_return), function.as_ref().map(|found| found.version));
        let version = match self.current.get(&place) {
            Some(&(version, began_with)) if began_with == holder => version,
            _ if self.spells.len() >= MAX_SPELLS => FIRST_VERSION,
            _ => {
                let (version, first, end) = (self.next_version(), shared.now, self.period.end);
                let named_as = function.as_ref().is_some_and(|found| self.seems_present(found, shared));
                let named_as = holder.filter(|_| named_as);
                let other = self.spells.first_key_value().map(|(_, spell)| &spell.image);
                let image =
                    other.filter(|other| ***other == *image).cloned().unwrap_or_else(|| image.clone().into());
                self.spells
                    .insert((place.0, place.1, version), Spell { image, first, end, function, named_as });
                if let Some((earlier, _)) = self.current.insert(place, (version, holder))
                    && let Some(earlier) = self.spells.get_mut(&(place.0, place.1, earlier))
                {
                    earlier.end = first;
                }
                version
            }
        };
        (place.0, place.1, version)
    }

    /// False if the memory shows other code, whose record is then still to come. Runtimes patch some bytes.
    fn seems_present(&mut self, function: &DumpedFunction, shared: &Shared) -> bool {
        let compare = || {
            let dumped = function.code.code(COMPARED_BYTES)?;
            let running = shared.host.memory(self.task, function.start, dumped.len())?;
            Some(
                8 * dumped.iter().zip(&running).filter(|(dumped, running)| dumped == running).count()
                    >= 7 * dumped.len(),
            )
        };
        !self.is_behind
            && *self.is_in_memory.entry(function.version).or_insert_with(|| compare().unwrap_or(true))
    }

    /// To be called before each sample. Says whether an address may have another location now.
    pub fn advance(&mut self, shared: &mut Shared) -> bool {
        let was_certain = self.is_certain();
        let (has_read, has_period_ended) = (self.catch_up(shared), self.period.end <= shared.now);
        if has_period_ended {
            let age = shared.now.since(*self.first_sample.get_or_insert(shared.now));
            let length = Time::from(MIN_SPELL.max(age / SPELLS_PER_AGE));
            self.period = shared.now..Time(shared.now.0.saturating_add(length.0));
            (self.current, self.is_in_memory) = Default::default();
        }
        let has_late_records = !self.is_behind && std::mem::take(&mut self.has_late_records);
        if has_period_ended || has_late_records {
            self.settle(shared);
        }
        self.last_sample = shared.now;
        has_read || was_certain != self.is_certain() || has_period_ended && !was_certain
    }

    /// Reads on for a process that will have no more samples, and says whether that is done.
    pub fn conclude(&mut self, is_gone: bool, shared: &mut Shared) -> bool {
        if self.spells.is_empty() {
            return true;
        }
        self.polled_to = Time(0);
        self.is_complete |= is_gone;
        self.catch_up(shared);
        if !self.is_behind {
            self.settle(shared);
        }
        !self.is_behind
    }

    /// For when records will never be read, as they may replace any function.
    fn forget_functions(&mut self) {
        (self.functions, self.period.end) = (Rc::default(), Time(0));
    }

    fn poll_feeds(&mut self) {
        let before = self.feeds.len();
        self.feeds.retain_mut(|feed| feed.dump.poll());
        if self.feeds.len() < before {
            self.forget_functions();
        }
    }

    fn poll(&mut self, shared: &Shared) {
        for file in std::mem::take(&mut self.headless) {
            match JitDump::open(file) {
                Ok(dump) => self.feeds.push(Feed::new(dump, self.task.pid, self.started)),
                Err(file) => self.headless.push(file),
            }
        }
        // The oldest are those of ancestors.
        self.feeds.drain(..self.feeds.len().saturating_sub(MAX_DUMPS));
        self.poll_feeds();
        self.is_complete |= shared.host.has_ended();
        (self.reading_time, self.is_behind) = (Duration::ZERO, false);
        self.polled_to = match shared.present() {
            _ if shared.host.has_ended() => Time(u64::MAX),
            present if present > shared.now => present,
            now => Time(now.0.saturating_add(Time::from(POLL_INTERVAL).0)),
        };
    }

    /// Applies the records that are due, and says whether there were any.
    fn catch_up(&mut self, shared: &mut Shared) -> bool {
        let was_behind = self.is_behind;
        if self.polled_to <= shared.now {
            self.poll(shared);
        }
        let (mut began, mut has_changed) = (None, false);
        for index in 0..self.feeds.len() {
            while !self.is_behind
                && let Some(due) = self.feeds[index].take_due(self.is_complete, shared)
            {
                has_changed |= self.apply(due).is_some();
                self.is_behind = !shared.host.has_ended()
                    && self.reading_time + began.get_or_insert_with(Instant::now).elapsed() > SLICE;
            }
        }
        self.reading_time += began.map_or(Duration::ZERO, |began| began.elapsed());
        if has_changed && self.functions.is_full() {
            let notice =
                format!("a jitdump has over {} functions, and the later ones have no names", Functions::MAX);
            shared.out.meta(NoticeKind::Names.notice(notice).into());
        }
        if self.feeds.iter().any(|feed| feed.dump.is_past_limit()) {
            let notice = format!("jitdumps give no names once they pass {} GiB", JitDump::MAX_BYTES >> 30);
            shared.out.meta(NoticeKind::Names.notice(notice).into());
            self.feeds.clear();
            self.forget_functions();
        }
        has_changed || was_behind != self.is_behind
    }

    fn apply(&mut self, Due { change, time }: Due) -> Option<()> {
        let (change, version) = (change?, self.next_version());
        let changed = Rc::make_mut(&mut self.functions).apply(change, time.map(|(_, nanos)| nanos), version);
        let time = time.map_or(Time(0), |(time, _)| time);
        if time > self.last_sample {
            return Some(());
        }
        for range in changed.into_iter().filter(|range| !range.is_empty()) {
            let spells = self.spells.range_mut((range.start, false, 0)..(range.end, false, 0));
            for (&(address, ..), spell) in spells.filter(|(_, spell)| time < spell.end) {
                spell.function = self.functions.find(address).filter(|_| time <= spell.first).cloned();
                self.has_late_records = true;
            }
        }
        Some(())
    }

    /// Gives the spells the names that are known by now, and forgets those that no record can change.
    fn settle(&mut self, shared: &mut Shared) {
        let (known_until, mut spells) = (self.known_until(), std::mem::take(&mut self.spells));
        // The room is needed for new ones, so these keep what they have.
        let is_full = spells.len() >= MAX_SPELLS;
        spells.retain(|&(address, is_return, version), spell| {
            let is_known = spell.end.min(self.last_sample) < known_until;
            let function = spell.function.as_deref().filter(|function| {
                is_known || spell.named_as == Some(function.version) || self.seems_present(function, shared)
            });
            let earlier = std::mem::replace(&mut spell.named_as, function.map(|function| function.version));
            if earlier != spell.named_as {
                let site = Site { at: address.plus(is_return.into()).without_file(), is_return };
                let image = shared.out.image(&spell.image);
                for twin in (Location { version, ..site.in_image(image) }).twins(self.has_replaced) {
                    let location = shared.out.location(twin).0;
                    describe((location, image), address, function, earlier.is_some(), &mut shared.out);
                }
            }
            spell.end > self.period.start || !is_known && !is_full
        });
        self.spells = spells;
    }
}

/// Gives a location its name and line. If it has had others, they are replaced even by nothing.
fn describe(
    (location, image): (LocationId, ImageId),
    address: Address,
    function: Option<&DumpedFunction>,
    has_had_others: bool,
    out: &mut Emitter,
) {
    let named = function.and_then(|function| Some((function, function.code.name()?)));
    let (start, size, name) = match &named {
        Some((function, name)) => (function.start, function.size, name.clone()),
        None if has_had_others => (address, 1, Image::UNKNOWN.into()),
        None => return,
    };
    let start = start.without_file().without_file();
    give_name(location, image, &Symbol { start, size, name: Some(name) }, out);
    match named.and_then(|(function, name)| Some((name, function.line(address)?))) {
        Some((name, (file, line))) => {
            out.lines(location, &[SourceLine { function: Some(name), file: Some(file), line }])
        }
        None if has_had_others => out.lines(location, &[SourceLine { function: None, file: None, line: 0 }]),
        None => {}
    }
}
