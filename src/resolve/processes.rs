//! The processes and threads that exist at each moment of the recording.

use super::space::{LocationCache, Region, Space};
use super::{
    Shared,
    cgroup::Cgroup,
    host::IDLE,
    host::hwpmc_mappings::Starts,
    inspector::Inspected,
    jit::{Jit, SharedMap},
    jit_dump::Dumps,
    library::without_deleted_mark,
    module::Module,
    remapped::Remapped,
    runtimes::Runtimes,
    stack::{MAX_MERGED_FRAMES, PreviousStack, PreviousUnwind, UnchangedFrames, WalkedStack},
};
use crate::image::JitDump;
use crate::model::*;
use std::{collections::VecDeque, rc::Rc, time::Duration};

/// A task is still sampled on its way out, after the record of its exit.
const EXIT_GRACE: Duration = Duration::from_secs(1);
const JIT_POLL_INTERVAL: Duration = Duration::from_millis(90);

pub struct LiveThread {
    name: Text,
    alive: bool,
    /// Unique in the recording.
    pub serial: u64,
    id: PerSegment<Option<ThreadId>>,
    pub previous_unwind: PreviousUnwind,
    pub unchanged_frames: UnchangedFrames,
    pub previous_stack: PerSegment<PreviousStack>,
}

pub struct LiveProcess {
    pub lifetime: Lifetime,
    pid: Pid,
    name: Text,
    parent: Option<Pid>,
    cgroup: Cgroup,
    inspected: Inspected,
    /// Absent if it was running when we came.
    started: Option<Time>,
    threads: HashMap<Tid, LiveThread>,
    threads_made: u64,
    alive_threads: usize,
    ended: bool,
    /// Whether records of its mappings may be missing.
    stale: bool,
    /// From an exec until the new program runs, the user registers are still the old one's.
    pub has_run: bool,
    pub space: Space,
    pub runtimes: Runtimes,
    starts: Starts,
    jit: Option<Jit>,
    inherited_jit: Option<SharedMap>,
    inherited_dumps: Option<Box<Dumps>>,
    /// The mappings of jitdumps that have yet to be opened.
    announced: Vec<Mapping>,
    /// Whether the cache has locations in files that a JIT may yet claim.
    has_unclaimed: bool,
    remapped: Remapped,
    pub cache: LocationCache,
}

impl LiveProcess {
    fn is_measured(&self, shared: &Shared) -> bool {
        shared.cgroups.admits(self.cgroup.path.as_deref())
    }

    fn emit(&self, kind: ChangeKind, shared: &mut Shared) {
        if !self.is_measured(shared) {
            return;
        }
        shared.out.fact(Fact::Change(
            Change { time: shared.now, lifetime: self.lifetime, pid: self.pid, kind }.into(),
        ));
    }

    pub fn thread(&mut self, tid: Tid) -> &mut LiveThread {
        self.threads.entry(tid).or_insert_with(|| {
            self.threads_made += 1;
            let serial = self.lifetime.0 << 32 | self.threads_made;
            // A sample in the midst of a switch can have one task's pid and the idle task's tid.
            let name = if tid == Tid(0) && self.pid != Pid(0) { IDLE.into() } else { self.name.clone() };
            LiveThread {
                name,
                alive: false,
                serial,
                id: PerSegment::default(),
                previous_unwind: PreviousUnwind::default(),
                unchanged_frames: UnchangedFrames::default(),
                previous_stack: PerSegment::default(),
            }
        })
    }

    fn start_thread(&mut self, tid: Tid, name: Text) {
        let was_alive = self.threads.remove(&tid).is_some_and(|old| old.alive);
        self.alive_threads += usize::from(!was_alive);
        let thread = self.thread(tid);
        (thread.name, thread.alive) = (name, true);
    }

    fn refresh_cgroup(&mut self, shared: &mut Shared) {
        if self.cgroup.refresh(self.pid, shared) {
            self.threads.values_mut().for_each(|thread| thread.id.clear());
        }
    }

