//! An account's settings, and the launch and environment that follow from them.

use std::{
    collections::BTreeMap,
    ffi::OsString,
    fmt,
    path::{Path, PathBuf},
    sync::OnceLock,
};

use fleet_core::{Failure, FailureKind, adapter::Launch};
use fleet_process::Host;
use jiff::{Timestamp, tz::TimeZone};
use secrecy::{ExposeSecret, SecretString};

use super::credentials;
use crate::reset;

/// The keys of an account that its adapter reads. The default is the vendor's own login.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct Settings {
    /// The account's name.
    pub name: String,
    /// The program and its first arguments, in place of the vendor's usual program.
    pub command: Vec<String>,
    /// The folder of a separate login.
    pub home: Option<PathBuf>,
    /// The variable that holds the account's API key.
    pub api_key_env: Option<String>,
    /// Variables for the vendor's program.
    pub env: BTreeMap<String, String>,
    /// The model for jobs that name none. Some vendors tell from it who pays.
    pub model: Option<String>,
    /// The base URL of the vendor's quota service.
    pub quota_url: Option<String>,
    /// The base URL of the vendor's cloud service, or of a provider.
    pub api_url: Option<String>,
    /// Whether to tell the vendor that each job's folder is trusted. The default is yes, but a
    /// project's hooks run below `full` access only if this is set.
    pub trust: Option<bool>,
    /// Whether the vendor may run hooks that the user wrote for another one. The default is no.
    pub foreign_hooks: bool,
    /// Variables to keep from children besides the vendors' own, such as other accounts' keys.
    pub withheld: Vec<String>,
}

/// It leaves out the command, the variables and the URLs, any of which may hold a key.
impl fmt::Debug for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Settings")
            .field("name", &self.name)
            .field("home", &self.home)
            .finish_non_exhaustive()
    }
}

/// An account's settings on one machine.
#[derive(Clone, Default)]
pub struct Profile {
    /// The account's settings.
    pub settings: Settings,
    /// The machine.
    pub host: Host,
    /// The `TZ` in which its service states times, where that is not the program's own.
    pub(crate) service_zone: Option<&'static str>,
    inherited: OnceLock<BTreeMap<OsString, OsString>>,
}

impl fmt::Debug for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Profile")
            .field("settings", &self.settings)
            .field("host", &self.host)
            .finish_non_exhaustive()
    }
}

impl Profile {
    /// The account that `settings` describe, on `host`.
    pub fn new(settings: Settings, host: Host) -> Self {
        Self { settings, host, service_zone: None, inherited: OnceLock::new() }
    }

    /// A variable as the account's children see it, unless it is unset or empty.
    pub fn var(&self, name: &str) -> Option<&str> {
        match self.settings.env.get(name) {
            Some(value) => Some(value.as_str()).filter(|value| !value.is_empty()),
            None if self.withholds(name) => None,
            None => self.host.var(name),
        }
    }

    /// The folder of the account's login: its `home`, else what the vendor's `variable` says.
    pub(crate) fn login_home(&self, variable: &str) -> Option<PathBuf> {
        self.settings.home.clone().or(self.var(variable).map(PathBuf::from))
    }

    /// The key that `api_key_env` names, if the account has that setting.
    pub fn api_key(&self) -> Result<Option<SecretString>, Failure> {
        let Some(name) = &self.settings.api_key_env else { return Ok(None) };
        let value = self.settings.env.get(name).map(String::as_str).or(self.host.var(name));
        let unset = || {
            FailureKind::Auth
                .because(format!("`api_key_env` names {name}, which is not set"))
                .advise("Export it and try again")
        };
        Ok(Some(value.ok_or_else(unset)?.trim().into()))
    }

    /// The account's key, and those of its variables whose names mark them as secret.
    pub fn secrets(&self) -> Vec<String> {
        let key = self.api_key().ok().flatten();
        let named = fleet_process::secrets::configured(&self.settings.env);
        key.iter().map(SecretString::expose_secret).chain(named).map(str::to_owned).collect()
    }

    /// Starts describing a run of the account's `command`, or else of `program`, in `cwd`.
    ///
    /// Its environment is the host's, less every vendor's credentials, plus the account's `env`.
    pub fn launch(&self, program: &str, cwd: &Path) -> Result<Launch, Failure> {
        match self.settings.command.split_first() {
            Some((program, args)) => self.launch_exactly(program, args, cwd),
            None => self.launch_exactly(program, &[], cwd),
        }
    }

    /// As [`launch`](Self::launch), whatever the account's `command` is.
    pub fn launch_exactly(
        &self,
        program: &str,
        args: &[String],
        cwd: &Path,
    ) -> Result<Launch, Failure> {
        let program = self.host.find_program(program).ok_or_else(|| {
            FailureKind::NotInstalled
                .because(format!("`{program}` was not found"))
                .advise("Install it, or set the account's `command` to its path")
        })?;
        let inherited = self.inherited.get_or_init(|| {
            let mut env = (*self.host.env).clone();
            env.retain(|name, _| !name.to_str().is_some_and(|name| self.withholds(name)));
            env
        });
        let mut launch =
            Launch { program, args: Vec::new(), env: inherited.clone(), cwd: cwd.to_owned() };
        // Some CLIs believe `PWD` over their real folder.
        launch.args(args).envs(&self.settings.env).env("PWD", cwd);
        Ok(launch)
    }

    /// A run of the account's `command`, for vendors that have no program or variables of their own.
    pub(crate) fn launch_command(&self, cwd: &Path) -> Result<Launch, Failure> {
        if self.settings.command.is_empty() {
            return Err(FailureKind::NotInstalled
                .because("the account names no program")
                .advise("Set its `command` in the config"));
        }
        let mut launch = self.launch("", cwd)?;
        self.pass_api_key(&mut launch)?;
        if let Some(home) = &self.settings.home {
            self.host.record_user_env(launch.env("HOME", home), &["HOME"]);
        }
        Ok(launch)
    }

    /// Gives `launch` the account's key, under the name that `api_key_env` has for it.
    pub(crate) fn pass_api_key(&self, launch: &mut Launch) -> Result<(), Failure> {
        if let Some((name, key)) = self.settings.api_key_env.as_ref().zip(self.api_key()?) {
            launch.env(name, key.expose_secret());
        }
        Ok(())
    }

    /// An empty folder for probes, where no project's settings apply.
    pub fn neutral_dir(&self) -> Result<PathBuf, Failure> {
        self.private_dir("empty")
    }

    /// A private folder under fleet's state folder. It is made if need be.
    pub fn private_dir(&self, relative: impl AsRef<Path>) -> Result<PathBuf, Failure> {
        self.host.private_dir(relative).map_err(|error| {
            let state = self.host.state_dir.display();
            FailureKind::Crash.because(format!("cannot write in {state}: {error}"))
        })
    }

    /// The zone in which the account's program prints local times.
    pub fn zone(&self) -> TimeZone {
        self.host.zone(self.service_zone.or(self.var("TZ")))
    }

    /// The reset time that a message from the account's program states.
    pub fn reset_in(&self, message: &str) -> Option<Timestamp> {
        reset::parse(message, self.host.now(), &self.zone())
    }

    fn withholds(&self, name: &str) -> bool {
        let is = |other: &str| other.eq_ignore_ascii_case(name);
        credentials::includes(name)
            || self.settings.withheld.iter().chain(&self.settings.api_key_env).any(|n| is(n))
    }
}
