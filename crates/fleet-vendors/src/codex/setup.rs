//! The parameters of a turn and of the thread that it runs in.

use std::{collections::BTreeMap, path::Path};

use fleet_core::{Access, Failure, FailureKind, adapter::Turn};
use fleet_process::{Mark, secrets};
use serde_json::{Map, Value, json};
use tempfile::TempDir;

use super::{
    sandbox,
    server::{Config, Server},
    strict,
};
use crate::{Profile, turn::schema};

/// What a text-only turn goes without. The patch tool cannot be removed, so it is refused.
const TOOL_FEATURES: [&str; 5] =
    ["shell_tool", "view_image", "image_generation", "multi_agent", "sleep_tool"];

pub(super) struct Setup {
    /// For `thread/start`, `thread/resume` or `thread/fork`.
    pub(super) thread: Value,
    /// For `turn/start`.
    pub(super) turn: Value,
    /// The temporary folder of an `edit` turn whose policy names none.
    pub(super) scratch: Option<TempDir>,
}

impl Setup {
    pub(super) async fn new(
        profile: &Profile,
        server: &Server,
        turn: &Turn,
        mark: Mark,
    ) -> Result<Self, Failure> {
        if turn.tools.as_ref().is_some_and(|tools| !tools.is_empty()) {
            return Err(FailureKind::Invalid
                .because("codex cannot keep to a list of tools")
                .advise("Give it all of them or none"));
        }
        let text_only = turn.tools.is_some();
        let access = if text_only { Access::Read } else { turn.access };
        let mut env = turn.env.clone();
        env.extend([mark.variable()]);
        // Sandboxes in one folder agree on their placeholders through their `TMPDIR`, so they share it.
        let shared_temp = turn.policy.as_ref().and_then(|policy| policy.env.get("TMPDIR"));
        let needs_scratch = access == Access::Edit && shared_temp.is_none();
        let scratch = needs_scratch.then(|| scratch_folder(profile)).transpose()?;
        let own_temp = scratch.as_ref().map(|folder| folder.path().display().to_string());
        let temp = shared_temp.cloned().or(own_temp).filter(|_| access == Access::Edit);
        env.extend(temp.clone().map(|temp| ("TMPDIR".into(), temp)));

        let mut config = json!({
            // A thread that starts out writable marks its project as trusted in the user's config.
            "default_permissions": ":read-only",
            "shell_environment_policy.set": env,
            // It runs a login shell for each thread, and saves the environment to disk.
            "features.shell_snapshot": false,
            // With a goal, the agent ends its turn and counts on being started again.
            "features.goals": false,
            // Otherwise older models can ask only in plain text, which would pass for an answer.
            "features.default_mode_request_user_input": !text_only,
        });
        if let Some(tier) = tier_in_command(profile) {
            config["service_tier"] = tier.into();
        }
        let permissions = match access {
            Access::Full => ":danger-full-access".to_owned(),
            Access::Edit | Access::Read => {
                // A trusted repository's settings could add to a profile whose name they knew.
                let name = format!("fleet-{:x}", fastrand::u64(..));
                config[format!("permissions.{name}")] =
                    sandbox::permissions(profile, server, turn, temp.as_deref())?;
                name
            }
        };
        // What the user's own servers and plugins can do is unknown, so only `full` gets them.
        if access != Access::Full || turn.mcp.is_some() {
            let own = server.config(profile, &turn.cwd).await?;
            // Codex looks for instructions from inside the sandbox, which is a third of a short job.
            if !has_instructions(&turn.cwd, &own) {
                config["project_doc_max_bytes"] = 0.into();
            }
            if access != Access::Full {
                confine_variables(&mut config, profile, turn, &env, &own);
            }
            let configured: Vec<_> = own.mcp_servers.unwrap_or_default().into_keys().collect();
            config["mcp_servers"] = mcp_servers(turn, &configured, &env).into();
            disable(&mut config, ["apps", "plugins"]);
        }
        if text_only {
            disable(&mut config, TOOL_FEATURES);
            (config["web_search"], config["agents.enabled"]) = ("disabled".into(), false.into());
        }
        let (prompt, schema) = schema::place(turn, strict::accepts);
        Ok(Self {
            scratch,
            thread: json!({
                "cwd": turn.cwd.to_string_lossy(),
                "model": turn.model,
                "developerInstructions": turn.system,
                // Under `never` a refusal leaves no trace. This way fleet is asked, and declines.
                "approvalPolicy": if access == Access::Full { "never" } else { "on-request" },
                "approvalsReviewer": "user",
                "config": config,
            }),
            turn: json!({
                "input": [{"type": "text", "text": prompt}],
                "permissions": permissions,
                "effort": turn.effort,
                "outputSchema": schema,
            }),
        })
    }
}

