//! Numbers and names in few columns.

use crate::model::{Event, Unit};
use crate::query::metrics::{Measure, Metric};
use crate::query::{Hidden, Label};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

pub const HOUR: f64 = 3600.0;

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

/// Of the unit of a scale, only the start fits a column: `J` for `Joules`, and all of `MiB`.
fn with_scale(value: f64, event: &Event) -> String {
    let unit = event.scale.as_ref().map_or("", |scale| &scale.unit);
    let letters = if unit.chars().count() > 3 { 1 } else { 3 };
    count(event.in_unit(value)) + &String::from_iter(unit.chars().take(letters))
}

pub fn duration(nanos: f64) -> String {
    if nanos == 0.0 { "0".to_owned() } else { scaled(nanos, &["ns", "µs", "ms", "s"]) }
}

pub fn span(seconds: f64) -> String {
    match seconds / HOUR {
        ..1.0 => format!("{seconds:.1}s"),
        hours @ ..48.0 => format!("{hours:.1}h"),
        hours => format!("{:.1}d", hours / 24.0),
    }
}

pub fn amount(value: f64, event: &Event) -> String {
    if event.unit == Unit::Events { with_scale(value, event) } else { duration(value) }
}

/// Time per second is a number of CPUs kept busy, or of threads.
pub fn rate(per_second: f64, event: &Event) -> String {
    match event.unit {
        Unit::Events => format!("{}/s", with_scale(per_second, event)),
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

/// A function's name in so many columns. Its own name is cut only if that alone is too wide.
pub fn short(name: &str, columns: usize) -> String {
    use crate::query::name::{own, shorten};
    let shorter = shorten(name, columns);
    if width(&shorter) <= columns {
        return shorter;
    }
    let own = own(name);
    let forms = [&shorter, shorter.trim_start_matches('…')].map(|form| cut(form, columns));
    forms.into_iter().find(|form| form.contains(own)).unwrap_or_else(|| cut(own, columns))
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
    use proptest::{prelude::*, sample::select};

    #[test]
    fn long_names_lose_generic_arguments_first() {
        let name = "<Map<Vec<Option<u8>>, Hasher> as Iterator>::fold";
        assert_eq!(short(name, 47), "<Map<Vec<Option<…>>, Hasher> as Iterator>::fold");
        assert_eq!(short(name, 30), "<Map<…> as Iterator>::fold");
        assert_eq!(short(name, 14), "…Map<…>::fold");
        assert_eq!([12, 4, 3].map(|columns| short(name, columns)), ["…fold", "fold", "fo…"]);
        assert_eq!(short("pool::Worker::run::{{closure}}::{{closure}}", 12), "…run::{{clo…");
        assert_eq!(short("std::less<void*>::operator<<", 24), "std::less<…>::operator<<");
        assert_eq!(short("call<fn(u8) -> Result<u8>>", 10), "call<…>");
        assert_eq!(short("com.acme.text.Parser.feed", 13), "…Parser.feed");
        assert_eq!(short("parse_arguments.part.0", 13), "parse_argume…");
        assert_eq!(short("関数の名前", 7), "関数の…");
    }

    /// A name in some language, and the function's own name in it.
    fn names() -> impl Strategy<Value = (String, String)> {
        let forms = [
            "P::T<A>::F<A>(A) const",
            "(anonymous namespace)::T<A>::F",
            "P::F<A>(A)::{lambda(A)#1}::operator()",
            "P::T<A>::O",
            "P::O <A>(A)",
            "<P::T<A> as P::T<fn(A) -> A>>::F::<A>",
            "<&[P::T; 2] as P::T>::F::{{closure}}::{{closure}}",
            "P::<impl P::T for A>::F::{closure#0} (inlined)",
            "com.P.T$T.F",
            "void com.P.T.F(java.lang.T)",
            "github.com/P/P.(*T[go.shape.T]).F.func1",
            "T.F.<locals>.<lambda>",
            "F.constprop.0.isra.0+0x10",
        ];
        let operators = ["<", "<<", ">", ">>=", "<=>", "->", "()", "[]", "/", "+", " new"];
        let words = ["p[a-z]{0,20}", "T[a-z名]{0,20}", "fn_[a-z名]{0,30}"];
        (select(forms.to_vec()), select(operators.to_vec()), words, 0..7).prop_map(
            |(form, operator, [path, class, function], depth)| {
                let nest = |inner, _| format!("{path}::{class}<{inner}, int>");
                let (argument, operator) =
                    ((0..depth).fold("u8".into(), nest), format!("operator{operator}"));
                let words =
                    [('P', &path), ('T', &class), ('F', &function), ('A', &argument), ('O', &operator)];
                let word = |letter| words.iter().find(|word| word.0 == letter).map(|word| word.1.clone());
                let name = form.chars().map(|letter| word(letter).unwrap_or(letter.into())).collect();
                (name, if form.contains('O') { operator } else { function })
            },
        )
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 3000,
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn a_short_name_keeps_the_own_name_wherever_that_fits((name, own) in names(), columns in 0..90usize) {
            let short = short(&name, columns);
            prop_assert!(width(&short) <= columns, "{short}");
            prop_assert!(short.contains(&own) || width(&own) > columns && short == cut(&own, columns), "{short}");
            prop_assert!(crate::query::name::shorten(&name, columns).contains(&own));
        }

        #[test]
        fn any_text_is_made_to_fit(name in r"([<>()\[\]{}:. /a名…-]|::|operator| as ){0,24}", columns in 0..20usize) {
            prop_assert!(width(&short(&name, columns)) <= columns);
        }
    }

    #[test]
    fn numbers_keep_three_digits() {
        assert_eq!([7.0, 0.5, 999.6, 12_345.0, 2.5e9].map(count), ["7", "0.50", "1.00k", "12.3k", "2.50G"]);
        assert_eq!(duration(1_500_000.0), "1.50ms");
    }
}
