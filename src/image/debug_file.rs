//! Finding the separate files that hold a binary's symbols and DWARF.

use super::{Contents, Elf, Root, open_regular};
use crate::debuginfod::{Debuginfod, Wanted};
use crate::model::BuildId;
use gimli::Reader as _;
use std::ffi::{CStr, OsStr};
use std::io::Read;
use std::os::{fd::AsRawFd, unix::ffi::OsStrExt};
use std::path::{Path, PathBuf};

const DEBUG_DIRECTORY: &str = "/usr/lib/debug";
const MAX_CHECKSUMMED: u64 = 2 << 30;
const MAX_LINK_BYTES: u64 = 8 << 10;
const MAX_MINI_DEBUG_INFO: u64 = 64 << 20;

/// Where a binary was found, and so where the files that it names are looked for.
#[derive(Debug, Default)]
pub struct Home {
    pub path: PathBuf,
    /// Searched before our own root.
    pub root: Option<Root>,
}

/// Where `.gnu_debuglink` says that the debug file may be, and its checksum.
struct Link {
    paths: [PathBuf; 3],
    crc: u32,
}

impl Home {
    pub fn files(&self, path: &Path) -> impl Iterator<Item = std::fs::File> + use<> {
        self.root.as_ref().and_then(|root| root.file(path).ok()).into_iter().chain(open_regular(path))
    }

    pub fn candidates(&self, path: &Path) -> impl Iterator<Item = Elf> + use<> {
        self.files(path).filter_map(|file| Elf::parse(Contents::of(file)?))
    }

    fn directory(&self) -> &Path {
        self.path.parent().unwrap_or(Path::new("/"))
    }

    fn with_id(&self, path: &Path, id: &BuildId) -> Option<Elf> {
        self.candidates(path).find(|elf| has_id(elf, id))
    }

    pub fn by_build_id(&self, id: &BuildId) -> Option<Elf> {
        let cached = || {
            super::fetch::verified(Debuginfod::get()?.cached(id, Wanted::DebugFile)?, id, Wanted::DebugFile)
        };
        self.with_id(&path_of_id(id)?, id).or_else(cached)
    }

    /// Slow: it may checksum whole files.
    pub fn debug_file(&self, elf: &Elf) -> Option<Elf> {
        elf.build_id.as_ref().and_then(|id| self.by_build_id(id)).or_else(|| self.by_link(elf))
    }

    /// Quick: whether there is a file in any place where `debug_file` looks.
    pub fn may_have_debug_file(&self, elf: &Elf) -> bool {
        let linked = self.link(elf).into_iter().flat_map(|link| link.paths);
        let mut paths = elf.build_id.as_ref().and_then(path_of_id).into_iter().chain(linked);
        let is_cached =
            |id| Debuginfod::get().is_some_and(|client| client.cached(id, Wanted::DebugFile).is_some());
        paths.any(|path| self.files(&path).next().is_some()) || elf.build_id.as_ref().is_some_and(is_cached)
    }

    fn link(&self, elf: &Elf) -> Option<Link> {
        let link = link_section(elf, ".gnu_debuglink")?;
        let name = leading_path(&link)?.file_name()?;
        let directory = self.directory();
        let mirrored = Path::new(DEBUG_DIRECTORY).join(directory.strip_prefix("/").unwrap_or(directory));
        Some(Link {
            paths: [directory.to_owned(), directory.join(".debug"), mirrored].map(|place| place.join(name)),
            crc: object::Endian::read_u32(elf.endian, *link.last_chunk()?),
        })
    }

    fn by_link(&self, elf: &Elf) -> Option<Elf> {
        let Link { paths, crc } = self.link(elf)?;
        paths.iter().flat_map(|path| self.candidates(path)).find(|debug| {
            debug.contents.stamp() != elf.contents.stamp()
                && debug.build_id == elf.build_id
                && (elf.build_id.is_some() || checksum(&debug.contents) == Some(crc))
        })
    }

