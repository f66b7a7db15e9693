//! The permission rules that a turn runs under.
//!
//! Cursor takes them from `cli-config.json` in its config folder, unless a repository's
//! `.cursor/cli.json` replaces them. An allow rule in either would let an `edit` job run commands.
//! So turns get a config folder of fleet's own, with everybody's deny rules and nobody's leave to
//! run or write anything.

use std::{
    collections::BTreeSet,
    fs, io,
    path::{Path, PathBuf},
};

use fleet_core::{Access, Failure, FailureKind};
use fleet_process::Platform;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Map, Value, json};

use super::{account, state};
use crate::{Profile, paths};

pub(super) const CONFIG_FILE: &str = "cli-config.json";
/// The user's settings that carry over: their team, their network and their commit trailers.
const CARRIED_OVER: [&str; 4] = ["authInfo", "network", "attribution", "editor"];
/// The allow rule that Cursor writes into every new config.
const STOCK_RULE: &str = "Shell(ls)";
/// The `readBoundary` that keeps reads to the workspace and to what allow rules name.
const WORKSPACE: &str = "workspace";

type Object = Map<String, Value>;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Config {
    permissions: Permissions,
    approval_mode: Option<String>,
    sandbox: Value,
    #[serde(flatten)]
    rest: Object,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Permissions {
    allow: Vec<String>,
    deny: BTreeSet<String>,
}

impl Config {
    /// Whether it would let an agent do more than `access` allows.
    fn widens(&self, access: Access) -> bool {
        let allows = self.permissions.allow.iter().any(|rule| rule != STOCK_RULE);
        let approves = self.approval_mode.as_deref().is_some_and(|mode| mode != "allowlist");
        access != Access::Full && (allows || approves)
    }

    /// The allow rules that widen its read boundary, if it has one.
    fn read_boundary(&self) -> Option<BTreeSet<String>> {
        if self.sandbox["readBoundary"] != WORKSPACE {
            return None;
        }
        let rules = self.permissions.allow.iter();
        Some(rules.filter(|rule| rule.trim_start().starts_with("Read")).cloned().collect())
    }
}

/// The rules that bear on one turn.
pub(super) struct Rules {
    user: Config,
    project: Vec<(PathBuf, Config)>,
    deny: BTreeSet<String>,
    /// What may be read outside the workspace, if the user keeps reads inside it.
    read_boundary: Option<BTreeSet<String>>,
}

impl Rules {
    /// Gathers the user's rules, those of the repository at `cwd`, and rules against `denied`.
    pub(super) fn gather(
        profile: &Profile,
        cwd: Option<&Path>,
        denied: &[PathBuf],
    ) -> Result<Self, Failure> {
        let read_user = |folder: PathBuf| {
            read::<Config>(&folder.join(CONFIG_FILE), FailureKind::Policy)
                .map(Option::unwrap_or_default)
        };
        let user = read_user(account::user_config_dir(profile))?;
        let mut deny = user.permissions.deny.clone();
        let mut read_boundary = user.read_boundary();
        if profile.settings.home.is_some() {
            let default_login = read_user(account::default_config_dir(profile))?;
            read_boundary = read_boundary.or(default_login.read_boundary());
            deny.extend(default_login.permissions.deny);
        }
        let mut project = Vec::new();
        let folders = cwd.into_iter().flat_map(paths::project_folders);
        for file in folders.map(|folder| folder.join(".cursor/cli.json")) {
            if let Some(config) = read::<Config>(&file, FailureKind::Invalid)? {
                deny.extend(config.permissions.deny.iter().cloned());
                project.push((file, config));
            }
        }
        deny.extend(denied.iter().flat_map(|path| rules_against(path, profile.host.platform)));
        Ok(Self { user, project, deny, read_boundary })
    }

    /// Denies whatever goes beyond `access`.
    ///
    /// Having no allow rule is not enough. Cursor also takes allow lists from `permissions.json`
    /// and from the team, and ask mode refuses nothing while the sandbox is off.
    pub(super) fn keep_to(&mut self, access: Access) {
        let rules: &[&str] = match access {
            Access::Read => &["Shell(*)", "Mcp(*:*)", "Write(**)"],
            Access::Edit => &[
                "Shell(*)",
                "Mcp(*:*)",
                // A later job would run these hooks unconfined, or go by these limits.
                "Write(**/.claude/settings*.json)",
                "Write(**/.cursor/hooks.json)",
                "Write(**/.fleet.toml)",
            ],
            Access::Full => &[],
        };
        self.deny.extend(rules.iter().map(ToString::to_string));
    }

    /// Puts the rules in a config folder, and gives it. Turns share one if their rules are the same.
    pub(super) fn install(&self, profile: &Profile) -> Result<PathBuf, Failure> {
        let allow = self.read_boundary.clone().unwrap_or_default();
        let permissions = json!({"allow": allow, "deny": self.deny});
        let identity = json!([permissions, self.read_boundary.is_some()]).to_string();
        let name = format!("config-{}", state::fingerprint([identity]));
        let folder = profile.private_dir(state::account_dir(profile).join(name))?;

        let file = folder.join(CONFIG_FILE);
        // The CLI writes here too, and whatever it has left unreadable is written anew.
        let old: Object = read(&file, FailureKind::Crash).ok().flatten().unwrap_or_default();
        let mut new = old.clone();
        new.entry("version").or_insert(json!(1));
        new.entry("editor").or_insert(json!({"vimMode": false}));
        let carried = self.user.rest.iter().filter(|(key, _)| CARRIED_OVER.contains(&key.as_str()));
        new.extend(carried.map(|(key, value)| (key.clone(), value.clone())));
        new.insert("approvalMode".into(), json!("allowlist"));
        new.insert("permissions".into(), permissions);
        if self.read_boundary.is_some() {
            new.insert("sandbox".into(), json!({"mode": "disabled", "readBoundary": WORKSPACE}));
        }
        if new != old {
            paths::replace(&file, &format!("{:#}\n", Value::Object(new)))
                .map_err(|error| paths::cannot_write(&file, &error))?;
        }
        Ok(folder)
    }

    /// Refuses a turn whose build cannot ignore a repository's rules, if those would widen access.
    pub(super) fn vet_project(&self, access: Access) -> Result<(), Failure> {
        let widens = |config: &Config| {
            config.widens(access) || !config.permissions.deny.is_superset(&self.deny)
        };
        let Some((file, _)) = self.project.iter().find(|(_, config)| widens(config)) else {
            return Ok(());
        };
        Err(FailureKind::Invalid
            .because(format!(
                "{} would replace the rules of `{access}` access, and this build of the Cursor CLI \
                 cannot be told to ignore it",
                file.display()
            ))
            .advise("Run `cursor-agent update`, or remove the file"))
    }
}

fn rules_against(path: &Path, platform: Platform) -> Vec<String> {
    let mut rules = Vec::new();
    for (path, separator) in spellings(path, platform) {
        // It documents no way to quote a glob's special characters, but `*` matches them all.
        let glob = path.replace(['[', ']', '{', '}', '(', ')', '?', '!'], "*");
        for tool in ["Read", "Write"] {
            rules.extend([format!("{tool}({glob})"), format!("{tool}({glob}{separator}**)")]);
        }
    }
    rules
}

/// Each way in which Cursor, which compares text, may write `path`, with its separator.
fn spellings(path: &Path, platform: Platform) -> Vec<(String, char)> {
    let path = PathBuf::from_iter(path.components());
    let path = path.to_string_lossy();
    if platform != Platform::Windows {
        return vec![(path.into_owned(), '/')];
    }
    // Windows gives real paths this prefix, and Cursor's paths never have it.
    let path = path.replacen(r"\\?\UNC\", r"\\", 1).replacen(r"\\?\", "", 1);
    // Its documented globs have forward slashes. A build that compares paths as they are needs the other.
    vec![(path.replace('\\', "/"), '/'), (path.replace('/', "\\"), '\\')]
}

/// Reads a config that may be absent. One that is unreadable may hold deny rules, so it stops the turn.
fn read<T: DeserializeOwned>(file: &Path, kind: FailureKind) -> Result<Option<T>, Failure> {
    use io::ErrorKind::{NotADirectory, NotFound};
    let parsed = match fs::read(file) {
        Err(error) if matches!(error.kind(), NotFound | NotADirectory) => return Ok(None),
        content => content.and_then(|bytes| Ok(serde_json::from_slice(&bytes)?)),
    };
    parsed.map(Some).map_err(|error| {
        kind.because(format!("cannot read the permission rules in {}: {error}", file.display()))
            .advise("Mend or remove the file")
    })
}
