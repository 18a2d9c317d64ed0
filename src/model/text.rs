//! Text from outside: names of files, functions and threads. Every way of making a [`Text`]
//! escapes it, so whatever prints one cannot be made to drive a terminal.

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use std::{fmt, fmt::Write, ops::Deref, os::unix::ffi::OsStrExt, path::Path, sync::Arc};

#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Text(Arc<str>);

impl Text {
    /// Longer text is cut, and ends with an ellipsis.
    pub const MAX_BYTES: usize = 4096;

    pub fn new(bytes: impl AsRef<[u8]>) -> Self {
        let bytes = bytes.as_ref();
        let mut text = String::with_capacity(bytes.len().min(Self::MAX_BYTES));
        for chunk in bytes[..bytes.len().min(Self::MAX_BYTES + 4)].utf8_chunks() {
            for c in chunk.valid().chars() {
                match c {
                    c if c.is_ascii_control() => _ = write!(text, "\\x{:02x}", c as u8),
                    c if c.is_control() || reorders_text(c) => text.extend(c.escape_unicode()),
                    c => text.push(c),
                }
            }
            for byte in chunk.invalid() {
                _ = write!(text, "\\x{byte:02x}");
            }
        }
        if text.len() > Self::MAX_BYTES {
            text.truncate(text.floor_char_boundary(Self::MAX_BYTES - '…'.len_utf8()));
            text.push('…');
        }
        Self(text.into())
    }

    pub fn of_path(path: &Path) -> Self {
        Self::new(path.as_os_str().as_bytes())
    }
}

/// Line separators and bidirectional overrides, which make one name look like another.
fn reorders_text(c: char) -> bool {
    matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

impl Deref for Text {
    type Target = str;
    fn deref(&self) -> &str {
        &self.0
    }
}

impl From<&str> for Text {
    fn from(text: &str) -> Self {
        Self::new(text)
    }
}

impl From<String> for Text {
    fn from(text: String) -> Self {
        Self::new(text)
    }
}

impl fmt::Display for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self)
    }
}

impl fmt::Debug for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&*self.0, f)
    }
}

impl Serialize for Text {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self)
    }
}

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        <&[u8]>::deserialize(deserializer).map(Self::new)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_bytes_and_invalid_utf8_are_escaped() {
        assert_eq!(&*Text::new(b"a\x1b[2J\n\xff\xc3\xa9"), "a\\x1b[2J\\x0a\\xffé");
        assert_eq!(&*Text::new("\u{9b}x\u{202e}"), "\\u{9b}x\\u{202e}");
    }

    #[test]
    fn escaping_twice_changes_nothing_so_a_log_keeps_its_names() {
        for input in ["é\x07".repeat(3000), "x".repeat(4097), "\\x1b".to_owned()] {
            let once = Text::new(input);
            assert!(once.len() <= Text::MAX_BYTES);
            assert_eq!(Text::new(&*once), once);
        }
    }
}
