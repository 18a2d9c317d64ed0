//! Why a stack lacks its outer frames.

use super::{FileOffset, Image, LocationId, Tables};

/// A cut stack starts with a marker, whose offset is one of these numbers. Logs hold them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Cut {
    #[default]
    Unrecorded = 0,
    /// The copy of the stack ended, and a larger one would go on.
    SmallCopy = 1,
    /// The frame is beyond the largest copy that the kernel makes, or beyond a page that ends any.
    PastLargestCopy = 2,
    /// The BPF sampler left that part of the stack out.
    Unread = 3,
    OtherStack = 4,
    /// Neither unwind tables nor the code gave a caller that could be verified.
    NoRule = 5,
    NoBinary = 6,
    Loading = 7,
    GeneratedCode = 8,
    /// The kernel's walk of frame pointers or branch records ended early.
    BrokenChain = 9,
    TooDeep = 10,
    /// The kernel does not reveal a register that a blocked thread's frame is found by.
    HiddenRegister = 11,
    /// The code has an unwind rule, which leads to no code.
    WrongRule = 12,
    NoVdso = 13,
}

impl Cut {
    pub const ALL: [Self; 14] = {
        use Cut::*;
        [
            Unrecorded,
            SmallCopy,
            PastLargestCopy,
            Unread,
            OtherStack,
            NoRule,
            NoBinary,
            Loading,
            GeneratedCode,
            BrokenChain,
            TooDeep,
            HiddenRegister,
            WrongRule,
            NoVdso,
        ]
    };

    pub fn offset(self) -> FileOffset {
        FileOffset(self as u64)
    }

    /// The reason, if a location is the marker of a cut stack.
    pub fn at(location: LocationId, tables: &Tables) -> Option<Self> {
        let offset = tables.locations[location].offset;
        let reason = || Self::ALL.into_iter().find(|cut| cut.offset() == offset).unwrap_or_default();
        (&*tables.image_at(location).path == Image::CUT).then(reason)
    }
}
