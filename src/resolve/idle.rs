//! Sorts the idle task's samples. Interrupts and softirqs, such as network receive, run on it too,
//! and they are work.

use super::Shared;
use crate::model::{Address, Pid, RawSample};
use std::ops::Range;
use std::sync::{Arc, OnceLock};

#[derive(Default)]
pub struct IdleFilter {
    /// Looked up at the idle task's first sample. Until it is there, all of them pass for idle.
    interrupt_code: Option<Arc<OnceLock<Vec<Range<Address>>>>>,
}

impl IdleFilter {
    pub fn is_idle(&mut self, sample: &RawSample, shared: &mut Shared) -> bool {
        if sample.task.pid != Pid(0) {
            return false;
        }
        let code = self.interrupt_code.get_or_insert_with(|| {
            let code = Arc::<OnceLock<_>>::default();
            if let (Some(kallsyms), result) = (shared.host.running_kallsyms(), code.clone()) {
                shared.jit_reader.run(move || _ = result.set(kallsyms.interrupt_code()));
            }
            code
        });
        let is_of_interrupt =
            |frame| code.get().is_some_and(|code| code.iter().any(|range| range.contains(frame)));
        !sample.frames.iter().any(is_of_interrupt)
    }
}
