//! What each fuzz target does with its input. `tests/fuzzing.rs` runs the same on mutated seeds.
#![allow(dead_code)]

use pmctop::image::{Analysis, Contents, Elf, JitFile, JitMap, Method};
use pmctop::log::{LogReader, Outline};
use pmctop::model::*;
use pmctop::output::{Subject, Weighting, dump::Dump, folded};
use pmctop::pipeline::Excerpt;
use pmctop::profile::{Profile, Retention, Span};
use pmctop::query::{Filter, Naming};
use pmctop::resolve::{RecordedHost, Resolver};
use pmctop::source::{Hwpmc, PerfData, Source, Tprof, TprofLayout, Window};
use std::io::{Cursor, sink};

/// Gives a stream to each kind of consumer, and counts its samples.
fn consume(records: Vec<Record>) -> usize {
    let (mut profile, mut dump) = (Profile::new(Retention::TOTAL_ONLY), Dump::default());
    for record in &records {
        dump.write(record, &mut sink()).unwrap();
        profile.absorb(record.clone());
    }
    let (tally, filter) = (&profile.tally(&Span::Total), &Filter::default());
    let naming = Naming { inline: true, ..Naming::default() };
    folded::write(
        folded::Folded::of(Subject { profile: &profile, tally, filter, naming }),
        Weighting::Period,
        &mut sink(),
    )
    .unwrap();
    let rewritten = Excerpt::default().rewrite(records);
    rewritten.iter().filter(|record| matches!(record, Record::Fact(Fact::Sample(_)))).count()
}

fn resolve(source: Option<impl Source>) -> usize {
    let Some(mut source) = source else { return 0 };
    let (mut resolver, mut raws) = (Resolver::new(Box::<RecordedHost>::default(), false), Vec::new());
    while source.read(&mut raws).unwrap_or(false) {}
    raws.into_iter().for_each(|raw| resolver.resolve(raw));
    resolver.finish();
    consume(resolver.output().take())
}

fn window(bytes: &[u8]) -> Window {
    Window::new(Cursor::new(bytes.to_vec()))
}

pub fn log(bytes: &[u8]) -> usize {
    let outline = Outline::of(bytes);
    assert!(outline.offset_of(outline.end) <= bytes.len());
    let mut reader = LogReader::new(bytes);
    consume(std::iter::from_fn(|| reader.read().ok()?).flatten().collect())
}

/// The records of one block, behind checksums that would else stop every mutation.
pub fn log_records(plain: &[u8]) -> usize {
    let packed = zstd::bulk::compress(plain, 1).unwrap();
    let sizes = [packed.len() as u32, plain.len() as u32, crc32fast::hash(&packed)].map(u32::to_le_bytes);
    let header = [&pmctop::log::SYNC[..], &[1], &[0; 27], sizes.as_flattened()].concat();
    log(&[&header[..], &crc32fast::hash(&header).to_le_bytes(), &packed].concat())
}

/// In pipe mode, this is the kernel's records behind the attributes that define their layout.
pub fn perf_data(bytes: &[u8]) -> usize {
    resolve(PerfData::open(window(bytes), None).ok())
}

pub fn hwpmc(bytes: &[u8]) -> usize {
    resolve(Hwpmc::open(window(bytes), false, Vec::new()).ok())
}

pub fn tprof(bytes: &[u8]) -> usize {
    let mut input = window(bytes);
    resolve(TprofLayout::candidates(&mut input).first().map(|&layout| Tprof::new(input, layout)))
}

pub fn event_spec(bytes: &[u8]) -> usize {
    let specs = pmctop::pmc::parse_list(&String::from_utf8_lossy(bytes), &pmctop::pmc::Sysfs::system());
    specs.map_or(0, |specs| specs.iter().filter(|spec| !spec.name().is_empty()).count())
}

pub fn jit_map(bytes: &[u8]) -> usize {
    let (mut map, symbols) = (JitMap::default(), JitFile::parse(bytes));
    symbols.iter().for_each(|symbol| map.put(symbol.clone()));
    symbols.iter().filter(|symbol| map.find(symbol.start).is_some()).count()
}

/// The daemon's small texts: a log's name, the push cursor, credentials, and a server's address.
pub fn daemon_text(bytes: &[u8]) -> usize {
    use pmctop::push::{Credentials, Cursor, Server};
    let text = &*String::from_utf8_lossy(bytes);
    let name = pmctop::folder::LogName::parse(text).inspect(|name| assert_eq!(name.to_string(), text));
    let headers = Credentials::parse(text).map_or(Vec::new(), |credentials| credentials.headers());
    assert!(headers.iter().all(|(_, value)| !value.contains(['\r', '\n'])));
    let server =
        Server::new(text, Credentials::default()).inspect(|server| assert!(!server.url.contains('@')));
    name.iter().count() + Cursor::parse(text, "url").iter().count() + headers.len() + server.iter().count()
}

pub fn demangle(bytes: &[u8]) -> usize {
    usize::from(pmctop::image::demangle(bytes).as_bytes() != bytes)
}

/// Takes the bytes for the code of each architecture, and counts the rules that are found in it.
pub fn code(bytes: &[u8]) -> usize {
    let mut header = b"\x7fELF\x02\x01\x01".to_vec();
    header.resize(64, 0);
    let whole = CodeRange { offset: FileOffset(64), address: LinkAddress(0x1000), size: bytes.len() as u64 };
    let mut found = 0;
    for architecture in [Architecture::X86_64, Architecture::X86, Architecture::Aarch64] {
        let bare = Elf::parse(Contents::Memory([&header, bytes].concat())).unwrap();
        let elf = Elf { architecture: Some(architecture), code: vec![whole], loads: vec![whole], ..bare };
        let mut analysis = Analysis::new(&elf.into()).unwrap();
        for at in (0..whole.size.min(256)).map(|offset| whole.address.plus(offset)) {
            let site = Site { at, is_return: analysis.follows_call(at) };
            found +=
                Method::ALL.into_iter().filter_map(|method| analysis.rule(site, method, || None)).count();
            analysis.starts_thread(at);
            assert!(analysis.extent(at, 100).size <= 100);
        }
    }
    found
}

pub fn event_table(bytes: &[u8]) -> usize {
    pmctop::pmc::vendor::parse_table(&String::from_utf8_lossy(bytes), false).map_or(0, |events| events.len())
}
