//! The files that this process writes its results to, which are no job's doing.

use std::{
    path::{Path, PathBuf},
    sync::{Mutex, PoisonError},
};

use fleet_process::Host;

static DECLARED: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

/// Names a file that this process writes while jobs run, so that no job is taken to have changed
/// it. The file need not exist yet. On Unix, stdout and stderr are known already.
pub fn declare_output(file: impl AsRef<Path>) {
    DECLARED.lock().unwrap_or_else(PoisonError::into_inner).extend(std::path::absolute(file));
}

/// A test of whether a real path in `tree` is one of those files, or is fleet's state.
pub(super) fn own_outputs(host: &Host, tree: &Path) -> impl Fn(&Path) -> bool + use<> {
    // A job's own checkout is inside the state folder, and not the other way round.
    let state = dunce::canonicalize(&host.state_dir).ok().filter(|state| !tree.starts_with(state));
    let declared = DECLARED.lock().unwrap_or_else(PoisonError::into_inner).clone();
    let declared: Vec<PathBuf> = declared.iter().flat_map(dunce::canonicalize).collect();
    let is_stream = standard_streams();
    move |path| {
        let is_state = state.as_ref().is_some_and(|state| path.starts_with(state));
        is_state || declared.iter().any(|file| file == path) || is_stream(path)
    }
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
