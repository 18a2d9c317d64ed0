//! Symbol names as their programmers wrote them: no hashes, parameter lists or versions.

use crate::model::Text;
use cpp_demangle::DemangleOptions;
use std::fmt::{self, Write};

pub fn demangle(symbol: &[u8]) -> Text {
    let Ok(name) = str::from_utf8(symbol) else { return Text::new(symbol) };
    let name = name.split_once("@@").or_else(|| name.split_once("@GLIBC")).map_or(name, |(name, _)| name);
    let mut out = Bounded(String::new());
    if let Ok(rust) = rustc_demangle::try_demangle(name) {
        _ = write!(out, "{rust:#}");
    } else if name.starts_with("_Z")
        && let Ok(cpp) = cpp_demangle::Symbol::new(name)
        && cpp.structured_demangle(&mut out, &DemangleOptions::new().no_params().no_return_type()).is_err()
        && out.0.len() <= Text::MAX_BYTES
    {
        out.0.clear();
    }
    // An empty parameter pack leaves its comma behind.
    if out.0.is_empty() { Text::new(name) } else { Text::new(out.0.replace(", >", ">")) }
}

/// Back-references let a short symbol expand without end.
struct Bounded(String);

impl Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.push_str(text);
        if self.0.len() > Text::MAX_BYTES { Err(fmt::Error) } else { Ok(()) }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_mangling_gives_the_source_name() {
        for (symbol, name) in [
            ("_ZN4demo4hash5block17h0123456789abcdefE", "demo::hash::block"),
            ("_RNvNtCs1234_4demo4hash5block", "demo::hash::block"),
            ("_ZN2ns5Table4findEPKc", "ns::Table::find"),
            ("_Z3maxIiET_S0_S0_", "max<int>"),
            ("memcpy@@GLIBC_2.14", "memcpy"),
            ("main.(*T).work", "main.(*T).work"),
            ("_Znot_mangled", "_Znot_mangled"),
        ] {
            assert_eq!(&*super::demangle(symbol.as_bytes()), name);
        }
    }
}
