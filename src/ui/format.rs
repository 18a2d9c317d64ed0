//! Numbers and names in few columns.

use crate::model::Unit;
use crate::query::metrics::{Measure, Metric};
use crate::query::{Hidden, Label};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

pub fn width(text: &str) -> usize {
    text.width()
}

/// Three digits, and the first of `suffixes` that brings the value under 1000.
fn scaled(mut value: f64, suffixes: &[&str]) -> String {
    let mut step = 0;
    while value >= 999.5 && step + 1 < suffixes.len() {
        (value, step) = (value / 1000.0, step + 1);
    }
    let decimals = match value {
        _ if step == 0 && value.fract() == 0.0 => 0,
        ..9.995 => 2,
        ..99.95 => 1,
        _ => 0,
    };
    format!("{value:.decimals$}{}", suffixes[step])
}

pub fn count(value: f64) -> String {
    scaled(value, &["", "k", "M", "G", "T", "P", "E"])
}

pub fn amount(value: f64, unit: Unit) -> String {
    match unit {
        Unit::Events => count(value),
        _ if value == 0.0 => "0".to_owned(),
        Unit::Nanoseconds | Unit::WaitingNanoseconds => scaled(value, &["ns", "µs", "ms", "s"]),
    }
}

/// Time per second is a number of CPUs kept busy, or of threads.
pub fn rate(per_second: f64, unit: Unit) -> String {
    match unit {
        Unit::Events => format!("{}/s", count(per_second)),
        Unit::Nanoseconds => format!("{:.2}cpu", per_second / 1e9),
        Unit::WaitingNanoseconds => format!("{}thr", scaled(per_second / 1e9, &["", "k", "M"])),
    }
}

pub fn metric(metric: Option<Metric>) -> String {
    let Some(Metric { value, measure, is_estimate }) = metric else { return "-".to_owned() };
    let mark = if is_estimate { "~" } else { "" };
    if measure == Measure::MissPercent { format!("{mark}{value:.1}%") } else { format!("{mark}{value:.2}") }
}

pub fn mebibytes(bytes: u64) -> String {
    format!("{:.1} MiB", bytes as f64 / f64::from(1 << 20))
}

pub fn hidden(hidden: Hidden, threshold: f64) -> String {
    format!("{} more under {threshold}%", hidden.rows)
}

pub fn label(label: &Label) -> String {
    if label.inlined { format!("{} (inlined)", label.name) } else { label.name.to_string() }
}

/// The longest start, or end, of some characters that fits.
fn within(characters: impl Iterator<Item = char>, columns: usize) -> impl Iterator<Item = char> {
    characters.scan(0, move |used, character| {
        *used += character.width().unwrap_or(0);
        (*used <= columns).then_some(character)
    })
}

pub fn cut(text: &str, columns: usize) -> String {
    match columns {
        _ if width(text) <= columns => text.to_owned(),
        0 => String::new(),
        _ => within(text.chars(), columns - 1).chain(['…']).collect(),
    }
}

pub fn padded(text: &str, columns: usize) -> String {
    let text = cut(text, columns);
    format!("{text}{}", " ".repeat(columns - width(&text).min(columns)))
}

/// A function's name in so many columns. Generic arguments go first, the most deeply nested
/// before the others; then the start of its path, since the end says the most.
pub fn short(name: &str, columns: usize) -> String {
    if width(name) <= columns {
        return name.to_owned();
    }
    let mut shorter = String::new();
    for depth in (0..4).rev() {
        shorter = without_arguments(name, depth);
        if width(&shorter) <= columns {
            return shorter;
        }
    }
    // A dot also comes before the suffixes of C's compilers, as in `parse.part.0`.
    let has_suffix = [".part.", ".isra.", ".constprop.", ".cold", ".llvm.", ".lto_priv.", "+0x"]
        .iter()
        .any(|suffix| name.contains(suffix));
    let has_path = shorter.contains("::") || shorter.contains('.') && !has_suffix;
    if !has_path || columns < 8 {
        return cut(&shorter, columns);
    }
    let end: Vec<_> = within(shorter.chars().rev(), columns - 1).chain(['…']).collect();
    end.into_iter().rev().collect()
}

/// Empties the generic arguments that are nested deeper than `kept`. The brackets of Rust's
/// `<Type as Trait>::method`, and the operators of C++, hold none.
fn without_arguments(name: &str, kept: usize) -> String {
    let (mut short, mut open, mut depth) = (String::new(), Vec::new(), 0);
    for (at, character) in name.char_indices() {
        let before = &name[..at];
        let is_operator =
            || before.trim_end_matches(['<', '>', '=']).ends_with("operator") || before.ends_with('-');
        match character {
            '>' if !is_operator() => depth -= usize::from(open.pop().unwrap_or(false)),
            '<' if !is_operator() => {
                let holds_arguments =
                    before.ends_with(|last: char| last.is_alphanumeric() || "_:".contains(last));
                open.push(holds_arguments);
                depth += usize::from(holds_arguments);
                if holds_arguments && depth == kept + 1 {
                    short.push_str("<…");
                }
            }
            _ => {}
        }
        if depth <= kept {
            short.push(character);
        }
    }
    short
}

/// Breaks text into lines, at spaces where it can.
pub fn wrap(text: &str, columns: usize) -> Vec<String> {
    let (mut lines, mut rest) = (Vec::new(), text);
    while let Some(first) = rest.chars().next() {
        let fits: usize = within(rest.chars(), columns).map(char::len_utf8).sum();
        let space = rest[..fits]
            .rfind(' ')
            .filter(|&space| fits < rest.len() && space > fits / 2 && !rest[fits..].starts_with(' '));
        let (line, tail) = rest.split_at(space.unwrap_or(fits).max(first.len_utf8()));
        lines.push(line.to_owned());
        rest = tail.trim_start();
    }
    lines
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_names_lose_generic_arguments_first() {
        let name = "<Map<Vec<Option<u8>>, Hasher> as Iterator>::fold";
        assert_eq!(short(name, 47), "<Map<Vec<Option<…>>, Hasher> as Iterator>::fold");
        assert_eq!(short(name, 30), "<Map<…> as Iterator>::fold");
        assert_eq!(short(name, 12), "…ator>::fold");
        assert_eq!(short("std::less<void*>::operator<<", 24), "std::less<…>::operator<<");
        assert_eq!(short("call<fn(u8) -> Result<u8>>", 10), "call<…>");
        assert_eq!(short("com.acme.text.Parser.feed", 13), "….Parser.feed");
        assert_eq!(short("parse_arguments.part.0", 13), "parse_argume…");
        assert_eq!(short("関数の名前", 7), "関数の…");
    }

    #[test]
    fn numbers_keep_three_digits() {
        assert_eq!([7.0, 0.5, 999.6, 12_345.0, 2.5e9].map(count), ["7", "0.50", "1.00k", "12.3k", "2.50G"]);
        assert_eq!(amount(1_500_000.0, Unit::Nanoseconds), "1.50ms");
    }
}
