//! The machine of another tool's recording. It may be this one, but that has to be shown.

use super::{Candidate, HostAccess, IDLE, OwnRoot, hwpmc_mappings};
use crate::image::{self, Binary, Contents, Elf, JitFile, Kallsyms, Root, open_regular};
use crate::model::*;
use std::fs::File;
use std::os::unix::{ffi::OsStrExt, fs::MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

const UNDATED: &str = "the stream has neither a date nor build ids, so a binary that was overwritten since \
                       gives wrong names: 'perf record --buildid-mmap' prevents that";

/// Whether the recording was made on this host, under the kernel that runs now.
#[derive(Clone, Copy, Default, PartialEq)]
enum Made {
    Here,
    #[default]
    Away,
    /// A killed perf never gets to say.
    Unknown,
}

#[derive(Default)]
pub struct RecordedHost {
    sysroot: Option<Root>,
    own_root: OwnRoot,
    given_kallsyms: Option<PathBuf>,
    /// Where a BSD kernel and its modules are: under the sysroot, or as it stands.
    kernel_dir: Option<PathBuf>,
    /// When the recording was last written to, unless it is a stream.
    ended: Option<SystemTime>,
    system: Text,
    made: Made,
    kallsyms: Option<Arc<Kallsyms>>,
    /// The parts of the kernel that nothing can name.
    nameless: HashSet<Text>,
    noticed_modes: Vec<Mode>,
    /// Whether a file was used that may be newer than the recording, which has no date.
    has_trusted: bool,
}

fn parse(file: File) -> Option<Elf> {
    Elf::parse(Contents::of(file)?)
}

fn build_id(mapping: &Mapping) -> Option<&BuildId> {
    if let FileId::BuildId(id) = &mapping.file { Some(id) } else { None }
}

/// perf keeps a copy of each binary that it sampled, which outlives a rebuild or an upgrade.
fn cached(id: &BuildId, name: &str) -> Option<File> {
    let hex = id.to_string();
    let (first, rest) = hex.split_at_checked(2)?;
    let path = std::env::home_dir()?.join(format!(".debug/.build-id/{first}/{rest}/{name}"));
    open_regular(&path).ok()
}

impl RecordedHost {
    pub fn new(
        sysroot: Option<Root>,
        kallsyms: Option<PathBuf>,
        kernel_dir: Option<PathBuf>,
        ended: Option<SystemTime>,
    ) -> Self {
        Self { sysroot, given_kallsyms: kallsyms, kernel_dir, ended, ..Self::default() }
    }

    fn in_sysroot(&self, path: &Path) -> Option<File> {
        self.sysroot.as_ref()?.file(path).ok()
    }

    fn in_kernel_dir(&self, file: &Path) -> Option<File> {
        let path = self.kernel_dir.as_ref()?.join(file.file_name()?);
        self.in_sysroot(&path).or_else(|| open_regular(&path).ok())
    }

    fn root(&self) -> Option<Root> {
        self.sysroot.clone()
    }

    fn is_no_later(&self, time: Option<SystemTime>) -> bool {
        self.ended.zip(time).is_none_or(|(ended, time)| time <= ended)
    }

    /// Whether our file at a mapping's path is the one that was mapped, where there is no build id to compare.
    fn is_the_same(&self, file: &File, mapping: &Mapping) -> bool {
        file.metadata().is_ok_and(|ours| self.is_no_later(image::changed(&ours)))
            && self.has_inode_of(file, mapping)
    }

    fn has_inode_of(&self, file: &File, mapping: &Mapping) -> bool {
        let Ok(ours) = file.metadata() else { return false };
        let is_reused = matches!(mapping.file, FileId::Inode { generation: recorded @ 1.., .. }
            if image::generation(file).is_some_and(|ours| ours != recorded));
        !is_reused
            && match (self.made, &mapping.file) {
                (Made::Here, FileId::Inode { inode, .. }) => *inode == ours.ino(),
                (Made::Here, _) => true,
                (Made::Unknown, FileId::Inode { device, inode, .. }) => {
                    (*device, *inode) == (ours.dev(), ours.ino())
                }
                _ => false,
            }
    }

    /// Old hwpmc logs name the kernel and its modules without a directory.
    fn bsd_kernel_file(&self, path: &Path) -> Option<Elf> {
        let bare = path.file_name()?;
        let places = ["/boot/kernel", "/boot/modules", "/"].map(|directory| Path::new(directory).join(bare));
        let paths = path.is_absolute().then_some(path).into_iter().chain(places.iter().map(PathBuf::as_path));
        let mut files =
            self.in_kernel_dir(path).into_iter().chain(paths.filter_map(|path| self.in_sysroot(path)));
        files.find_map(parse).and_then(hwpmc_mappings::with_module_code)
    }

    /// perf names the kernel's mapping after a symbol, and gives that symbol's address as the offset.
    fn linux_kallsyms(&mut self, mapping: &Mapping, symbol: &[u8]) -> Option<Arc<Kallsyms>> {
        let anchor =
            (!symbol.is_empty() && mapping.offset.0 != 0).then(|| (Text::new(symbol), mapping.offset.0));
        let is_same_build =
            build_id(mapping).map(|id| image::kernel_build_id().is_some_and(|ours| ours.matches(id)));
        if self.made == Made::Unknown
            && is_same_build != Some(false)
            && anchor.as_ref().is_some_and(|anchor| Kallsyms::is_running(anchor, mapping.end.0))
        {
            self.made = Made::Here;
        }
        if let Some(path) = &self.given_kallsyms {
            return Some(Kallsyms::at(path, anchor));
        }
        // Without an anchor, nothing says where that boot had put the kernel.
        is_same_build.unwrap_or(self.made == Made::Here).then_some(Kallsyms::running_at(anchor?))
    }

    fn listed(&mut self, image: Image, module: Option<(Text, Address)>) -> Binary {
        let given = || self.given_kallsyms.as_ref().map(|path| Kallsyms::at(path, None));
        self.kallsyms = self.kallsyms.take().or_else(given);
        match &self.kallsyms {
            Some(kallsyms) => Binary::of_kallsyms(image, kallsyms.clone(), module),
            None => self.nameless(image),
        }
    }

    fn nameless(&mut self, image: Image) -> Binary {
        self.nameless.insert(image.path.clone());
        Binary::missing(image)
    }

    fn linux_kernel(&mut self, mapping: &Mapping) -> Binary {
        let named = |name: &str| Image {
            build_id: build_id(mapping).cloned(),
            ..Image::named(ImageKind::Native, Mode::Kernel, name)
        };
        if let Some(symbol) = mapping.path.as_os_str().as_bytes().strip_prefix(PERF_KERNEL.as_bytes()) {
            if self.kallsyms.is_none() {
                self.kallsyms = self.linux_kallsyms(mapping, symbol);
            }
            return self.listed(named(Image::KERNEL), None);
        }
        // As `/lib/modules/6.1/snd-pcm.ko.xz`, `[snd_pcm]` or `snd_pcm`.
        let path = Text::of_path(&mapping.path);
        let file = path.rsplit('/').next().unwrap_or_default();
        let name = file.split(".ko").next().unwrap_or_default().trim_matches(['[', ']']).replace('-', "_");
        let image = Image { identity: mapping.start.0, ..named(&format!("[{name}]")) };
        self.listed(image, Some((name.into(), mapping.start)))
    }
}

impl HostAccess for RecordedHost {
    fn learn_host(&mut self, host: &Host) {
        let ours = rustix::system::uname();
        let is_ours = [(&host.name, ours.nodename()), (&host.release, ours.release())]
            .iter()
            .all(|(theirs, ours)| **theirs == Text::new(ours.to_bytes()));
        self.system = host.system.clone();
        self.made = match &*host.system {
            LINUX if is_ours => Made::Here,
            LINUX if host.name.is_empty() && host.release.is_empty() => Made::Unknown,
            _ => Made::Away,
        };
    }

    fn name_of_pid_0(&self) -> &'static str {
        match &*self.system {
            FREEBSD => "kernel",
            NETBSD => "system",
            _ => IDLE,
        }
    }

    fn files_may_vanish(&self) -> bool {
        false
    }

    fn offer_files(
        &mut self,
        _: Task,
        mapping: &Mapping,
        _: Time,
        accept: &mut dyn FnMut(Candidate) -> bool,
    ) {
        // Where a mapping was guessed, its offsets are not those of the file.
        if &*self.system == FREEBSD && mapping.file == FileId::Unknown {
            return;
        }
        let id = build_id(mapping);
        let places: [&dyn Fn() -> Option<File>; 5] = [
            &|| self.in_sysroot(&mapping.path),
            &|| self.in_sysroot(id.and(mapping.path.file_name())?.as_ref()),
            &|| {
                open_regular(&mapping.path)
                    .ok()
                    .filter(|file| id.is_some() || self.is_the_same(file, mapping))
            },
            &|| cached(id?, "elf"),
            &|| image::executable(id?, &Text::of_path(mapping.path.file_name()?.as_ref())),
        ];
        let is_found =
            places.iter().filter_map(|open| open()).any(|file| accept(Candidate { file, root: self.root() }));
        self.has_trusted |= is_found && id.is_none() && self.ended.is_none() && self.sysroot.is_none();
    }

    fn vdso(&mut self, _: Task, mapping: &Mapping) -> Option<Binary> {
        let Some(id) = build_id(mapping) else {
            return (self.made == Made::Here && !mapping.start.fits_32_bits()).then(Binary::vdso)?;
        };
        let kept = || Some(Binary::of_elf(parse(cached(id, "vdso")?)?, Mode::User, &mapping.path, None));
        let is_it = |binary: &Binary| binary.image.build_id.as_ref().is_some_and(|ours| ours.matches(id));
        // perf lists the 64-bit one, whatever a process had.
        (!mapping.start.fits_32_bits())
            .then(|| Binary::vdso().filter(is_it).or_else(|| kept().filter(is_it)))?
    }

    fn place(&mut self, load: &Load, mode: Mode) -> Vec<Mapping> {
        match mode {
            Mode::User => hwpmc_mappings::in_process(load, |path| parse(self.in_sysroot(path)?)),
            Mode::Kernel => hwpmc_mappings::in_kernel(load, self.bsd_kernel_file(&load.path)),
        }
    }

    fn kernel_binary(&mut self, mapping: &Mapping) -> Binary {
        if &*self.system == LINUX {
            return self.linux_kernel(mapping);
        }
        if let Some(elf) = self.bsd_kernel_file(&mapping.path).filter(|_| mapping.file != FileId::Unknown) {
            return Binary::of_elf(elf, Mode::Kernel, &mapping.path, self.root());
        }
        let image = Image::named(ImageKind::Native, Mode::Kernel, Text::of_path(&mapping.path));
        if image.name() == "kernel" { self.listed(image, None) } else { self.nameless(image) }
    }

    fn whole_kernel(&mut self) -> Option<Binary> {
        const PATH: &str = "/netbsd";
        (&*self.system == NETBSD).then_some(())?;
        let file = match &self.given_kallsyms {
            Some(path) => open_regular(path).ok(),
            None => self.in_kernel_dir(PATH.as_ref()).or_else(|| self.in_sysroot(PATH.as_ref())),
        };
        Some(match file.and_then(parse) {
            // Without segments, a location is an address.
            Some(elf) => {
                Binary::of_elf(Elf { code: Vec::new(), ..elf }, Mode::Kernel, PATH.as_ref(), self.root())
            }
            None => self.listed(Image::named(ImageKind::Native, Mode::Kernel, PATH), None),
        })
    }

    fn notice_for(&mut self, binary: &Binary) -> Option<Text> {
        if std::mem::take(&mut self.has_trusted) {
            return Some(UNDATED.into());
        }
        let image = &binary.image;
        let is_nameless = match image.mode {
            _ if self.noticed_modes.contains(&image.mode) => false,
            Mode::User => binary.elf().is_none() && image.path.starts_with('/'),
            Mode::Kernel => self.nameless.contains(&image.path),
        };
        is_nameless.then_some(())?;
        self.noticed_modes.push(image.mode);
        let name = image.name();
        Some(Text::from(match (image.mode, &*self.system) {
            (Mode::Kernel, FREEBSD) => {
                format!(
                    "kernel files that are missing, such as {name}, give no names: --sysroot DIR says where /boot is"
                )
            }
            (Mode::Kernel, _) => {
                "kernel functions have no names, as nothing shows the recording to be of the \
                                  running kernel: --kallsyms FILE gives them"
                    .to_owned()
            }
            (Mode::User, FREEBSD) => format!(
                "binaries that are missing, such as {name}, give no names and are taken to reach to the next: \
                 --sysroot DIR says where they are"
            ),
            (Mode::User, _) => format!(
                "binaries that are missing or have changed, such as {name}, give no names: \
                 --sysroot DIR says where they are"
            ),
        }))
    }

    fn jit_file(&mut self, task: Task, _parent: Option<Pid>, _started: Option<Time>) -> Option<JitFile> {
        let path = PathBuf::from(format!("/tmp/perf-{}.map", task.pid));
        if self.in_sysroot(&path).is_some() {
            return Some(JitFile::new(self.root()?, task.pid, None, SystemTime::UNIX_EPOCH));
        }
        // A map made after the recording is that of a later process with the same pid.
        let is_theirs = self.made == Made::Here
            && (self.ended.is_none()
                || path.metadata().is_ok_and(|map| self.is_no_later(map.created().ok())));
        let user = Some(rustix::process::geteuid()).filter(|user| !user.is_root()).map(|user| user.as_raw());
        is_theirs.then(|| Some(JitFile::new(self.own_root.get()?, task.pid, user, SystemTime::UNIX_EPOCH)))?
    }

    fn jit_dump(&mut self, task: Task, mapping: &Mapping, is_timed: bool) -> Option<File> {
        // A later process with the same pid writes the file anew, which only the records' times would show.
        let still_runs = || {
            crate::procfs::age(task.pid)
                .is_some_and(|age| self.is_no_later(SystemTime::now().checked_sub(age)))
        };
        let is_its = |file: &File| {
            self.is_the_same(file, mapping) || self.has_inode_of(file, mapping) && (is_timed || still_runs())
        };
        self.in_sysroot(&mapping.path).or_else(|| open_regular(&mapping.path).ok().filter(is_its))
    }

    fn has_ended(&self) -> bool {
        self.ended.is_some()
    }
}
