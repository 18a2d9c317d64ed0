//! Finding the separate files that hold a binary's symbols and DWARF.

use super::{Contents, Elf, Root, open_regular};
use crate::model::BuildId;
use std::ffi::{CStr, OsStr};
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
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
        self.candidates(path).find(|elf| elf.build_id.as_ref() == Some(id))
    }

    fn by_build_id(&self, id: &BuildId) -> Option<Elf> {
        self.with_id(&path_of_id(id)?, id)
    }

    /// Slow: it may checksum whole files.
    pub fn debug_file(&self, elf: &Elf) -> Option<Elf> {
        elf.build_id.as_ref().and_then(|id| self.by_build_id(id)).or_else(|| self.by_link(elf))
    }

    /// Quick: whether there is a file in any place where `debug_file` looks.
    pub fn may_have_debug_file(&self, elf: &Elf) -> bool {
        let linked = self.link(elf).into_iter().flat_map(|link| link.paths);
        let mut paths = elf.build_id.as_ref().and_then(path_of_id).into_iter().chain(linked);
        paths.any(|path| self.files(&path).next().is_some())
    }

    fn link(&self, elf: &Elf) -> Option<Link> {
        const SECTION: &str = ".gnu_debuglink";
        (elf.unpacked_size(SECTION)? <= MAX_LINK_BYTES).then_some(())?;
        let link = elf.section_bytes(SECTION)?;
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
        let link = debug.section_bytes(".gnu_debugaltlink")?;
        let path = leading_path(&link)?;
        let id = BuildId(link[path.as_os_str().len() + 1..].to_vec());
        self.with_id(&self.directory().join(path), &id).or_else(|| self.by_build_id(&id))
    }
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
