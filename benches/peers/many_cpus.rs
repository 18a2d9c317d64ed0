//! The pipeline fed by 256 CPUs at the default total rate.
//!
//! Each CPU is a thread that replays real samples, stack copies included, as a sampler would send
//! them. From the merge to the drawn frame, all is pmctop's own code.

use crate::measure::{cpu_seconds, state, work};
use crate::support::{Scratch, raw_samples};
use crossbeam_channel::{Sender, bounded, never};
use pmctop::model::*;
use pmctop::pipeline::{self, Message, Resolving};
use pmctop::profile::{Profile, Retention};
use pmctop::resolve::{LiveHost, Resolver};
use pmctop::source::Source;
use pmctop::source::live::{Batch, Content, Item, Merger, SamplerChoice};
use pmctop::{failure::Result, query::Engine, ui};
use std::sync::Arc;
use std::time::{Duration, Instant};

const CPUS: u32 = 256;
const PERIOD: Duration = Duration::from_millis(8);
const LENGTH: Duration = Duration::from_secs(20);
/// A ring of 1 MiB holds so many, and wakes its sampler when it is a third full.
const RING_SAMPLES: u32 = 31;
const BATCHES_IN_FLIGHT: usize = 32;

fn nanos(time: Duration) -> Nanos {
    Time::from(time).into()
}

/// Copies the blocks that the BPF program would have sent, and shares the others with the last sample.
fn copy_changed(blocks: &mut [StackBlock], kept: &mut HashMap<u64, (usize, Arc<[u8]>)>) {
    for block in blocks {
        let original = block.bytes.as_ptr().addr();
        if kept.get(&block.address).is_none_or(|(known, _)| *known != original) {
            kept.insert(block.address, (original, block.bytes[..].into()));
        }
        block.bytes = kept[&block.address].1.clone();
    }
}

/// Returns how many samples the CPU took, whether or not they found the ring full.
fn sampler(cpu: u32, samples: &[RawSample], origin: Instant, batches: &Sender<Batch>) -> u32 {
    let time_of = |number: u32| PERIOD * number + PERIOD * (RING_SAMPLES / 3) * cpu / CPUS;
    let mut samples = samples.iter().cycle().skip((cpu * 37) as usize);
    let (mut taken, mut kept) = (0, HashMap::default());
    while time_of(taken) < LENGTH {
        std::thread::sleep(time_of(taken + RING_SAMPLES / 3).saturating_sub(origin.elapsed()));
        let due = (taken..).find(|&number| time_of(number) >= origin.elapsed()).unwrap();
        let item = |(number, sample): (u32, &RawSample)| {
            let mut sample = RawSample { cpu: Cpu(cpu as i32), ..sample.clone() };
            if let Some(dump) = &mut sample.dump {
                copy_changed(&mut dump.outer, &mut kept);
            }
            Item::new(nanos(time_of(number)), RawKind::Sample(sample))
        };
        let items = (taken..due.min(taken + RING_SAMPLES)).zip(&mut samples).map(item).collect();
        batches.send(Batch { items, drained_to: nanos(time_of(due - 1)) }).unwrap();

        taken = due;
    }
    taken
}

struct Simulated {
    /// The events, processes and mappings.
    prologue: Vec<Raw>,
    merger: Merger,
}

impl Source for Simulated {
    fn is_live(&self) -> bool {
        true
    }

    fn read(&mut self, out: &mut Vec<Raw>) -> Result<bool> {
        out.append(&mut self.prologue);
        self.merger.take(self.merger.awaited().recv().ok());
        while let Some(Item { nanos, content: Content::Record(kind, _) }) = self.merger.pop() {
            out.push(Raw { nanos, kind });
        }
        out.push(Raw { nanos: self.merger.safe().min(nanos(LENGTH)), kind: RawKind::Progress });
        Ok(self.merger.safe() < Nanos::MAX)
    }
}

/// Draws a frame for each interval, as top does, and returns the profile.
fn show(source: Simulated, recorded: Instant) -> Profile {
    let resolver = move || Resolver::new(Box::new(LiveHost::new(recorded)), false);
    let open = move || Ok(Box::new(Resolving::new(Box::new(source), resolver(), never())?) as _);
    let (interval, history) = (Duration::from_secs(1), Duration::from_secs(600));
    let mut profile = Profile::new(Retention { interval, history, budget_bytes: 256 << 20 });
    let mut screen = ui::State::new(ui::Settings::default(), ui::Run::Live, (120, 40).into());
    let mut engine = Engine::default();
    for message in pipeline::spawn(Box::new(open), Vec::new()).unwrap() {
        let Message::Delivery(delivery) = message else { break };
        let before = profile.open_interval();
        delivery.records.into_iter().for_each(|record| profile.absorb(record));
        if profile.open_interval() != before {
            screen.learn_events(profile.about());
            engine.refresh();
            let answer = engine.answer(&profile, None, &screen.query());
            // Most of the work is in stripped libraries, but libc and the interpreter have names.
            let summary = &answer.summary;
            assert!(summary.cut_percent() < 2.0 && summary.unresolved <= summary.cost.samples * 9 / 10);
            std::hint::black_box(ui::draw(&screen, &answer));
        }
    }
    profile
}

pub fn run() {
    simulate("bpf", SamplerChoice::Bpf);
    simulate("perf", SamplerChoice::Perf);
}

fn simulate(name: &str, choice: SamplerChoice) {
    let (raws, recorded) = raw_samples(Scratch::new().shell(&work(5.0)), choice, None);
    let (mut samples, mut prologue) = (Vec::new(), Vec::new());
    for Raw { nanos, kind } in raws {
        match kind {
            // By then the programs and their libraries are loaded.
            RawKind::Sample(sample) if nanos > Nanos::from_millis(500) => samples.push(sample),
            RawKind::Sample(_) | RawKind::Exit(_) | RawKind::Progress => {}
            kind => prologue.push(Raw { nanos: Nanos(0), kind }),
        }
    }
    let (samples, mut merger) = (Arc::new(samples), Merger::default());
    let (origin, used) = (Instant::now(), cpu_seconds(libc::RUSAGE_SELF));
    let start = |cpu| {
        let (samples, (sender, batches)) = (samples.clone(), bounded(BATCHES_IN_FLIGHT));
        merger.add(batches);
        std::thread::spawn(move || sampler(cpu, &samples, origin, &sender))
    };
    let samplers: Vec<_> = (0..CPUS).map(start).collect();
    let profile = show(Simulated { prologue, merger }, recorded);
    let cores = (cpu_seconds(libc::RUSAGE_SELF) - used) / origin.elapsed().as_secs_f64();
    let shown: u64 =
        profile.tally(&pmctop::profile::Span::Total).costs.iter().map(|(_, cost)| cost.samples).sum();
    state(&format!("{name}: 256 simulated CPUs, {shown} samples in 20 s: cores"), cores, Some(0.3));
    state(
        "  samples lost",
        samplers.into_iter().map(|sampler| f64::from(sampler.join().unwrap())).sum::<f64>() - shown as f64,
        Some(0.0),
    );
}
