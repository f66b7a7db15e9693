//! Has Gemini run its commands through fleet's shim. It takes the first `bash` on its `PATH`.

use std::{borrow::Cow, env, ffi::OsStr, path::Path};

use fleet_core::{
    Failure, FailureKind,
    adapter::{Launch, Turn},
};
use fleet_process::confine::{self, LONGEST_CALL, Shell};

use crate::Profile;

/// A launcher, such as a version manager's, may put a folder with the real bash before fleet's.
/// Node runs this after any launcher, and it takes itself out of what children inherit.
const PUT_FIRST: &str = concat!(
    "--import=data:text/javascript,",
    "const{env}=process;",
    "env.PATH=env.FLEET_SHELL_DIR+':'+env.PATH;",
    "env.NODE_OPTIONS=env.NODE_OPTIONS.replace(/--import=data:\\S+FLEET_SHELL_DIR\\S+/,'')",
);

/// Gives `launch` the shell. `masked` are the variables that were set empty for Gemini's sake.
pub(super) fn apply(
    profile: &Profile,
    shell: &Shell,
    masked: &[String],
    launch: &mut Launch,
) -> Result<(), Failure> {
    // An empty variable would keep a command from loading it from the project's `.env`.
    let mut script: String =
        masked.iter().map(|name| format!("command unset -v {name} 2>/dev/null\n")).collect();
    script += &format!("seconds={}\n{}", LONGEST_CALL.as_secs(), include_str!("relay.sh"));
    let bash = profile.host.find_program("bash").unwrap_or_else(|| "/bin/bash".into());
    let relay = confine::relay(shell, "bash", &[("bash", &bash)], &script)?;
    let folder = relay.parent().unwrap_or(Path::new("/"));

    let inherited = |name: &str| launch.env.get(OsStr::new(name)).cloned().unwrap_or_default();
    let others = inherited("PATH");
    let path = env::join_paths([folder.to_owned()].into_iter().chain(env::split_paths(&others)));
    let path = path.map_err(|error| {
        FailureKind::Policy.because(format!("cannot put {} on PATH: {error}", folder.display()))
    })?;
    let options = format!("{PUT_FIRST} {}", inherited("NODE_OPTIONS").display());
    launch.env("PATH", path).env("FLEET_SHELL_DIR", folder).env("NODE_OPTIONS", options);
    // Each command lists its background processes in Gemini's temporary folder.
    launch.env("TMPDIR", &shell.temp);
    // On a terminal, a command could wait for input, and the relay's signs of life would not count.
    launch.env("GEMINI_PTY_INFO", "child_process");
    Ok(())
}

/// `turn`, with the usual `PATH` for its MCP servers. The user chose them, so they are not confined.
pub(super) fn exempt_servers<'a>(profile: &Profile, turn: &'a Turn) -> Cow<'a, Turn> {
    let mut turn = Cow::Borrowed(turn);
    if turn.shell.is_some()
        && turn.has_mcp_servers()
        && let Some(path) = profile.var("PATH")
    {
        for server in turn.to_mut().mcp.iter_mut().flat_map(|servers| servers.values_mut()) {
            server.env.entry("PATH".to_owned()).or_insert_with(|| path.to_owned());
        }
    }
    turn
}
