//! Symbol names as their programmers wrote them: no hashes, parameter lists or versions.

mod cursor;
mod d;
mod itanium;
mod ocaml;
#[cfg(test)]
mod tests;

use crate::model::Text;
use std::fmt::{self, Write};

/// A symbol that is not understood from end to end stays as it is.
pub fn demangle(symbol: &[u8]) -> Text {
    let Ok(name) = str::from_utf8(symbol) else { return Text::new(symbol) };
    let version = name.find("@@").or_else(|| name.find("@GLIBC")).filter(|&start| start > 0);
    let name = &name[..version.unwrap_or(name.len())];
    if let Some(rust) = rust(name) {
        return Text::new(rust);
    }
    let text = match name.get(..2) {
        Some("_Z") => itanium::demangle(name).map(Text::new),
        Some("_D") => d::demangle(name).map(Text::new),
        _ => ocaml::demangle(name).map(Text::new),
    };
    text.unwrap_or_else(|| Text::new(name))
}

fn rust(symbol: &str) -> Option<String> {
    let mut out = Bounded(String::new());
    _ = write!(out, "{:#}", rustc_demangle::try_demangle(symbol).ok()?);
    Some(out.0).filter(|name| !name.is_empty())
}

/// Back-references let a short symbol expand without end.
struct Bounded(String);

impl Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.push_str(text);
        if self.0.len() > Text::MAX_BYTES { Err(fmt::Error) } else { Ok(()) }
    }
}
