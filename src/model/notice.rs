//! Notices: what the user must know in order to read the numbers rightly.

use super::{Meta, Text};
use std::{fmt, ops::Deref};

/// Each kind has its own limit, so that a flood of one kind never hides a notice of another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NoticeKind {
    /// Of a log that stores no kind, or one that this version does not know.
    Other,
    /// Something else is measured than was asked for, or in another way.
    Fallback,
    /// Some processes or threads are left out, or measured unfairly.
    Coverage,
    /// A CPU went or came.
    Hotplug,
    /// Some counts are missing or inexact.
    Counts,
    /// Some code has no names.
    Names,
    /// A part of the recording is damaged or missing.
    Damage,
    /// The recording's format lacks something.
    Format,
    /// The share of the run so far that is in no sample. Each replaces the last, and an empty one
    /// withdraws it.
    Unseen,
    /// The targets mostly wait. It is replaced and withdrawn in the same way.
    Waiting,
    /// Nothing lists the code of some JIT. It is withdrawn in the same way.
    UnlistedCode,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Notice {
    pub kind: NoticeKind,
    pub text: Text,
}

impl NoticeKind {
    pub fn notice(self, text: impl Into<Text>) -> Notice {
        Notice { kind: self, text: text.into() }
    }

    /// Whether a notice of this kind is about the run so far, so that the next takes its place.
    pub fn is_replaced(self) -> bool {
        matches!(self, Self::Unseen | Self::Waiting | Self::UnlistedCode)
    }

    fn subject(self) -> &'static str {
        match self {
            Self::Other => "the recording",
            Self::Fallback => "fallbacks",
            Self::Coverage => "processes that are left out",
            Self::Hotplug => "CPUs that went or came",
            Self::Counts => "inexact counts",
            Self::Names | Self::UnlistedCode => "missing names",
            Self::Damage => "damage and missing parts",
            Self::Unseen => "unseen time",
            Self::Waiting => "waiting",
            Self::Format => "what the recording lacks",
        }
    }
}

impl Notice {
    /// The hardware notes a precise sample's address at once, but its stack is read at a later interrupt.
    pub fn of_precise_callers() -> Self {
        NoticeKind::Format.notice(
            "precise samples have the exact function, but its callers are read later and may be wrong",
        )
    }
}

impl From<Notice> for Meta {
    fn from(notice: Notice) -> Self {
        Self::Notice(notice)
    }
}

impl fmt::Display for Notice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.text.fmt(f)
    }
}

/// Distinct notices in the order that they came, and a bounded number of each kind.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct NoticeList(Vec<Notice>);

impl NoticeList {
    pub const MAX_OF_A_KIND: usize = 64;

    /// Returns what was added. The first notice past the limit becomes one that says so.
    pub fn add(&mut self, notice: Notice) -> Option<Notice> {
        let kind = notice.kind;
        if kind.is_replaced() && !self.0.contains(&notice) {
            self.0.retain(|known| known.kind != kind);
            self.0.extend((!notice.text.is_empty()).then(|| notice.clone()));
            return Some(notice);
        }
        let same_kind = self.0.iter().filter(|known| known.kind == kind).count();
        if same_kind > Self::MAX_OF_A_KIND || self.0.contains(&notice) {
            return None;
        }
        self.0.push(match same_kind {
            Self::MAX_OF_A_KIND => {
                kind.notice(format!("further notices about {} are not shown", kind.subject()))
            }
            _ => notice,
        });
        self.0.last().cloned()
    }

    pub fn texts(&self) -> Vec<Text> {
        self.iter().map(|notice| notice.text.clone()).collect()
    }
}

impl Deref for NoticeList {
    type Target = [Notice];
    fn deref(&self) -> &[Notice] {
        &self.0
    }
}

impl Extend<Notice> for NoticeList {
    fn extend<I: IntoIterator<Item = Notice>>(&mut self, notices: I) {
        notices.into_iter().for_each(|notice| _ = self.add(notice));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Catalog, Emitter, Record, Time};

    #[test]
    fn only_the_latest_unseen_share_is_kept_and_an_empty_one_withdraws_it() {
        let mut list = NoticeList::default();
        list.extend(["40%", "9%"].map(|text| NoticeKind::Unseen.notice(text)));
        assert_eq!(list.texts(), [Text::from("9%")]);
        assert!(list.add(NoticeKind::Unseen.notice("")).is_some() && list.is_empty());
    }

    #[test]
    fn a_flood_of_one_kind_is_bounded_says_so_and_hides_no_other_kind() {
        let mut out = Emitter::default();
        (0..1000).for_each(|cpu| out.meta(NoticeKind::Hotplug.notice(format!("CPU {cpu} left")).into()));
        out.meta(NoticeKind::Damage.notice("the log is damaged").into());
        let first_segment = out.take();
        out.restart_if_due(Time(u64::MAX));
        let repeated = out.take();
        assert_eq!([&[Record::Restart], &first_segment[..]].concat(), repeated);

        let mut catalog = Catalog::default();
        [first_segment, repeated].concat().into_iter().for_each(|record| _ = catalog.absorb(record));
        let texts = catalog.about.notices.texts();
        assert_eq!(
            texts[NoticeList::MAX_OF_A_KIND - 1..],
            [
                "CPU 63 left",
                "further notices about CPUs that went or came are not shown",
                "the log is damaged"
            ]
            .map(Text::from)
        );
    }
}
