//! The one way to write a file.
//!
//! A [`Draft`] has no name until it is complete, so a full disk, a signal or a power cut leaves the
//! old file whole and nothing beside it. It then takes a hidden name, and is renamed over the old
//! file. Where the file system has no nameless files it has the hidden name from the start, and the
//! next draft of the same file clears away one that was abandoned.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fs::{self, File, Metadata};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, BufWriter, ErrorKind, Write};
use std::os::unix::fs::{FileTypeExt, MetadataExt, OpenOptionsExt, fchown};
use std::path::{Path, PathBuf};

/// Linux's own limit.
const MAX_LINKS: usize = 40;

/// A file's device and inode, which all of its names share.
type Identity = (u64, u64);

fn identity(file: &Metadata) -> Identity {
    (file.dev(), file.ino())
}

/// The files that a job reads, and so must not write.
#[derive(Clone, Debug, Default)]
pub struct Inputs(BTreeMap<Identity, u64>);

thread_local! {
    /// A model names further files at any depth of an import, so they are collected on the side.
    static NOTED: RefCell<Option<Inputs>> = const { RefCell::new(None) };
}

impl Inputs {
    /// Does `job`, and collects the files that it [`note`](Self::note)s. Nested jobs share theirs.
    pub fn during<T>(job: impl FnOnce() -> T) -> (T, Self) {
        let mut outer = NOTED.replace(Some(Self::noted()));
        let result = job();
        let inputs = NOTED.take().unwrap_or_default();
        if let Some(outer) = &mut outer {
            outer.0.extend(&inputs.0);
        }
        NOTED.set(outer);
        (result, inputs)
    }

    /// Those of the job that this thread is doing, so far.
    pub fn noted() -> Self {
        NOTED.with_borrow(Clone::clone).unwrap_or_default()
    }

    /// Counts a file among the inputs of the job that this thread is doing, if any.
    pub fn note(path: &Path) {
        NOTED.with_borrow_mut(|inputs| inputs.iter_mut().for_each(|inputs| inputs.add(path)));
    }

    /// Adds a file. Only regular files have anything to lose.
    fn add(&mut self, path: &Path) {
        let file = fs::metadata(path).ok().filter(Metadata::is_file);
        self.0.extend(file.map(|file| (identity(&file), file.len())));
    }

    /// Their size in all.
    pub fn bytes(&self) -> u64 {
        self.0.values().sum()
    }

    /// Fails if `path` is one of them, under any name.
    pub fn spare(&self, path: &Path) -> io::Result<()> {
        match fs::metadata(path) {
            Ok(file) if self.0.contains_key(&identity(&file)) => {
                Err(io::Error::other("it would overwrite one of its own inputs"))
            }
            _ => Ok(()),
        }
    }
}

/// Writes a whole file, as a [`Draft`].
pub fn write(
    path: &Path,
    inputs: &Inputs,
    content: impl FnOnce(&mut Draft) -> io::Result<()>,
) -> io::Result<()> {
    let mut draft = Draft::create(path, inputs)?;
    content(&mut draft)?;
    draft.commit()
}

/// Makes a folder and those above it, so that they outlast a power cut.
pub fn create_folder(path: &Path) -> io::Result<()> {
    let is_missing = |folder: &&Path| !folder.as_os_str().is_empty() && !folder.exists();
    let missing: Vec<_> = path.ancestors().take_while(is_missing).collect();
    fs::create_dir_all(path)?;
    missing.into_iter().try_for_each(sync_folder_of)
}

/// Removes a file that an earlier job wrote.
pub fn remove(path: &Path, inputs: &Inputs) -> io::Result<()> {
    inputs.spare(path)?;
    fs::remove_file(path)?;
    sync_folder_of(path)
}

/// A file in the making. Until it is committed the old one is untouched, and dropping it leaves no
/// trace. A pipe or a character device is written into instead.
pub struct Draft {
    file: BufWriter<File>,
    /// The file to replace, with links followed; none for a pipe or a device.
    target: Option<PathBuf>,
    /// The hidden name, while the draft has one.
    hidden: Option<PathBuf>,
}