/// The service tier for a turn whose thread has the tier `configured`, or `None` to keep that.
///
/// One in the user's settings was chosen for their own sessions, and a faster one costs more.
pub(super) fn service_tier(profile: &Profile, configured: Option<&str>) -> Option<&'static str> {
    let keeps = tier_in_command(profile).is_some() || configured == Some("flex");
    if keeps { None } else { Some("default") }
}

/// The tier that the account's `command` asks for. Older releases lose a `-c` that comes so early.
fn tier_in_command(profile: &Profile) -> Option<&str> {
    let mut words = profile.settings.command.iter();
    let (_, tier) = words.find_map(|word| word.split_once("service_tier="))?;
    Some(tier.trim_matches(['"', '\'']))
}

/// Gives sandboxed commands `env` and the policy's variables, and none that is secret.
fn confine_variables(
    config: &mut Value,
    profile: &Profile,
    turn: &Turn,
    env: &BTreeMap<String, String>,
    own: &Config,
) {
    let mut withheld = sandbox::withheld_variables(profile, turn);
    let mut set = turn.policy.as_ref().map(|policy| policy.env.clone()).unwrap_or_default();
    set.extend(env.clone());
    set.retain(|name, _| !withheld.contains(name));
    for name in &withheld {
        set.extend(secrets::filler(name).map(|filler| (name.clone(), filler.to_owned())));
    }
    config["shell_environment_policy.set"] = json!(set);
    // The person's profile would export its secrets again, and the system's would reset the `PATH`.
    config["allow_login_shell"] = false.into();
    if withheld.is_empty() {
        return;
    }
    // Codex takes a table or a list, and not both. A table is merged with the user's own.
    let users = &own.shell_environment_policy;
    if users["filters"].is_object() {
        let filters = BTreeMap::from_iter(withheld.iter().map(|name| (name, "exclude")));
        config["shell_environment_policy.filters"] = json!(filters);
    } else {
        let listed = users["exclude"].as_array().into_iter().flatten();
        withheld.extend(listed.filter_map(Value::as_str).map(str::to_owned));
        config["shell_environment_policy.exclude"] = json!(withheld);
    }
}

fn has_instructions(cwd: &Path, config: &Config) -> bool {
    let others = config.project_doc_fallback_filenames.iter().flatten().map(String::as_str);
    let mut names = others.chain(["AGENTS.md", "AGENTS.override.md"]);
    names.any(|name| cwd.ancestors().any(|folder| folder.join(name).exists()))
}

fn scratch_folder(profile: &Profile) -> Result<TempDir, Failure> {
    let mut builder = tempfile::Builder::new();
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
    let parent = profile.var("TMPDIR").map_or_else(std::env::temp_dir, Into::into);
    builder.prefix("fleet-codex-").tempdir_in(parent).map_err(|error| {
        FailureKind::Crash.because(format!("cannot make a temporary folder: {error}"))
    })
}

/// The turn's own servers, and a switch for each of the `configured` ones.
fn mcp_servers(
    turn: &Turn,
    configured: &[String],
    env: &BTreeMap<String, String>,
) -> Map<String, Value> {
    let off = configured.iter().map(|name| (name.clone(), json!({"enabled": false})));
    let listed = turn.mcp.iter().flatten().map(|(name, server)| {
        // Two definitions of one name would be merged.
        let name = if configured.contains(name) { format!("{name}_job") } else { name.clone() };
        let env: BTreeMap<_, _> = server.env.iter().chain(env).collect();
        let definition = json!({"command": server.command, "args": server.args, "env": env,
            "required": true, "default_tools_approval_mode": "approve"});
        (name, definition)
    });
    off.chain(listed).collect()
}

fn disable(config: &mut Value, features: impl IntoIterator<Item = &'static str>) {
    for feature in features {
        config[format!("features.{feature}")] = false.into();
    }
}
