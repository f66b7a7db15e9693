//! The sandbox that commands run in below `full`.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use fleet_core::{Access, Failure, FailureKind, adapter::Turn, confinement::Policy, text};
use fleet_process::secrets;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{failure::SANDBOX_ADVICE, server::Server};
use crate::{Profile, turn::version::LeastVersion};

/// Codex takes a path with any of these for a glob of files.
const WILDCARDS: [char; 4] = ['*', '?', '[', ']'];
/// What Codex keeps commands from writing at the top of each writable folder.
const GUARDED: [&str; 4] = [".git", ".codex", ".agents", ".aws"];
/// Older releases accept a glob to deny, and let commands read what it matches.
const LEAST_FOR_GLOBS: LeastVersion = LeastVersion { program: "codex", version: "0.172.0" };

/// Whether the turn's agent can run commands, and only in the sandbox.
pub(super) fn is_needed(turn: &Turn) -> bool {
    cfg!(unix) && turn.access != Access::Full && turn.tools.is_none()
}

/// Runs a command that does nothing in the sandbox, which calls no model.
///
/// In a turn, a sandbox that cannot start only fails each command, and the turn ends well.
pub(super) async fn check(profile: &Profile, server: &Server) -> Result<(), Failure> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Exit {
        exit_code: i64,
        #[serde(default)]
        stderr: String,
    }
    let command = json!({"command": ["/bin/sh", "-c", ":"], "permissionProfile": ":read-only"});
    let exit: Exit = server.ask(profile, "command/exec", command).await?;
    if exit.exit_code == 0 {
        return Ok(());
    }
    let cause = text::clip(exit.stderr.trim(), 500);
    let failure = FailureKind::Policy.because(format!("codex's sandbox cannot start: {cause}"));
    Err(failure.advise(SANDBOX_ADVICE))
}

/// A permission profile: read-only, or with the workspace, `temp` and the policy's folders writable.
pub(super) fn permissions(
    profile: &Profile,
    server: &Server,
    turn: &Turn,
    temp: Option<&str>,
) -> Result<Value, Failure> {
    let mut denied = denied_paths(turn);
    // A command that an allow rule matches runs outside the sandbox, unless some path is denied.
    if denied.is_empty() {
        denied.push(profile.private_dir("denied")?);
    }
    if denied.iter().any(|path| path.to_string_lossy().contains(WILDCARDS)) {
        LEAST_FOR_GLOBS.check(server.version.as_deref())?;
    }
    let mut paths: BTreeMap<_, _> = denied.iter().map(|path| (pattern(path), "deny")).collect();
    let Some(temp) = temp else {
        return Ok(json!({"extends": ":read-only", "filesystem": paths}));
    };
    // The shared temporary folders hold other jobs' files, and other programs'.
    paths.extend([":slash_tmp", ":tmpdir"].map(|shared| (shared.to_owned(), "read")));
    paths.insert(temp.to_owned(), "write");
    let mut network = false;
    if let Some(policy) = &turn.policy {
        let git = own_repository(policy, &turn.cwd);
        let writable = policy.writable.iter().chain(&git).filter(|folder| folder.exists());
        let unguarded = missing_guarded_names(policy, &turn.cwd);
        let rules = writable.chain(&unguarded).map(|folder| (folder, "write"));
        for (path, rule) in rules.chain(policy.read_only.iter().map(|path| (path, "read"))) {
            // Only a rule that denies can be a glob.
            let path = path.display().to_string();
            if !path.contains(WILDCARDS) {
                paths.entry(path).or_insert(rule);
            }
        }
        network = policy.network;
    }
    Ok(json!({"extends": ":workspace", "filesystem": paths, "network": {"enabled": network}}))
}

/// The guarded names that are missing from the writable folders beside the job's own.
///
/// Unless such a name has a rule, Codex makes a placeholder of it for each command and then removes it.
/// In a folder that jobs share, such as a cache, that fails the command that another job is starting.
fn missing_guarded_names(policy: &Policy, cwd: &Path) -> Vec<PathBuf> {
    let others = policy.writable.iter().filter(|folder| !cwd.starts_with(folder));
    let guarded = others.flat_map(|folder| GUARDED.map(|name| folder.join(name)));
    guarded.filter(|path| path.symlink_metadata().is_err()).collect()
}

/// The `.git` of a checkout that is the job's own. Codex protects any that has no rule of its own.
fn own_repository(policy: &Policy, cwd: &Path) -> Option<PathBuf> {
    let git = policy.writable.first().filter(|top| cwd.starts_with(top))?.join(".git");
    let is_folder = git.symlink_metadata().is_ok_and(|found| found.is_dir());
    (is_folder && !policy.read_only.contains(&git)).then_some(git)
}

/// The names of the variables that commands are not to inherit.
pub(super) fn withheld_variables(profile: &Profile, turn: &Turn) -> BTreeSet<String> {
    let inherited =
        profile.host.env.iter().filter_map(|(name, value)| name.to_str().zip(value.to_str()));
    let added =
        profile.settings.env.iter().chain(&turn.env).map(|(name, value)| (&**name, &**value));
    let secret = inherited.chain(added).filter(|(name, value)| secrets::looks_secret(name, value));
    let mut names = BTreeSet::from_iter(secret.map(|(name, _)| name.to_owned()));
    if let Some(policy) = &turn.policy {
        names.extend(policy.dropped.iter().cloned());
        names.retain(|name| !policy.kept.contains(name));
    }
    names
}

/// The real paths to deny. The sandbox will not start if one is a link, or lies within another.
fn denied_paths(turn: &Turn) -> Vec<PathBuf> {
    let workspace = dunce::canonicalize(&turn.cwd).unwrap_or_else(|_| turn.cwd.clone());
    // Nothing within a denied folder could be written.
    let hidden = turn.policy.iter().flat_map(|policy| {
        policy.hidden.iter().filter(|path| !policy.writable.iter().any(|own| own.starts_with(path)))
    });
    let sorted: BTreeSet<_> =
        turn.deny.iter().chain(hidden).filter_map(|path| dunce::canonicalize(path).ok()).collect();
    let mut outermost: Vec<PathBuf> = Vec::new();
    for path in sorted {
        let covered = outermost.last().is_some_and(|folder| path.starts_with(folder));
        if !covered && !workspace.starts_with(&path) {
            outermost.push(path);
        }
    }
    outermost
}

/// What matches `path`.
fn pattern(path: &Path) -> String {
    let text = path.display().to_string();
    if !text.contains(WILDCARDS) {
        return text;
    }
    let glob = text.replace(WILDCARDS, "?");
    if path.is_dir() { format!("{glob}/**") } else { glob }
}