    /// The file into which `dwz` moved what several debug files have in common.
    pub fn supplement(&self, debug: &Elf) -> Option<Elf> {
        let (path, id) = wanted_supplement(debug)?;
        let directories = self.directories_of(debug).into_iter().chain([self.directory().to_owned()]);
        let mut paths = directories.map(|directory| directory.join(&path));
        paths.find_map(|path| self.with_id(&path, &id)).or_else(|| self.by_build_id(&id))
    }

    /// Where a file is once links are followed: as seen from the root, and as seen from ours.
    fn directories_of(&self, elf: &Elf) -> Vec<PathBuf> {
        let Contents::File(file, ..) = &elf.contents else { return Vec::new() };
        let path = file.get().and_then(|file| path_of(&*file));
        let Some(directory) = path.as_deref().and_then(Path::parent) else { return Vec::new() };
        let inside = self.root.as_ref().and_then(|root| directory.strip_prefix(path_of(root)?).ok());
        inside.map(|inside| Path::new("/").join(inside)).into_iter().chain([directory.to_owned()]).collect()
    }
}

fn path_of(file: &impl AsRawFd) -> Option<PathBuf> {
    std::fs::read_link(format!("/proc/self/fd/{}", file.as_raw_fd())).ok()
}

fn link_section(elf: &Elf, name: &str) -> Option<Vec<u8>> {
    (elf.unpacked_size(name)? <= MAX_LINK_BYTES).then(|| elf.section_bytes(name))?
}

/// The path and id of the supplement that a debug file refers to. The path may be relative to that file.
pub fn wanted_supplement(debug: &Elf) -> Option<(PathBuf, BuildId)> {
    debug_sup(debug, false).or_else(|| {
        let link = link_section(debug, ".gnu_debugaltlink")?;
        let path = leading_path(&link)?;
        Some((path.to_owned(), BuildId(link[path.as_os_str().len() + 1..].to_vec())))
    })
}

/// DWARF 5's link. Both of its ends have the section, with one checksum.
fn debug_sup(elf: &Elf, is_supplement: bool) -> Option<(PathBuf, BuildId)> {
    let link = link_section(elf, ".debug_sup")?;
    let mut link = gimli::EndianSlice::new(&link, elf.byte_order());
    (link.read_u16().ok()? == 5 && link.read_u8().ok()? == u8::from(is_supplement)).then_some(())?;
    let path = OsStr::from_bytes(link.read_null_terminated_slice().ok()?.slice());
    // Without a checksum, nothing would show a file to be the right one.
    let size = link.read_uleb128().ok().filter(|&size| size > 0)?;
    Some((path.into(), BuildId(link.get(..size as usize)?.to_vec())))
}

/// A supplement of DWARF 5 has no build id, and goes by its checksum.
pub fn has_id(elf: &Elf, id: &BuildId) -> bool {
    elf.build_id.as_ref() == Some(id) || debug_sup(elf, true).is_some_and(|(_, checksum)| checksum == *id)
}

fn path_of_id(id: &BuildId) -> Option<PathBuf> {
    let hex = id.to_string();
    let (first, rest) = hex.split_at_checked(2)?;
    Some(format!("{DEBUG_DIRECTORY}/.build-id/{first}/{rest}.debug").into())
}

fn leading_path(bytes: &[u8]) -> Option<&Path> {
    Some(OsStr::from_bytes(CStr::from_bytes_until_nul(bytes).ok()?.to_bytes()).as_ref())
}

fn checksum(contents: &Contents) -> Option<u32> {
    (contents.size() <= MAX_CHECKSUMMED).then_some(())?;
    let mut crc = crc32fast::Hasher::new();
    contents.scan(0, contents.size(), |piece| crc.update(piece))?;
    Some(crc.finalize())
}

/// MiniDebugInfo: a small ELF file with the symbols that `.dynsym` lacks, packed into a section.
pub fn mini_debug_info(elf: &Elf) -> Option<Elf> {
    let (packed, mut unpacked) = (elf.section_bytes(".gnu_debugdata")?, Vec::new());
    let mut reader = lzma_rust2::XzReader::new(&packed[..], false).take(MAX_MINI_DEBUG_INFO);
    crate::shortage::watch(reader.read_to_end(&mut unpacked)).ok()?;
    Elf::parse(Contents::Memory(unpacked))
}
