//! `--control`: a server in the background holds the counters, and takes orders over a socket.
//!
//! The socket lies in a directory that only its user can enter. A lock there says whether a server
//! lives, so whatever a dead one left behind is harmless.

use super::Args;
use super::run::{CountingRun, Ending, Reporter, Stopper};
use crate::cli::destination::{Output, is_dash};
use crate::cli::queues::Queues;
use crate::failure::{Context, Result, Status};
use crate::model::Text;
use crate::source::live::Request;
use crossbeam_channel::{Sender, select};
use std::fs::{self, DirBuilder, File};
use std::io::{self, BufRead, BufReader, PipeWriter, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;
use std::time::Duration;

const ORDER_BYTES: u64 = 16;
const ORDER_WAIT: Duration = Duration::from_secs(1);
const SOCKET: &str = "socket";
const LOCK: &str = "lock";
/// What a server leaves for `stop`, which may come after the run has ended by itself.
const REPORT: &str = "report";
/// The exit status in one byte, and then the cause of a failure.
const ENDING: &str = "ending";

struct Directory(PathBuf);

impl Directory {
    fn own() -> Result<Self> {
        let uid = rustix::process::geteuid().as_raw();
        let path = std::env::temp_dir().join(format!("pmctop-{uid}"));
        let name = Text::of_path(&path);
        let made = DirBuilder::new().mode(0o700).create(&path);
        let found = fs::symlink_metadata(&path)
            .map_err(|error| made.err().unwrap_or(error))
            .or_fail(Status::CannotWrite, format_args!("cannot create {name}"))?;
        if !found.is_dir() || found.uid() != uid || found.mode() & 0o077 != 0 {
            return Err(Status::NoPermission
                .because(format!("{name} is not a directory of yours alone: remove it, or set TMPDIR")));
        }
        Ok(Self(path))
    }

    fn lock(&self) -> Result<File> {
        File::create(self.0.join(LOCK)).or_fail(Status::CannotWrite, "cannot create the control lock")
    }

    fn wait_for_server(&self) -> Result<()> {
        self.lock()?.lock().or_fail(Status::System, "cannot wait for the report")
    }

    /// The server's reply, if one listens.
    fn order(&self, order: &str) -> Option<String> {
        let mut server = UnixStream::connect(self.0.join(SOCKET)).ok()?;
        let mut reply = String::new();
        server
            .write_all(format!("{order}\n").as_bytes())
            .and_then(|()| server.read_to_string(&mut reply))
            .ok()?;
        Some(reply)
    }

    fn take(&self, name: &str) -> Option<Vec<u8>> {
        fs::read(self.0.join(name)).ok().inspect(|_| _ = fs::remove_file(self.0.join(name)))
    }

    /// The status of a run that has failed, after saying why.
    fn failure(&self) -> Option<u8> {
        let ending = fs::read(self.0.join(ENDING)).ok().filter(|ending| ending.len() > 1)?;
        self.take(ENDING);
        crate::cli::say(Text::new(&ending[1..]));
        Some(ending[0])
    }
}

fn not_prepared() -> crate::failure::Failure {
    Status::Usage.because("no counting is prepared: first run 'pmctop stat --control prepare' with a target")
}

pub fn start() -> Result<u8> {
    let directory = Directory::own()?;
    match directory.order("START").as_deref() {
        Some("OK\n") => Output::stdout()?.print(|out| writeln!(out, "start counting success.")).map(|()| 0),
        Some("FAIL\n") => Err(Status::Usage.because("counting has already started")),
        _ => {
            directory.wait_for_server()?;
            directory.failure().ok_or_else(not_prepared)
        }
    }
}

pub fn stop() -> Result<u8> {
    let directory = Directory::own()?;
    if directory.order("STOP").is_some() {
        directory.wait_for_server()?;
    }
    if let Some(status) = directory.failure() {
        return Ok(status);
    }
    let report = directory.take(REPORT).ok_or_else(not_prepared)?;
    let text = if report.is_empty() { b"stop counting success.\n" } else { &report[..] };
    Output::stdout()?.print(|out| out.write_all(text))?;
    Ok(directory.take(ENDING).and_then(|ending| ending.first().copied()).unwrap_or(0))
}

/// Returns when the server is ready or has failed, with its status. Until then it has our streams.
pub fn prepare(args: &Args, request: impl FnOnce() -> Result<Request>) -> Result<u8> {
    let directory = Directory::own()?;
    let lock = directory.lock()?;
    lock.try_lock().map_err(|_| {
        Status::Usage.because("counting is already prepared: end it with 'pmctop stat --control stop'")
    })?;
    let request = request()?;
    let (mut readiness, ready) = io::pipe().or_fail(Status::System, "cannot make a pipe")?;
    // SAFETY: no other thread has been started, so the child may do all that the parent could.
    let server = match unsafe { libc::fork() } {
        -1 => return Err(io::Error::last_os_error()).or_fail(Status::System, "cannot start the server"),
        0 => return serve(args, &request, &directory, ready).map(|()| 0),
        pid => rustix::process::Pid::from_raw(pid),
    };
    drop(ready);
    if readiness.read_exact(&mut [0]).is_err() {
        let ended = rustix::process::waitpid(server, rustix::process::WaitOptions::empty());
        let status = ended.ok().flatten().and_then(|(_, status)| status.exit_status());
        return Ok(status.map_or(Status::System as u8, |status| status as u8));
    }
    let place = args.output.as_deref().filter(|path| !is_dash(path));
    let place = place.map_or("'pmctop stat --control stop' prints the report".to_owned(), |path| {
        format!("the report goes to {}", Text::of_path(path))
    });
    Output::stdout()?.print(|out| writeln!(out, "prepare counting success: {place}")).map(|()| 0)
}

fn serve(args: &Args, request: &Request, directory: &Directory, mut ready: PipeWriter) -> Result<()> {
    _ = rustix::process::setsid();
    let (report, socket) = (directory.0.join(REPORT), directory.0.join(SOCKET));
    let output = Output::create(args.output.as_deref().filter(|path| !is_dash(path)).or(Some(&report)), &[])?;
    let queues = Queues::new(std::sync::Arc::new(drop));
    let output = output.queued(Some(&queues))?;
    let (stopper, run) = (Stopper::on_signals(&queues.deadline)?, CountingRun::prepare(args, request)?);
    [REPORT, ENDING, SOCKET].iter().for_each(|stale| _ = fs::remove_file(directory.0.join(stale)));
    let listener =
        UnixListener::bind(&socket).or_fail(Status::CannotWrite, "cannot create the control socket")?;
    let (starts, started) = crossbeam_channel::bounded(1);
    let (handle, has_started) = (stopper.clone(), args.restart);
    crate::threads::spawn("control", move || {
        listen(&listener, &handle, Some(starts).filter(|_| !has_started))
    })?;
    let nowhere = File::options()
        .read(true)
        .write(true)
        .open("/dev/null")
        .or_fail(Status::System, "cannot open /dev/null")?;
    for stream in 0..3 {
        // SAFETY: both descriptors are open, and the standard streams stay so.
        unsafe { libc::dup2(nowhere.as_raw_fd(), stream) };
    }
    _ = ready.write_all(&[1]);

    let (_stop, stopped) = stopper.channel();
    let client: Option<UnixStream> =
        select! { recv(started) -> client => client.ok(), recv(stopped) -> _ => None };
    let mut reporter = Reporter::new(args, request, output);
    let count = || {
        if client.is_none() && !has_started {
            return Err(Status::Usage.because("counting was never started, so there is no report"));
        }
        let on_start = || client.into_iter().for_each(|client| reply(client, "OK"));
        let finished = run.count(&mut reporter, &stopper, on_start)?;
        reporter.report(&finished.heading, &[finished.counts])?;
        reporter.output.publish()?;
        _ = File::options().append(true).create(true).open(report);
        Ok(vec![finished.status])
    };
    let ending = queues
        .finish(count())
        .unwrap_or_else(|failure| [&[failure.status as u8], failure.message.as_bytes()].concat());
    _ = fs::write(directory.0.join(ENDING), ending);
    _ = fs::remove_file(socket);
    Ok(())
}

fn reply(mut client: UnixStream, word: &str) {
    _ = client.write_all(format!("{word}\n").as_bytes());
}

/// The first client that orders a start is handed on, to be answered once the counters run.
fn listen(listener: &UnixListener, stopper: &Stopper, mut starts: Option<Sender<UnixStream>>) {
    for client in listener.incoming().flatten() {
        let mut order = String::new();
        _ = client.set_read_timeout(Some(ORDER_WAIT));
        _ = BufReader::new((&client).take(ORDER_BYTES)).read_line(&mut order);
        match (order.trim_end(), starts.take_if(|_| order.trim_end() == "START")) {
            (_, Some(starts)) => _ = starts.send(client),
            ("CHECK", _) => reply(client, "OK"),
            ("STOP", _) => {
                stopper.stop(Ending::Order);
                reply(client, "OK");
            }
            _ => reply(client, "FAIL"),
        }
    }
}