    pub fn thread_id(&mut self, tid: Tid, shared: &mut Shared) -> ThreadId {
        if self.cgroup.is_due(shared.now) {
            self.refresh_cgroup(shared);
        }
        self.inspected.note_sample(self.pid, self.lifetime, shared);
        if let Some(id) = *self.thread(tid).id.get(&shared.out) {
            return id;
        }
        let Self { lifetime, pid, .. } = *self;
        let cgroup = self.cgroup.path.clone();
        let process = shared.out.process(&Process { lifetime, pid, name: self.name.clone(), cgroup });
        let thread = self.thread(tid);
        let id = shared.out.thread(&Thread { process, tid, name: thread.name.clone() });
        *thread.id.get(&shared.out).insert(id)
    }

    pub fn locate(
        &mut self,
        site: Site<Address>,
        is_replaced: bool,
        task: Task,
        shared: &mut Shared,
    ) -> LocationId {
        if let Some(&location) = self.cache.locations.get(&shared.out).get(&(site, is_replaced)) {
            return location;
        }
        if self.remapped.check(site.instruction(), &mut self.space, task, shared) {
            self.cache.forget();
        }
        let Some(region) = self.space.find(site.instruction()).cloned() else {
            return super::stack::unknown(site, Mode::User, &mut shared.out);
        };
        let module = region.module(task, shared);
        let Some(module) = module.filter(|module| !self.is_claimed(&region, module, site, task, shared))
        else {
            let is_in_file = region.is_of_file() && !self.remapped.is_assumed(&region);
            let file = is_in_file.then(|| Text::of_path(region.path()));
            return self.jit(task, shared).locate_in(file, site, is_replaced, shared);
        };
        shared.emit_binary_notice(module);
        let location = region.locate(module, self.lifetime, (site, is_replaced), &mut self.cache, shared);
        self.cache.locations.get(&shared.out).insert((site, is_replaced), location);
        location
    }

    /// Whether a JIT's names count at a site in a file's region: where no binary is known to be.
    fn is_claimed(
        &mut self,
        region: &Region,
        module: &Module,
        site: Site<Address>,
        task: Task,
        shared: &mut Shared,
    ) -> bool {
        if self.remapped.is_assumed(region) {
            self.has_unclaimed = true;
            return self.jit(task, shared).covers(site);
        } else if module.binary.elf().is_some() || !region.may_be_generated() {
            return false;
        }
        self.has_unclaimed = true;
        let jit = self.jit(task, shared);
        if !jit.lists_code_in(region) {
            // Its entry may come late, and only a JIT's location can take a name then.
            return jit.is_described() && !shared.host.has_ended();
        }
        // Stacks go on through it from now on.
        region.set_generated();
        self.cache.forget();
        true
    }

    /// Adds the frames of the process's runtimes to a stack that has just been unwound.
    pub fn merge_runtime_frames(&mut self, stack: &mut WalkedStack, dump: &StackDump, out: &mut Emitter) {
        let is_listed = |site| self.jit.as_ref().is_some_and(|jit| jit.covers(site));
        stack.merged =
            self.runtimes.merge((&stack.user, stack.cut.is_some()), dump.captured.as_ref(), is_listed, out);
        stack.cut = stack.cut.or((stack.merged.len() > MAX_MERGED_FRAMES).then_some(Cut::TooDeep));
        stack.merged.truncate(MAX_MERGED_FRAMES);
    }

    fn jit(&mut self, task: Task, shared: &mut Shared) -> &mut Jit {
        self.jit.get_or_insert_with(|| {
            let image =
                Image { identity: self.lifetime.0, ..Image::named(ImageKind::Jit, Mode::User, "[jit]") };
            let mut jit = Jit::new(
                image,
                shared.host.jit_file(task, self.parent, self.started),
                self.inherited_jit.take(),
            );
            jit.dumps = self.inherited_dumps.take();
            jit.advance(shared);
            jit
        })
    }

