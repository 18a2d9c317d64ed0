//! The `DEBUGINFOD_` variables of elfutils.

use std::path::PathBuf;
use std::time::Duration;

const PATIENCE_SECONDS: u64 = 90;
/// elfutils has no limits unless they are set.
const MAX_SECONDS: u64 = 600;
const MAX_BYTES: u64 = 4 << 30;
const RETRIES: u64 = 2;
/// A longer time would overflow a clock.
const LONGEST_SECONDS: u64 = 1 << 30;

pub struct Settings {
    pub servers: Vec<String>,
    pub cache: PathBuf,
    /// For each 100 kB.
    pub patience: Duration,
    pub max_time: Duration,
    pub max_bytes: u64,
    pub retries: u64,
    pub headers: Vec<(String, String)>,
    /// What is wrong with the variables.
    pub notices: Vec<String>,
}

fn variable(name: &str) -> Option<PathBuf> {
    std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

fn cache_folder() -> Option<PathBuf> {
    let home = std::env::home_dir();
    let old = home.as_ref().map(|home| home.join(".debuginfod_client_cache")).filter(|old| old.exists());
    let caches = || variable("XDG_CACHE_HOME").or(Some(home?.join(".cache")));
    variable("DEBUGINFOD_CACHE_PATH").or(old).or_else(|| Some(caches()?.join("debuginfod_client")))
}

impl Settings {
    /// `None` if no server is named.
    pub fn from_environment() -> Option<Self> {
        let server = |url: &str| {
            let url = url.trim_end_matches('/').trim_end_matches("/buildid");
            if url.contains("://") { url.to_owned() } else { format!("http://{url}") }
        };
        let urls = std::env::var("DEBUGINFOD_URLS").ok()?;
        let servers: Vec<_> =
            urls.split([' ', '\t', '\r', '\n', ',']).filter(|url| !url.is_empty()).map(server).collect();
        let mut notices = Vec::new();
        let mut number = |name: &str| {
            let value = std::env::var(name).ok().filter(|value| !value.trim().is_empty())?;
            value
                .trim()
                .parse::<u64>()
                .inspect_err(|_| notices.push(format!("{name} is no whole number, and is ignored")))
                .ok()
        };
        let [patience, max_time, max_bytes, retries] = ["TIMEOUT", "MAXTIME", "MAXSIZE", "RETRY_LIMIT"]
            .map(|name| number(&format!("DEBUGINFOD_{name}")));
        let limit = |given: Option<u64>, default| given.filter(|&given| given > 0).unwrap_or(default);
        let seconds = |given, default| Duration::from_secs(limit(given, default).min(LONGEST_SECONDS));
        let headers = variable("DEBUGINFOD_HEADERS_FILE").map(std::fs::read_to_string).transpose();
        let headers = headers
            .inspect_err(|error| notices.push(format!("DEBUGINFOD_HEADERS_FILE cannot be read: {error}")));
        let headers = headers.ok().flatten().unwrap_or_default();
        let headers = headers.lines().filter_map(|line| line.split_once(':'));
        Some(Self {
            cache: cache_folder().filter(|_| !servers.is_empty())?,
            servers,
            patience: seconds(patience, PATIENCE_SECONDS),
            max_time: seconds(max_time, MAX_SECONDS),
            max_bytes: limit(max_bytes, MAX_BYTES),
            retries: retries.unwrap_or(RETRIES).min(10),
            headers: headers.map(|(name, value)| (name.trim().to_owned(), value.trim().to_owned())).collect(),
            notices,
        })
    }
}
