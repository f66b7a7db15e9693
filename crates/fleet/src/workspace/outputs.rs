//! The files that this process writes its results to, which are no job's doing.

use std::{
    path::{Path, PathBuf},
    sync::{Mutex, PoisonError},
};

static DECLARED: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

/// Names a file that this process writes while jobs run, so that no job is taken to have changed
/// it. The file need not exist yet. On Unix, stdout and stderr are known already.
pub fn declare_output(file: impl AsRef<Path>) {
    DECLARED.lock().unwrap_or_else(PoisonError::into_inner).extend(std::path::absolute(file));
}

/// A test of whether a real path is one of those files.
pub(super) fn own_outputs() -> impl Fn(&Path) -> bool {
    let declared = DECLARED.lock().unwrap_or_else(PoisonError::into_inner).clone();
    let declared: Vec<PathBuf> = declared.iter().flat_map(dunce::canonicalize).collect();
    let is_stream = standard_streams();
    move |path| declared.iter().any(|file| file == path) || is_stream(path)
}

#[cfg(unix)]
fn standard_streams() -> impl Fn(&Path) -> bool {
    use std::{
        fs::{File, Metadata},
        io,
        os::{fd::AsFd, unix::fs::MetadataExt},
    };
    let identity = |file: Metadata| (file.dev(), file.ino());
    let streams = [io::stdout().as_fd(), io::stderr().as_fd()]
        .map(|stream| File::from(stream.try_clone_to_owned().ok()?).metadata().ok().map(identity));
    move |path| path.symlink_metadata().is_ok_and(|file| streams.contains(&Some(identity(file))))
}

#[cfg(windows)]
fn standard_streams() -> impl Fn(&Path) -> bool {
    |_| false
}
