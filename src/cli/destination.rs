//! Where output goes: files, the standard streams, and sockets.

use super::device::Device;
use super::draft::{Draft, created};
use super::queues::{QueuedWriter, Queues};
use crate::failure::{Context, Result, Status, printed};
use crate::model::{HashSet, Text};
use std::fs::{self, File, Metadata};
use std::io::{self, BufWriter, IsTerminal, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

const DEFAULT_PORT: &str = "9000";
/// The kernel would try for two minutes.
const CONNECT_WITHIN: Duration = Duration::from_secs(8);

pub fn is_dash(path: &Path) -> bool {
    path == Path::new("-")
}

/// `HOST:PORT`, if the name is one by pmcstat's rule: it has a colon, and does not look like a path.
pub fn network_address(name: &Path) -> Option<String> {
    let (host, port) =
        name.to_str().filter(|name| !name.starts_with('.') && !name.contains('/'))?.rsplit_once(':')?;
    let or = |given: &str, default| if given.is_empty() { default } else { given }.to_owned();
    port.bytes()
        .all(|byte| byte.is_ascii_digit())
        .then(|| format!("{}:{}", or(host, "localhost"), or(port, DEFAULT_PORT)))
}

/// A standard stream as a file of our own, free of the standard library's lock and line buffer.
pub fn duplicate(stream: impl AsFd) -> Result<File> {
    stream
        .as_fd()
        .try_clone_to_owned()
        .map(File::from)
        .or_fail(Status::System, "cannot use a standard stream")
}

/// Whether a name is a device, a pipe or a stream of ours, which is written to and never replaced.
fn is_special(path: &Path) -> bool {
    let is_stream =
        ["/dev/stdout", "/dev/stderr", "/dev/fd", "/proc"].iter().any(|place| path.starts_with(place));
    is_stream || fs::metadata(path).is_ok_and(|metadata| !metadata.is_file())
}

/// Two outputs under one name would leave only the later.
pub fn refuse_twins<'a>(paths: impl Iterator<Item = &'a Path>) -> Result<()> {
    let mut taken = HashSet::default();
    let place = |path: &Path| {
        (fs::canonicalize(path.with_file_name(".")).ok(), path.file_name().map(Box::<std::ffi::OsStr>::from))
    };
    paths
        .filter(|path| !is_dash(path) && !is_special(path))
        .find(|path| !taken.insert(place(path)))
        .map_or(Ok(()), |twin| {
            Err(Status::Usage.because(format!("{} is named for two outputs", Text::of_path(twin))))
        })
}

fn device(file: File) -> Result<Device> {
    Device::of(file).or_fail(Status::System, "cannot use an output")
}

fn connect(address: &str) -> io::Result<TcpStream> {
    let mut outcome = Err(io::ErrorKind::AddrNotAvailable.into());
    for address in address.to_socket_addrs()? {
        outcome = outcome.or_else(|_| TcpStream::connect_timeout(&address, CONNECT_WITHIN));
    }
    outcome
}

/// Where a log is written. A file replaces nothing until its draft is published.
pub struct LogDestination {
    pub device: Device,
    pub draft: Option<Draft>,
}

impl LogDestination {
    /// A file, `-` or `HOST:PORT`.
    pub fn open(path: &Path) -> Result<Self> {
        let file = if let Some(address) = network_address(path) {
            let attempt = format!(
                "cannot connect to {} (for a file of that name, put ./ before it)",
                Text::new(&address)
            );
            OwnedFd::from(connect(&address).or_fail(Status::CannotWrite, attempt)?).into()
        } else if is_dash(path) {
            binary_stdout()?
        } else {
            return Self::file(path);
        };
        Ok(Self { device: device(file)?, draft: None })
    }

    pub fn file(path: &Path) -> Result<Self> {
        if is_special(path) {
            return Ok(Self { device: created(Device::open(path), path)?, draft: None });
        }
        let draft = Draft::log(path)?;
        Ok(Self { device: device(draft.file()?)?, draft: Some(draft) })
    }
}

fn binary_stdout() -> Result<File> {
    if io::stdout().is_terminal() {
        return Err(Status::Usage.because(
            "this output is binary, and standard output is a terminal: redirect it, or name a file",
        ));
    }
    duplicate(io::stdout())
}

fn is_among(path: &Path, files: &[Metadata]) -> bool {
    let id = |file: &Metadata| (file.dev(), file.ino());
    path.metadata().is_ok_and(|file| file.is_file() && files.iter().any(|other| id(other) == id(&file)))
}

