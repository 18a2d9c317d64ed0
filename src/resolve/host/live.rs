//! This machine, while it is being sampled.

use super::{Candidate, HostAccess, Inspection, OwnRoot};
use crate::image::{
    self, Binary, Contents, Elf, JitFile, Kallsyms, KernelModule, Root, Symbol, open_regular,
};
use crate::model::*;
use crate::procfs;
use std::fs::{self, File};
use std::os::unix::{ffi::OsStrExt, fs::MetadataExt};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

/// Files are stamped by a clock that lags by up to a tick.
const FILE_CLOCK_LAG: Duration = Duration::from_millis(20);

pub struct LiveHost {
    /// Time zero.
    origin: Instant,
    /// The process that we launched.
    command: Option<Pid>,
    own_root: OwnRoot,
    kallsyms: Arc<Kallsyms>,
    /// Btrfs and overlays give `stat` another device than mappings. These pairs were seen to match.
    device_aliases: HashSet<(u64, u64)>,
}

/// How a file was reached, which decides how much remains to be checked.
#[derive(Clone, Copy, PartialEq)]
enum Route {
    /// A link to an inode that the process holds.
    Held,
    TheirPath,
    OurPath,
}

impl LiveHost {
    pub fn new(origin: Instant) -> Self {
        Self {
            origin,
            command: None,
            own_root: OwnRoot::default(),
            kallsyms: Kallsyms::running(),
            device_aliases: HashSet::default(),
        }
    }

    pub fn with_command(self, command: Option<Pid>) -> Self {
        Self { command, ..self }
    }

    fn wall_clock(&self, time: Time) -> SystemTime {
        SystemTime::now() - self.origin.elapsed() + time.since(Time(0))
    }

    /// Inode numbers are reused and files are overwritten, so the file must also be no newer
    /// than the mapping.
    fn may_be(&mut self, file: &File, route: Route, mapping: &Mapping, seen: Time) -> Option<()> {
        let FileId::Inode { device, inode, .. } = mapping.file else {
            return matches!(mapping.file, FileId::BuildId(_)).then_some(());
        };
        let metadata = file.metadata().ok().filter(|metadata| metadata.ino() == inode)?;
        let changed = image::changed(&metadata)?;
        // Deleting a file changes its ctime, but an inode that is held cannot have been reused.
        let written = if route == Route::Held { changed.min(metadata.modified().ok()?) } else { changed };
        // A time in the future comes from another machine's clock, and says nothing.
        (written <= self.wall_clock(seen) || written > SystemTime::now()).then_some(())?;
        let devices = (device, metadata.dev());
        if route != Route::OurPath && devices.0 != devices.1 {
            self.device_aliases.insert(devices);
        }
        (devices.0 == devices.1 || self.device_aliases.contains(&devices)).then_some(())
    }
}

/// A process's root, unless it is in our mount namespace and has ours.
fn foreign_root(directory: &Path) -> Option<Root> {
    let identity = |path: &Path| fs::metadata(path).ok().map(|metadata| (metadata.dev(), metadata.ino()));
    let same = |entry| identity(&directory.join(entry)) == identity(&Path::new("/proc/self").join(entry));
    if same("ns/mnt") && same("root") { None } else { Root::open(&directory.join("root")).ok() }
}

impl HostAccess for LiveHost {
    fn offer_files(
        &mut self,
        task: Task,
        mapping: &Mapping,
        seen: Time,
        accept: &mut dyn FnMut(Candidate) -> bool,
    ) {
        let directory = procfs::directory(task);
        let root = directory.join("root");
        // Seen from outside, the path of a chrooted process's file includes its root.
        let inside = || {
            fs::read_link(&root)
                .ok()
                .and_then(|root| mapping.path.strip_prefix(root).ok())
                .unwrap_or(&mapping.path)
        };
        let routes: [(Route, &dyn Fn() -> std::io::Result<File>); 4] = [
            (Route::Held, &|| {
                open_regular(&directory.join(format!("map_files/{:x}-{:x}", mapping.start, mapping.end)))
            }),
            (Route::TheirPath, &|| Root::open(&root)?.file(inside())),
            (Route::Held, &|| open_regular(&directory.join("exe"))),
            (Route::OurPath, &|| open_regular(&mapping.path)),
        ];
        for (route, open) in routes {
            if let Ok(file) = open()
                && self.may_be(&file, route, mapping, seen).is_some()
                && accept(Candidate { file, root: foreign_root(&directory) })
            {
                return;
            }
        }
    }

    fn vdso(&mut self, task: Task, mapping: &Mapping) -> Option<Binary> {
        const MAX_BYTES: u64 = 64 << 10;
        if !mapping.start.fits_32_bits() {
            return Binary::vdso();
        }
        // A 32-bit process has another one than ours.
        let mut bytes = vec![0; mapping.end.bytes_from(mapping.start).min(MAX_BYTES) as usize];
        procfs::read_memory(task.tid, &[(mapping.start.0, bytes.len())], &mut bytes).ok()?;
        let elf = Elf::parse(Contents::Memory(bytes)).filter(|elf| !elf.is_64)?;
        Some(Binary::of_elf(elf, Mode::User, &mapping.path, None))
    }

