//! Parsers for the values of flags.

use crate::model::Cpu;
use crate::pmc::parse_cpu_list;
use crate::profile::Retention;
use std::time::Duration;

type Parsed<T> = Result<T, String>;

const COUNT_UNITS: &[(&str, u64)] = &[("k", 1000), ("m", 1_000_000), ("g", 1_000_000_000)];
const SIZE_UNITS: &[(&str, u64)] = &[("k", 1 << 10), ("m", 1 << 20), ("g", 1 << 30)];
/// In seconds. A unit comes before any that is its own ending.
const TIME_UNITS: &[(&str, f64)] = &[
    ("ms", 1e-3),
    ("sec", 1.0),
    ("s", 1.0),
    ("min", 60.0),
    ("m", 60.0),
    ("h", 3600.0),
    ("d", 86_400.0),
    ("w", 604_800.0),
];

fn tidy(text: &str) -> String {
    text.trim().to_lowercase().replace('_', "")
}

/// The number before a unit, and what the unit is worth.
fn split_unit<'a, T: Copy>(text: &'a str, units: &[(&str, T)]) -> Option<(&'a str, T)> {
    units.iter().find_map(|&(unit, worth)| Some((text.strip_suffix(unit)?.trim_end(), worth)))
}

/// Decimal, hexadecimal or octal, as C writes them.
fn c_integer(text: &str) -> Option<u64> {
    let number = match (text.strip_prefix("0x"), text.strip_prefix('0')) {
        (Some(hex), _) => i64::from_str_radix(hex, 16),
        (None, Some(octal)) if !octal.is_empty() => i64::from_str_radix(octal, 8),
        _ => text.parse(),
    };
    number.ok()?.try_into().ok()
}

/// A decimal number times a unit, as an exact fraction.
struct Scaled {
    numerator: u128,
    denominator: u128,
}

impl Scaled {
    fn parse(text: &str, units: &[(&str, u64)]) -> Option<Self> {
        let (number, worth) = split_unit(text, units)?;
        let (whole, decimals) = number.split_once('.').unwrap_or((number, ""));
        let digits: u64 = format!("{whole}{decimals}").parse().ok()?;
        let denominator = 10u128.checked_pow(decimals.len().try_into().ok()?)?;
        Some(Self { numerator: u128::from(digits) * u128::from(worth), denominator })
    }

    fn floor(self) -> Option<u64> {
        i64::try_from(self.numerator / self.denominator).ok().map(i64::unsigned_abs)
    }
}

pub fn count(text: &str) -> Parsed<u64> {
    let text = tidy(text);
    let scaled =
        Scaled::parse(&text, COUNT_UNITS).filter(|scaled| scaled.numerator % scaled.denominator == 0);
    c_integer(&text)
        .or(scaled.and_then(Scaled::floor))
        .filter(|&number| number > 0)
        .ok_or("expected a whole number above 0, without separators, such as 5000, 5k, 2M or 1G".to_owned())
}

pub fn frequency(text: &str) -> Parsed<u64> {
    let text = tidy(text);
    count(text.strip_suffix("hz").unwrap_or(&text))
}

/// The bytes of a size that has its unit. K is 1024, however it is written.
fn size(text: &str) -> Option<u64> {
    match Scaled::parse(text.strip_suffix("ib").or(text.strip_suffix('b')).unwrap_or(text), SIZE_UNITS) {
        Some(scaled) => scaled.floor(),
        None => text.strip_suffix('b')?.trim_end().parse().ok(),
    }
}

/// In bytes. A bare number is MiB.
pub fn memory(text: &str) -> Parsed<u64> {
    let text = tidy(text);
    c_integer(&text)
        .map(|mebibytes| mebibytes.saturating_mul(1 << 20))
        .or(size(&text))
        .filter(|&bytes| bytes > 0)
        .ok_or("expected a whole number of MiB above 0, or a size such as 512M or 1.5GiB".to_owned())
}

/// `bare` is the seconds that a number without a unit stands for.
fn time(text: &str, bare: f64) -> Option<Duration> {
    const TEN_YEARS: f64 = 3e8;
    let text = tidy(text);
    let (number, worth) = split_unit(&text, TIME_UNITS).unwrap_or((&text, bare));
    let compound = || Some(text.parse::<jiff::SignedDuration>().ok()?.as_secs_f64());
    let seconds = number.parse::<f64>().ok().map(|number| number * worth).or_else(compound)?;
    (0.0..=TEN_YEARS).contains(&seconds).then(|| Duration::from_secs_f64(seconds))
}

