//! A mock of Pyroscope's `/ingest` on loopback, which enforces the real server's rules and default limits.

use prost::Message;
use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Instant;

const BURST_BYTES: f64 = 2e6;
const BYTES_PER_SECOND: f64 = 4e6;

#[derive(Message)]
struct Profile {
    #[prost(message, repeated, tag = "1")]
    sample_type: Vec<ValueType>,
    #[prost(message, repeated, tag = "2")]
    sample: Vec<Sample>,
    #[prost(message, repeated, tag = "4")]
    location: Vec<Location>,
    #[prost(message, repeated, tag = "5")]
    function: Vec<Function>,
    #[prost(string, repeated, tag = "6")]
    strings: Vec<String>,
    #[prost(int64, tag = "9")]
    time_nanos: i64,
    #[prost(message, optional, tag = "11")]
    period_type: Option<ValueType>,
}

#[derive(Message)]
struct ValueType {
    #[prost(uint64, tag = "1")]
    name: u64,
    #[prost(uint64, tag = "2")]
    unit: u64,
}

#[derive(Message)]
struct Sample {
    #[prost(uint64, repeated, tag = "1")]
    location_id: Vec<u64>,
    #[prost(uint64, repeated, tag = "2")]
    value: Vec<u64>,
    #[prost(bytes, repeated, tag = "3")]
    label: Vec<Vec<u8>>,
}

#[derive(Message)]
struct Location {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(message, repeated, tag = "4")]
    line: Vec<Line>,
}

#[derive(Message)]
struct Line {
    #[prost(uint64, tag = "1")]
    function_id: u64,
}

#[derive(Message)]
struct Function {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "2")]
    name: u64,
}

/// One sample entry, as the server stores it.
#[derive(Clone, Debug)]
pub struct Stored {
    /// As `process_cpu:cpu:nanoseconds:cpu:nanoseconds`.
    pub kind: String,
    pub labels: BTreeMap<String, String>,
    /// Innermost first.
    pub stack: Vec<String>,
    pub samples: u64,
    pub period: u64,
}

#[derive(Default)]
pub struct State {
    pub stored: Vec<Stored>,
    /// The rules that requests broke.
    pub violations: Vec<String>,
    pub requests: usize,
    /// What a request must have.
    pub headers: Vec<(&'static str, &'static str)>,
    /// The answers to the next requests, the last first. 200 lets one through, and 0 hangs up.
    pub script: Vec<u16>,
    /// It reads requests and never answers.
    pub stalls: bool,
    stalled: Vec<TcpStream>,
    /// Of the rate limit: when it was last used, and how much of the burst was then spent.
    spent: Option<(Instant, f64)>,
}

pub struct Mock {
    pub url: String,
    state: Arc<Mutex<State>>,
}

type Refusal = (u16, String);

fn check(holds: bool, status: u16, rule: &str) -> Result<(), Refusal> {
    if holds { Ok(()) } else { Err((status, rule.to_owned())) }
}

fn unescaped(text: &str) -> String {
    let mut pieces = text.split('%');
    let mut bytes = pieces.next().unwrap().as_bytes().to_vec();
    for piece in pieces {
        bytes.push(u8::from_str_radix(&piece[..2], 16).unwrap());
        bytes.extend(piece[2..].bytes());
    }
    String::from_utf8(bytes).unwrap()
}

fn labels_of(name: &str) -> Result<BTreeMap<String, String>, Refusal> {
    let is_of = |text: &str, more: &str| {
        !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || more.contains(c))
    };
    let (service, rest) = name.split_once('{').unwrap_or((name, "}"));
    check(is_of(service, "_.-/") && rest.find('}') == Some(rest.len() - 1), 400, name)?;
    let mut labels = BTreeMap::from([("service_name".to_owned(), service.to_owned())]);
    for pair in rest.trim_end_matches('}').split(',').filter(|pair| !pair.is_empty()) {
        let (key, value) = pair.split_once('=').ok_or((400, name.to_owned()))?;
        check(
            is_of(key, "_") && !key.starts_with(|c: char| c.is_ascii_digit()) && !key.starts_with("__"),
            400,
            key,
        )?;
        check(key.len() <= 1024 && value.len() <= 2048, 422, "a label is too long")?;
        labels.insert(key.to_owned(), value.to_owned());
    }
    check(labels.len() + 4 <= 30, 422, "too many labels").map(|()| labels)
}

