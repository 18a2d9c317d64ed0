//! A real pseudo-terminal, with an emulator of its screen.

use super::{PATIENCE, PMCTOP, Scratch};
use portable_pty::{Child, CommandBuilder, MasterPty, PtySize};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use std::io::{Read, Write};
use std::os::fd::BorrowedFd;
use std::time::{Duration, Instant};

type Master = (Box<dyn MasterPty + Send>, Box<dyn Read + Send>, Box<dyn Write + Send>);

/// Its output is read only while a test waits for something.
pub struct Pty {
    master: Option<Master>,
    child: Box<dyn Child + Send + Sync>,
    pub emulator: vt100::Parser,
}

fn size(columns: u16, rows: u16) -> PtySize {
    PtySize { cols: columns, rows, ..PtySize::default() }
}

impl Pty {
    /// Runs a shell line on a terminal of 120 by 40.
    pub fn run(scratch: &Scratch, line: &str) -> Self {
        let pair = portable_pty::native_pty_system().openpty(size(120, 40)).unwrap();
        let mut command = CommandBuilder::new("sh");
        command.args(["-c", line]);
        command.cwd(scratch.path(""));
        command.env("PMCTOP", PMCTOP);
        command.env_remove("NO_COLOR");
        let child = pair.slave.spawn_command(command).unwrap();
        let (reader, writer) = (pair.master.try_clone_reader().unwrap(), pair.master.take_writer().unwrap());
        Self {
            master: Some((pair.master, reader, writer)),
            child,
            emulator: vt100::Parser::new(40.try_into().unwrap(), 120.try_into().unwrap(), 0),
        }
    }

    pub fn pmctop(scratch: &Scratch, arguments: &str) -> Self {
        Self::run(scratch, &format!("exec \"$PMCTOP\" {arguments}"))
    }

    pub fn pid(&self) -> rustix::process::Pid {
        rustix::process::Pid::from_raw(self.child.process_id().unwrap() as i32).unwrap()
    }

    fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        // SAFETY: the master owns the descriptor, and is borrowed for as long as the result.
        self.master
            .as_ref()
            .map(|(master, ..)| unsafe { BorrowedFd::borrow_raw(master.as_raw_fd().unwrap()) })
    }

    pub fn press(&mut self, keys: &str) -> &mut Self {
        self.master.as_mut().unwrap().2.write_all(keys.as_bytes()).unwrap();
        self
    }

    /// How long the screen takes to start changing after some keys.
    pub fn time_to_answer(&mut self, keys: &str) -> Duration {
        self.read();
        let start = Instant::now();
        self.press(keys);
        let patience = PATIENCE.try_into().unwrap();
        let answers = poll(&mut [PollFd::new(&self.descriptor().unwrap(), PollFlags::IN)], Some(&patience));
        assert_eq!(answers, Ok(1), "no answer to {keys:?}:\n{}", self.screen());
        start.elapsed()
    }

    pub fn resize(&mut self, columns: u16, rows: u16) {
        self.master.as_ref().unwrap().0.resize(size(columns, rows)).unwrap();
    }

    /// Closes the terminal under the program.
    pub fn vanish(&mut self) {
        self.master = None;
    }

    /// Reads until the program has been quiet for a moment, so that no frame is seen in part.
    fn read(&mut self) {
        let (mut bytes, start) = ([0; 1 << 16], Instant::now());
        while start.elapsed() < Duration::from_secs(1) {
            let moment = Timespec { tv_sec: 0, tv_nsec: 15_000_000 };
            let is_ready = self
                .descriptor()
                .is_some_and(|fd| poll(&mut [PollFd::new(&fd, PollFlags::IN)], Some(&moment)) == Ok(1));
            match self.master.as_mut().filter(|_| is_ready).map(|(_, reader, _)| reader.read(&mut bytes)) {
                Some(Ok(count @ 1..)) => self.emulator.process(&bytes[..count]),
                _ => return std::thread::sleep(Duration::from_millis(1)),
            }
        }
    }

    pub fn screen(&self) -> String {
        self.emulator.screen().rows(0, u16::MAX).map(|row| format!("{}\n", row.trim_end())).collect()
    }

    /// The screen after so much time.
    pub fn after(&mut self, time: Duration) -> String {
        let start = Instant::now();
        while start.elapsed() < time {
            self.read();
        }
        self.screen()
    }

    #[track_caller]
    pub fn until(&mut self, what: &str, is_so: impl Fn(&str) -> bool) -> String {
        let start = Instant::now();
        loop {
            self.read();
            let screen = self.screen();
            if is_so(&screen) {
                return screen;
            }
            assert!(start.elapsed() < PATIENCE, "waited in vain for {what}:\n{screen}");
        }
    }

    #[track_caller]
    pub fn sees(&mut self, text: &str) -> String {
        self.until(text, |screen| screen.contains(text))
    }

    /// Waits for a line that has all these words, and returns it.
    #[track_caller]
    pub fn sees_line(&mut self, words: &[&str]) -> String {
        let find = |screen: &str| {
            screen.lines().find(|line| words.iter().all(|word| line.contains(word))).map(str::to_owned)
        };
        find(&self.until(&format!("{words:?}"), |screen| find(screen).is_some())).unwrap()
    }

    #[track_caller]
    pub fn exit_status(&mut self) -> u32 {
        let start = Instant::now();
        while self.child.try_wait().unwrap().is_none() {
            assert!(start.elapsed() < PATIENCE, "it does not exit:\n{}", self.screen());
            self.read();
        }
        self.read();
        self.child.wait().unwrap().exit_code()
    }

    /// Whether the terminal is as a shell expects it.
    pub fn is_restored(&self) -> bool {
        use rustix::termios::LocalModes;
        let (screen, modes) = (
            self.emulator.screen(),
            rustix::termios::tcgetattr(self.descriptor().unwrap()).unwrap().local_modes,
        );
        modes.contains(LocalModes::ICANON | LocalModes::ECHO | LocalModes::ISIG)
            && !screen.alternate_screen()
            && !screen.hide_cursor()
            && screen.mouse_protocol_mode() == vt100::MouseProtocolMode::None
    }
}

impl Drop for Pty {
    fn drop(&mut self) {
        if matches!(self.child.try_wait(), Ok(None)) {
            _ = rustix::process::kill_process_group(self.pid(), rustix::process::Signal::TERM);
            self.vanish();
            _ = self.child.wait();
        }
    }
}
