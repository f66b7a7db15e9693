//! A numbered place for a checkout, the lock on it, and what is known of its content.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::{self, File, TryLockError},
    io,
    path::{Path, PathBuf},
    time::{Duration, Instant, SystemTime},
};

use fleet_process::Host;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::spec::LineEndings;

const FOLDER: &str = "checkouts";
const STATE: &str = "state.json";
const POLL: Duration = Duration::from_millis(25);
/// About what a new checkout costs, so that waiting in vain at most doubles that.
const WORTH_WAITING: Duration = Duration::from_secs(1);

/// A place that this process has to itself.
pub(super) struct Slot {
    pub(super) number: u32,
    pub(super) folder: PathBuf,
    pub(super) state: State,
    _lock: Lock,
}

/// It is saved before each change that a crash could cut short. Paths are from the tree's top.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct State {
    /// The person's working tree.
    pub(super) origin: Option<PathBuf>,
    /// Those that the files were written with.
    pub(super) line_endings: Option<LineEndings>,
    /// The commit that the files are of. Without one, and with no tenant, they hold nothing of worth.
    pub(super) commit: Option<String>,
    /// The commit that its ref in the person's repository keeps alive.
    pub(super) pinned: Option<String>,
    /// The job whose work is in it, even if that job's fleet has died.
    pub(super) tenant: Option<Tenant>,
    /// The commit of each submodule, at any depth, or `None` for one that is left empty.
    pub(super) submodules: BTreeMap<String, Option<String>>,
    pub(super) copies: BTreeMap<String, Copied>,
    pub(super) setup: SetupState,
    /// A fingerprint of each thing that `setup` made or changed.
    pub(super) made: BTreeMap<String, String>,
    /// When `setup` ended, by the clock that files go by.
    pub(super) set_up_at: Option<SystemTime>,
    pub(super) left_at: Option<Timestamp>,
    /// The process that took the last job's work out, unless fleet has touched the files since.
    pub(super) left_by: Option<u32>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Tenant {
    pub(super) branch: String,
    pub(super) start: String,
    /// Whether the person's repository had the branch when the job came.
    pub(super) had_branch: bool,
    /// The message to commit its work with. A `read` job has none.
    pub(super) message: Option<String>,
    /// The branch's new tip, once all that can be committed has been.
    pub(super) landed: Option<String>,
    /// The paths that are its work even in a build folder: those that its agent's editing tools named,
    /// and the build folders that were set aside after an earlier attempt.
    #[serde(default)]
    pub(super) claimed: BTreeSet<String>,
}

/// The fingerprints of a file that was copied, and of its copy.
#[derive(Serialize, Deserialize)]
pub(super) struct Copied {
    pub(super) source: String,
    pub(super) copy: String,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum SetupState {
    #[default]
    NotRun,
    /// It was run, for the base and command that have this digest.
    Done(String),
    /// What it made can no longer be relied on.
    Stale,
}

impl Slot {
    /// The free checkout of `origin` that suits best, or else the lowest number that is not in use.
    pub(super) fn any(host: &Host, origin: &Path, setup: &SetupState) -> io::Result<Self> {
        let pool = pool(host)?;
        let unused =
            (1..).filter(|number: &u32| !pool.join(number.to_string()).join(STATE).exists());
        let numbers = of_origin(host, origin, setup).into_iter().chain(unused);
        Ok(Self::first_unwanted(host, numbers)?.expect("the numbers do not run out"))
    }

    /// As [`any`](Self::any), after a short wait for a checkout that is only being checked. A new one
    /// would need its files, its set-up and a vendor's process of its own.
    pub(super) async fn any_soon(
        host: &Host,
        origin: &Path,
        setup: &SetupState,
    ) -> io::Result<Self> {
        let began = Instant::now();
        while began.elapsed() < WORTH_WAITING {
            let numbers = of_origin(host, origin, setup);
            if let Some(slot) = Self::first_unwanted(host, numbers.iter().copied())? {
                return Ok(slot);
            }
            let is_claimed = |number| matches!(Lock::take(host, number, "wanted"), Ok(None));
            if !numbers.into_iter().any(is_claimed) {
                break;
            }
            tokio::time::sleep(POLL).await;
        }
        Self::any(host, origin, setup)
    }

