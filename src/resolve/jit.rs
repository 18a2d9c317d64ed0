//! The code that one process, or the kernel, made at run time.

use super::namer::give_name;
use crate::image::{JitFile, JitMap, Symbol};
use crate::model::*;
use std::rc::Rc;

const HINT: &str = "JIT code has no names until its runtime writes a map: node --perf-basic-prof; \
                    java -XX:+PreserveFramePointer, then jcmd PID Compiler.perfmap; python3.12 -X perf";
/// The hint is not worth the line for a stray sample in a trampoline or a regular expression.
const SAMPLES_BEFORE_HINT: u32 = 100;
const MAX_NAMELESS: usize = 1 << 18;

pub struct Jit {
    image: Image,
    /// A fork shares it, as it does the code.
    pub map: Rc<JitMap>,
    file: Option<JitFile>,
    /// Emitted without a name. The first entry that comes to cover one names it.
    nameless: HashMap<Site<FileOffset>, u32>,
    unlisted_samples: u32,
}

impl Jit {
    pub fn new(image: Image, file: Option<JitFile>) -> Self {
        Self { image, map: Rc::default(), file, nameless: HashMap::default(), unlisted_samples: 0 }
    }

    pub fn put(&mut self, symbol: Symbol) {
        Rc::make_mut(&mut self.map).put(symbol);
    }

    pub fn covers(&self, site: Site<Address>) -> bool {
        let site = site.map(Address::without_file);
        self.map.find(site.instruction().without_file()).is_some()
    }

    pub fn locate(&mut self, site: Site<Address>, out: &mut Emitter) -> LocationId {
        let (site, image) = (site.map(Address::without_file), out.image(&self.image));
        let Some((symbol, version)) = self.map.find(site.instruction().without_file()) else {
            // An address can lose its name and get another, so each spell without one has a version.
            let fresh = !self.map.version();
            let version = match self.nameless.len() < MAX_NAMELESS {
                true => *self.nameless.entry(site).or_insert(fresh),
                false => fresh,
            };
            if !self.file.as_ref().is_some_and(JitFile::exists) {
                self.unlisted_samples += 1;
                if self.unlisted_samples == SAMPLES_BEFORE_HINT {
                    out.meta(NoticeKind::Names.notice(HINT).into());
                }
            }
            return out.location(Location { version, ..site.in_image(image) }).0;
        };
        let (location, new) = out.location(Location { version, ..site.in_image(image) });
        if new {
            give_name(location, image, symbol, out);
        }
        location
    }

    /// Takes in what was added to the map file, and says whether there was anything.
    pub fn read_more(&mut self, out: &mut Emitter) -> bool {
        let Some(symbols) = self.file.as_mut().and_then(JitFile::read_more) else { return false };
        symbols.into_iter().for_each(|symbol| self.put(symbol));
        self.nameless.retain(|site, &mut version| {
            let Some((symbol, _)) = self.map.find(site.instruction().without_file()) else { return true };
            let image = out.image(&self.image);
            give_name(out.location(Location { version, ..site.in_image(image) }).0, image, symbol, out);
            false
        });
        true
    }
}