    /// Caches empty themselves only when they are used, and a process may sleep for good.
    fn drop_expired_caches(&mut self, out: &Emitter) {
        self.cache.locations.get(out);
        for thread in self.threads.values_mut() {
            thread.previous_stack.get(out);
            (thread.previous_unwind, thread.unchanged_frames) = Default::default();
        }
    }

    fn advance_jit(&mut self, shared: &mut Shared) {
        let has_changed = self.jit.as_mut().is_some_and(|jit| jit.advance(shared));
        self.cache.changes = self.cache.changes.wrapping_add(has_changed.into());
        if has_changed && std::mem::take(&mut self.has_unclaimed) {
            self.cache.locations.clear();
        }
    }

    fn open_dumps(&mut self, task: Task, shared: &mut Shared) {
        for mapping in std::mem::take(&mut self.announced) {
            if let Some(file) = shared.host.jit_dump(task, &mapping, shared.monotonic_origin.is_some()) {
                let started = self.started;
                self.jit(task, shared)
                    .dumps
                    .get_or_insert_with(|| Dumps::new(task, started).into())
                    .add(file);
                self.cache.forget();
            }
        }
    }

    fn add_mapping(&mut self, mapping: Mapping, shared: &mut Shared) -> Region {
        let Mapping { start, end, offset, .. } = mapping;
        self.emit(ChangeKind::Mapped { start, end, offset, path: Text::of_path(&mapping.path) }, shared);
        if JitDump::is_named_so(without_deleted_mark(&mapping.path)) {
            self.announced.push(mapping.clone());
        }
        let region = Region::new(mapping, shared.now);
        self.remapped.note(&region, &self.space);
        self.space.insert(region.clone());
        self.cache.forget();
        region
    }
}

#[derive(Default)]
pub struct ProcessTable {
    by_pid: HashMap<Pid, LiveProcess>,
    lifetimes: u64,
    exited: VecDeque<(Time, Task)>,
    pub keeps_exited: bool,
    has_dropped_caches: PerSegment<bool>,
    jit_polled_at: Time,
    /// Those of processes that are gone, while their maps or dumps are still being read.
    retired_jits: Vec<Jit>,
}

impl ProcessTable {
    /// Starts a lifetime under a pid, in place of the one that had it.
    fn begin(
        &mut self,
        pid: Pid,
        name: Text,
        started: Option<Time>,
        shared: &mut Shared,
    ) -> &mut LiveProcess {
        self.remove(pid, shared);
        self.lifetimes += 1;
        self.by_pid.entry(pid).or_insert(LiveProcess {
            lifetime: Lifetime(self.lifetimes),
            pid,
            name,
            parent: None,
            cgroup: Cgroup::inherited(shared.host.first_cgroup(pid)),
            inspected: Inspected::default(),
            started,
            threads: HashMap::default(),
            threads_made: 0,
            alive_threads: 0,
            ended: false,
            stale: false,
            has_run: true,
            space: Space::default(),
            runtimes: Runtimes::default(),
            starts: Starts::default(),
            jit: None,
            inherited_jit: None,
            inherited_dumps: None,
            announced: Vec::new(),
            has_unclaimed: false,
            remapped: Remapped::default(),
            cache: LocationCache::default(),
        })
    }

    fn remove(&mut self, pid: Pid, shared: &mut Shared) {
        if let Some(jit) = self.by_pid.remove(&pid).and_then(|process| process.jit) {
            self.retire(jit, true, shared);
        }
    }

    fn retire(&mut self, mut jit: Jit, is_gone: bool, shared: &mut Shared) {
        jit.poll(shared);
        if !jit.conclude(is_gone, shared) {
            self.retired_jits.push(jit);
        }
    }

    /// The process with a pid. One that we have not heard of has yet to be looked up.
    fn get(&mut self, pid: Pid, shared: &mut Shared) -> &mut LiveProcess {
        if !self.by_pid.contains_key(&pid) {
            let name = if pid == Pid(0) { shared.host.name_of_pid_0() } else { Image::UNKNOWN };
            self.begin(pid, name.into(), None, shared).stale = pid.0 > 0;
        }
        self.by_pid.get_mut(&pid).expect("just made")
    }