/// Whether a new log would take the place of one of these files, under its name or as `NAME.old`.
pub fn log_would_replace(path: &Path, files: &[Metadata]) -> bool {
    !is_dash(path)
        && path.exists()
        && (is_among(path, files) || is_among(&path.with_added_extension("old"), files))
}

/// Whether the name is that of a file, which a log then gets as its own.
pub fn is_file_name(path: &Path) -> bool {
    !is_dash(path) && network_address(path).is_none() && !is_special(path)
}

/// An output that is not a log. A file takes its name only when it is whole.
pub struct Output {
    name: String,
    route: Route,
    is_terminal: bool,
    draft: Option<Draft>,
}

#[derive(Clone)]
enum Route {
    Direct(Box<Device>),
    Queued(QueuedWriter),
}

impl Output {
    fn of(device: Device, name: &str) -> Self {
        Self {
            name: name.to_owned(),
            is_terminal: device.is_terminal(),
            route: Route::Direct(device.into()),
            draft: None,
        }
    }

    pub fn stdout() -> Result<Self> {
        Ok(Self::of(device(duplicate(io::stdout())?)?, "standard output"))
    }

    pub fn stderr() -> Result<Self> {
        Ok(Self::of(device(duplicate(io::stderr())?)?, "standard error"))
    }

    /// Standard output without a path, or for `-`. `inputs` are the files that must not be harmed.
    pub fn create(path: Option<&Path>, inputs: &[Metadata]) -> Result<Self> {
        let Some(path) = path.filter(|path| !is_dash(path)) else { return Self::stdout() };
        let name = Text::of_path(path);
        if is_among(path, inputs) {
            return Err(Status::Usage
                .because(format!("{name} is the input, and would be overwritten: name another output")));
        }
        if is_special(path) {
            return Ok(Self::of(created(Device::open(path), path)?, &name));
        }
        let draft = Draft::output(path)?;
        let output = Self::of(device(draft.file()?)?, &name);
        Ok(Self { draft: Some(draft), ..output })
    }

    /// With the queues of a live run, its reader cannot hold that up.
    pub fn queued(mut self, queues: Option<&Queues>) -> Result<Self> {
        if let (Route::Direct(device), Some(queues)) = (&self.route, queues)
            && device.has_reader()
        {
            self.route = Route::Queued(queues.writer(Device::clone(device), &self.name, printed)?);
        }
        Ok(self)
    }

    pub fn is_terminal(&self) -> bool {
        self.is_terminal
    }

    /// A second handle on the same stream, for another sink.
    pub fn share(&self) -> Result<Self> {
        Ok(Self {
            name: self.name.clone(),
            route: self.route.clone(),
            is_terminal: self.is_terminal,
            draft: None,
        })
    }

    pub fn print(&mut self, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
        let target: &mut dyn Write = match &mut self.route {
            Route::Direct(device) => device,
            Route::Queued(writer) => writer,
        };
        let mut out = BufWriter::with_capacity(64 << 10, target);
        printed(write(&mut out).and_then(|()| out.flush()), &self.name)
    }

    /// For a run that cannot wait: if the queue is full, all of this text is dropped.
    pub fn print_or_drop(&mut self, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
        let Route::Queued(writer) = &self.route else { return self.print(write) };
        let mut text = Vec::new();
        printed(write(&mut text).and_then(|()| writer.offer(text)), &self.name)
    }

    /// Leaves it to the caller to give the file its name.
    pub fn take_draft(&mut self) -> Option<Draft> {
        self.draft.take()
    }

    /// Gives the file its name. Done early, it lets a live output be followed as it grows.
    pub fn publish(&mut self) -> Result<()> {
        self.take_draft().map_or(Ok(()), Draft::publish)
    }

    pub fn write_whole(mut self, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
        self.print(write)?;
        self.publish()
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_a_host_and_port_is_a_network_address() {
        let address = |name: &str| super::network_address(name.as_ref());
        assert_eq!(
            [":", "box:", ":7", "[::1]:7"].map(|name| address(name).unwrap()),
            ["localhost:9000", "box:9000", "localhost:7", "[::1]:7"]
        );
        assert_eq!(["run.log", "./a:1", "/a:1", "logs/a:1", "12:30.log"].map(address), [const { None }; 5]);
    }
}