impl State {
    fn ingest(&mut self, target: &str, body: &[u8]) -> Result<(), Refusal> {
        let query = target.strip_prefix("/ingest?").ok_or((404, target.to_owned()))?;
        let query = BTreeMap::from_iter(query.split('&').filter_map(|pair| pair.split_once('=')));
        let [from, until] = ["from", "until"].map(|key| query[key].parse::<u64>().unwrap());
        check(query["format"] == "pprof" && query["spyName"] == "pmctop" && from <= until, 400, "bad query")?;
        let labels = labels_of(&unescaped(query["name"]))?;
        let mut plain = Vec::new();
        flate2::read::GzDecoder::new(body)
            .read_to_end(&mut plain)
            .map_err(|error| (422, error.to_string()))?;
        check(plain.len() as f64 <= BURST_BYTES, 429, "larger than the burst")?;
        let spent =
            self.spent.map_or(0.0, |(at, spent)| spent - at.elapsed().as_secs_f64() * BYTES_PER_SECOND);
        let spent = spent.max(0.0) + plain.len() as f64;
        check(spent <= BURST_BYTES, 429, "rate limit")?;
        self.spent = Some((Instant::now(), spent));

        let profile = Profile::decode(&plain[..]).map_err(|error| (422, error.to_string()))?;
        let text = |index: u64| &profile.strings[index as usize];
        let age = crate::made_up_folder::now() as i64 / 1_000_000 - profile.time_nanos / 1_000_000_000;
        check((-600..=3600).contains(&age), 422, "outside of the ingestion window")?;
        check(profile.sample.len() <= 16_000, 422, "too many samples")?;
        check(text(0).is_empty(), 422, "string 0 is not empty")?;
        let last = profile.sample_type.last().ok_or((422, "no sample type".to_owned()))?;
        let types = || profile.sample_type.iter().map(|kind| text(kind.name));
        check(!types().any(|name| name.contains('-')), 422, "a - in a sample type")?;
        let name = if types().any(|name| name.contains("cpu")) { "process_cpu" } else { text(last.name) };
        let period = profile.period_type.as_ref().ok_or((422, "no period type".to_owned()))?;
        let kind = [name, text(last.name), text(last.unit), text(period.name), text(period.unit)].join(":");
        let functions = BTreeMap::from_iter(profile.function.iter().map(|function| (function.id, function)));
        let locations = BTreeMap::from_iter(profile.location.iter().map(|location| (location.id, location)));
        check(!functions.contains_key(&0) && !locations.contains_key(&0), 422, "an id is 0")?;
        for sample in &profile.sample {
            check(sample.value.len() == profile.sample_type.len(), 422, "wrong count of values")?;
            check(sample.label.is_empty(), 422, "a sample label would make a series")?;
            let lines = sample.location_id.iter().flat_map(|id| &locations[id].line);
            let mut stack = Vec::from_iter(lines.map(|line| text(functions[&line.function_id].name).clone()));
            stack.drain(..stack.len().saturating_sub(1000));
            let (samples, period) = (sample.value[0], sample.value[1]);
            self.stored.push(Stored { kind: kind.clone(), labels: labels.clone(), stack, samples, period });
        }
        Ok(())
    }

    /// The samples of a kind of profile, by what `key` takes from each entry.
    pub fn samples_by(&self, kind: &str, key: impl Fn(&Stored) -> &String) -> BTreeMap<String, u64> {
        let mut sums = BTreeMap::new();
        for stored in self.stored.iter().filter(|stored| stored.kind == kind) {
            *sums.entry(key(stored).clone()).or_default() += stored.samples;
        }
        sums
    }
}

fn serve(mut stream: TcpStream, state: &Mutex<State>) -> Option<()> {
    let mut reader = BufReader::new(stream.try_clone().ok()?);
    let head =
        Vec::from_iter(reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()));
    let header = |name: &str| {
        head.iter()
            .filter_map(|line| line.split_once(": "))
            .find(|(key, _)| key.eq_ignore_ascii_case(name))
            .map(|pair| pair.1)
    };
    let mut body = vec![0; header("content-length").unwrap_or("0").parse().ok()?];
    reader.read_exact(&mut body).ok()?;
    let mut state = state.lock().unwrap();
    state.requests += 1;
    if state.stalls {
        state.stalled.push(stream);
        return None;
    }
    let (status, text) = match state.script.pop().unwrap_or(200) {
        0 => return None,
        200 if state.headers.iter().any(|&(name, value)| header(name) != Some(value)) => {
            (401, format!("who is {}?", header("authorization").unwrap_or("this")))
        }
        200 => {
            let target = head.first()?.strip_prefix("POST ").unwrap_or(&head[0]).split(' ').next()?;
            let refusal = state.ingest(target, &body).err();
            state.violations.extend(refusal.iter().map(|(_, rule)| rule.clone()));
            refusal.unwrap_or((200, String::new()))
        }
        status => (status, "as scripted".to_owned()),
    };
    let length = text.len();
    write!(stream, "HTTP/1.1 {status} X\r\nLocation: /login\r\nConnection: close\r\nContent-Length: {length}\r\n\r\n{text}").ok()
}

impl Mock {
    pub fn start() -> Self {
        let (listener, state) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::<Mutex<State>>::default());
        let mock = Self { url: format!("http://{}", listener.local_addr().unwrap()), state: state.clone() };
        std::thread::spawn(move || {
            listener.incoming().flatten().for_each(|stream| _ = serve(stream, &state))
        });
        mock
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }
}