    fn kernel_binary(&mut self, mapping: &Mapping) -> Binary {
        let name = Text::new(mapping.path.as_os_str().as_bytes());
        let image = Image {
            identity: mapping.start.0,
            ..Image::named(ImageKind::Native, Mode::Kernel, format!("[{name}]"))
        };
        Binary::of_kallsyms(image, self.kallsyms.clone(), Some((name, mapping.start)))
    }

    fn whole_kernel(&mut self) -> Option<Binary> {
        let image = Image {
            build_id: image::kernel_build_id(),
            ..Image::named(ImageKind::Native, Mode::Kernel, Image::KERNEL)
        };
        Some(Binary::of_kallsyms(image, self.kallsyms.clone(), None))
    }

    fn kernel_modules(&mut self) -> Vec<KernelModule> {
        image::kernel_modules()
    }

    fn running_kallsyms(&self) -> Option<Arc<Kallsyms>> {
        Some(self.kallsyms.clone())
    }

    fn bpf_program_ids(&mut self, after: u32) -> Vec<u32> {
        image::bpf_program_ids(after)
    }

    fn bpf_program(&mut self, id: u32) -> Option<(Duration, Vec<Symbol>)> {
        image::bpf_program(id)
    }

    fn snapshot(&mut self, pid: Pid) -> Option<Snapshot> {
        procfs::snapshot(pid)
    }

    fn is_running(&mut self, pid: Pid) -> bool {
        procfs::is_running(pid)
    }

    fn cgroup(&mut self, pid: Pid) -> Option<Text> {
        procfs::cgroup(pid)
    }

    fn cmdline(&mut self, pid: Pid) -> Option<Text> {
        procfs::cmdline(pid)
    }

    fn inspect(&mut self, pid: Pid, with_cmdline: bool, with_parent: bool) -> Option<Inspection> {
        let resident_bytes = procfs::resident_bytes(pid);
        let cmdline = resident_bytes.filter(|_| with_cmdline).and_then(|_| procfs::cmdline(pid));
        let parent = with_parent.then(|| procfs::parent(pid)).flatten();
        let parent = parent.and_then(|pid| Some((pid, procfs::thread_name(pid.main_thread())?)));
        (resident_bytes.is_some() || parent.is_some()).then(|| Inspection {
            time: self.origin.elapsed().into(),
            details: Details { parent, cmdline },
            resident_bytes,
        })
    }

    fn first_cgroup(&mut self, pid: Pid) -> Option<Text> {
        (self.command == Some(pid)).then(|| procfs::cgroup(procfs::own_pid()))?
    }

    fn time_of(&self, moment: SystemTime) -> Option<Time> {
        Some(self.origin.elapsed().saturating_sub(moment.elapsed().unwrap_or_default()).into())
    }

    fn jit_dump(&mut self, task: Task, mapping: &Mapping, _: bool) -> Option<File> {
        let mut found = None;
        self.offer_files(task, mapping, Time(u64::MAX), &mut |candidate| {
            found = Some(candidate.file);
            true
        });
        found
    }

    fn monotonic_origin(&self) -> Option<Nanos> {
        // Being preempted between the two readings makes the result too early.
        let read = || {
            let now =
                Duration::try_from(rustix::time::clock_gettime(rustix::time::ClockId::Monotonic)).ok()?;
            Some(Nanos(now.checked_sub(self.origin.elapsed())?.as_nanos() as u64))
        };
        read().max(read())
    }

    fn memory(&self, task: Task, start: Address, size: usize) -> Option<Vec<u8>> {
        let mut bytes = vec![0; size];
        let read =
            [task.tid, task.pid.main_thread()].into_iter().find_map(|tid| {
                match procfs::read_memory(tid, &[(start.0, size)], &mut bytes) {
                    Err(error) => (error.raw_os_error() == Some(libc::EFAULT)).then_some(0),
                    Ok(read) => Some(read),
                }
            })?;
        bytes.truncate(read);
        Some(bytes)
    }

    fn jit_file(&mut self, task: Task, parent: Option<Pid>, started: Option<Time>) -> Option<JitFile> {
        let started = match started {
            Some(time) => self.wall_clock(time),
            None => SystemTime::now() - procfs::age(task.pid)?,
        };
        // A short process is gone by now. It had the root and the user of its parent, or most likely ours.
        let relatives = parent.into_iter().chain([procfs::own_pid()]);
        let mut tasks = [task].into_iter().chain(relatives.map(|pid| Task { pid, tid: pid.main_thread() }));
        // Each may end while it is being asked, so its root is looked for last.
        let (root, inner_pid, owner) = tasks.find_map(|model| {
            let directory = procfs::directory(model);
            let (root, own_pid) = (foreign_root(&directory), procfs::inner_pid(model.pid)?);
            let owner = procfs::effective_uid(task.tid).or_else(|| procfs::effective_uid(model.tid))?;
            fs::metadata(directory.join("root")).ok()?;
            // In another pid namespace, nothing says which pid it had.
            let inner_pid = procfs::inner_pid(task.pid).or((model == task).then_some(own_pid));
            Some((root, inner_pid.or((own_pid == model.pid).then_some(task.pid)), owner))
        })?;
        let (root, inner_pid) = (root.or_else(|| self.own_root.get())?, inner_pid?);
        Some(JitFile::new(root, inner_pid, Some(owner), started - FILE_CLOCK_LAG))
    }
}