pub fn seconds(text: &str) -> Parsed<Duration> {
    time(text, 1.0).ok_or(
        "expected a number of seconds that is not negative, such as 2 or 0.5, or one with ms, s, m, h or d"
            .to_owned(),
    )
}

pub fn duration(text: &str) -> Parsed<Duration> {
    time(text, 1.0).filter(|duration| !duration.is_zero()).ok_or(
        "expected a number of seconds above 0, such as 2 or 0.5, or one with ms, s, m, h or d".to_owned(),
    )
}

/// For a time that deletes files, where `7` meant as days must not be taken for seconds.
pub fn duration_with_unit(text: &str) -> Parsed<Duration> {
    time(text, f64::NAN)
        .filter(|duration| !duration.is_zero())
        .ok_or("expected a time with its unit, such as 12h, 7d or 2w".to_owned())
}

pub fn interval(text: &str) -> Parsed<Duration> {
    time(text, 1.0)
        .filter(|interval| (Duration::from_millis(10)..=Retention::MAX_INTERVAL).contains(interval))
        .ok_or("expected a number of seconds from 0.01 to 3600, or a time from 10ms to 1h".to_owned())
}

/// Half a millisecond is far more likely to be half a second without its unit.
pub fn milliseconds(text: &str) -> Parsed<Duration> {
    const NANOS: u128 = 1_000_000;
    // A long time is not exact to the nanosecond.
    let whole = |time: Duration| {
        let millis = (time.as_nanos() + NANOS / 2) / NANOS;
        (time.as_nanos().abs_diff(millis * NANOS) < 1000).then(|| Duration::from_millis(millis as u64))
    };
    time(text, 1e-3).and_then(whole).ok_or(
        "expected a whole number of milliseconds that is not negative, or a time such as 0.5s or 1m"
            .to_owned(),
    )
}

pub fn polling_interval(text: &str) -> Parsed<Duration> {
    milliseconds(text)
        .ok()
        .filter(|interval| (1..=200).contains(&interval.as_millis()))
        .ok_or("expected 1 to 200 milliseconds".to_owned())
}

pub fn percent(text: &str) -> Parsed<f64> {
    match text.trim().trim_end_matches('%').parse() {
        Ok(percent @ 0.0..=100.0) => Ok(percent),
        _ => Err("expected a percentage from 0 to 100, such as 0.5".to_owned()),
    }
}

/// The kernel takes multiples of 8.
pub fn stack_bytes(text: &str) -> Parsed<u32> {
    const MOST: u32 = 65_528;
    let text = tidy(text);
    match text.parse().ok().or(size(&text)) {
        Some(bytes @ 8..=65_536) => Ok((bytes as u32).next_multiple_of(8).min(MOST)),
        _ => Err(format!("expected 8 to {MOST} bytes, the most that the kernel copies")),
    }
}

/// `None` stands for all.
#[derive(Clone, Debug, PartialEq)]
pub struct CpuList(pub Option<Vec<Cpu>>);

pub fn cpus(text: &str) -> Parsed<CpuList> {
    match text.trim() {
        "*" | "-1" => Ok(CpuList(None)),
        list => parse_cpu_list(list)
            .map(|cpus| CpuList(Some(cpus)))
            .ok_or("expected CPUs such as 0,2 or 0-3, or *".to_owned()),
    }
}

/// The CPUs of a flag that may be repeated, or `None` for all.
pub fn union(lists: &[CpuList]) -> Option<Vec<Cpu>> {
    let mut cpus = lists.iter().map(|cpus| cpus.0.clone()).collect::<Option<Vec<_>>>()?.concat();
    cpus.sort();
    cpus.dedup();
    (!cpus.is_empty()).then_some(cpus)
}

/// Pids or thread ids, split by commas or white space, as `pidof` and `pgrep` print them.
#[derive(Clone, Debug, PartialEq)]
pub struct Ids(pub Vec<i32>);

pub fn ids(text: &str) -> Parsed<Ids> {
    let items = text.split(|c: char| c == ',' || c.is_whitespace()).filter(|item| !item.is_empty());
    let ids: Option<Vec<_>> = items.map(|item| item.parse().ok().filter(|&id| id >= 0)).collect();
    ids.filter(|ids| !ids.is_empty()).map(Ids).ok_or("expected ids such as 812 or 812,813".to_owned())
}