impl Draft {
    /// Starts the file that will take the place, the mode and if possible the owner of `path`.
    pub fn create(path: &Path, inputs: &Inputs) -> io::Result<Self> {
        Self::create_with(path, inputs, nameless)
    }

    fn create_with(
        path: &Path,
        inputs: &Inputs,
        nameless: fn(&Path, u32) -> Option<File>,
    ) -> io::Result<Self> {
        inputs.spare(path)?;
        let old = match fs::metadata(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            outcome => Some(outcome?),
        };
        match old.as_ref().map(Metadata::file_type) {
            Some(kind) if kind.is_fifo() || kind.is_char_device() => {
                let file = BufWriter::new(File::options().write(true).open(path)?);
                return Ok(Self { file, target: None, hidden: None });
            }
            Some(kind) if kind.is_dir() => return Err(ErrorKind::IsADirectory.into()),
            Some(kind) if !kind.is_file() => {
                return Err(io::Error::other("it is a disk or a socket, not a file"));
            }
            _ => {}
        }
        let target = follow_links(path)?;
        // A new file's mode follows the umask. Another stays private until it has the old one's.
        let mode = if old.is_some() { 0o600 } else { 0o666 };
        let (file, hidden) = match nameless(folder_of(&target), mode) {
            Some(file) => (file, None),
            None => {
                let hidden = hidden_name(&target);
                (named(&hidden, mode)?, Some(hidden))
            }
        };
        let draft = Self { file: BufWriter::new(file), target: Some(target), hidden };
        if let Some(old) = old {
            let file = draft.file.get_ref();
            // Only root may give a file away, and FAT has neither owners nor modes.
            let _ = fchown(file, Some(old.uid()), Some(old.gid()))
                .or_else(|_| fchown(file, None, Some(old.gid())));
            let _ = file.set_permissions(old.permissions());
        }
        Ok(draft)
    }

    /// The file itself, for a writer that seeks, reads back or maps, which a pipe does not allow.
    pub fn file(&mut self) -> io::Result<&mut File> {
        self.file.flush()?;
        Ok(self.file.get_mut())
    }

    /// Puts what has been written on the disk, so that a lack of room shows before any commit.
    pub fn sync(&mut self) -> io::Result<()> {
        self.file.flush()?;
        if self.target.is_some() { self.file.get_ref().sync_all() } else { Ok(()) }
    }

    /// Replaces the old file in one step. Programs that have it open keep their copy.
    pub fn commit(mut self) -> io::Result<()> {
        self.sync()?;
        let Some(target) = &self.target else { return Ok(()) };
        let hidden = hidden_name(target);
        if self.hidden.is_none() {
            lock(self.file.get_ref());
            claim(&hidden, || link(self.file.get_ref(), &hidden))?;
        }
        fs::rename(self.hidden.insert(hidden), target)?;
        self.hidden = None;
        // A mapping of the file would hold the lock after the file is closed.
        let _ = self.file.get_ref().unlock();
        sync_folder_of(target)
    }
}

impl Write for Draft {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        // If this fails, the next draft of the same file tries again.
        let _ = self.hidden.as_ref().map(fs::remove_file);
    }
}

/// The folder that a file is in.
pub fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

fn sync_folder_of(path: &Path) -> io::Result<()> {
    use ErrorKind::{InvalidInput, PermissionDenied, Unsupported};
    match File::open(folder_of(path)).and_then(|folder| folder.sync_all()) {
        // Some folders may be written and not read, and some file systems cannot sync one.
        Err(error) if matches!(error.kind(), PermissionDenied | InvalidInput | Unsupported) => {
            Ok(())
        }
        outcome => outcome,
    }
}

/// Where a path leads, whether or not anything is there yet.
fn follow_links(path: &Path) -> io::Result<PathBuf> {
    let mut path = path.to_owned();
    for _ in 0..MAX_LINKS {
        match fs::read_link(&path) {
            Ok(next) => path = folder_of(&path).join(next),
            Err(_) => return Ok(path),
        }
    }
    Err(io::Error::other("it leads through too many links"))
}

