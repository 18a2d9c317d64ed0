//! Parsers for the values of flags.

use crate::model::Cpu;
use crate::pmc::parse_cpu_list;
use crate::profile::Retention;
use std::time::Duration;

type Parsed<T> = Result<T, String>;

/// Decimal, hexadecimal or octal, as C writes them.
pub fn count(text: &str) -> Parsed<u64> {
    let text = text.trim().to_lowercase().replace('_', "");
    let number = match (text.strip_prefix("0x"), text.strip_prefix('0')) {
        (Some(hex), _) => i64::from_str_radix(hex, 16),
        (None, Some(octal)) if !octal.is_empty() => i64::from_str_radix(octal, 8),
        _ => text.parse(),
    };
    number
        .ok()
        .filter(|&number| number > 0)
        .map(i64::unsigned_abs)
        .ok_or("expected a whole number above 0, without separators".to_owned())
}

pub fn number<T: std::str::FromStr>(text: &str) -> Parsed<T> {
    text.trim()
        .parse()
        .map_err(|_| "expected a whole number that is not negative, without separators".to_owned())
}

pub fn seconds(text: &str) -> Parsed<Duration> {
    const TEN_YEARS: f64 = 3e8;
    match text.trim().trim_end_matches('s').parse() {
        Ok(seconds @ 0.0..=TEN_YEARS) => Ok(Duration::from_secs_f64(seconds)),
        _ => Err("expected a number of seconds that is not negative, such as 2 or 0.5".to_owned()),
    }
}

pub fn duration(text: &str) -> Parsed<Duration> {
    seconds(text)
        .ok()
        .filter(|duration| !duration.is_zero())
        .ok_or("expected a number of seconds above 0, such as 2 or 0.5".to_owned())
}

pub fn interval(text: &str) -> Parsed<Duration> {
    let is_in_range =
        |interval: &Duration| (Duration::from_millis(10)..=Retention::MAX_INTERVAL).contains(interval);
    seconds(text).ok().filter(is_in_range).ok_or("expected a number of seconds from 0.01 to 3600".to_owned())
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
    let text = text.trim().to_lowercase();
    let (digits, unit) =
        text.strip_suffix("kib").or(text.strip_suffix('k')).map_or((&*text, 1), |digits| (digits, 1024));
    match number::<u32>(digits).map(|amount| amount.saturating_mul(unit)) {
        Ok(bytes @ 8..=65_536) => Ok(bytes.next_multiple_of(8).min(MOST)),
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
    fn ambiguous_and_impossible_values_are_refused() {
        assert!(
            ["0", "-1", "1,000", "09", "1e6", "99999999999999999999"].iter().all(|text| count(text).is_err())
        );
        assert!(["0", "-1", "0,5", "nan", "inf", "1e300", ""].iter().all(|text| duration(text).is_err()));
        assert!(["3-1", "x", "", "70000"].iter().all(|text| cpus(text).is_err()));
    }
}