/// One of a fixed set of words, in any letter case and with any spaces around it.
#[derive(Clone)]
pub struct Word<T>(std::marker::PhantomData<T>);

pub fn word<T>() -> Word<T> {
    Word(std::marker::PhantomData)
}

impl<T: clap::ValueEnum + Send + Sync + 'static> clap::builder::TypedValueParser for Word<T> {
    type Value = T;

    fn parse_ref(
        &self,
        command: &clap::Command,
        flag: Option<&clap::Arg>,
        value: &std::ffi::OsStr,
    ) -> Result<T, clap::Error> {
        clap::builder::EnumValueParser::new().parse_ref(
            command,
            flag,
            value.to_string_lossy().trim().to_lowercase().as_ref(),
        )
    }

    fn possible_values(&self) -> Option<Box<dyn Iterator<Item = clap::builder::PossibleValue> + '_>> {
        Some(Box::new(T::value_variants().iter().filter_map(T::to_possible_value)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_read_as_people_type_them() {
        assert_eq!(["65536", " 0X10000 ", "0200000", "65_536"].map(|text| count(text).unwrap()), [65536; 4]);
        assert_eq!(
            ["0,1,2", "0 1\t2", "0-2", "2, 0-1,"].map(|text| cpus(text).unwrap().0.unwrap().len()),
            [3; 4]
        );
        assert_eq!(ids("7, 8\r\n9"), Ok(Ids(vec![7, 8, 9])));
        assert_eq!(["64K", "65536", "65521"].map(|text| stack_bytes(text).unwrap()), [65528; 3]);
    }

    #[test]
    fn units_mean_what_they_say_and_a_bare_number_keeps_its_own() {
        let counts = ["2k", "2 K", "1.5M", "0.1m", "3G", "010k", "0x1b"].map(|text| count(text).unwrap());
        assert_eq!(counts, [2000, 2000, 1_500_000, 100_000, 3_000_000_000, 10_000, 27]);
        assert_eq!(["4k", "4 kHz", "4000Hz"].map(|text| frequency(text).unwrap()), [4000; 3]);
        let sizes = ["1536", "0x600", "1536M", "1.5G", "1.5 GiB", "1.5gb", "1572864K", "1610612736B"];
        assert_eq!(sizes.map(|text| memory(text).unwrap()), [1536 << 20; 8]);
        assert_eq!(["8192", "8k", "8KiB", "8 KB"].map(|text| stack_bytes(text).unwrap()), [8192; 4]);
        let times = ["43200", "43200s", "4.32e4", "43200000ms", "720m", " 720 MIN ", "12H", "0.5d"];
        assert_eq!(times.map(|text| duration(text).unwrap()), [Duration::from_secs(43_200); 8]);
        assert_eq!(["1m30s", "1m 30s", "90 seconds"].map(|text| duration(text).unwrap().as_secs()), [90; 3]);
        assert!(duration_with_unit("7").is_err() && duration_with_unit("1w") == duration("7d"));
        let millis = ["300", "300ms", "0.3s", "0.005m"].map(|text| milliseconds(text).unwrap());
        assert_eq!(millis, [Duration::from_millis(300); 4]);
    }

    #[test]
    fn a_unit_of_another_quantity_is_refused() {
        let counts = ["k", "1ms", "1KiB", "1.0005k", "1.5", "-1k", "0k", "1kk", "99999999999G"];
        assert!(counts.iter().all(|text| count(text).is_err()));
        assert!(["1k", "ms", "1h30", "-1m", "9999d"].iter().all(|text| seconds(text).is_err()));
        assert!(["1s", "1iB", "G", "0G", "1.5"].iter().all(|text| memory(text).is_err()));
        assert!(milliseconds("0.5").is_err() && polling_interval("1s").is_err() && interval("2h").is_err());
    }

    #[test]
    fn ambiguous_and_impossible_values_are_refused() {
        assert!(
            ["0", "-1", "1,000", "09", "1e6", "99999999999999999999"].iter().all(|text| count(text).is_err())
        );
        assert!(["0", "-1", "0,5", "nan", "inf", "1e300", ""].iter().all(|text| duration(text).is_err()));
        assert!(["3-1", "x", "", "70000"].iter().all(|text| cpus(text).is_err()));
    }
}
