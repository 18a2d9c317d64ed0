//! The layout of an ELF file, of either width and byte order. Its contents are read on demand.

use super::file::Contents;
use crate::model::{Architecture, BuildId, CodeRange, FileOffset, LinkAddress};
use crate::shortage::has_room_for;
use object::read::elf::{CompressionHeader, Dyn, FileHeader, ProgramHeader, SectionHeader};
use object::{CompressedData, CompressionFormat, Endianness, ReadCache, ReadCacheOps, ReadRef, elf};
use std::ops::Range;

const MAX_SEGMENTS: usize = 64;

#[derive(Debug)]
pub struct Elf {
    pub contents: Contents,
    pub endian: Endianness,
    pub is_64: bool,
    /// Set for the architectures whose code we can unwind.
    pub architecture: Option<Architecture>,
    /// 32-bit Arm marks Thumb functions in the lowest bit of their address.
    pub has_thumb_bit: bool,
    pub is_relocatable: bool,
    pub entry: u64,
    pub build_id: Option<BuildId>,
    pub interpreter: Option<CodeRange>,
    /// The executable segments.
    pub code: Vec<CodeRange>,
    pub loads: Vec<CodeRange>,
    pub eh_frame_hdr: Option<CodeRange>,
    pub sections: Vec<Section>,
    /// Whether the headers were of no use, so that symbols' section indexes are not either.
    pub has_rebuilt_sections: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Section {
    pub name: String,
    pub address: u64,
    pub offset: u64,
    pub size: u64,
    pub link: usize,
    pub is_code: bool,
    /// False for the sections that a debug file keeps only the headers of.
    pub has_bytes: bool,
    /// The format, and the size once unpacked.
    pub(super) packing: Option<(CompressionFormat, u64)>,
}

impl Elf {
    pub fn parse(contents: Contents) -> Option<Self> {
        match contents.read(0, 5)?[..] {
            [0x7f, b'E', b'L', b'F', 2] => Self::parse_as::<elf::FileHeader64<Endianness>>(contents),
            [0x7f, b'E', b'L', b'F', 1] => Self::parse_as::<elf::FileHeader32<Endianness>>(contents),
            _ => None,
        }
    }

    fn parse_as<H: FileHeader<Endian = Endianness>>(contents: Contents) -> Option<Self> {
        let cache = ReadCache::new(Cursor { contents: &contents, at: 0 });
        let data = Headers(&cache);
        let header = H::parse(data).ok()?;
        let endian = header.endian().ok()?;
        let programs = header.program_headers(endian, data).ok()?;
        let of_type =
            |kind| programs.iter().filter(move |program| program.p_type(endian) == kind).take(MAX_SEGMENTS);
        let segment = |program: &H::ProgramHeader| CodeRange {
            offset: FileOffset(program.p_offset(endian).into()),
            address: LinkAddress(program.p_vaddr(endian).into()),
            size: program.p_filesz(endian).into(),
        };
        // Section headers are optional for running, so a program may have none, or broken ones.
        let table = header.sections(endian, data).unwrap_or_default();
        let noted = table.iter().filter_map(|section| section.notes(endian, data).ok()?).take(MAX_SEGMENTS);
        let mut notes =
            noted.chain(of_type(elf::PT_NOTE).filter_map(|program| program.notes(endian, data).ok()?));
        let build_id = notes.find_map(|notes| {
            let mut notes = notes.map_while(Result::ok);
            let note = notes.find(|note| {
                note.name() == elf::ELF_NOTE_GNU && note.n_type(endian) == elf::NT_GNU_BUILD_ID
            })?;
            (2..=64).contains(&note.desc().len()).then(|| BuildId(note.desc().to_vec()))
        });
        let names =
            table.section(header.section_strings_index(endian, data).unwrap_or(object::SectionIndex(0)));
        let names = names.and_then(|names| names.data(endian, data)).unwrap_or_default();
        let machine = header.e_machine(endian);
        let dynamic = of_type(elf::PT_DYNAMIC).find_map(|program| program.dynamic(endian, data).ok()?);
        let tags =
            dynamic.unwrap_or_default().iter().map(|entry| (entry.d_tag(endian), entry.d_val(endian).into()));
        let tags: Vec<_> = tags.take_while(|&(tag, _)| tag != elf::DT_NULL).collect();
        let mut parsed = Self {
            endian,
            is_64: header.is_type_64(),
            architecture: match machine {
                elf::EM_X86_64 if header.is_type_64() => Some(Architecture::X86_64),
                elf::EM_386 => Some(Architecture::X86),
                elf::EM_AARCH64 if header.is_little_endian() => Some(Architecture::Aarch64),
                _ => None,
            },
            has_thumb_bit: machine == elf::EM_ARM,
            is_relocatable: header.e_type(endian) == elf::ET_REL,
            entry: header.e_entry(endian).into(),
            interpreter: of_type(elf::PT_INTERP).map(segment).next(),
            code: of_type(elf::PT_LOAD)
                .filter(|program| program.p_flags(endian).contains(elf::PF_X))
                .map(segment)
                .collect(),
            loads: of_type(elf::PT_LOAD).map(segment).collect(),
            eh_frame_hdr: of_type(elf::PT_GNU_EH_FRAME).map(segment).next(),
            sections: table.iter().map(|section| Section::new(section, names, endian, data)).collect(),
            contents: contents.known_by(build_id.as_ref().map(|id| &id.0[..])),
            build_id,
            has_rebuilt_sections: false,
        };
        parsed.rebuild_sections(&tags);
        Some(parsed)
    }

    pub fn section(&self, name: &str) -> Option<&Section> {
        self.sections.iter().find(|section| section.name == name && section.has_bytes)
    }