    pub fn sampled(&mut self, task: Task, shared: &mut Shared) -> &mut LiveProcess {
        if std::mem::take(&mut self.get(task.pid, shared).stale)
            && let Some(snapshot) = shared.host.snapshot(task.pid)
        {
            // The lost records may have been of an exec of the same program.
            let known = self.get(task.pid, shared).inspected.details.cmdline.as_ref();
            if known.is_some_and(|known| shared.host.cmdline(task.pid).is_some_and(|now| now != *known)) {
                self.remove(task.pid, shared);
            }
            self.found(snapshot, shared);
        }
        let process = self.get(task.pid, shared);
        process.open_dumps(task, shared);
        process.advance_jit(shared);
        if process.remapped.advance(&mut process.space, task, shared) {
            process.cache.forget();
        }
        process
    }

    /// Whether a process is outside the cgroups that are measured.
    pub fn is_left_out(&mut self, pid: Pid, shared: &mut Shared) -> bool {
        if shared.cgroups.is_empty() {
            return false;
        }
        let process = self.get(pid, shared);
        if process.cgroup.is_due(shared.now) {
            process.refresh_cgroup(shared);
        }
        !process.is_measured(shared)
    }

    fn in_lifetime(&mut self, pid: Pid, lifetime: Lifetime) -> Option<&mut LiveProcess> {
        self.by_pid.get_mut(&pid).filter(|process| process.lifetime == lifetime)
    }

    /// Takes in the readings of `/proc` that all earlier records have left standing.
    pub fn confirm_readings(&mut self, shared: &mut Shared) {
        while let Some((pid, lifetime, reading)) =
            shared.inspector.as_mut().and_then(|inspector| inspector.take_reached(shared.now))
        {
            let Some(process) = self.in_lifetime(pid, lifetime) else { continue };
            let mut heirs = std::mem::take(&mut process.inspected.heirs);
            if process.ended || process.stale {
                continue;
            }
            let cmdline = reading.details.cmdline.clone();
            process.inspected.confirm(lifetime, reading, &mut shared.out);
            while let Some((pid, lifetime)) = heirs.pop() {
                let heir = self.in_lifetime(pid, lifetime).map(|heir| &mut heir.inspected);
                if let Some(heir) = heir.filter(|heir| heir.details.cmdline.is_none()) {
                    heir.set_cmdline(lifetime, cmdline.clone(), &mut shared.out);
                    heirs.append(&mut heir.heirs);
                }
            }
        }
    }

    /// After lost records, an old mapping could name another program's code.
    pub fn distrust(&mut self, shared: &mut Shared) {
        shared.inspector.iter_mut().for_each(|inspector| inspector.distrust());
        for process in self.by_pid.values_mut().filter(|process| process.pid.0 > 0) {
            process.stale = true;
            (process.space, process.remapped) = Default::default();
            process.cache.forget();
            if !process.ended && !shared.host.is_running(process.pid) {
                process.ended = true;
                self.exited
                    .push_back((shared.now, Task { pid: process.pid, tid: process.pid.main_thread() }));
            }
        }
    }

    pub fn found(&mut self, snapshot: Snapshot, shared: &mut Shared) {
        let Snapshot { pid, name, threads, mappings, neighbours } = snapshot;
        let process = match self.by_pid.get_mut(&pid) {
            Some(known) if known.name == name => known,
            _ => self.begin(pid, name.clone(), None, shared),
        };
        (process.stale, process.space, process.alive_threads) = (false, Space::default(), 0);
        process.remapped = Remapped::with_neighbours(neighbours, shared.now);
        process.threads.clear();
        if !shared.cgroups.is_empty() {
            process.refresh_cgroup(shared);
        }
        process.emit(ChangeKind::Found { name }, shared);
        for (tid, name) in threads {
            process.start_thread(tid, name.clone());
            process.emit(ChangeKind::ThreadStarted { tid, name }, shared);
        }
        // Their files are opened at the first sample: most processes never have one.
        for mapping in mappings {
            process.add_mapping(mapping, shared);
        }
    }

