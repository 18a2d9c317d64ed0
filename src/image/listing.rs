//! A function's code and source, for annotation.

use super::debug_file::Home;
use super::disassemble::{Decoded, disassemble};
use super::{Binary, Contents, Elf, Lines, Member, Root, UnwindTables, fetch, source};
use crate::model::*;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::{path::Path, sync::Arc};

const MAX_FUNCTION_BYTES: u64 = 256 << 10;

/// `held` is the binary if it is still open. Without the binary, the `recorded` lines must do.
pub fn listing(
    held: Option<Arc<Binary>>,
    sysroot: Option<&Path>,
    image: &Image,
    (start, size): (LinkAddress, u64),
    recorded: Vec<Instruction>,
) -> Listing {
    let home = Home { path: (*image.path).into(), root: sysroot.and_then(|root| Root::open(root).ok()) };
    if image.kind == ImageKind::Interpreted {
        let home = held.as_ref().map_or(&home, |runtime| &runtime.home);
        return source::of_interpreted(home, start, &recorded).unwrap_or_else(|why| Listing {
            notice: Some(format!("{why}, so only line numbers are shown")),
            ..Listing::default()
        });
    }
    let binary = held
        .filter(|binary| binary.elf().is_some())
        .map_or_else(|| find(&home, image).or_else(|why| fetched(&home, image).ok_or(why)), Ok);
    let read = binary.clone().and_then(|binary| instructions(&binary, start, size));
    let mut listing = match read {
        Ok(instructions) => Listing { instructions, ..Listing::default() },
        Err(why) => Listing {
            instructions: recorded,
            notice: Some(format!("{why}, so only what was recorded is shown")),
            ..Listing::default()
        },
    };
    if size > MAX_FUNCTION_BYTES {
        listing.notice.get_or_insert(format!(
            "only the first {} KiB of this function are disassembled",
            MAX_FUNCTION_BYTES >> 10
        ));
    }
    // Without the very binary nothing shows that the source is that of the recording.
    if let Ok(binary) = &binary
        && let Some(built) = binary.elf().and_then(|elf| elf.contents.metadata())
    {
        add_source(&mut listing, binary, &built);
    }
    listing
}

fn find(home: &Home, image: &Image) -> Result<Arc<Binary>, String> {
    match (image.kind, image.mode) {
        (ImageKind::Native, Mode::User) => {}
        (ImageKind::Native, Mode::Kernel) => return Err("the kernel's code is not read".to_owned()),
        _ => return Err("code made at run time is not kept".to_owned()),
    }
    let on_disk =
        home.candidates(&home.path).map(|elf| Binary::of_elf(elf, Mode::User, &home.path, home.root.clone()));
    let stored = Member::archives(&image.path).flat_map(|archive| {
        home.files(archive).filter_map(|file| {
            let code = image.segments.first()?.offset.0;
            // As it was mapped: from the start of a page.
            let member = Member::find(&Contents::of(file)?.into(), &(code & !0xfff..code.saturating_add(1)))?;
            Some(member.into_binary(archive, home.root.clone()))
        })
    });
    let on_disk = on_disk.chain(stored);
    let candidates: Vec<_> =
        if &*image.path == Image::VDSO { Binary::vdso().into_iter().collect() } else { on_disk.collect() };
    let why = format!(
        "{} {}",
        image.path,
        if candidates.is_empty() { "is gone" } else { "differs from the binary that was recorded" }
    );
    let is_same = |found: &Binary| {
        found.image.build_id == image.build_id
            && (image.build_id.is_some() || found.image.identity == image.identity)
    };
    candidates.into_iter().find(is_same).map(Arc::new).ok_or(why)
}

fn fetched(home: &Home, image: &Image) -> Option<Arc<Binary>> {
    let elf = Elf::parse(Contents::of(fetch::executable(fetch::fetchable(image)?, image.name())?)?)?;
    Some(Binary::of_elf(elf, Mode::User, &home.path, home.root.clone()).into())
}

fn instructions(binary: &Arc<Binary>, start: LinkAddress, size: u64) -> Result<Vec<Instruction>, String> {
    let elf = binary.elf().ok_or("the binary cannot be read")?;
    let architecture = elf.architecture.ok_or("only x86 and aarch64 are disassembled")?;
    let code = elf
        .bytes_at(start.0, size.min(MAX_FUNCTION_BYTES))
        .ok_or_else(|| format!("{} has been overwritten", binary.image.path))?;
    binary.fetch_debug_file(true);
    binary.load_symbols();
    let (lines, mut tables) = (Lines::load(binary), UnwindTables::load(binary.clone()));
    let instruction = |Decoded { address, text, target }| {
        let address = LinkAddress(address);
        let named = target.map(LinkAddress).and_then(|target| {
            let symbol = binary.symbol(target, || tables.bounds(target))?;
            let name = symbol.name.map_or_else(
                || format!("{}+{:#x}", binary.image.name(), symbol.start),
                |name| name.to_string(),
            );
            let offset = if target == symbol.start {
                String::new()
            } else {
                format!("+{:#x}", target.bytes_from(symbol.start))
            };
            let arrow = match target {
                _ if symbol.start != start => "",
                _ if target <= address => " ↑",
                _ => " ↓",
            };
            Some(format!(" <{name}{offset}>{arrow}"))
        });
        let lines = lines.as_ref().map(|lines| lines.at(address)).unwrap_or_default();
        Instruction { address, text: (text + &named.unwrap_or_default()).into(), lines }
    };
    Ok(disassemble(architecture, &code, start.0).into_iter().map(instruction).collect())
}

fn add_source(listing: &mut Listing, binary: &Binary, built: &Metadata) {
    let mut wanted = std::collections::BTreeMap::<Text, Vec<u32>>::new();
    for line in listing.instructions.iter().filter_map(|instruction| instruction.lines.first()) {
        if let Some(file) = &line.file {
            wanted.entry(file.clone()).or_default().push(line.line);
        }
    }
    if wanted.is_empty() {
        listing.notice.get_or_insert("the binary has no line information: build it with -g".to_owned());
    }
    for (path, numbers) in wanted {
        let local = source::read(&binary.home, &path, Some(built.uid()));
        let is_newer = local.as_ref().is_some_and(|(_, metadata)| metadata.mtime() > built.mtime());
        let remote = (local.is_none() || is_newer)
            .then(|| source::text_of(&fetch::source(&binary.image, &path)?))
            .flatten();
        if is_newer && remote.is_none() {
            listing
                .notice
                .get_or_insert(format!("{path} is newer than the binary, so its lines may have moved"));
        }
        let Some(text) = remote.or(local.map(|(text, _)| text)) else { continue };
        let lines: Vec<_> = text.split(|&byte| byte == b'\n').collect();
        for number in numbers {
            let line = (number as usize).checked_sub(1).and_then(|index| lines.get(index));
            listing
                .source
                .extend(line.map(|line| ((path.clone(), number), source::without_tabs(line.trim_ascii()))));
        }
    }
}
