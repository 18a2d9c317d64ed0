//! The terminal: taking it, painting it, reading its keys, and giving it back whatever happens.
//!
//! Painting has its own thread, and only the newest frame waits for it, so a terminal that stops
//! reading holds up nothing else.

use super::Happening;
use crate::cli::destination::duplicate;
use crate::failure::{Context, Result, Status};
use crate::threads;
use crate::ui::Input;
use crossbeam_channel::{Receiver, Sender};
use crossterm::event::{self, Event, KeyEventKind};
use crossterm::terminal::{disable_raw_mode, enable_raw_mode};
use ratatui::backend::{Backend, CrosstermBackend};
use ratatui::{buffer::Buffer, layout::Size};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::termios::{OptionalActions, Termios, tcgetattr, tcsetattr};
use std::fs::File;
use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

/// The other screen, no cursor, no wrapping, and mouse buttons and drags but not bare motion.
const ENTER: &[u8] = b"\x1b[?1049h\x1b[?25l\x1b[?7l\x1b[?1002h\x1b[?1006h";
const LEAVE: &[u8] = b"\x1b[0m\x1b[?1006l\x1b[?1002l\x1b[?7h\x1b[?25h\x1b[?1049l";
const CLEAR: &[u8] = b"\x1b[0m\x1b[2J";
/// How long a terminal that has stopped reading may keep us from leaving.
const PATIENCE: Duration = Duration::from_secs(2);
/// For a terminal that has no size set, such as a serial line.
const USUAL_SIZE: Size = Size::new(80, 24);
const MAX_SIZE: Size = Size::new(2000, 1000);

/// The terminal and its modes, as they were before we took it.
static ORIGINAL: OnceLock<(Arc<Device>, Termios)> = OnceLock::new();

/// Gives the terminal back without a lock or an allocation.
pub fn restore_in_handler() {
    if let Some((device, modes)) = ORIGINAL.get() {
        _ = tcsetattr(&device.file, OptionalActions::Now, modes);
        _ = (&device.file).write_all(LEAVE);
    }
}

struct Device {
    file: File,
    /// What the terminal shows, while it is ours.
    shown: Mutex<Option<Buffer>>,
    /// Whether the next frame takes the terminal anew. It is no part of `shown`, which a painter
    /// that is stuck holds.
    is_claimed: AtomicBool,
}

pub struct Terminal {
    device: Arc<Device>,
    frames: Sender<Buffer>,
    stale_frames: Receiver<Buffer>,
}

impl Device {
    fn paint(&self, frame: Buffer) -> io::Result<()> {
        let Ok(mut shown) = self.shown.lock() else { return Ok(()) };
        if self.is_claimed.swap(false, Ordering::SeqCst) {
            *shown = Some(Buffer::default());
        }
        let Some(shown) = shown.as_mut() else { return Ok(()) };
        let mut bytes = Vec::new();
        if shown.area != frame.area {
            bytes.extend(if shown.area.is_empty() { ENTER } else { b"" });
            bytes.extend(CLEAR);
            *shown = Buffer::empty(frame.area);
        }
        CrosstermBackend::new(&mut bytes).draw(shown.diff(&frame).into_iter())?;
        *shown = frame;
        (&self.file).write_all(&bytes)
    }

    fn restore_screen(&self) {
        let mut shown = self.shown.lock().unwrap_or_else(std::sync::PoisonError::into_inner);
        _ = shown.take().map(|_| (&self.file).write_all(LEAVE));
    }

    /// Does not wait long for a painter that is stuck in a write.
    fn leave(self: &Arc<Self>) {
        self.is_claimed.store(false, Ordering::SeqCst);
        let (device, (running, finished)) = (self.clone(), crossbeam_channel::bounded::<()>(0));
        let started = threads::spawn("leave", move || {
            device.restore_screen();
            drop(running);
        });
        match started {
            Ok(_) => _ = finished.recv_timeout(PATIENCE),
            Err(_) => self.restore_screen(),
        }
        _ = disable_raw_mode();
    }
}

impl Terminal {
    pub fn enter(file: &File) -> Result<Self> {
        let device =
            Arc::new(Device { file: duplicate(file)?, shown: Mutex::default(), is_claimed: false.into() });
        let (frames, stale_frames) = crossbeam_channel::bounded(1);
        let (painted, queue) = (device.clone(), stale_frames.clone());
        threads::spawn("painter", move || queue.into_iter().try_for_each(|frame| painted.paint(frame)))?;
        if let Ok(modes) = tcgetattr(file) {
            _ = ORIGINAL.set((device.clone(), modes));
        }
        let (panicked, report) = (device.clone(), std::panic::take_hook());
        std::panic::set_hook(Box::new(move |panic| {
            panicked.leave();
            report(panic);
            // The other threads would go on without a screen.
            std::process::exit(101);
        }));
        let terminal = Self { device, frames, stale_frames };
        terminal.resume().or_fail(Status::System, "cannot read keys from the terminal")?;
        Ok(terminal)
    }

    /// Takes the terminal again. The next frame is painted whole.
    pub fn resume(&self) -> io::Result<()> {
        // A shell may have changed its modes while we were stopped.
        disable_raw_mode().and_then(|()| enable_raw_mode())?;
        self.device.is_claimed.store(true, Ordering::SeqCst);
        Ok(())
    }

    pub fn leave(&self) {
        self.device.leave();
    }

    pub fn size(&self) -> Size {
        rustix::termios::tcgetwinsize(&self.device.file)
            .map_or(USUAL_SIZE, |size| sensible(size.ws_col, size.ws_row))
    }

    pub fn paint(&self, frame: Buffer) {
        _ = self.stale_frames.try_recv();
        _ = self.frames.send(frame);
    }

    pub(super) fn watch(&self, happenings: &Sender<Happening>) -> Result<()> {
        let keys = happenings.clone();
        // crossterm opens its descriptors at the first use.
        event::poll(Duration::ZERO).or_fail(Status::System, "cannot read keys from the terminal")?;
        threads::spawn("keys", move || {
            for event in std::iter::from_fn(|| event::read().ok()) {
                inputs(event).into_iter().for_each(|input| _ = keys.send(Happening::Input(input)));
            }
            _ = keys.send(Happening::End);
        })?;
        // When the terminal goes away, crossterm reads nothing from it for ever and reports nothing.
        let (file, hangups) = (duplicate(&self.device.file)?, happenings.clone());
        threads::spawn("hangup", move || {
            _ = rustix::io::retry_on_intr(|| poll(&mut [PollFd::new(&file, PollFlags::empty())], None));
            _ = hangups.send(Happening::End);
        })?;
        Ok(())
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.leave();
    }
}

fn sensible(columns: u16, rows: u16) -> Size {
    if columns == 0 || rows == 0 {
        USUAL_SIZE
    } else {
        Size::new(columns.min(MAX_SIZE.width), rows.min(MAX_SIZE.height))
    }
}

fn inputs(event: Event) -> Vec<Input> {
    match event {
        // Esc and the next key, arriving together, look like Alt, which no key of ours uses.
        Event::Key(key) if key.modifiers.contains(event::KeyModifiers::ALT) => {
            vec![Input::Key(event::KeyCode::Esc.into()), Input::Key(key)]
        }
        Event::Key(key) if key.kind != KeyEventKind::Release => vec![Input::Key(key)],
        Event::Mouse(mouse) => vec![Input::Mouse(mouse)],
        Event::Resize(columns, rows) => vec![Input::Resize(sensible(columns, rows))],
        _ => Vec::new(),
    }
}