    pub fn fork(&mut self, child: Task, parent: Task, shared: &mut Shared) {
        let process = self.get(parent.pid, shared);
        let name = process.thread(parent.tid).name.clone();
        if child.pid == parent.pid {
            process.start_thread(child.tid, name.clone());
            return process.emit(ChangeKind::ThreadStarted { tid: child.tid, name }, shared);
        }
        process.refresh_cgroup(shared);
        let cgroup = Cgroup::inherited(process.cgroup.path.clone());
        process.inspected.note_activity(parent.pid, process.lifetime, shared);
        let cmdline = process.inspected.details.cmdline.clone().filter(|_| !process.stale);
        let details = Details { parent: Some((parent.pid, process.name.clone())), cmdline };
        process.open_dumps(parent, shared);
        process.advance_jit(shared);
        let dumps =
            process.jit.as_ref().and_then(|jit| jit.dumps.as_ref()).or(process.inherited_dumps.as_ref());
        let (dumps, remapped) =
            (dumps.map(|dumps| dumps.forked(child, shared.now).into()), process.remapped.clone());
        let jit = process.jit.as_ref().map(|jit| jit.map.clone()).or(process.inherited_jit.clone());
        let inherited = (process.space.clone(), process.starts.clone(), process.stale, jit);
        let process = self.begin(child.pid, name.clone(), Some(shared.now), shared);
        (process.space, process.starts, process.stale, process.inherited_jit) = inherited;
        (process.inherited_dumps, process.remapped) = (dumps, remapped);
        (process.parent, process.cgroup) = (Some(parent.pid), cgroup);
        process.refresh_cgroup(shared);
        process.start_thread(child.tid, name);
        process.emit(ChangeKind::Forked { parent: parent.pid }, shared);
        process.inspected = Inspected::new(details);
        let heir = (child.pid, process.lifetime);
        self.get(parent.pid, shared).inspected.note_fork(heir, shared.now);
    }

    pub fn exec(&mut self, task: Task, name: Text, shared: &mut Shared) {
        let previous = self.by_pid.get(&task.pid).map(|process| process.lifetime);
        let kept = self.by_pid.get_mut(&task.pid).map(|process| {
            (process.parent, std::mem::take(&mut process.cgroup), process.inspected.details.parent.take())
        });
        let process = self.begin(task.pid, name.clone(), Some(shared.now), shared);
        if let Some(kept) = kept {
            (process.parent, process.cgroup, process.inspected.details.parent) = kept;
        }
        // A service or a container is moved to its cgroup just before this.
        process.refresh_cgroup(shared);
        if process.is_measured(shared) {
            process.inspected.read(task.pid, process.lifetime, shared);
        }
        process.has_run = false;
        process.start_thread(task.tid, name.clone());
        process.emit(ChangeKind::Executed { name, previous }, shared);
    }

    pub fn rename(&mut self, task: Task, name: Text, shared: &mut Shared) {
        let is_unheard_of = !self.by_pid.contains_key(&task.pid);
        let process = self.get(task.pid, shared);
        // On FreeBSD no thread stands for its process.
        if task.tid == task.pid.main_thread() || task.tid == Tid::UNKNOWN {
            process.name = name.clone();
            if is_unheard_of {
                process.emit(ChangeKind::Found { name: name.clone() }, shared);
            }
        }
        let is_new = !process.thread(task.tid).alive && !process.ended;
        if is_new {
            process.start_thread(task.tid, name.clone());
        }
        let thread = process.thread(task.tid);
        (thread.name, thread.id) = (name.clone(), PerSegment::default());
        match task.tid {
            Tid::UNKNOWN => {}
            tid if is_new => process.emit(ChangeKind::ThreadStarted { tid, name }, shared),
            tid => process.emit(ChangeKind::ThreadRenamed { tid, name }, shared),
        }
    }

