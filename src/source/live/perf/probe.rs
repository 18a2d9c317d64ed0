//! Finds out what the kernel can do, by opening events and closing them again.

use crate::failure::{Result, Status};
use crate::model::{Cpu, Tid};
use crate::pmc::{Access, Reach, Spec, Sysfs};
use crate::source::live::plan::{Abilities, Features, GroupRefusal, TRIAL_PERIOD, Trials};
use crate::source::live::{request::Request, tasks::targets::thread_is_running};
use perf_event::{Builder, Counter, ReadFormat, SampleFlag};
use rustix::process::{Resource, getrlimit};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, Instant};

/// Its inode number, which the kernel fixes.
const FIRST_PID_NAMESPACE: u64 = 0xefff_fffc;

pub struct RunningKernel;

fn builder(spec: &Spec, reach: Reach, cpu: Cpu) -> io::Result<Builder<'static>> {
    let mut builder = spec.on(cpu)?;
    if reach == Reach::System {
        builder.any_pid();
    }
    Ok(builder)
}

/// Tries to open an event for sampling.
pub fn probe(spec: &Spec, reach: Reach, cpu: Cpu) -> io::Result<()> {
    RunningKernel.sample(spec, TRIAL_PERIOD, reach, cpu)
}

impl Trials for RunningKernel {
    fn sample(&self, spec: &Spec, period: u64, reach: Reach, cpu: Cpu) -> io::Result<()> {
        builder(spec, reach, cpu)?.sample_period(period).build().map(drop)
    }

    fn count(&self, group: &[&Spec], reach: Reach, cpu: Cpu) -> Result<(), GroupRefusal> {
        let leader =
            Spec::leader_of(group, cpu).map(|leader| builder(&leader, reach, cpu)?.build()).transpose();
        let mut opened =
            Vec::<Counter>::from_iter(leader.map_err(|error| GroupRefusal { accepted: 0, error })?);
        for (accepted, spec) in group.iter().enumerate() {
            // Arm's driver checks the size of a group only for members that are enabled, or will be.
            let counter = builder(spec, reach, cpu).and_then(|mut builder| match opened.first_mut() {
                Some(leader) => builder.enabled(true).build_with_group(leader),
                None => builder.enable_on_exec(true).build(),
            });
            opened.push(counter.map_err(|error| GroupRefusal { accepted, error })?);
        }
        Ok(())
    }
}

impl RunningKernel {
    pub fn abilities(&self, request: &Request) -> Result<Abilities> {
        let online = Sysfs::system()
            .online_cpus()
            .ok_or_else(|| Status::System.because("cannot list the CPUs: is /sys mounted?"))?;
        let present = Sysfs::system().present_cpus().filter(|all| online.iter().all(|cpu| all.contains(cpu)));
        let (access, cpu) = (Access::here(), online[0]);
        let sees_switches = |reach| self.count(&[&Spec::context_switches()], reach, cpu).is_ok();
        Ok(Abilities {
            present: present.unwrap_or_else(|| online.clone()),
            online,
            features: features(cpu, request),
            sees_switches: sees_switches(Reach::Own),
            sees_all_switches: sees_switches(Reach::System),
            sees_all_pids: std::fs::metadata("/proc/self/ns/pid")
                .is_ok_and(|it| it.ino() == FIRST_PID_NAMESPACE),
            has_bpf: false,
            traces_waits: false,
            max_open_files: getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX),
            max_locked_bytes: getrlimit(Resource::Memlock).current.filter(|_| !access.may_lock_memory),
            page_bytes: rustix::param::page_size(),
            access,
        })
    }
}

fn features(cpu: Cpu, request: &Request) -> Features {
    let has = |set: fn(&mut Builder)| {
        Spec::dummy().on(cpu).is_ok_and(|mut builder| {
            set(&mut builder);
            builder.build().is_ok()
        })
    };
    let inherits_reads = has(|builder| _ = builder.inherit(true).sample(SampleFlag::READ | SampleFlag::TID));
    Features {
        counts_lost: has(|builder| _ = builder.read_format(ReadFormat::LOST)),
        inherit_thread: has(|builder| _ = builder.inherit(true).inherit_thread(true)),
        inherits_reads,
        // Without inherited reads a counter would take samples too, which may not share a ring with exits.
        reports_exits: inherits_reads && request.splits_counts() && reports_exits(cpu).unwrap_or(false),
    }
}

/// Whether inherited counters report when their thread exits. On many kernels, 6.1 among them,
/// they are asked to in vain.
fn reports_exits(cpu: Cpu) -> io::Result<bool> {
    let mut builder = Spec::dummy().on(cpu)?;
    let _anchor = builder.build()?;
    let mut ring = builder.inherit(true).inherit_stat(true).enabled(true).build()?.sampled(1)?;
    let thread = std::thread::Builder::new().spawn(|| Tid(rustix::thread::gettid().as_raw_pid()))?;
    let tid = thread.join().expect("asking for an id does not panic");
    // It can be joined a moment before it has exited.
    let start = Instant::now();
    while thread_is_running(tid) && start.elapsed() < Duration::from_secs(1) {
        std::thread::sleep(Duration::from_micros(50));
    }
    Ok(ring.next_record().is_some())
}
