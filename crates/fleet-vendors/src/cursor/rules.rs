//! The permission rules that a turn runs under.
//!
//! Cursor takes them from `cli-config.json` in its config folder, unless a repository's
//! `.cursor/cli.json` replaces them. An allow rule in either would let an `edit` job run commands.
//! So turns get a config folder of fleet's own, with everybody's deny rules and nobody's allow rules.

use std::{
    collections::BTreeSet,
    fs, io,
    path::{Path, PathBuf},
};

use fleet_core::{Access, Failure, FailureKind};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Map, Value, json};

use super::{account, state};
use crate::{Profile, paths};

const CONFIG_FILE: &str = "cli-config.json";
/// The user's settings that carry over: their team, their network and their commit trailers.
const CARRIED_OVER: [&str; 4] = ["authInfo", "network", "attribution", "editor"];
/// The allow rule that Cursor writes into every new config.
const STOCK_RULE: &str = "Shell(ls)";

type Object = Map<String, Value>;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Config {
    permissions: Permissions,
    approval_mode: Option<String>,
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
}

/// The rules that bear on one turn.
pub(super) struct Rules {
    user: Config,
    project: Vec<(PathBuf, Config)>,
    deny: BTreeSet<String>,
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
        if profile.settings.home.is_some() {
            deny.extend(read_user(account::default_config_dir(profile))?.permissions.deny);
        }
        let mut project = Vec::new();
        let folders = cwd.into_iter().flat_map(paths::project_folders);
        for file in folders.map(|folder| folder.join(".cursor/cli.json")) {
            if let Some(config) = read::<Config>(&file, FailureKind::Invalid)? {
                deny.extend(config.permissions.deny.iter().cloned());
                project.push((file, config));
            }
        }
        deny.extend(denied.iter().flat_map(|path| rules_against(path)));
        Ok(Self { user, project, deny })
    }

    /// The config folder for new conversations. Turns share one only if their rules are the same.
    pub(super) fn own_folder(&self, profile: &Profile) -> Result<PathBuf, Failure> {
        let name = format!("config-{}", state::fingerprint(&self.deny));
        profile.private_dir(state::account_dir(profile).join(name))
    }

    /// Puts the rules into one of fleet's config folders.
    pub(super) fn install(&self, folder: &Path) -> Result<(), Failure> {
        let file = folder.join(CONFIG_FILE);
        // The CLI writes here too, and whatever it has left unreadable is written anew.
        let old: Object = read(&file, FailureKind::Crash).ok().flatten().unwrap_or_default();
        // Rules are never taken out, as a turn that is starting now may count on them.
        let installed = old.get("permissions").map(Permissions::deserialize);
        let mut deny = installed.and_then(Result::ok).unwrap_or_default().deny;
        deny.extend(self.deny.iter().cloned());

        let mut new = old.clone();
        new.entry("version").or_insert(json!(1));
        new.entry("editor").or_insert(json!({"vimMode": false}));
        let carried = self.user.rest.iter().filter(|(key, _)| CARRIED_OVER.contains(&key.as_str()));
        new.extend(carried.map(|(key, value)| (key.clone(), value.clone())));
        new.insert("approvalMode".into(), json!("allowlist"));
        new.insert("permissions".into(), json!({"allow": [], "deny": deny}));
        if new == old {
            return Ok(());
        }
        paths::replace(&file, &format!("{:#}\n", Value::Object(new)))
            .map_err(|error| paths::cannot_write(&file, &error))
    }

    /// Refuses a turn in the user's own config folder if that would widen its access.
    pub(super) fn vet_user_config(&self, folder: &Path, access: Access) -> Result<(), Failure> {
        // Ask mode refuses commands before any allow rule is looked at.
        if access == Access::Read || !self.user.widens(access) {
            return Ok(());
        }
        let file = folder.join(CONFIG_FILE);
        Err(FailureKind::Invalid
            .because(format!(
                "a chat that fleet did not start runs under {}, which allows more than `{access}` \
                 access",
                file.display()
            ))
            .advise("Resume it with `read` or `full` access, or start a new job"))
    }

    /// Refuses a turn whose build cannot ignore a repository's rules, if those would widen access.
    pub(super) fn vet_project(&self, access: Access) -> Result<(), Failure> {
        let widens = |config: &Config| {
            config.widens(access) || !config.permissions.deny.is_superset(&self.deny)
        };
        let Some((file, _)) = self.project.iter().find(|(_, config)| widens(config)) else {
            return Ok(());
        };
        Err(FailureKind::Policy
            .because(format!(
                "{} would replace the rules of `{access}` access, and this build of the Cursor CLI \
                 cannot be told to ignore it",
                file.display()
            ))
            .advise("Run `cursor-agent update`, or remove the file"))
    }
}

fn rules_against(path: &Path) -> [String; 4] {
    // Cursor documents no way to quote a glob's special characters, but `*` matches them all.
    let glob = (path.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/"))
        .replace(['[', ']', '{', '}', '(', ')', '?', '!', '\\'], "*");
    [("Read", ""), ("Read", "/**"), ("Write", ""), ("Write", "/**")]
        .map(|(tool, below)| format!("{tool}({glob}{below})"))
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

/// Puts the user's default model back when it is dropped, since `--model` is saved as the default.
pub(super) struct DefaultModel {
    file: PathBuf,
    choice: Object,
}

impl DefaultModel {
    pub(super) fn remember(folder: &Path) -> Self {
        let file = folder.join(CONFIG_FILE);
        // The file may be a link into the user's dotfiles.
        let file = fs::canonicalize(&file).unwrap_or(file);
        let config: Object = read(&file, FailureKind::Crash).ok().flatten().unwrap_or_default();
        Self { file, choice: config.into_iter().filter(|(key, _)| is_about_models(key)).collect() }
    }
}

impl Drop for DefaultModel {
    fn drop(&mut self) {
        let Ok(Some(saved)) = read::<Object>(&self.file, FailureKind::Crash) else { return };
        let mut restored = saved.clone();
        restored.retain(|key, _| !is_about_models(key));
        restored.append(&mut self.choice);
        if restored != saved
            && let Err(error) =
                paths::replace(&self.file, &format!("{:#}\n", Value::Object(restored)))
        {
            tracing::warn!(path = %self.file.display(), %error, "cannot restore the default model");
        }
    }
}

fn is_about_models(key: &str) -> bool {
    key.to_lowercase().contains("model")
}

/// Whether the user has told Cursor that they trust `cwd` or a folder above it.
pub(super) fn is_trusted(profile: &Profile, cwd: &Path) -> bool {
    let projects = account::user_data_dir(profile).join("projects");
    cwd.ancestors().any(|folder| {
        let folder = folder.to_string_lossy();
        let words = folder.split(|c: char| !c.is_ascii_alphanumeric()).filter(|w| !w.is_empty());
        projects.join(words.collect::<Vec<_>>().join("-")).join(".workspace-trusted").is_file()
    })
}
