//! The text of source files, for annotation.

use super::{Contents, debug_file::Home};
use crate::model::*;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

const MAX_SOURCE_BYTES: u64 = 32 << 20;
const TAB: &[u8] = b"    ";
/// No runtime says where a function ends.
const MAX_FUNCTION_LINES: usize = 2000;
/// Decorators and annotations come before the line that has the name.
const HEADING_LINES: usize = 12;

/// A program can name any file as its source, so only those are shown that all can read, or `owner`.
pub fn read(home: &Home, path: &str, owner: Option<u32>) -> Option<(Vec<u8>, Metadata)> {
    home.files(Path::new(path)).find_map(|file| {
        let contents = Contents::of(file)?;
        let metadata = contents.metadata()?;
        let is_readable = metadata.mode() & 0o004 != 0 || Some(metadata.uid()) == owner;
        Some((is_readable.then(|| text_of(&contents))??, metadata))
    })
}

pub fn text_of(contents: &Contents) -> Option<Vec<u8>> {
    (contents.size() <= MAX_SOURCE_BYTES).then(|| contents.read(0, contents.size()))?
}

pub fn without_tabs(line: &[u8]) -> Text {
    Text::new(line.split(|&byte| byte == b'\t').collect::<Vec<_>>().join(TAB))
}

/// Whether the function's own name is near its first line. The file may have changed, or be another machine's.
fn is_named_near(name: &str, lines: &[&[u8]], first: usize) -> bool {
    let name = name.rsplit(['.', ' ']).next().unwrap_or(name);
    let is_made_up = name.starts_with(['<', '(']) || name.contains('$');
    let mut near = lines.iter().skip(first.saturating_sub(HEADING_LINES)).take(2 * HEADING_LINES);
    is_made_up || near.any(|line| memchr::memmem::find(line, name.as_bytes()).is_some())
}

/// The lines of a runtime's function from its first, at the addresses that its samples have.
pub fn of_interpreted(home: &Home, start: LinkAddress, recorded: &[Instruction]) -> Result<Listing, String> {
    let Some(SourceLine { function: Some(name), file: Some(path), .. }) =
        recorded.iter().find_map(|line| line.lines.last())
    else {
        return Err("the runtime names no source file".to_owned());
    };
    let user = Some(rustix::process::geteuid()).filter(|user| !user.is_root()).map(|user| user.as_raw());
    let (text, _) = read(home, path, user).ok_or_else(|| format!("{path} is not here, or is private"))?;
    let lines: Vec<_> = text.split(|&byte| byte == b'\n').collect();
    let first = start.0 as usize % (1 << LINE_BITS);
    if !is_named_near(name, &lines, first) {
        return Err(format!("{path} has changed since it was run"));
    }
    let mut listing = Listing::default();
    for (number, line) in (1..).zip(lines).skip(first.saturating_sub(1)).take(MAX_FUNCTION_LINES) {
        let address = start.plus(u64::from(number) - first as u64);
        listing.instructions.push(Instruction { address, text: Text::default(), lines: Vec::new() });
        listing.source.insert((path.clone(), number), without_tabs(line.trim_ascii_end()));
    }
    Ok(listing)
}