    pub fn has_dwarf(&self) -> bool {
        self.section(".debug_info").or(self.section(".zdebug_info")).is_some()
    }

    /// A section's bytes, unpacked.
    pub fn bytes_of(&self, section: &Section) -> Option<Vec<u8>> {
        let data = self.contents.read(section.offset, section.size)?;
        let Some((format, uncompressed_size)) = section.packing else { return Some(data) };
        (uncompressed_size <= Contents::MAX_READ && has_room_for(uncompressed_size)).then_some(())?;
        Some(CompressedData { format, data: &data, uncompressed_size }.decompress().ok()?.into_owned())
    }

    pub fn section_bytes(&self, name: &str) -> Option<Vec<u8>> {
        self.bytes_of(&self.section_in_any_packing(name)?)
    }

    /// A bound on the bytes that it takes to read a section.
    pub fn unpacked_size(&self, name: &str) -> Option<u64> {
        let section = self.section_in_any_packing(name)?;
        Some(section.packing.map_or(0, |(_, size)| size).max(section.size))
    }

    fn section_in_any_packing(&self, name: &str) -> Option<Section> {
        if let Some(section) = self.section(name) {
            return Some(section.clone());
        }
        // The older packing, which Go used until 1.19: another name, "ZLIB" and a big-endian size.
        let section = self.section(&format!(".z{}", name.strip_prefix('.')?))?;
        let size = u64::from_be_bytes(
            self.contents.read(section.offset, 12)?.strip_prefix(b"ZLIB")?.try_into().ok()?,
        );
        let packing = Some((CompressionFormat::Zlib, size));
        Some(Section {
            offset: section.offset + 12,
            size: section.size.checked_sub(12)?,
            packing,
            ..section.clone()
        })
    }

    /// Where an address is in the file, and how many bytes of its segment follow.
    pub fn locate(&self, address: u64) -> Option<(u64, u64)> {
        self.loads.iter().find_map(|load| {
            let within = address.checked_sub(load.address.0).filter(|&within| within < load.size)?;
            Some((load.offset.0.checked_add(within)?, load.size - within))
        })
    }

    /// Up to `size` bytes at an address.
    pub fn bytes_at(&self, address: u64, size: u64) -> Option<Vec<u8>> {
        let (offset, available) = self.locate(address)?;
        self.contents.read(offset, size.min(available))
    }

    pub fn byte_order(&self) -> gimli::RunTimeEndian {
        match self.endian {
            Endianness::Little => gimli::RunTimeEndian::Little,
            Endianness::Big => gimli::RunTimeEndian::Big,
        }
    }
}

impl Section {
    fn new<S: SectionHeader<Endian = Endianness>>(
        header: &S,
        names: &[u8],
        endian: Endianness,
        data: Headers,
    ) -> Self {
        let name = names.get(header.sh_name(endian) as usize..).unwrap_or_default();
        let name = name[..name.len().min(64)].split(|&byte| byte == 0).next().unwrap_or_default();
        let mut section = Self {
            name: String::from_utf8_lossy(name).into_owned(),
            address: header.sh_addr(endian).into(),
            offset: header.sh_offset(endian).into(),
            size: header.sh_size(endian).into(),
            link: header.sh_link(endian) as usize,
            is_code: header.sh_flags(endian).contains(elf::SHF_EXECINSTR),
            has_bytes: header.sh_type(endian) != elf::SHT_NOBITS,
            packing: None,
        };
        // The table of the sections' names may be lost while the others are whole.
        let is_symbol_table =
            header.sh_type(endian) == elf::SHT_SYMTAB && matches!(header.sh_entsize(endian).into(), 16 | 24);
        if name.is_empty() && is_symbol_table {
            section.name = ".symtab".into();
        }
        if let Ok(Some((packed, offset, size))) = header.compression(endian, data) {
            let format = match packed.ch_type(endian) {
                elf::ELFCOMPRESS_ZLIB => CompressionFormat::Zlib,
                elf::ELFCOMPRESS_ZSTD => CompressionFormat::Zstandard,
                _ => CompressionFormat::Unknown,
            };
            (section.offset, section.size) = (offset, size);
            section.packing = Some((format, packed.ch_size(endian).into()));
        }
        section
    }
}

struct Cursor<'a> {
    contents: &'a Contents,
    at: u64,
}

impl ReadCacheOps for Cursor<'_> {
    fn len(&mut self) -> Result<u64, ()> {
        Ok(self.contents.size())
    }

    fn seek(&mut self, to: u64) -> Result<u64, ()> {
        self.at = to;
        Ok(to)
    }

    fn read(&mut self, buffer: &mut [u8]) -> Result<usize, ()> {
        self.read_exact(buffer).map(|()| buffer.len())
    }

    fn read_exact(&mut self, buffer: &mut [u8]) -> Result<(), ()> {
        self.contents.read_into(self.at, buffer).ok_or(())?;
        self.at += buffer.len() as u64;
        Ok(())
    }
}

/// Reads headers, and refuses sizes that no real one has: a sparse file can claim terabytes.
#[derive(Clone, Copy)]
struct Headers<'a>(&'a ReadCache<Cursor<'a>>);

impl<'a> ReadRef<'a> for Headers<'a> {
    fn len(self) -> Result<u64, ()> {
        self.0.len()
    }

    fn read_bytes_at(self, offset: u64, size: u64) -> Result<&'a [u8], ()> {
        if size <= 1 << 20 { self.0.read_bytes_at(offset, size) } else { Err(()) }
    }

    fn read_bytes_at_until(self, range: Range<u64>, delimiter: u8) -> Result<&'a [u8], ()> {
        self.0.read_bytes_at_until(range, delimiter)
    }
}
