//! One request to one server.

use super::settings::Settings;
use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::time::Instant;

/// So much must come within the time that `DEBUGINFOD_TIMEOUT` gives.
const LEAST_BYTES: u64 = 100_000;

#[derive(Debug, PartialEq)]
pub enum Refusal {
    NotFound,
    TooLarge,
    /// It is not worth asking this server for the next file.
    TimedOut,
    /// It may pass.
    Failed(String),
    Denied(u16),
    CannotWrite(String),
}

fn of_transport(error: ureq::Error) -> Refusal {
    match error {
        ureq::Error::Timeout(_) => Refusal::TimedOut,
        ureq::Error::Io(error) if error.kind() == io::ErrorKind::TimedOut => Refusal::TimedOut,
        ureq::Error::Io(error) => Refusal::Failed(crate::failure::describe(&error).to_string()),
        // Its text would quote the address, with any password in it.
        ureq::Error::BadUri(_) | ureq::Error::Http(_) => {
            Refusal::Failed("the address or a header is not valid".to_owned())
        }
        error => Refusal::Failed(error.to_string()),
    }
}

/// `advance` is given the bytes so far, and how many are expected.
pub fn download(
    agent: &ureq::Agent,
    settings: &Settings,
    url: &str,
    mut file: &File,
    mut advance: impl FnMut(u64, Option<u64>),
) -> Result<(), Refusal> {
    let request = agent.get(url).header("X-DEBUGINFOD-MAXSIZE", settings.max_bytes);
    let request = settings.headers.iter().fold(request, |request, (name, value)| request.header(name, value));
    let response = request.call().map_err(of_transport)?;
    let number = |name| response.headers().get(name)?.to_str().ok()?.parse().ok();
    let announced: Option<u64> = number("x-debuginfod-size");
    let size = announced.or_else(|| number("content-length"));
    match response.status().as_u16() {
        200 if size <= Some(settings.max_bytes) => {}
        200 | 406 => return Err(Refusal::TooLarge),
        404 => return Err(Refusal::NotFound),
        status @ (408 | 429 | 500..) => return Err(Refusal::Failed(format!("HTTP status {status}"))),
        status => return Err(Refusal::Denied(status)),
    }
    let cannot_write = |error: io::Error| Refusal::CannotWrite(crate::failure::describe(&error).to_string());
    file.set_len(0).and_then(|()| file.rewind()).map_err(cannot_write)?;
    let (mut body, mut buffer) = (response.into_body().into_reader(), vec![0; 64 << 10]);
    let (mut done, mut step_began) = (0, Instant::now());
    loop {
        let read = body.read(&mut buffer).map_err(|error| of_transport(error.into()))?;
        if read == 0 {
            return if announced.is_none_or(|size| size == done) {
                Ok(())
            } else {
                Err(Refusal::Failed("the file was cut short".to_owned()))
            };
        } else if (done + read as u64) / LEAST_BYTES > done / LEAST_BYTES {
            step_began = Instant::now();
        } else if step_began.elapsed() > settings.patience {
            return Err(Refusal::TimedOut);
        }
        done += read as u64;
        if done > settings.max_bytes {
            return Err(Refusal::TooLarge);
        }
        file.write_all(&buffer[..read]).map_err(cannot_write)?;
        advance(done, size);
    }
}
