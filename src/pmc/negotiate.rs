//! Finds the form in which the kernel takes an event, and the CPUs on which it does.
//!
//! Each kind of core has a driver table of its own, so each is asked.

use super::spec::{Precise, Spec};
use crate::model::Cpu;
use std::io;

/// The exact instruction. A higher level is allowed on few counters.
const USUAL_PRECISION: u8 = 2;

pub struct Accepted {
    pub spec: Spec,
    /// Never empty.
    pub cpus: Vec<Cpu>,
}

/// The CPU to ask for all that share its PMU.
pub fn first_online(cpus: &[Cpu], online: &[Cpu]) -> Cpu {
    cpus.iter().copied().find(|cpu| online.contains(cpu)).unwrap_or(cpus[0])
}

impl Spec {
    /// As precise as its vendor says that it can be.
    pub fn for_sampling(self) -> Self {
        if self.precise == Precise::AsTyped { self } else { Self { precision: USUAL_PRECISION, ..self } }
    }

    /// The kernel refuses precision where there are no samples.
    pub fn for_counting(self) -> Self {
        Self { precision: 0, precise: Precise::AsTyped, ..self }
    }

    /// The next form to try after a refusal.
    fn after(&self, error: &io::Error) -> Option<Self> {
        let least_precision = match self.precise {
            Precise::AsTyped => self.precision,
            Precise::Possible => 0,
            Precise::Needed => 1,
        };
        match error.raw_os_error()? {
            libc::EOPNOTSUPP | libc::EINVAL if self.precision > least_precision => {
                Some(Self { precision: self.precision - 1, ..self.clone() })
            }
            libc::EOPNOTSUPP if !self.excludes_guests => Some(Self { excludes_guests: true, ..self.clone() }),
            _ => None,
        }
    }

    /// Fails only if no CPU has the event, or for a cause that all would share.
    pub fn negotiate(
        &self,
        cpus: &[Cpu],
        online: &[Cpu],
        open: impl Fn(&Self, Cpu) -> io::Result<()>,
    ) -> io::Result<Accepted> {
        let (mut accepted, mut refusal) = (Accepted { spec: self.clone(), cpus: Vec::new() }, None);
        for cpus in self.by_pmu(cpus) {
            let (mut form, cpu) = (accepted.spec.clone(), first_online(&cpus, online));
            let outcome = loop {
                let Err(error) = open(&form, cpu) else { break Ok(()) };
                let Some(next) = form.after(&error) else { break Err(error) };
                form = next;
            };
            match outcome {
                Ok(()) => accepted = Accepted { spec: form, cpus: [accepted.cpus, cpus].concat() },
                Err(error) if super::is_absent(&error) || error.raw_os_error() == Some(libc::EINVAL) => {
                    refusal = refusal.or(Some(error))
                }
                Err(error) => return Err(error),
            }
        }
        accepted.cpus.sort();
        if accepted.cpus.is_empty() {
            Err(refusal.unwrap_or(rustix::io::Errno::NOENT.into()))
        } else {
            Ok(accepted)
        }
    }
}
