//! The three kinds of address, each a type of its own so that they cannot be mixed up.
//!
//! A mapping turns an [`Address`] into a [`FileOffset`], and a file's code ranges turn that into a
//! [`LinkAddress`]. Code that has no file, such as a JIT's, has the same number in all three.

use super::{ImageId, Location};
use std::fmt;

/// Arithmetic wraps, since the numbers come from files that may hold anything.
pub trait Position: Copy {
    fn plus(self, bytes: u64) -> Self;
    fn minus(self, bytes: u64) -> Self;
    fn bytes_from(self, start: Self) -> u64;

    fn is_within(self, start: Self, size: u64) -> bool {
        self.bytes_from(start) < size
    }
}

macro_rules! positions {
    ($($(#[$doc:meta])* $name:ident),*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub u64);

        impl $name {
            /// The end of so many bytes that start here, or of all addresses if that comes first.
            pub fn end_of(self, size: u64) -> Self {
                Self(self.0.saturating_add(size))
            }
        }

        impl Position for $name {
            fn plus(self, bytes: u64) -> Self {
                Self(self.0.wrapping_add(bytes))
            }

            fn minus(self, bytes: u64) -> Self {
                Self(self.0.wrapping_sub(bytes))
            }

            fn bytes_from(self, start: Self) -> u64 {
                self.0.wrapping_sub(start.0)
            }
        }

        impl fmt::LowerHex for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::LowerHex::fmt(&self.0, f)
            }
        }
    )*};
}

positions!(
    /// Where something is in a running process or kernel.
    Address,
    /// Where it is in its file. This is the same in every process.
    FileOffset,
    /// The address that the linker gave it, which symbols, DWARF and `objdump` use.
    LinkAddress
);

impl Address {
    pub fn without_file(self) -> FileOffset {
        FileOffset(self.0)
    }

    /// Whether a 32-bit process could have it.
    pub fn fits_32_bits(self) -> bool {
        self.0 <= u32::MAX.into()
    }
}

impl FileOffset {
    pub fn without_file(self) -> LinkAddress {
        LinkAddress(self.0)
    }
}

/// A frame's place in the code. Unlike a [`Location`], it means the same in every segment.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Site<P> {
    pub at: P,
    /// Whether this is where a call returns to, which may lie past the end of the caller.
    pub is_return: bool,
}

impl<P: Position> Site<P> {
    pub fn exact(at: P) -> Self {
        Self { at, is_return: false }
    }

    pub fn returned_to(at: P) -> Self {
        Self { at, is_return: true }
    }

    /// A place inside the instruction that was executing.
    pub fn instruction(self) -> P {
        self.at.minus(self.is_return.into())
    }

    pub fn map<Q>(self, convert: impl FnOnce(P) -> Q) -> Site<Q> {
        Site { at: convert(self.at), is_return: self.is_return }
    }
}

impl Site<FileOffset> {
    pub fn in_image(self, image: ImageId) -> Location {
        Location { is_return: self.is_return, ..Location::at(image, self.at) }
    }
}
