//! Inlined frames and lines, from DWARF that linkers and dwz have been at.

#[macro_use]
mod support;

use pmctop::image::{Binary, Contents, Elf, Lines, Root};
use pmctop::model::{LinkAddress, Mode};
use std::{collections::BTreeSet, path::Path, sync::Arc};
use support::*;

/// A symbol, and the function and file of each frame at one of its addresses, innermost first.
type Place = (String, Vec<(String, String)>);

fn places(scratch: &Scratch, root: &str, path: &str) -> BTreeSet<Place> {
    let root = Root::open(&scratch.path(root)).unwrap();
    let elf = Elf::parse(Contents::of(root.file(Path::new(path)).unwrap()).unwrap()).unwrap();
    let code = elf.sections.iter().filter(|section| section.is_code);
    let code: Vec<_> = code.map(|section| section.address..section.address + section.size).collect();
    let binary = Arc::new(Binary::of_elf(elf, Mode::User, Path::new(path), Some(root)));
    binary.load_symbols();
    let lines = Lines::load(&binary).unwrap();
    let place = |address| {
        let symbol = binary.symbol(LinkAddress(address), || None)?.name?.to_string();
        let frames = lines.at(LinkAddress(address)).into_iter().map(|line| {
            let file = line.file.unwrap_or_default();
            (line.function.unwrap_or_default().to_string(), file.rsplit('/').next().unwrap().to_owned())
        });
        Some((symbol, frames.collect()))
    };
    code.into_iter().flat_map(|range| range.step_by(7)).filter_map(place).collect()
}

fn has_inlined(places: &BTreeSet<Place>, symbol: &str, inlined: &str) -> bool {
    places.iter().any(|(name, frames)| name == symbol && frames.len() == 2 && frames[0].0 == inlined)
}

/// What `discarded.c` must give, however it was linked.
#[track_caller]
fn assert_only_live_code(places: &BTreeSet<Place>, how: &str) {
    for (symbol, frames) in places {
        let is_twin = symbol.contains("_twin");
        if !(is_twin || symbol == "main" || symbol.starts_with("kept")) {
            assert_eq!(frames, &[], "{how}: {symbol}");
            continue;
        }
        let (outermost, file) = frames.last().unwrap_or_else(|| panic!("{how}: no lines in {symbol}"));
        let is_right = outermost == symbol || is_twin && outermost.contains("_twin");
        let agree = frames.iter().all(|frame| frame.1 == *file && frame.0.starts_with(file));
        assert!(is_right && agree, "{how}: {symbol} has {frames:?}");
    }
    for kept in ["kept_00", "kept_12", "kept_33", "kept_rarely"] {
        assert!(has_inlined(places, kept, "kept_step"), "{how}: {kept} in {places:?}");
    }
}

fn discarded_code_names_nothing(compiler: &str) {
    needs!(compiler, "ld.bfd", "ld.gold", "ld.lld", "mold", "dwp");
    let scratch = Scratch::new();
    let tombstone = |value| format!("lld '-Wl,-z,dead-reloc-in-nonalloc=.debug_*={value}'");
    let linkers =
        ["bfd", "gold", "lld", "mold", "gold -Wl,--icf=all", "lld -Wl,--icf=all", "mold -Wl,--icf=all"];
    let tombstones = ["0", "1", "0xffffffffffffffff", "0xfffffffffffffffe", "0x2004"].map(tombstone);
    for dwarf in ["-gdwarf-4", "-gdwarf-5", "-gdwarf-4 -gsplit-dwarf", "-gdwarf-5 -gsplit-dwarf"] {
        let compile =
            format!("{compiler} -O2 -g {dwarf} -fPIE -ffunction-sections -c $WORKLOADS/discarded.c");
        scratch.sh(&format!("{compile} -o one.o && {compile} -DOTHER -o two.o")).ok();
        for linker in linkers.into_iter().chain(tombstones.iter().map(String::as_str)) {
            scratch
                .sh(&format!("{compiler} -pie -Wl,--gc-sections -fuse-ld={linker} one.o two.o -o linked"))
                .ok();
            assert_only_live_code(&places(&scratch, ".", "/linked"), &format!("{dwarf} {linker}"));
        }
        if dwarf == "-gdwarf-4 -gsplit-dwarf" {
            let link = format!("{compiler} -pie -Wl,--gc-sections one.o two.o -o packed");
            scratch.sh(&format!("{link} && dwp two.dwo one.dwo -o packed.dwp && rm *.dwo")).ok();
            assert_only_live_code(&places(&scratch, ".", "/packed"), "a package");
        }
    }
}

#[test]
fn discarded_code_of_gcc_names_nothing() {
    discarded_code_names_nothing("gcc");
}

#[test]
fn discarded_code_of_clang_names_nothing() {
    discarded_code_names_nothing("clang-14");
}

/// Builds `root/bin/one`, whose inlined function is described only in what dwz moves out.
fn with_shared_dwarf(then: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch
        .sh(&format!(
            "set -e; mkdir -p root/bin; cd root/bin
             cc -O2 -gdwarf-5 $WORKLOADS/named.c -Wl,--build-id=0xabcdef01 -o one
             cc -O2 -gdwarf-5 $WORKLOADS/named.c -Wl,--build-id=0xabcdef02 -o two; {then}"
        ))
        .ok();
    scratch
}

fn has_shared_name(scratch: &Scratch) -> bool {
    has_inlined(&places(scratch, "root", "/bin/one"), "hot", "cpu_seconds")
}

#[test]
fn a_dwarf_5_supplement_is_used_only_if_its_checksum_is_right() {
    needs!("dwz");
    let scratch = with_shared_dwarf("dwz -5 -m ../shared -M ../shared one two");
    assert!(has_shared_name(&scratch));
    let mut bytes = std::fs::read(scratch.path("root/shared")).unwrap();
    let section = Elf::parse(Contents::Memory(bytes.clone())).unwrap().section(".debug_sup").unwrap().clone();
    bytes[(section.offset + section.size) as usize - 1] ^= 1;
    std::fs::write(scratch.path("root/shared"), bytes).unwrap();
    assert!(!has_shared_name(&scratch));
}

#[test]
fn a_supplement_is_found_from_where_the_debug_file_really_is() {
    needs!("dwz", "objcopy");
    for version in ["", "-5"] {
        // Both links are absolute, and so lead somewhere only within the root.
        let scratch = with_shared_dwarf(&format!(
            "mkdir -p ../usr/lib/debug/.build-id/ab ../store/debug ../elsewhere
             dwz {version} -m ../elsewhere/shared -M ../dwz/shared one two
             ln -s /elsewhere ../store/dwz
             objcopy --only-keep-debug one ../store/debug/one; objcopy --strip-debug one
             ln -s /store/debug/one ../usr/lib/debug/.build-id/ab/cdef01.debug"
        ));
        assert!(has_shared_name(&scratch), "{version}");
    }
}
