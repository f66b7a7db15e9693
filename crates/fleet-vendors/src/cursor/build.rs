//! Finds Cursor's program, and remembers what has been learned about that build of it.

use std::{
    ffi::OsStr,
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use fleet_core::{Failure, FailureKind, adapter::Launch, text};
use fleet_process::{Host, Process};

use super::state::{Memo, fingerprint};
use crate::{Profile, turn::version::LeastVersion};

pub(super) const PROGRAM: &str = "cursor-agent";
/// Where its installer puts it, which the `PATH` of a scheduled job often leaves out.
pub(super) const INSTALLED: &str = "~/.local/bin/cursor-agent";
/// Cursor's other name for it, which other vendors' CLIs take too.
const SHARED_NAME: &str = "agent";
/// Earlier builds crash when several of them share a config folder.
const LEAST: LeastVersion = LeastVersion { program: PROGRAM, version: "2026.07.06" };
/// Set when fleet is started from inside Cursor's own CLI. With the first, a child ignores SIGTERM,
/// and with the second it takes its parent's conversation for its own.
const SESSION_VARIABLES: [&str; 2] = ["CURSOR_AGENT_PERSIST_SESSION", "CURSOR_CONVERSATION_ID"];
const VERSION_PATIENCE: Duration = Duration::from_secs(30);
/// A wrapper script stays the same when the build behind it is updated, so facts must lapse.
const FACT_LIFETIME: Duration = Duration::from_hours(24);

/// Starts describing a run of the account's program in `cwd`, unless that is too old to drive.
pub(super) async fn find(profile: &Profile, cwd: &Path) -> Result<Launch, Failure> {
    let (mut launch, has_shared_name) = locate(profile, cwd)?;
    for name in SESSION_VARIABLES {
        launch.env.remove(OsStr::new(name));
    }
    // Only a build that passes is remembered, so an update takes effect at once.
    let passed = Build::of(&launch).fact(&profile.host, "version");
    if let Some((_, version)) = passed.recall()
        && LEAST.check(Some(&version)).is_ok()
    {
        return Ok(launch);
    }
    let version = match installed_version(&launch.program) {
        Some(version) => version,
        None => ask_version(profile, &launch).await?,
    };
    if has_shared_name && !is_cursor_version(&version) {
        let other = launch.program.display();
        return Err(FailureKind::NotInstalled
            .because(format!("`{PROGRAM}` was not found, and {other} is not Cursor's"))
            .advise("Install the Cursor CLI, or set the account's `command` to its path"));
    }
    LEAST.check(Some(&version))?;
    passed.keep(&version, FACT_LIFETIME);
    Ok(launch)
}

/// The program, and whether it was found only by the name that it shares with others.
pub(super) fn locate(profile: &Profile, cwd: &Path) -> Result<(Launch, bool), Failure> {
    let missing = match profile.launch(PROGRAM, cwd) {
        Ok(launch) => return Ok((launch, false)),
        Err(missing) => missing,
    };
    if profile.settings.command.is_empty() {
        for name in [INSTALLED, SHARED_NAME] {
            if let Ok(launch) = profile.launch(name, cwd) {
                return Ok((launch, name == SHARED_NAME));
            }
        }
    }
    Err(missing)
}

/// The installer names each build's folder after its version, which saves starting it to ask.
fn installed_version(program: &Path) -> Option<String> {
    let file = fs::canonicalize(program).ok()?;
    let folder = file.parent()?.file_name()?.to_str()?;
    is_cursor_version(folder).then(|| folder.to_owned())
}

async fn ask_version(profile: &Profile, launch: &Launch) -> Result<String, Failure> {
    let mut probe = Launch { cwd: profile.neutral_dir()?, ..launch.clone() };
    let printed = Process::capture(&profile.host, probe.arg("--version"), VERSION_PATIENCE).await?;
    if !printed.status.success() {
        let (program, status) = (launch.program.display(), printed.status);
        let said = text::last_words(&printed.stderr, 300);
        return Err(FailureKind::NotInstalled
            .because(format!("`{program} --version` failed ({status}): {said}"))
            .advise("Install the Cursor CLI again"));
    }
    Ok(console::strip_ansi_codes(&printed.stdout).trim().to_owned())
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
