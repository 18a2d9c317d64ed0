//! Why a name or a caller is missing, and what would give it.

use super::{Label, percent};
use crate::model::*;

/// The samples whose stacks are cut, by reason.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Cuts([u64; Cut::ALL.len()]);

impl Cuts {
    pub(super) fn add(&mut self, cut: Option<Cut>, samples: u64) {
        if let Some(cut) = cut {
            self.0[cut as usize] += samples;
        }
    }

    pub fn samples(&self) -> u64 {
        self.0.iter().sum()
    }

    /// The most frequent first.
    fn ranked(&self) -> Vec<(Cut, u64)> {
        let mut ranked: Vec<_> =
            Cut::ALL.into_iter().zip(self.0).filter(|&(_, samples)| samples > 0).collect();
        ranked.sort_by_key(|&(_, samples)| std::cmp::Reverse(samples));
        ranked
    }

    pub fn notice(&self, host: &Host) -> Option<String> {
        Some(format!(
            "stacks under [cut] lack their outer callers: {}",
            why_cut(self.ranked().first()?.0, host)
        ))
    }
}

fn why_cut(cut: Cut, host: &Host) -> &'static str {
    let is_ours = host.recorder.starts_with("pmctop");
    match cut {
        Cut::Unrecorded => "the recording does not say why",
        Cut::SmallCopy if is_ours => {
            "the copy of the stack is too short; --stack-bytes 64K or --sampler bpf reaches further"
        }
        Cut::SmallCopy => {
            "the copy of the stack is too short; 'perf record --call-graph dwarf,65528' reaches further"
        }
        Cut::PastLargestCopy => {
            "the kernel copies no more than 64 KiB of a stack, and stops at an untouched page; recorded by pmctop as root, --sampler bpf reads it all"
        }
        Cut::Unread => "that part of the stack was not read, as it is very far up, or not in memory",
        Cut::OtherStack => {
            "the thread has moved to another stack, as coroutines and some signal handlers do, and nothing leads back"
        }
        Cut::NoRule => {
            "some code has no unwind tables, and does not show its frame; build it with -fasynchronous-unwind-tables"
        }
        Cut::NoBinary if is_ours => {
            "a binary could not be opened; run as root, and leave it in place while it runs"
        }
        Cut::NoBinary => {
            "a binary is missing or has changed; --sysroot DIR or DEBUGINFOD_URLS says where it is"
        }
        Cut::Loading => "an unwind table was still being loaded; later samples are whole",
        Cut::GeneratedCode => "code made at run time keeps no frame pointer; have its JIT keep one",
        Cut::BrokenChain if is_ours => "the chain of frame pointers ends early; --stacks auto needs none",
        Cut::BrokenChain => {
            "the recorded chain of callers ends early; 'perf record --call-graph dwarf' goes further"
        }
        Cut::WrongRule => {
            "unwind tables lead to no caller: the program has made this stack itself, as for a coroutine, or they are wrong"
        }
        Cut::NoVdso => "the recording lacks that kernel's vDSO; record with pmctop itself",
        Cut::TooDeep => "the stack has more frames than pmctop keeps",
        Cut::HiddenRegister => {
            "the kernel hides a blocked thread's frame pointer; as root, --sampler bpf sees it"
        }
    }
}

fn why_nameless(label: &Label, tables: &Tables, host: &Host) -> String {
    let name = &label.image;
    let image = tables.images.iter().map(|(_, image)| image).find(|image| label.is_of(image));
    let is_ours = host.recorder.starts_with("pmctop");
    match (label.kind, label.mode) {
        (ImageKind::Unknown, _) => "the address is in no known mapping: it is a virtual machine's, or of a process outside pmctop's pid namespace. Record on that machine, or in that namespace".into(),
        (ImageKind::Jit, Mode::User) => "the code was made at run time, and nothing lists it: have its JIT write /tmp/perf-PID.map or a jitdump file".into(),
        (ImageKind::Interpreted, _) => "the runtime's own record of this function could not be read in time: a longer run names it".into(),
        (_, Mode::Kernel) if tables.functions.iter().any(|(_, function)| label.is_of(&tables.images[function.image])) => {
            "the kernel made this code as it ran, such as a thunk or a filter, and lists no symbol for it".into()
        }
        (_, Mode::Kernel) if is_ours => "the kernel hides its symbols: run as root, or follow 'pmctop doctor'".into(),
        (_, Mode::Kernel) => "that kernel's symbols are not here: --kallsyms FILE gives them".into(),
        _ if &*label.path == Image::VDSO && image.is_some_and(|image| image.segments.is_empty()) => {
            "the recording lacks that kernel's vDSO: record with pmctop itself".into()
        }
        _ if &*label.path == Image::VDSO => "the kernel has symbols only for the exported functions of its vDSO".into(),
        _ if image.is_some_and(|image| image.segments.is_empty()) => match is_ours {
            true => format!("{name} is no ELF file, or could not be opened. If a JIT wrote it, have that write /tmp/perf-PID.map. Else run as root, and leave the file in place"),
            false => format!("{name} is missing or has changed: --sysroot DIR or DEBUGINFOD_URLS says where it is"),
        },
        _ => match image.and_then(|image| image.build_id.as_ref()) {
            Some(id) => format!("{name} has no symbol for this code: install its debug package, or set DEBUGINFOD_URLS to a server that has build id {id}. A miss is remembered for 10 minutes"),
            None => format!("{name} has no symbol for this code, and no build id to find one by: build it without stripping"),
        },
    }
}

/// A sentence for each reason, if the label is of nameless code or of cut stacks.
pub(super) fn explain(label: &Label, cuts: Cuts, tables: &Tables, host: &Host) -> Vec<String> {
    if label.is_cut() {
        let reason = |(cut, samples)| {
            format!("{:.0}% of these: {}", percent(samples, cuts.samples()), why_cut(cut, host))
        };
        return cuts.ranked().into_iter().take(3).map(reason).collect();
    }
    Vec::from_iter(label.is_nameless.then(|| why_nameless(label, tables, host)))
}
