//! Follows the BPF programs that come and go, by listing them.
//!
//! The kernel can report them, but on many kernels asking for that damages other profilers' records.

use super::Shared;
use crate::image::Symbol;
use crate::model::{HashMap, HashSet, Time};
use std::time::{Duration, SystemTime};

/// Looking for a new program takes one system call, and looking for those that have gone one for each.
const WHOLE_LIST_LIFE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct BpfPrograms {
    loaded: HashMap<u32, Vec<Symbol>>,
    newest: u32,
    /// Every program that ran before this time has been looked for.
    polled_to: Time,
    listed_at: Option<Time>,
    /// Changes that the records have yet to reach, in order. A new program may take an old one's addresses.
    pending: Vec<(Time, Symbol)>,
}

impl BpfPrograms {
    /// The changes up to the record in hand. A symbol without a name is code that has gone.
    pub fn changes(&mut self, shared: &mut Shared) -> Vec<Symbol> {
        if shared.now >= self.polled_to {
            self.polled_to = shared.present();
            let is_stale = self.listed_at.is_none_or(|time| self.polled_to.since(time) >= WHOLE_LIST_LIFE);
            if is_stale || !shared.host.bpf_program_ids(self.newest).is_empty() {
                self.list(shared);
            }
        }
        let due = self.pending.partition_point(|(time, _)| *time <= shared.now);
        self.pending.drain(..due).map(|(_, symbol)| symbol).collect()
    }

    fn list(&mut self, shared: &mut Shared) {
        let (ids, mut new) = (HashSet::from_iter(shared.host.bpf_program_ids(0)), Vec::new());
        for &id in &ids {
            self.loaded.entry(id).or_insert_with(|| {
                let (age, functions) = shared.host.bpf_program(id).unwrap_or_default();
                let time = shared.host.time_of(SystemTime::now() - age).unwrap_or_default();
                new.extend(functions.iter().map(|function| (time, function.clone())));
                functions
            });
        }
        let gone_by = new.iter().map(|(time, _)| *time).fold(self.polled_to, Time::min);
        let gone = self.loaded.extract_if(|id, _| !ids.contains(id)).flat_map(|(_, functions)| functions);
        self.pending.extend(gone.map(|function| (gone_by, Symbol { name: None, ..function })).chain(new));
        self.pending.sort_by_key(|(time, _)| *time);
        (self.newest, self.listed_at) = (ids.into_iter().fold(self.newest, u32::max), Some(self.polled_to));
    }
}
