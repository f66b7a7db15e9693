//! Runs git so that it runs nothing else, since an agent may have written its hooks and config.

use std::{
    ffi::OsStr,
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use fleet_core::{Failure, FailureKind, adapter::Launch, text};
use fleet_vendors::{Host, process::Process};

const TIME_LIMIT: Duration = Duration::from_mins(10);
/// Set when fleet is called from a hook. They would point git at another tree or index.
const LOCATIONS: [&str; 5] =
    ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX"];
const NO_FETCHING: &str = "GIT_NO_LAZY_FETCH";
const INERT: [&str; 5] = [
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "commit.gpgSign=false",
    "gc.auto=0",
    "maintenance.auto=false",
];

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
pub(super) struct Config(pub(super) Vec<(String, String)>);

impl Config {
    pub(super) fn get(&self, key: &str) -> Option<&str> {
        self.0.iter().rfind(|(name, _)| name == key).map(|(_, value)| value.as_str())
    }
}

/// git, in one working tree.
pub(super) struct Git<'a> {
    host: &'a Host,
    launch: Launch,
}

impl<'a> Git<'a> {
    pub(super) fn new(host: &'a Host, tree: &Path) -> Result<Self, Failure> {
        let program = host.find_program("git").ok_or_else(|| {
            FailureKind::Invalid
                .because("`git` was not found")
                .advise("Install it: fleet checks jobs with it")
        })?;
        let mut launch =
            Launch { program, args: Vec::new(), env: (*host.env).clone(), cwd: tree.to_owned() };
        launch.env.retain(|name, _| !LOCATIONS.iter().any(|location| name == location));
        // Looking must not take the index lock from under a person or an agent.
        launch.env("GIT_OPTIONAL_LOCKS", "0").env("GIT_TERMINAL_PROMPT", "0");
        // A partial clone would otherwise fetch, through whatever helper its config names.
        launch.env(NO_FETCHING, "1");
        Ok(Self { host, launch })
    }

    pub(super) fn allow_fetching(&mut self) {
        self.launch.env.remove(OsStr::new(NO_FETCHING));
    }

    pub(super) async fn config(&self) -> Result<Config, Failure> {
        let mut launch = self.launch.clone();
        let listing = self.output(launch.args(["config", "--list", "-z"])).await?;
        let entry = |entry: &str| {
            let (key, value) = entry.split_once('\n').unwrap_or((entry, "true"));
            (key.to_owned(), value.to_owned())
        };
        Ok(Config(String::from_utf8_lossy(&listing).split_terminator('\0').map(entry).collect()))
    }

    /// Overrides a setting. The key goes in a variable, where an `=` in it does no harm.
    pub(super) fn set(&mut self, key: &str, value: &str) {
        let count = self.launch.env.get(OsStr::new("GIT_CONFIG_COUNT"));
        let index: usize = count.and_then(|count| count.to_str()?.parse().ok()).unwrap_or(0);
        self.launch
            .env(format!("GIT_CONFIG_KEY_{index}"), key)
            .env(format!("GIT_CONFIG_VALUE_{index}"), value);
        self.launch.env("GIT_CONFIG_COUNT", (index + 1).to_string());
    }

    /// Switches off every filter, since even `git status` runs those.
    pub(super) fn disable_filters(&mut self, config: &Config) {
        for (key, _) in config.0.iter().filter(|(key, _)| key.starts_with("filter.")) {
            self.set(key, if key.ends_with(".required") { "false" } else { "" });
        }
    }

    pub(super) async fn run(
        &self,
        args: &[&(dyn AsRef<OsStr> + Sync)],
    ) -> Result<Vec<u8>, Failure> {
        let mut launch = self.launch.clone();
        launch.args(INERT.iter().flat_map(|setting| ["-c", setting]));
        launch.args(args.iter().map(|arg| arg.as_ref()));
        self.output(&launch).await
    }

    async fn output(&self, launch: &Launch) -> Result<Vec<u8>, Failure> {
        let output = Process::capture_bytes(self.host, launch, TIME_LIMIT, usize::MAX).await?;
        if output.status.success() {
            return Ok(output.stdout);
        }
        let (tree, cause) = (launch.cwd.display(), text::tail(&output.stderr, 600));
        Err(FailureKind::Invalid.because(format!("git failed in {tree}: {cause}")))
    }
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
