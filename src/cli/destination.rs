//! Where output goes: files, the standard streams, and sockets.

use crate::failure::{Context, Result, Status, printed};
use crate::model::{HashSet, Text};
use rustix::fs::{AtFlags, CWD, linkat};
use std::fs::{self, File, Metadata, OpenOptions};
use std::io::{self, BufWriter, IsTerminal, Write};
use std::net::TcpStream;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

const DEFAULT_PORT: &str = "9000";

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

/// Opens a log. A file of that name becomes `NAME.old`.
pub fn log(path: &Path) -> Result<Box<dyn Write + Send>> {
    if let Some(address) = network_address(path) {
        let attempt =
            format!("cannot connect to {} (for a file of that name, put ./ before it)", Text::new(&address));
        return Ok(Box::new(TcpStream::connect(&address).or_fail(Status::CannotWrite, attempt)?));
    }
    Ok(Box::new(if is_dash(path) { binary_stdout()? } else { log_file(path)? }))
}

pub fn binary_stdout() -> Result<File> {
    if io::stdout().is_terminal() {
        return Err(Status::Usage.because(
            "this output is binary, and standard output is a terminal: redirect it, or name a file",
        ));
    }
    duplicate(io::stdout())
}

/// A link is moved aside too: it is never followed, as it may have been planted.
fn move_aside(path: &Path) -> io::Result<()> {
    fs::symlink_metadata(path).map_or(Ok(()), |_| fs::rename(path, path.with_added_extension("old")))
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

pub fn log_file(path: &Path) -> Result<File> {
    let create = || {
        if is_special(path) {
            return OpenOptions::new().append(true).open(path);
        }
        move_aside(path)?;
        OpenOptions::new().write(true).create_new(true).mode(0o600).open(path)
    };
    create().or_fail(Status::CannotWrite, format_args!("cannot create {}", Text::of_path(path)))
}

/// An output that is not a log. A file is written under another name, and takes its own only when
/// it is whole.
pub struct Output {
    name: String,
    out: BufWriter<File>,
    pending: Option<Pending>,
}

struct Pending {
    temporary: PathBuf,
    path: PathBuf,
    /// Whether it has yet to get even the temporary name.
    is_nameless: bool,
}

impl Output {
    pub fn of(file: File, name: &str) -> Self {
        Self { name: name.to_owned(), out: BufWriter::with_capacity(64 << 10, file), pending: None }
    }

    pub fn stdout() -> Result<Self> {
        Ok(Self::of(duplicate(io::stdout())?, "standard output"))
    }

    pub fn stderr() -> Result<Self> {
        Ok(Self::of(duplicate(io::stderr())?, "standard error"))
    }

    /// Standard output without a path, or for `-`. `inputs` are the files that must not be harmed.
    pub fn create(path: Option<&Path>, inputs: &[Metadata]) -> Result<Self> {
        Self::with_mode(path, inputs, 0o666)
    }

    pub fn with_mode(path: Option<&Path>, inputs: &[Metadata], mode: u32) -> Result<Self> {
        let Some(path) = path.filter(|path| !is_dash(path)) else { return Self::stdout() };
        let name = Text::of_path(path);
        let existing = fs::metadata(path).ok();
        if is_among(path, inputs) {
            return Err(Status::Usage
                .because(format!("{name} is the input, and would be overwritten: name another output")));
        }
        let attempt = format!("cannot create {name}");
        if is_special(path) {
            return Ok(Self::of(
                OpenOptions::new().append(true).open(path).or_fail(Status::CannotWrite, attempt)?,
                &name,
            ));
        }
        static MADE: std::sync::atomic::AtomicU32 = std::sync::atomic::AtomicU32::new(0);
        let number = MADE.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
        let temporary = path.with_file_name(format!(".pmctop-{}-{number}", std::process::id()));
        let mode = existing.map_or(mode, |existing| existing.mode() & mode);
        let options = || OpenOptions::new().write(true).mode(mode).clone();
        // A file without a name leaves nothing behind if we are killed. NFS and FAT have none.
        let nameless = options().custom_flags(libc::O_TMPFILE).open(temporary.with_file_name("."));
        let is_nameless = nameless.is_ok();
        let file = nameless.or_else(|_| options().create_new(true).open(&temporary));
        let mut output = Self::of(file.or_fail(Status::CannotWrite, attempt)?, &name);
        output.pending = Some(Pending { temporary, path: path.to_owned(), is_nameless });
        Ok(output)
    }

    pub fn is_terminal(&self) -> bool {
        self.out.get_ref().is_terminal()
    }

    /// A second handle on the same stream, for another sink.
    pub fn share(&self) -> Result<Self> {
        Ok(Self::of(self.file()?, &self.name))
    }

    pub fn print(&mut self, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
        printed(write(&mut self.out).and_then(|()| self.out.flush()), &self.name)
    }

    /// Gives the file its name. Done early, it lets a live output be followed as it grows.
    pub fn publish(&mut self) -> Result<()> {
        if let Some(Pending { temporary, path, is_nameless }) = &self.pending {
            if *is_nameless {
                let file = format!("/proc/self/fd/{}", self.out.get_ref().as_raw_fd());
                let linked = linkat(CWD, file, CWD, temporary, AtFlags::SYMLINK_FOLLOW);
                printed(linked.map_err(Into::into), &self.name)?;
            }
            printed(fs::rename(temporary, path), &self.name)?;
        }
        self.pending = None;
        Ok(())
    }

    pub fn file(&self) -> Result<File> {
        duplicate(self.out.get_ref())
    }

    /// As with any log, a file that had the name becomes `NAME.old`.
    pub fn publish_log(mut self) -> Result<()> {
        self.pending.iter().try_for_each(|pending| printed(move_aside(&pending.path), &self.name))?;
        self.publish()
    }

    pub fn write_whole(mut self, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
        self.print(write)?;
        self.publish()
    }
}

impl Drop for Output {
    fn drop(&mut self) {
        self.pending.iter().for_each(|pending| _ = fs::remove_file(&pending.temporary));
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
