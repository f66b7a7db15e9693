//! The machine as fleet and its children see it. Every part can be replaced in a test.

use std::{
    collections::BTreeMap,
    ffi::{OsStr, OsString},
    fmt, io,
    path::{Path, PathBuf},
    sync::Arc,
};

use fleet_core::adapter::Launch;
use jiff::{Timestamp, tz::TimeZone};

/// Tells a fleet that an agent starts what the user's variables were, as JSON with null for unset.
const USER_ENV: &str = "FLEET_USER_ENV";

/// An operating system, as far as it decides where vendors keep their files.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Platform {
    /// Linux, and Unix systems other than macOS.
    Linux,
    /// macOS.
    MacOs,
    /// Windows.
    Windows,
}

impl Platform {
    /// The one that this program was built for.
    pub const CURRENT: Self = if cfg!(target_os = "macos") {
        Self::MacOs
    } else if cfg!(windows) {
        Self::Windows
    } else {
        Self::Linux
    };
}

/// The environment, platform, clock and process launcher.
#[derive(Clone)]
#[non_exhaustive]
pub struct Host {
    /// The environment variables.
    pub env: Arc<BTreeMap<OsString, OsString>>,
    /// The operating system.
    pub platform: Platform,
    /// The user's home folder.
    pub home: PathBuf,
    /// The folder for fleet's own state.
    pub state_dir: PathBuf,
    /// The wall clock.
    pub clock: Arc<dyn Fn() -> Timestamp + Send + Sync>,
    /// Turns a launch into the command that is run. Supervision is added afterwards.
    pub launcher: Arc<dyn Fn(&Launch) -> std::process::Command + Send + Sync>,
    /// A program that calls [`confine::init`](crate::confine::init), such as `fleet`, for a caller
    /// whose own `main` cannot.
    pub confiner: Option<PathBuf>,
}

/// It leaves out the environment, which holds keys.
impl fmt::Debug for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Host")
            .field("platform", &self.platform)
            .field("home", &self.home)
            .field("state_dir", &self.state_dir)
            .finish_non_exhaustive()
    }
}

impl Default for Host {
    /// This machine, and this process's environment.
    fn default() -> Self {
        let home = dirs::home_dir().unwrap_or_default();
        let state = dirs::state_dir().or_else(dirs::data_local_dir).unwrap_or_default();
        Self::new(home, state.join("fleet"), std::env::vars_os().collect())
    }
}

impl Host {
    /// A machine with the home folder `home` and no variables but `env` and `HOME`.
    pub fn isolated(
        home: impl Into<PathBuf>,
        env: impl IntoIterator<Item = (impl Into<OsString>, impl Into<OsString>)>,
    ) -> Self {
        let home = home.into();
        let mut variables = BTreeMap::from([("HOME".into(), home.clone().into())]);
        variables.extend(env.into_iter().map(|(name, value)| (name.into(), value.into())));
        let state_dir = home.join(".local/state/fleet");
        Self::new(home, state_dir, variables)
    }

    fn new(mut home: PathBuf, state_dir: PathBuf, mut env: BTreeMap<OsString, OsString>) -> Self {
        let recorded = env.remove(OsStr::new(USER_ENV)).unwrap_or_default();
        let users: BTreeMap<String, Option<String>> =
            serde_json::from_slice(recorded.as_encoded_bytes()).unwrap_or_default();
        if let Some(Some(real)) = users.get("HOME") {
            home = real.into();
        }
        for (name, value) in users {
            match value {
                Some(value) => env.insert(name.into(), value.into()),
                None => env.remove(OsStr::new(&name)),
            };
        }
        let mut host = Self {
            env: Arc::new(env),
            platform: Platform::CURRENT,
            home,
            state_dir,
            clock: Arc::new(Timestamp::now),
            launcher: Arc::new(Launch::command),
            confiner: None,
        };
        if let Some(chosen) = host.var("FLEET_STATE_DIR") {
            host.state_dir = std::path::absolute(chosen).unwrap_or_else(|_| chosen.into());
        }
        host
    }

    /// A variable's value, unless it is unset, empty or not text.
    pub fn var(&self, name: &str) -> Option<&str> {
        let value = match self.platform {
            Platform::Windows => self.env.iter().find(|(key, _)| key.eq_ignore_ascii_case(name))?.1,
            _ => self.env.get(OsStr::new(name))?,
        };
        value.to_str().filter(|value| !value.is_empty())
    }

    /// The secrets in the environment. Agents inherit most of it, and can print it.
    pub fn secrets(&self) -> Vec<String> {
        let secret = |(name, value): (&OsString, &OsString)| {
            crate::secrets::inherited(name.to_str()?, value.to_str()?).map(str::to_owned)
        };
        self.env.iter().filter_map(secret).collect()
    }

    /// Records the user's values of `names`, which `launch` may change for one account's sake.
    ///
    /// A fleet that the agent starts puts them back, so that it finds the user's logins and config.
    pub fn record_user_env(&self, launch: &mut Launch, names: &[&str]) {
        let users: BTreeMap<_, _> = names.iter().map(|name| (name, self.var(name))).collect();
        launch.env(USER_ENV, serde_json::json!(users).to_string());
    }

    /// The time.
    pub fn now(&self) -> Timestamp {
        (self.clock)()
    }

    /// `path`, with a leading `~` replaced by the home folder.
    pub fn expand(&self, path: impl AsRef<Path>) -> PathBuf {
        let path = path.as_ref();
        path.strip_prefix("~").map_or_else(|_| path.to_owned(), |rest| self.home.join(rest))
    }

    /// The program of this name or path.
    ///
    /// Relative entries of the `PATH` are passed over: they would run a repository's own files.
    pub fn find_program(&self, name: &str) -> Option<PathBuf> {
        let folders = std::env::split_paths(self.var("PATH").unwrap_or_default());
        let path = std::env::join_paths(folders.filter(|folder| folder.is_absolute())).ok();
        which::which_in(self.expand(name), path, std::env::current_dir().unwrap_or_default()).ok()
    }

    /// The time zone that the `TZ` value names, else the machine's own.
    pub fn zone(&self, tz: Option<&str>) -> TimeZone {
        let named = |name: &str| TimeZone::get(name).or_else(|_| TimeZone::posix(name)).ok();
        let tz = tz.or(self.var("TZ")).map(|name| name.trim_start_matches(':'));
        tz.and_then(named).unwrap_or_else(TimeZone::system)
    }

    /// A folder under the state folder that only the user can enter. It is made if need be.
    pub fn private_dir(&self, relative: impl AsRef<Path>) -> io::Result<PathBuf> {
        Self::make_private(self.state_dir.join(relative))
    }

    /// Where the folders go that builds run in, or have as `HOME`.
    ///
    /// That is the state folder, unless it has a space in its path, as it does by default on macOS.
    /// Many native builds break on one.
    pub fn build_root(&self) -> PathBuf {
        let has_space = self.state_dir.as_os_str().as_encoded_bytes().contains(&b' ');
        if self.platform == Platform::MacOs && has_space {
            return self.home.join(".local/state/fleet");
        }
        self.state_dir.clone()
    }

    /// As [`private_dir`](Self::private_dir), under the [`build_root`](Self::build_root).
    pub fn build_dir(&self, relative: impl AsRef<Path>) -> io::Result<PathBuf> {
        Self::make_private(self.build_root().join(relative))
    }

    fn make_private(folder: PathBuf) -> io::Result<PathBuf> {
        let mut builder = std::fs::DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        builder.recursive(true).create(&folder)?;
        Ok(folder)
    }
}