    pub fn exit(&mut self, task: Task, shared: &mut Shared) {
        let Some(process) = self.by_pid.get_mut(&task.pid).filter(|process| !process.ended) else { return };
        self.exited.push_back((shared.now, task));
        if std::mem::take(&mut process.thread(task.tid).alive) {
            process.alive_threads -= 1;
            if task.tid != Tid::UNKNOWN {
                process.emit(ChangeKind::ThreadExited { tid: task.tid }, shared);
            }
        }
        if process.alive_threads == 0 {
            process.ended = true;
            process.emit(ChangeKind::Exited, shared);
        }
    }

    pub fn map(&mut self, task: Task, mapping: Mapping, shared: &mut Shared) {
        let process = self.get(task.pid, shared);
        let region = process.add_mapping(mapping, shared);
        process.open_dumps(task, shared);
        let is_no_binary = |module: &Rc<Module>| module.binary.elf().is_none() && region.may_be_generated();
        if shared.host.files_may_vanish() && region.module(task, shared).is_none_or(is_no_binary) {
            process.jit(task, shared);
        }
    }

    pub fn load(&mut self, pid: Pid, load: &Load, shared: &mut Shared) {
        let process = self.get(pid, shared);
        for mut mapping in shared.host.place(load, Mode::User) {
            let reach = process.starts.admit(&mut mapping);
            process.space.remove(mapping.start, reach);
            process.add_mapping(mapping, shared);
        }
    }

    pub fn unmap(&mut self, pid: Pid, start: Address, end: Address, shared: &mut Shared) {
        let process = self.get(pid, shared);
        process.emit(ChangeKind::Unmapped { start, end }, shared);
        process.space.remove(start, end.max(start));
        process.starts.remove(start, end);
        process.cache.forget();
    }

    /// Reads on in JIT maps and in `/proc`, and forgets the tasks that are long gone.
    pub fn tidy(&mut self, shared: &mut Shared) {
        if !std::mem::replace(self.has_dropped_caches.get(&shared.out), true) {
            self.by_pid.values_mut().for_each(|process| process.drop_expired_caches(&shared.out));
        }
        if shared.now.since(self.jit_polled_at) >= JIT_POLL_INTERVAL && !shared.host.has_ended() {
            self.jit_polled_at = shared.now;
            self.by_pid.values_mut().for_each(|process| process.advance_jit(shared));
            self.retired_jits.retain_mut(|jit| !jit.conclude(true, shared));
        }
        if shared.inspector.as_mut().is_some_and(|inspector| inspector.starts_round(shared.now)) {
            for process in self.by_pid.values_mut().filter(|process| !process.ended) {
                if std::mem::take(&mut process.inspected.is_active) {
                    process.inspected.read(process.pid, process.lifetime, shared);
                }
            }
        }
        while let Some((_, task)) =
            self.exited.pop_front_if(|(time, _)| !self.keeps_exited && shared.now.since(*time) >= EXIT_GRACE)
        {
            let Some(process) = self.by_pid.get_mut(&task.pid) else { continue };
            if !process.thread(task.tid).alive {
                process.threads.remove(&task.tid);
            }
            let is_last_exit = || !self.exited.iter().any(|(_, later)| later.pid == task.pid);
            if process.ended && (process.threads.keys().all(|&tid| tid == Tid::UNKNOWN) || is_last_exit()) {
                self.remove(task.pid, shared);
            }
        }
    }

    /// Waits for the JIT maps that are still being read.
    pub fn finish(&mut self, shared: &mut Shared) {
        let jits: Vec<_> = self
            .by_pid
            .values_mut()
            .filter_map(|process| Some((process.jit.take()?, process.ended)))
            .collect();
        jits.into_iter().for_each(|(jit, is_gone)| self.retire(jit, is_gone, shared));
        for mut jit in self.retired_jits.drain(..) {
            jit.map.wait();
            while !jit.conclude(false, shared) {}
        }
    }
}
