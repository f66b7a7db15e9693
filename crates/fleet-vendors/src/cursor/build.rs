//! Finds Cursor's program, and remembers what has been learned about that build of it.

use std::{
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use fleet_core::{Failure, FailureKind, adapter::Launch};

use super::state::{Memo, fingerprint};
use crate::{Host, Profile, process::Process};

pub(super) const PROGRAM: &str = "cursor-agent";
/// Where its installer puts it, which the `PATH` of a scheduled job often leaves out.
const INSTALLED: &str = "~/.local/bin/cursor-agent";
/// Cursor's other name for it, which other vendors' CLIs take too.
const SHARED_NAME: &str = "agent";
const VERSION_PATIENCE: Duration = Duration::from_secs(30);
/// A wrapper script stays the same when the build behind it is updated, so facts must lapse.
const FACT_LIFETIME: Duration = Duration::from_hours(24);

/// Starts describing a run of the account's program in `cwd`.
pub(super) async fn find(profile: &Profile, cwd: &Path) -> Result<Launch, Failure> {
    let missing = match profile.launch(PROGRAM, cwd) {
        Err(missing) if profile.settings.command.is_empty() => missing,
        found => return found,
    };
    if let Ok(launch) = profile.launch(INSTALLED, cwd) {
        return Ok(launch);
    }
    let Ok(launch) = profile.launch(SHARED_NAME, cwd) else { return Err(missing) };
    let verified = Build::of(&launch).fact(&profile.host, "is-cursor");
    if verified.recall().is_none() {
        let mut probe = Launch { cwd: profile.neutral_dir()?, ..launch.clone() };
        let probe = Process::capture(&profile.host, probe.arg("--version"), VERSION_PATIENCE);
        if !is_cursor_version(&console::strip_ansi_codes(&probe.await?.stdout)) {
            let other = launch.program.display();
            return Err(FailureKind::NotInstalled
                .because(format!("`{PROGRAM}` was not found, and {other} is not Cursor's"))
                .advise("Install the Cursor CLI, or set the account's `command` to its path"));
        }
        verified.keep("", FACT_LIFETIME);
    }
    Ok(launch)
}

/// Cursor's versions are a date and a commit, such as `2026.10.01-e373342`.
fn is_cursor_version(printed: &str) -> bool {
    let pattern = regex_lite::Regex::new(r"^20\d\d\.\d\d\.\d\d(-\d\d)*-[0-9a-f]{7,40}$");
    pattern.expect("a valid pattern").is_match(printed.trim())
}

/// One build of the program, known by its file.
pub(super) struct Build(PathBuf);

impl Build {
    /// The build that `launch` runs, which has no arguments yet but those of the account's `command`.
    pub(super) fn of(launch: &Launch) -> Self {
        let file = fs::canonicalize(&launch.program).unwrap_or_else(|_| launch.program.clone());
        let stamp = fs::metadata(&file).ok().map(|file| (file.len(), file.modified().ok()));
        let identity = format!("{file:?} {stamp:?} {:?}", launch.args);
        Self(Path::new("cursor/builds").join(fingerprint([identity])))
    }

    /// Whether a hidden flag is worth passing.
    ///
    /// `--help` does not list such flags, and a build that lacks one says so before it does anything
    /// else. So each is taken to work until it is refused, which saves asking.
    pub(super) fn takes(&self, host: &Host, flag: &str) -> bool {
        self.fact(host, &format!("refuses{flag}")).recall().is_none()
    }

    pub(super) fn refused(&self, host: &Host, flag: &str) {
        self.fact(host, &format!("refuses{flag}")).keep("", FACT_LIFETIME);
    }

    fn fact<'a>(&self, host: &'a Host, name: &str) -> Memo<'a> {
        Memo::at(host, self.0.join(name))
    }
}
