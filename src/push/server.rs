//! Pyroscope's `/ingest`, and what its answers mean.

use super::Credentials;
use crate::failure::{Result, Status};
use crate::http;
use crate::model::Text;
use crate::output::pprof::pyroscope::Upload;
use flate2::{Compression, read::GzEncoder};
use std::{io::Read, time::Duration};

const PATIENCE: Duration = Duration::from_secs(15);
const TIME_LIMIT: Duration = Duration::from_secs(60);
const READ_BYTES: u64 = 64 << 10;
const SHOWN_CHARACTERS: usize = 300;

pub enum Answer {
    Accepted,
    /// The same may work later.
    Unavailable(String),
    Refused(String),
}

pub struct Server {
    /// Without `/ingest`. It has no credentials.
    pub url: String,
    credentials: Credentials,
    agent: ureq::Agent,
}

impl Server {
    pub fn new(url: &str, credentials: Credentials) -> Result<Self> {
        let refuse = |problem: &str| Status::Usage.because(format!("--push {problem}"));
        if url.contains(['@', '?', '#']) {
            return Err(refuse(
                "takes no user, password or query, since every user can read a command line: set \
                 PMCTOP_PUSH_USER and PMCTOP_PUSH_PASSWORD, or use --push-credentials",
            ));
        }
        let (scheme, rest) = url.trim().split_once("://").unwrap_or_default();
        let (scheme, rest) = (scheme.to_lowercase(), rest.trim_end_matches('/'));
        let url = format!("{scheme}://{}", rest.strip_suffix("/ingest").unwrap_or(rest));
        let is_sound = |uri: ureq::http::Uri| {
            uri.authority()
                .is_some_and(|at| !at.host().is_empty() && (at.port().is_some() || at == at.host()))
        };
        if !matches!(&*scheme, "http" | "https") || !url.parse().is_ok_and(is_sound) {
            return Err(refuse("expects the address of a Pyroscope server, such as http://localhost:4040"));
        }
        Ok(Self { url, credentials, agent: http::agent(PATIENCE, TIME_LIMIT) })
    }

    /// `series` is the service with its labels.
    pub fn send(&self, series: &str, upload: &Upload, profile: &[u8]) -> Answer {
        let from = Duration::from_micros(upload.began);
        let (from, until) = (from.as_secs(), (from + upload.duration).as_secs_f64().ceil());
        let name = http::escaped(series, b"");
        let url =
            format!("{}/ingest?format=pprof&name={name}&from={from}&until={until}&spyName=pmctop", self.url);
        // A redirect would turn the request into a GET, which may succeed and stores nothing.
        let mut request = self.agent.post(url).config().max_redirects(0).build();
        for (name, value) in self.credentials.headers() {
            request = request.header(name, value);
        }
        let mut packed = Vec::new();
        GzEncoder::new(profile, Compression::fast()).read_to_end(&mut packed).expect("memory can be read");
        let shown =
            |text: &str| format!("{:.SHOWN_CHARACTERS$}", &*Text::new(self.credentials.redact(text).trim()));
        let mut response = match request.content_type("application/octet-stream").send(&packed[..]) {
            Ok(response) => response,
            Err(error) => return Answer::Unavailable(shown(&error.to_string())),
        };
        let mut body = Vec::new();
        _ = response.body_mut().as_reader().take(READ_BYTES).read_to_end(&mut body);
        let answer = shown(&format!("{} {}", response.status(), String::from_utf8_lossy(&body)));
        match response.status().as_u16() {
            200..300 => Answer::Accepted,
            // Wrong credentials can be mended, and the profile then sent.
            401 | 403 | 408 | 429 | 500.. => Answer::Unavailable(answer),
            _ => Answer::Refused(answer),
        }
    }
}
