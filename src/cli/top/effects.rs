//! Carries out what the screen's state asks for. Whatever is slow is done on another thread.

use super::{Happening, Screen};
use crate::cli::deadline::PATIENCE;
use crate::cli::destination::{self, LogDestination};
use crate::cli::draft::Draft;
use crate::failure::{Context, Status};
use crate::model::{HashMap, Image, ImageKind, Instruction, LinkAddress, Text};
use crate::pipeline::{Control, save_history};
use crate::threads;
use crate::ui::{Effect, Input};
use std::{io::Write, ops::RangeInclusive, path::PathBuf, time::Duration};

/// The resolver answers between deliveries, unless it is waiting for a pipe.
const BINARY_WAIT: Duration = Duration::from_secs(1);

/// A history that is being written, which quitting must not cut short.
pub struct Saver {
    finished: crossbeam_channel::Receiver<()>,
    /// A disk is waited for however slow, but not the reader of a pipe.
    patience: Duration,
}

impl Saver {
    pub fn wait(self) {
        _ = self.finished.recv_timeout(self.patience);
    }
}

impl Screen {
    pub(super) fn carry_out(&mut self, effect: Effect) {
        match effect {
            Effect::Quit => self.is_over = true,
            // As the terminal would, so that the rest of a pipeline stops too.
            Effect::Suspend => _ = rustix::process::kill_current_process_group(rustix::process::Signal::TSTP),
            Effect::Redraw => self.happen(Happening::Continued),
            Effect::Clear => {
                self.top.profile.clear();
                self.refresh();
            }
            Effect::Pin(pin, span) => {
                self.top.profile.pin(pin, &span);
                self.refresh();
            }
            Effect::DropBaseline => self.top.baseline = None,
            Effect::WantLines => self.want_lines(),
            Effect::LoadCode { image, start, size, recorded } => {
                self.load_code(image, (start, size), recorded)
            }
            Effect::Save { path, intervals } => self.save(path, &intervals),
        }
    }

    fn want_lines(&mut self) {
        if std::mem::replace(&mut self.has_asked_for_lines, true) {
            return;
        }
        let tables = self.top.profile.tables();
        let mut sites = HashMap::<_, Vec<_>>::default();
        for (_, location) in tables.locations.iter().filter(|&(id, _)| {
            tables.lines_at(id).is_empty() && tables.image_at(id).kind == ImageKind::Native
        }) {
            sites.entry(location.image).or_default().push(location.site());
        }
        _ = self.top.controls.send(Control::Lines(
            sites.into_iter().map(|(image, sites)| (tables.images[image].clone(), sites)).collect(),
        ));
    }

    fn load_code(&mut self, image: Image, function: (LinkAddress, u64), recorded: Vec<Instruction>) {
        let (controls, happenings, sysroot) =
            (self.top.controls.clone(), self.happenings.clone(), self.top.sysroot.clone());
        let started = threads::spawn("code", move || {
            let (reply, replies) = crossbeam_channel::bounded(1);
            _ = controls.send(Control::Binary(image.clone(), reply));
            let listing = crate::image::listing(
                replies.recv_timeout(BINARY_WAIT).ok(),
                sysroot.as_deref(),
                &image,
                function,
                recorded,
            );
            _ = happenings.send(Happening::Input(Input::Code((image, function.0), listing)));
        });
        if let Err(failure) = started {
            self.input(Input::Message(failure.message));
        }
    }

    fn save(&mut self, name: String, intervals: &RangeInclusive<u64>) {
        let at_home = name.strip_prefix("~/").and_then(|rest| Some(std::env::home_dir()?.join(rest)));
        let path = at_home.unwrap_or_else(|| PathBuf::from(&name));
        if destination::log_would_replace(&path, &self.top.in_use) {
            return self
                .input(Input::Message("not saved: that would replace the recording itself".to_owned()));
        }
        if self.top.profile.is_coarse() {
            let message = "not saved: the times of the samples did not fit in memory; use 'pmctop filter'";
            return self.input(Input::Message(message.to_owned()));
        }
        let (history, happenings) = (self.top.profile.copy_history(intervals), self.happenings.clone());
        let moved = if path.is_file() { "; the file that was there now ends in .old" } else { "" };
        let (running, finished) = crossbeam_channel::bounded(0);
        let patience = if path.exists() && !path.is_file() { PATIENCE } else { Duration::MAX };
        self.savers.push(Saver { finished, patience });
        let started = threads::spawn("saver", move || {
            let (name, log) = (Text::new(name), save_history(&history));
            let saved = LogDestination::file(&path).and_then(|LogDestination { mut device, draft }| {
                let samples = log
                    .and_then(|(bytes, samples)| device.write_all(&bytes).map(|()| samples))
                    .or_fail(Status::CannotWrite, format_args!("cannot write {name}"))?;
                draft.map_or(Ok(()), Draft::publish).map(|()| samples)
            });
            let message = saved.map_or_else(
                |failure| failure.message,
                |samples| format!("saved {samples} samples to {name}{moved}"),
            );
            _ = happenings.send(Happening::Input(Input::Message(message)));
            drop(running);
        });
        if let Err(failure) = started {
            self.input(Input::Message(format!("not saved: {failure}")));
        }
    }
}
