//! Runs git so that it runs nothing else, since an agent may have written its hooks and config.

use std::{
    collections::{BTreeMap, BTreeSet},
    ffi::{OsStr, OsString},
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use fleet_core::{Failure, FailureKind, adapter::Launch, text};
use fleet_process::{Host, Process};

use crate::spec::LineEndings;

const TIME_LIMIT: Duration = Duration::from_mins(10);
/// Set when fleet is called from a hook. They would point git at another tree or index.
const LOCATIONS: [&str; 5] =
    ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX"];
const PROTOCOLS: &str = "GIT_ALLOW_PROTOCOL";
const INERT: [&str; 2] = ["core.hooksPath=/dev/null", "core.fsmonitor=false"];
/// How long to wait for another git's lock, in milliseconds. `git gc` takes each ref's in turn.
const LOCK_PATIENCE: [&str; 2] = ["core.filesRefLockTimeout=5000", "core.packedRefsTimeout=5000"];
/// Few enough for the shortest limit on a command line.
pub(super) const PATHS_AT_ONCE: usize = 100;
/// What git keeps while a merge, rebase or the like is under way.
pub(super) const UNDER_WAY: [&str; 6] =
    ["MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "rebase-merge", "rebase-apply", "sequencer"];
pub(super) const SETTING_COUNT: &str = "GIT_CONFIG_COUNT";

type Arg<'a> = &'a (dyn AsRef<OsStr> + Sync);

/// Where a working tree's repository keeps its files.
pub(super) struct Layout {
    /// This working tree's own files, such as `HEAD`.
    pub(super) own: PathBuf,
    /// What all its worktrees share, such as hooks.
    pub(super) common: PathBuf,
}

impl Layout {
    pub(super) fn of(tree: &Path) -> Option<Self> {
        let dot_git = tree.join(".git");
        let own = match fs::read_to_string(&dot_git) {
            Ok(pointer) => tree.join(pointer.strip_prefix("gitdir:")?.trim()),
            Err(_) => dot_git,
        };
        own.join("HEAD").is_file().then(|| {
            let common =
                own.join(fs::read_to_string(own.join("commondir")).unwrap_or_default().trim());
            Self { own, common }
        })
    }
}

/// git's settings from every file, in order.
pub(super) struct Config(pub(super) Vec<(OsString, String)>);

impl Config {
    pub(super) fn get(&self, key: &str) -> Option<&str> {
        self.0.iter().rfind(|(name, _)| name == key).map(|(_, value)| value.as_str())
    }

    pub(super) fn line_endings(&self) -> LineEndings {
        LineEndings {
            autocrlf: self.get("core.autocrlf").unwrap_or("false").to_owned(),
            eol: self.get("core.eol").unwrap_or("native").to_owned(),
        }
    }

    pub(super) fn filter_keys(&self) -> impl Iterator<Item = &OsString> {
        let keys = self.0.iter().map(|(key, _)| key);
        keys.filter(|key| key.as_encoded_bytes().starts_with(b"filter."))
    }

    /// Pathspecs that match the files which git would pass through a filter.
    pub(super) fn filtered_files(&self) -> BTreeSet<String> {
        let pathspec = |key: &OsString| {
            let key = key.to_string_lossy();
            let (name, _) = key.strip_prefix("filter.")?.rsplit_once('.')?;
            Some(format!(":(attr:filter={name})"))
        };
        self.filter_keys().filter_map(pathspec).collect()
    }
}

/// Settings as variables, numbered to follow those that `count` says are there already.
pub(super) fn setting_variables<K: Into<OsString>>(
    count: Option<&str>,
    settings: impl IntoIterator<Item = (K, &'static str)>,
) -> BTreeMap<String, OsString> {
    let first: usize = count.and_then(|count| count.parse().ok()).unwrap_or(0);
    let mut variables = BTreeMap::new();
    for (index, (key, value)) in (first..).zip(settings) {
        variables.insert(format!("GIT_CONFIG_KEY_{index}"), key.into());
        variables.insert(format!("GIT_CONFIG_VALUE_{index}"), value.into());
        variables.insert(SETTING_COUNT.to_owned(), (index + 1).to_string().into());
    }
    variables
}

/// git, in one working tree.
#[derive(Clone)]
pub(super) struct Git<'a> {
    host: &'a Host,
    launch: Launch,
}

impl<'a> Git<'a> {
    /// It is only for commands that read no file of the tree; see [`open`](Self::open).
    pub(super) fn for_refs(host: &'a Host, tree: &Path) -> Result<Self, Failure> {
        let program = host.find_program("git").ok_or_else(|| {
            FailureKind::Invalid
                .because("`git` was not found")
                .advise("Install it: fleet checks jobs with it")
        })?;
        let mut launch =
            Launch { program, args: Vec::new(), env: (*host.env).clone(), cwd: tree.to_owned() };
        launch.env.retain(|name, _| !LOCATIONS.iter().any(|location| name == location));
        launch.args(INERT.iter().flat_map(|setting| ["-c", setting]));
        // Looking must not take the index lock from under a person or an agent.
        launch.env("GIT_OPTIONAL_LOCKS", "0");
        // A partial clone would otherwise fetch, through whatever helper its config names.
        launch.env(PROTOCOLS, "none");
        Ok(Self { host, launch })
    }

    /// git with every filter switched off, since even `git status` runs those, and its settings.
    pub(super) async fn open(host: &'a Host, tree: &Path) -> Result<(Self, Config), Failure> {
        let mut git = Self::for_refs(host, tree)?;
        let listing = git.clone().without_settings().run(&[&"config", &"--list", &"-z"]).await?;
        let config = Config(entries(&listing).map(setting).collect());
        git.switch_off(config.filter_keys());
        Ok((git, config))
    }

    /// It is only for listing the config, in which fleet's own settings would show.
    pub(super) fn without_settings(mut self) -> Self {
        self.launch.args.clear();
        self
    }

    /// Empties the settings with these keys. An empty value is no command, and false.
    pub(super) fn switch_off<'k>(&mut self, keys: impl Iterator<Item = &'k OsString>) {
        // In a variable, an `=` in the key does no harm.
        let off = keys.map(|key| (key, ""));
        for (name, value) in setting_variables(self.host.var(SETTING_COUNT), off) {
            self.launch.env(name, value);
        }
    }

    /// Gives a variable to every later command.
    pub(super) fn env(&mut self, name: &str, value: impl Into<OsString>) {
        self.launch.env(name, value);
    }

    /// Lets later commands fetch, as far as the person's config and environment allow.
    pub(super) fn allow_transports(&mut self) {
        self.launch.env.remove(OsStr::new(PROTOCOLS));
        if let Some(allowed) = self.host.var(PROTOCOLS) {
            self.launch.env(PROTOCOLS, allowed);
        }
        self.launch.env("GIT_TERMINAL_PROMPT", "0");
    }

    /// Lets later commands commit where `config` names nobody.
    pub(super) fn ensure_identity(&mut self, config: &Config) {
        for (key, value) in [("user.name", "fleet"), ("user.email", "fleet@localhost")] {
            if config.get(key).is_none() {
                self.set(&format!("{key}={value}"));
            }
        }
    }

    /// The commit that `revision` means, if it means one.
    pub(super) async fn commit(&self, revision: &str) -> Option<String> {
        // In two steps for `:/text`, in which a suffix would be more text.
        let mut object = revision.to_owned();
        if revision.starts_with(':') {
            object = self.id(&[&"rev-parse", &"--verify", &revision]).await.ok()?;
        }
        self.id(&[&"rev-parse", &"--verify", &format!("{object}^{{commit}}")]).await.ok()
    }

    /// Gives a setting to every later command.
    pub(super) fn set(&mut self, setting: &str) {
        self.launch.args(["-c", setting]);
    }

    pub(super) async fn run(&self, args: &[Arg<'_>]) -> Result<Vec<u8>, Failure> {
        self.run_on(&[], args.iter().map(|arg| arg.as_ref()).collect::<Vec<_>>()).await
    }

    /// Runs a command with `paths` after its arguments.
    pub(super) async fn run_on(
        &self,
        args: &[&str],
        paths: impl IntoIterator<Item: Into<OsString>>,
    ) -> Result<Vec<u8>, Failure> {
        let mut launch = self.launch.clone();
        self.output(launch.args(args).args(paths)).await
    }

    /// As [`run_on`](Self::run_on), for a caller that cannot await.
    pub(super) fn run_now(
        &self,
        args: &[&str],
        paths: impl IntoIterator<Item: Into<OsString>>,
    ) -> Result<Vec<u8>, Failure> {
        let cause = match (self.host.launcher)(self.launch.clone().args(args).args(paths)).output()
        {
            Ok(output) if output.status.success() => return Ok(output.stdout),
            Ok(output) => String::from_utf8_lossy(&output.stderr).into_owned(),
            Err(error) => error.to_string(),
        };
        Err(FailureKind::Invalid.because(format!("git failed: {}", text::last_words(&cause, 600))))
    }

    /// Starts a command whose output is to be read as it comes.
    pub(super) async fn spawn(&self, args: &[&str]) -> Result<Process, Failure> {
        Process::spawn(self.host, self.launch.clone().args(args)).await
    }

    /// Runs a command that prints an object's id.
    pub(super) async fn id(&self, args: &[Arg<'_>]) -> Result<String, Failure> {
        Ok(String::from_utf8_lossy(&self.run(args).await?).trim().to_owned())
    }

    /// Runs a command that reads `input`.
    pub(super) async fn feed(&self, args: &[&str], input: &[u8]) -> Result<Vec<u8>, Failure> {
        Ok(self.exchange(self.launch.clone().args(args), input, &[0]).await?.1)
    }

    /// Runs a command that makes, moves or deletes refs. It is never killed or frozen, since the
    /// lock that it would leave in the person's repository stops every later git.
    pub(super) async fn change_refs(&self, args: &[&str]) -> Result<(), Failure> {
        self.change_refs_by(args, &[]).await
    }

    /// As [`change_refs`](Self::change_refs), for a command that reads `input`.
    pub(super) async fn change_refs_by(&self, args: &[&str], input: &[u8]) -> Result<(), Failure> {
        let mut launch = self.launch.clone();
        launch.args(LOCK_PATIENCE.iter().flat_map(|setting| ["-c", setting])).args(args);
        let output = Process::run_to_end(self.host, &launch, input).await?;
        if output.status.success() { Ok(()) } else { Err(failed(&launch, &output.stderr)) }
    }

    /// Runs a command that says no by exiting with 1, and gives its answer and its output.
    pub(super) async fn ask(&self, args: &[&str]) -> Result<(bool, Vec<u8>), Failure> {
        self.exchange(self.launch.clone().args(args), &[], &[0, 1]).await
    }

    async fn output(&self, launch: &Launch) -> Result<Vec<u8>, Failure> {
        Ok(self.exchange(launch, &[], &[0]).await?.1)
    }

    async fn exchange(
        &self,
        launch: &Launch,
        input: &[u8],
        expected_exits: &[i32],
    ) -> Result<(bool, Vec<u8>), Failure> {
        let output = Process::exchange(self.host, launch, input, TIME_LIMIT, usize::MAX).await?;
        if output.status.code().is_some_and(|code| expected_exits.contains(&code)) {
            return Ok((output.status.success(), output.stdout));
        }
        Err(failed(launch, &output.stderr))
    }
}

fn failed(launch: &Launch, stderr: &str) -> Failure {
    let tree = launch.cwd.display();
    let cause = text::last_words(stderr, 600);
    FailureKind::Invalid.because(format!("git failed in {tree}: {cause}"))
}

/// The key and value in an entry of `git config --list -z`.
pub(super) fn setting(entry: &[u8]) -> (OsString, String) {
    let mut parts = entry.splitn(2, |&byte| byte == b'\n');
    let key = path_from(parts.next().unwrap_or_default()).into_os_string();
    (key, String::from_utf8_lossy(parts.next().unwrap_or(b"true")).into_owned())
}

/// The entries of what git prints with `-z`.
pub(super) fn entries(listing: &[u8]) -> impl Iterator<Item = &[u8]> {
    listing.split(|&byte| byte == 0).filter(|entry| !entry.is_empty())
}

/// A path as git prints it with `-z`.
#[cfg(unix)]
pub(super) fn path_from(bytes: &[u8]) -> PathBuf {
    <OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(bytes).into()
}

#[cfg(windows)]
pub(super) fn path_from(bytes: &[u8]) -> PathBuf {
    String::from_utf8_lossy(bytes).into_owned().into()
}
