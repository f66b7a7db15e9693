//! Tells whether a file's content has changed, reading each version of it once.

use std::{
    collections::HashMap,
    fs::{self, File, Metadata},
    path::{Path, PathBuf},
    sync::{LazyLock, Mutex, PoisonError},
    time::{Duration, SystemTime},
};

/// A larger file is known by its stamp alone, since reading it would hold up every job.
const LARGEST_HASHED: u64 = 32 << 20;
/// The coarsest clock of a file system. A file younger than this can change and keep its stamp.
const CLOCK_TICK: Duration = Duration::from_secs(2);
const MOST_REMEMBERED: usize = 100_000;

/// A file's size, and when it was last touched.
type Stamp = (u64, Option<SystemTime>);

static HASHES: LazyLock<Mutex<HashMap<PathBuf, (Stamp, blake3::Hash)>>> =
    LazyLock::new(Mutex::default);

/// Something that changes when the file's content or mode does.
pub(super) fn fingerprint(path: &Path) -> String {
    let Ok(file) = fs::symlink_metadata(path) else { return "absent".into() };
    let mut hasher = blake3::Hasher::new();
    hasher.update(format!("{:?}", file.permissions()).as_bytes());
    if file.is_symlink() {
        hasher.update(fs::read_link(path).unwrap_or_default().as_os_str().as_encoded_bytes());
    } else if file.is_file() {
        let stamp = (file.len(), touched(&file));
        match content(path, stamp) {
            Some(hash) => hasher.update(hash.as_bytes()),
            None => hasher.update(format!("{stamp:?}").as_bytes()),
        };
    }
    hasher.finalize().to_hex()[..24].to_owned()
}

fn content(path: &Path, stamp @ (size, touched): Stamp) -> Option<blake3::Hash> {
    let hashes = || HASHES.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some((_, hash)) = hashes().get(path).filter(|(known, _)| *known == stamp) {
        return Some(*hash);
    }
    let settled = touched.and_then(|at| at.elapsed().ok()).is_some_and(|age| age > CLOCK_TICK);
    if size > LARGEST_HASHED {
        return None;
    }
    let file = File::open(path).ok()?;
    let hash = blake3::Hasher::new().update_reader(file).ok()?.finalize();
    let mut hashes = hashes();
    if hashes.len() >= MOST_REMEMBERED {
        hashes.clear();
    }
    hashes.extend(settled.then(|| (path.to_owned(), (stamp, hash))));
    Some(hash)
}

/// The inode's time, which a program cannot set back as it can the time of modification.
#[cfg(unix)]
pub(super) fn touched(file: &Metadata) -> Option<SystemTime> {
    use std::os::unix::fs::MetadataExt;
    let age = Duration::new(file.ctime().try_into().ok()?, file.ctime_nsec().try_into().ok()?);
    SystemTime::UNIX_EPOCH.checked_add(age)
}

#[cfg(windows)]
pub(super) fn touched(file: &Metadata) -> Option<SystemTime> {
    file.modified().ok()
}
