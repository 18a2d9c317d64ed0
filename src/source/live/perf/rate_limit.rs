//! The kernel lowers its highest sampling rate when interrupts are slow, which can happen between
//! planning an event and opening it.

use crate::model::{Notice, NoticeKind};
use crate::pmc;
use perf_event::Builder;
use std::{cell::Cell, io};

#[derive(Default)]
pub struct RateLimit {
    /// The rate that an event was opened at, until the user has heard of it.
    lowered_to: Cell<Option<u64>>,
}

impl RateLimit {
    pub fn open<T>(&self, mut builder: Builder, open: impl Fn(&Builder) -> io::Result<T>) -> io::Result<T> {
        match open(&builder) {
            Err(error) if error.raw_os_error() == Some(libc::EINVAL) && builder.attrs().freq() != 0 => {
                let most =
                    Some(pmc::max_rate()).filter(|&most| most < builder.attrs().sample_freq).ok_or(error)?;
                self.lowered_to.set(Some(most));
                open(builder.sample_frequency(most))
            }
            outcome => outcome,
        }
    }

    pub fn take_notice(&self) -> Option<Notice> {
        let hertz = self.lowered_to.take()?;
        Some(
            NoticeKind::Fallback.notice(format!(
                "the kernel has lowered its highest rate, so sampling goes on at {hertz} Hz"
            )),
        )
    }
}
