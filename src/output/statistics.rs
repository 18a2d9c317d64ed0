//! pmcstat's conversion statistics: how much of a recording could be given a place and a name.

use super::Subject;
use crate::model::*;
use std::io::{self, Write};

/// What a profile does not keep.
#[derive(Default)]
pub struct Statistics {
    execs: u64,
    samples: u64,
}

impl Statistics {
    pub fn count(&mut self, record: &Record) {
        match record {
            Record::Fact(Fact::Sample(_)) => self.samples += 1,
            Record::Fact(Fact::Change(change)) => {
                self.execs += u64::from(matches!(change.kind, ChangeKind::Executed { .. }))
            }
            _ => {}
        }
    }

    pub fn write(&self, subject: Subject, with_zeros: bool, out: &mut dyn Write) -> io::Result<()> {
        let tables = subject.profile.tables();
        let (mut unclaimed, mut unknown_object, mut unknown_function, mut cut) = (0, 0, 0, 0);
        for (cell, cost) in subject.data().cells() {
            let leaf = tables.leaf(cell.stack, subject.naming.native);
            let image = tables.image_at(leaf);
            if image.kind == ImageKind::Unknown {
                unclaimed += cost.samples;
            } else if tables.function_at(leaf).is_none() {
                unknown_function += cost.samples;
                if image.kind == ImageKind::Native && image.segments.is_empty() {
                    unknown_object += cost.samples;
                }
            }
            if tables.walk(cell.stack).last().is_some_and(|outer| &*tables.image_at(outer).path == Image::CUT)
            {
                cut += cost.samples;
            }
        }
        let lost = subject.events().map(|(event, _)| subject.tally.counters.quality_of(event, None).lost);
        let rows = [
            ("#exec/elf", self.execs),
            ("#samples/total", self.samples),
            ("#samples/unclaimed", unclaimed),
            ("#samples/unknown-object", unknown_object),
            ("#samples/unknown-function", unknown_function),
            ("#callchain/dubious-frames", unclaimed),
            ("#callchain/cut", cut),
            ("#samples/lost", lost.fold(0, u64::saturating_add)),
        ];
        writeln!(out, "CONVERSION STATISTICS:")?;
        let mut shown = rows.iter().filter(|(_, count)| with_zeros || *count > 0);
        shown.try_for_each(|(label, count)| writeln!(out, " {label:40} {count}"))
    }
}