    fn first_unwanted(host: &Host, numbers: impl Iterator<Item = u32>) -> io::Result<Option<Self>> {
        numbers.filter_map(|number| Self::if_unwanted(host, number).transpose()).next().transpose()
    }

    /// The slot, unless it is in use or a conversation is waiting to return to it.
    pub(super) fn if_unwanted(host: &Host, number: u32) -> io::Result<Option<Self>> {
        match Lock::take(host, number, "wanted")? {
            Some(_) => Self::if_free(host, number),
            None => Ok(None),
        }
    }

    pub(super) fn if_free(host: &Host, number: u32) -> io::Result<Option<Self>> {
        let Some(lock) = Lock::take(host, number, "lock")? else { return Ok(None) };
        let folder = pool(host)?.join(number.to_string());
        let state = read_state(&folder).unwrap_or_default();
        Ok(Some(Self { number, folder, state, _lock: lock }))
    }

    /// Waits for the slot, ahead of every job that could take another.
    pub(super) async fn when_free(host: &Host, number: u32) -> io::Result<Self> {
        let mut wanted = None;
        loop {
            if wanted.is_none() {
                wanted = Lock::take(host, number, "wanted")?;
            }
            if let Some(slot) = Self::if_free(host, number)? {
                return Ok(slot);
            }
            tokio::time::sleep(POLL).await;
        }
    }

    pub(super) fn claim(&self, host: &Host) -> Option<Claim> {
        Some(Claim { _wanted: Lock::take(host, self.number, "wanted").ok()?? })
    }

    pub(super) fn saved_at(&self) -> Option<SystemTime> {
        fs::metadata(self.folder.join(STATE)).ok()?.modified().ok()
    }

    pub(super) fn tree(&self) -> PathBuf {
        self.folder.join("tree")
    }

    /// Where fleet keeps its own files on the repository at `path` in the tree.
    pub(super) fn records(&self, path: &str) -> PathBuf {
        self.folder.join("git").join(&blake3::hash(path.as_bytes()).to_hex()[..12])
    }

    pub(super) fn save(&self) -> io::Result<()> {
        fs::create_dir_all(&self.folder)?;
        let draft = self.folder.join("state.new");
        fs::write(&draft, serde_json::to_vec(&self.state)?)?;
        fs::rename(draft, self.folder.join(STATE))
    }
}

/// Keeps new jobs out of a checkout to which a conversation may soon return. It holds up no other
/// conversation, so it cannot be part of a deadlock.
pub(crate) struct Claim {
    _wanted: Lock,
}

/// What a slot was last known to hold. It takes no lock, so it may be out of date.
pub(super) fn peek(host: &Host, number: u32) -> Option<State> {
    read_state(&host.build_root().join(FOLDER).join(number.to_string()))
}

/// The numbers of the checkouts that there are.
pub(super) fn numbers(host: &Host) -> Vec<u32> {
    let entries = fs::read_dir(host.build_root().join(FOLDER)).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
}

/// The numbers of the checkouts of `origin`, beginning with those that have this `setup`.
fn of_origin(host: &Host, origin: &Path, setup: &SetupState) -> Vec<u32> {
    let mut own = Vec::new();
    for number in numbers(host) {
        let state = peek(host, number).unwrap_or_default();
        if state.origin.as_deref() == Some(origin) {
            own.push((state.setup != *setup, number));
        }
    }
    own.sort_unstable();
    own.into_iter().map(|(_, number)| number).collect()
}

fn pool(host: &Host) -> io::Result<PathBuf> {
    host.build_dir(FOLDER).and_then(dunce::canonicalize)
}

fn read_state(folder: &Path) -> Option<State> {
    serde_json::from_slice(&fs::read(folder.join(STATE)).ok()?).ok()
}

/// A lock that the system drops if this process dies. Its file outlives the checkout.
struct Lock(File);

impl Lock {
    fn take(host: &Host, number: u32, kind: &str) -> io::Result<Option<Self>> {
        let file = File::create(host.build_dir(FOLDER)?.join(format!(".{number}.{kind}")))?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Self(file))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // Closing is not enough while a child that is being started still shares the file.
        let _ = self.0.unlock();
    }
}
