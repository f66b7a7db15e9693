//! How Copilot is started: as whom, and with which tools.

use std::{
    ffi::OsStr,
    path::{Path, PathBuf},
};

use fleet_core::{
    Access, Failure, FailureKind, ToolName,
    adapter::{Launch, McpServer, Turn},
    text,
};
use fleet_process::confine::Shell;
use secrecy::ExposeSecret;
use serde_json::{Map, Value, json};

use super::{denials, project, shell};
use crate::{
    Profile,
    account::logins::{self, COPILOT_HOME},
    turn::limits,
};

pub(super) const PROGRAM: &str = "copilot";
const TOKEN: &str = "COPILOT_GITHUB_TOKEN";
const PROVIDER: &str = "COPILOT_PROVIDER_BASE_URL";
const PROVIDERS_FILE: &str = "COPILOT_PROVIDERS_CONFIG";
const PROVIDER_KEY: &str = "COPILOT_PROVIDER_API_KEY";

const EFFORTS: &[&str] = &["none", "minimal", "low", "medium", "high", "xhigh", "max"];
/// The names depend on the model and the platform.
const TOOLS: [(ToolName, &str); 6] = [
    (ToolName::Read, "view"),
    (ToolName::Grep, "grep rg"),
    (ToolName::Glob, "glob"),
    (ToolName::Edit, "create edit apply_patch"),
    (
        ToolName::Shell,
        "bash read_bash stop_bash list_bash powershell read_powershell stop_powershell",
    ),
    (ToolName::Web, "web_fetch web_search"),
];

/// Whether the account brings its own model provider, and so bypasses the plan.
pub(super) fn has_own_provider(profile: &Profile) -> bool {
    [PROVIDER, PROVIDERS_FILE].iter().any(|name| profile.var(name).is_some())
        || logins::copilot_home(profile).join("providers.json").exists()
}

/// The CLI's own command for signing the account in.
pub(super) fn sign_in(profile: &Profile) -> Result<Launch, Failure> {
    let mut launch = plain(profile, &profile.neutral_dir()?)?;
    launch.arg("login");
    Ok(launch)
}

/// The program under the account's login, with no arguments of fleet's.
pub(super) fn plain(profile: &Profile, cwd: &Path) -> Result<Launch, Failure> {
    let mut launch = profile.launch(PROGRAM, cwd)?;
    if let Some(native) = native_binary(&launch.program) {
        launch.program = native;
    }
    if let Some(home) = &profile.settings.home {
        profile.host.record_user_env(launch.env(COPILOT_HOME, home), &[COPILOT_HOME]);
    }
    if let Some(key) = profile.api_key()? {
        let name = if profile.var(PROVIDER).is_some() { PROVIDER_KEY } else { TOKEN };
        launch.env(name, key.expose_secret());
    }
    Ok(launch)
}

pub(super) fn for_turn(
    profile: &Profile,
    turn: &Turn,
    shell: Option<&Shell>,
) -> Result<Launch, Failure> {
    project::vet_hooks(profile, turn)?;
    let mut launch = plain(profile, &profile.neutral_dir()?)?;
    // These would approve tools unasked, and the first would run a project's hooks.
    for name in ["COPILOT_ALLOW_ALL", "COPILOT_ASSISTED_APPROVAL"] {
        launch.env.remove(OsStr::new(name));
    }
    launch.args(["--acp", "--no-auto-update", "--no-ask-user", "--disallow-temp-dir"]);
    // A rule lets the turn go on, where a declined request would end it.
    launch.args(match turn.access {
        Access::Read => &["--deny-tool=shell", "--deny-tool=write"][..],
        Access::Edit => &["--deny-tool=shell"],
        Access::Full => &[],
    });
    launch.args(denials::rules(profile, turn).iter().map(|rule| format!("--deny-tool={rule}")));
    if turn.access != Access::Full || turn.tools.is_some() || turn.mcp.is_some() {
        launch
            .arg("--disable-builtin-mcps")
            .arg(format!("--available-tools={}", tools(turn, shell.is_some())));
        let unwanted = project::other_servers(profile, turn)?;
        launch.args(unwanted.iter().map(|name| format!("--disable-mcp-server={name}")));
    }
    for (name, server) in turn.mcp.iter().flatten() {
        add_server(&mut launch, name, server);
    }
    if let Some(shell) = shell {
        shell::serve(shell, turn, &mut launch);
    }
    if let Some(effort) = &turn.effort {
        if !EFFORTS.contains(&effort.as_str()) {
            return Err(FailureKind::Invalid.because(text::unknown("effort", effort, EFFORTS)));
        }
        launch.arg(format!("--reasoning-effort={effort}"));
    }
    Ok(launch)
}

fn tools(turn: &Turn, serves_shell: bool) -> String {
    let listed = |tool: &ToolName| turn.tools.as_ref().is_none_or(|tools| tools.contains(tool));
    let built_in = TOOLS.iter().filter(|(tool, _)| listed(tool)).flat_map(|&(tool, names)| {
        let names = match (tool, turn.access) {
            (ToolName::Shell, _) if serves_shell => shell::SERVER,
            (ToolName::Shell, Access::Read | Access::Edit) => "",
            // Each model has one of these, so that a job which needs to write is seen to be refused.
            (ToolName::Edit, Access::Read) => "create apply_patch",
            (ToolName::Web, _) if !limits::may_fetch(turn) => "web_search",
            _ => names,
        };
        names.split_whitespace()
    });
    let servers = turn.mcp.iter().flat_map(|servers| servers.keys()).map(String::as_str);
    // An empty list would leave every tool.
    built_in.chain(servers).chain(["fleet-none"]).collect::<Vec<_>>().join(",")
}

/// It drops servers that come with a session. Their variables go by reference, to stay out of argv.
fn add_server(launch: &mut Launch, name: &str, server: &McpServer) {
    let mut env = Map::new();
    for (variable, value) in &server.env {
        // The name marks it as one to keep from confined commands.
        let carrier = format!("FLEET_MCP_SECRET_{}", launch.env.len());
        env.insert(variable.clone(), Value::from(format!("${{{carrier}}}")));
        launch.env(carrier, value);
    }
    let McpServer { command, args, .. } = server;
    let server =
        json!({"type": "local", "command": command, "args": args, "env": env, "tools": ["*"]});
    launch.arg(format!("--additional-mcp-config={}", json!({"mcpServers": {name: server}})));
    launch.arg(format!("--allow-tool={name}"));
}

/// The binary behind npm's launcher, which costs a Node process and passes on no signal.
fn native_binary(program: &Path) -> Option<PathBuf> {
    let launcher = program.canonicalize().ok().filter(|path| path.ends_with("npm-loader.js"))?;
    let package = launcher.parent()?;
    let os = if cfg!(target_os = "macos") { "darwin" } else { std::env::consts::OS };
    let arch = if cfg!(target_arch = "aarch64") { "arm64" } else { "x64" };
    let scopes = [package.join("node_modules/@github"), package.parent()?.to_owned()];
    scopes.into_iter().find_map(|scope| {
        // With a musl build installed too, only the launcher knows which one runs here.
        let sole = !scope.join(format!("copilot-linuxmusl-{arch}")).exists();
        Some(scope.join(format!("copilot-{os}-{arch}/copilot")))
            .filter(|path| sole && path.is_file())
    })
}
