use super::{Text, demangle};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed, TestRunner};

/// Each line is a symbol and its name, or only a symbol if that must stay as it is.
fn table() -> Vec<(&'static str, &'static str)> {
    let lines = include_str!("symbols.txt").lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
    lines.map(|line| line.split_once(' ').unwrap_or((line, line))).collect()
}

#[test]
fn each_mangling_gives_the_source_name() {
    for (symbol, name) in table() {
        assert_eq!(&*demangle(symbol.as_bytes()), name, "{symbol}");
    }
}

#[test]
fn nesting_without_end_stays_mangled() {
    #[rustfmt::skip]
    let cases = [
        ("_Z1fI", "P"), ("_Z1fI", "J"), ("_Z1fIX", "ng"), ("_Z", "Z"), ("_Z", "Z1fvE"), ("_Z", "Th0_"),
        ("_Z1fI", "Tp"), ("_Z", "NUl"), ("_D1f", "P"), ("_D", "__T1fS"), ("_D__T1fVi", "A1"),
        ("_D1f", "FS1a"),
    ];
    for (start, level) in cases {
        let symbol = format!("{start}{}", level.repeat(100_000));
        assert_eq!(demangle(symbol.as_bytes()), Text::new(&symbol));
    }
    // These parse, and only writing them goes deep.
    for symbol in [format!("_ZN{}Ev", "1a".repeat(50_000)), "_D1a__T1fTAQbZ1fFZv".into()] {
        assert_eq!(demangle(symbol.as_bytes()), Text::new(&symbol));
    }
}

#[test]
fn back_references_that_double_a_name_are_bounded() {
    let pairs: String = ('1'..='9').chain('A'..='Z').map(|last| format!("S0_IS{last}_S{last}_E")).collect();
    let name = demangle(format!("_Z1fI1pIiiE{pairs}Evv").as_bytes());
    assert!(
        name.starts_with("f<p<int, int>, p<p<int, int>, p<int, int> >, ") && name.ends_with('…'),
        "{name:?}"
    );

    let tables = |count| format!("_D1a__T1fTHiiTHQfQh{}Z1fFZv", "THQhQj".repeat(count));
    assert!(demangle(tables(3).as_bytes()).starts_with("a.f!(int[int], int[int][int[int]], "));
    assert_eq!(&*demangle(tables(60).as_bytes()), tables(60));
}

/// Pieces of other symbols reach further into a grammar than random bytes do.
#[test]
fn spliced_symbols_neither_panic_nor_hang() {
    let symbols = || select(table().into_iter().map(|(symbol, _)| symbol.as_bytes()).collect::<Vec<_>>());
    let splice = (any::<Index>(), 0..4usize, symbols(), any::<Index>(), 0..12usize);
    let config =
        Config { cases: 20_000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() };
    let outcome = TestRunner::new(config).run(
        &(symbols(), prop::collection::vec(splice, 1..4)),
        |(symbol, splices)| {
            let mut bytes = symbol.to_vec();
            for (place, removed, other, from, added) in splices {
                let (start, piece) = (place.index(bytes.len() + 1), &other[from.index(other.len())..]);
                bytes.splice(start..bytes.len().min(start + removed), piece.iter().copied().take(added));
            }
            prop_assert!(bytes.is_empty() || !demangle(&bytes).is_empty());
            Ok(())
        },
    );
    outcome.unwrap();
}
