//! Where code is: images, locations in them, and the names that are joined to those late.

use super::{FileOffset, ImageId, LinkAddress, LocationId, Position, Site, StackId, Text, TextId};
use std::fmt;

/// In an interpreted image, so many of the low bits of an offset hold the line.
pub const LINE_BITS: u32 = 20;

/// The most frames in one stack. The outer frames of a deeper one are cut.
pub const MAX_FRAMES: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Mode {
    User,
    Kernel,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum ImageKind {
    /// A binary, the vDSO, the kernel or one of its modules.
    Native,
    /// Code made at run time.
    Jit,
    /// Addresses in no known mapping.
    Unknown,
    /// Not code: a frame that says something about its stack, such as `[cut]`.
    Marker,
    /// Source run by a language's runtime. An offset holds a function's number and a line.
    Interpreted,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct BuildId(pub Vec<u8>);

impl BuildId {
    /// Old recordings pad an id to 20 bytes with zeros, and the kernel reports no more than 20.
    pub fn matches(&self, other: &Self) -> bool {
        (0..20).all(|at| self.0.get(at).unwrap_or(&0) == other.0.get(at).unwrap_or(&0))
    }
}

impl fmt::Display for BuildId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|byte| write!(f, "{byte:02x}"))
    }
}

/// An executable part of a file, and the address that the linker gave it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct CodeRange {
    pub offset: FileOffset,
    pub address: LinkAddress,
    pub size: u64,
}

impl CodeRange {
    /// The linker's address for a file offset. The ranges of one file can be displaced differently.
    pub fn address_of(segments: &[Self], offset: FileOffset) -> Option<LinkAddress> {
        segments.iter().find_map(|segment| {
            let within = offset.0.checked_sub(segment.offset.0).filter(|&n| n < segment.size)?;
            Some(segment.address.plus(within))
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Image {
    pub kind: ImageKind,
    pub mode: Mode,
    pub path: Text,
    pub build_id: Option<BuildId>,
    /// Distinguishes images that agree in all else, such as two builds without a build id.
    pub identity: u64,
    pub segments: Vec<CodeRange>,
}

impl Image {
    pub const CUT: &str = "[cut]";
    pub const KERNEL: &str = "[kernel]";
    pub const RARE: &str = "[rare stacks]";
    pub const UNKNOWN: &str = "[unknown]";
    pub const UNSEEN: &str = "[unseen]";
    pub const VDSO: &str = "[vdso]";

    /// An image that no file describes.
    pub fn named(kind: ImageKind, mode: Mode, path: impl Into<Text>) -> Self {
        Self { kind, mode, path: path.into(), build_id: None, identity: 0, segments: Vec::new() }
    }

    pub fn marker(label: &str) -> Self {
        Self::named(ImageKind::Marker, Mode::User, label)
    }

    pub fn name(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or(&self.path)
    }

    /// The address that `objdump` shows for a location, or its offset where no file says.
    pub fn address(&self, location: &Location) -> LinkAddress {
        let slack = u64::from(location.is_return);
        CodeRange::address_of(&self.segments, location.site().instruction())
            .map_or(location.offset.without_file(), |address| address.plus(slack))
    }

    /// The linker's address of the instruction at a site, unless that is outside the image's code.
    pub fn instruction_at(&self, site: Site<FileOffset>) -> Option<LinkAddress> {
        match &self.segments[..] {
            [] => Some(site.instruction().without_file()),
            ranges => CodeRange::address_of(ranges, site.instruction()),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Location {
    pub image: ImageId,
    /// A file offset, or the run-time address in an image that has no file.
    pub offset: FileOffset,
    /// Whether this is where a call returns to, which may lie past the end of the caller.
    pub is_return: bool,
    /// Distinguishes the functions that a JIT puts at one address over time.
    pub version: u32,
    /// Whether this is a runtime's own native code, in a stack that has the program's frames in its place.
    pub is_replaced: bool,
}

impl Location {
    pub fn at(image: ImageId, offset: FileOffset) -> Self {
        Self { image, offset, is_return: false, version: 0, is_replaced: false }
    }

    /// It, and if `with_replaced` also its twin that is replaced. A late name has to go to both.
    pub fn twins(self, with_replaced: bool) -> impl Iterator<Item = Self> {
        [false, true]
            .into_iter()
            .take(1 + usize::from(with_replaced))
            .map(move |is_replaced| Self { is_replaced, ..self })
    }

    pub fn site(&self) -> Site<FileOffset> {
        Site { at: self.offset, is_return: self.is_return }
    }
}

/// A stack: its innermost location, and the stack that called it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Frame {
    pub caller: Option<StackId>,
    pub location: LocationId,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Function {
    pub image: ImageId,
    pub start: LinkAddress,
    pub size: u64,
    /// Demangled. Absent where only an unwind entry describes the function.
    pub name: Option<Text>,
}

/// One level of source at a location. A location has one for each call inlined there, innermost
/// first, and last one for the function that holds the code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SourceLine<T = TextId> {
    pub function: Option<T>,
    pub file: Option<T>,
    /// Zero where it is not known.
    pub line: u32,
}

impl<T> SourceLine<T> {
    pub fn map<U>(&self, mut convert: impl FnMut(&T) -> U) -> SourceLine<U> {
        SourceLine {
            function: self.function.as_ref().map(&mut convert),
            file: self.file.as_ref().map(convert),
            line: self.line,
        }
    }
}

/// A function's instructions, and the text of the source lines that they come from.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Listing {
    pub instructions: Vec<Instruction>,
    pub source: super::HashMap<(Text, u32), Text>,
    /// What is missing or may be wrong, and why.
    pub notice: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Instruction {
    pub address: LinkAddress,
    /// Empty where the code could not be read.
    pub text: Text,
    pub lines: Vec<SourceLine<Text>>,
}