fn hidden_name(target: &Path) -> PathBuf {
    let mut hasher = DefaultHasher::new();
    target.file_name().hash(&mut hasher);
    folder_of(target).join(format!(".dunnock-{:016x}", hasher.finish()))
}

/// A draft under its hidden name is locked for as long as its writer lives, where locks work.
fn lock(file: &File) {
    let _ = file.lock();
}

fn is_named(file: &File, name: &Path) -> bool {
    let both = file.metadata().ok().zip(fs::symlink_metadata(name).ok());
    both.is_some_and(|(open, named)| identity(&open) == identity(&named))
}

/// Calls `make` until the name is free: it waits for a live draft, and removes an abandoned one.
fn claim<T>(hidden: &Path, make: impl Fn() -> io::Result<T>) -> io::Result<T> {
    loop {
        match make() {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            outcome => return outcome,
        }
        let is_draft = fs::symlink_metadata(hidden).is_ok_and(|file| file.is_file());
        let other = is_draft.then(|| File::open(hidden).ok()).flatten();
        other.iter().for_each(lock);
        if other.as_ref().is_none_or(|other| is_named(other, hidden)) {
            match fs::remove_file(hidden) {
                Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
                _ => {}
            }
        }
    }
}

fn named(hidden: &Path, mode: u32) -> io::Result<File> {
    loop {
        let file = claim(hidden, || {
            File::options().read(true).write(true).create_new(true).mode(mode).open(hidden)
        })?;
        lock(&file);
        // Before it was locked, another writer may have taken it for an abandoned one.
        if is_named(&file, hidden) {
            return Ok(file);
        }
    }
}

fn by_descriptor(file: &File) -> PathBuf {
    format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(file)).into()
}

/// A file without a name, if the system can make one and name it later.
fn nameless(folder: &Path, mode: u32) -> Option<File> {
    let flags = cfg_select! {
        target_os = "linux" => Some(rustix::fs::OFlags::TMPFILE.bits().cast_signed()),
        _ => None,
    }?;
    let file =
        File::options().read(true).write(true).custom_flags(flags).mode(mode).open(folder).ok()?;
    by_descriptor(&file).exists().then_some(file)
}

fn link(file: &File, name: &Path) -> io::Result<()> {
    use rustix::fs::{AtFlags, CWD, linkat};
    Ok(linkat(CWD, by_descriptor(file), CWD, name, AtFlags::SYMLINK_FOLLOW)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with_a_name(path: &Path, content: &str) -> Draft {
        let mut draft = Draft::create_with(path, &Inputs::default(), |_, _| None).unwrap();
        draft.write_all(content.as_bytes()).unwrap();
        draft
    }

    #[test]
    fn a_named_draft_leaves_nothing_when_dropped_and_the_next_clears_an_abandoned_one() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("file");
        let files = || fs::read_dir(folder.path()).unwrap().count();
        drop(with_a_name(&path, "dropped"));
        assert_eq!(files(), 0);
        for is_nameless in [false, true] {
            fs::write(hidden_name(&path), "abandoned").unwrap();
            match is_nameless {
                true => write(&path, &Inputs::default(), |file| file.write_all(b"new")).unwrap(),
                false => with_a_name(&path, "new").commit().unwrap(),
            }
            assert_eq!((files(), fs::read_to_string(&path).unwrap()), (1, "new".to_owned()));
        }
    }

    #[test]
    fn writers_of_one_file_never_mix() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("file");
        std::thread::scope(|scope| {
            for content in ["a", "b", "c"].map(|letter| letter.repeat(20_000)) {
                let path = &path;
                scope.spawn(move || {
                    for _ in 0..5 {
                        with_a_name(path, &content).commit().unwrap();
                        let found = fs::read(path).unwrap();
                        assert_eq!(found, [found[0]; 20_000]);
                    }
                });
            }
        });
    }

    #[test]
    fn an_outer_job_has_the_inputs_of_an_inner_one() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let (_, outer) = Inputs::during(|| Inputs::during(|| Inputs::note(file.path())));
        assert!(outer.spare(file.path()).is_err());
        assert!(Inputs::during(|| ()).1.spare(file.path()).is_ok());
    }
}
