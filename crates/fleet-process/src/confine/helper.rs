//! The process that restricts itself and then becomes the command.

use std::{
    convert::Infallible,
    env,
    ffi::OsString,
    io,
    path::{Path, PathBuf},
    process::{Command, exit},
    sync::atomic::{AtomicBool, Ordering},
};

use fleet_core::confinement::Policy;

use super::{
    request::{RUN, Request, SERVE},
    server, system,
};
use crate::secrets;

/// What a shell exits with for a command that it cannot execute.
const CANNOT_EXECUTE: i32 = 126;

static IS_HELPER_TOO: AtomicBool = AtomicBool::new(false);

/// Lets this program confine commands. Call it first in `main`, before any thread is started.
///
/// The program is started again for each command, and then this call does not return.
pub fn init() {
    let mut args = env::args_os().skip(1);
    let error = match args.next() {
        Some(first) if first == RUN => run(args).unwrap_err(),
        Some(first) if first == SERVE => match server::serve(args.next().unwrap_or_default()) {
            Ok(()) => exit(0),
            Err(error) => error,
        },
        _ => return IS_HELPER_TOO.store(true, Ordering::Relaxed),
    };
    eprintln!("fleet: {error}");
    exit(CANNOT_EXECUTE);
}

/// This program, if it has called [`init`].
pub(super) fn this_program() -> Option<PathBuf> {
    if !IS_HELPER_TOO.load(Ordering::Relaxed) {
        None
    } else if cfg!(target_os = "linux") {
        // It still leads to this program after an upgrade has replaced the file.
        Some(format!("/proc/{}/exe", std::process::id()).into())
    } else {
        env::current_exe().ok()
    }
}

fn run(mut args: impl Iterator<Item = OsString>) -> io::Result<Infallible> {
    let (Some(request), Some(program)) = (args.next(), args.next()) else {
        return Err(io::Error::other("there is no command to confine"));
    };
    let request: Request = serde_json::from_slice(request.as_encoded_bytes())?;
    let mut command = system::restrict(&request, &program)?;
    command.args(args);
    if let Request::Confine { policy, shims, .. } = &request {
        set_variables(&mut command, policy, shims);
    }
    let error = system::execute(command);
    Err(io::Error::other(format!("cannot start {}: {error}", program.display())))
}

fn set_variables(command: &mut Command, policy: &Policy, shims: &Path) {
    for (name, value) in env::vars_os() {
        let is_in = |names: &[String]| names.iter().any(|listed| name == listed.as_str());
        let is_secret = secrets::looks_secret(&name.to_string_lossy(), &value.to_string_lossy());
        if (is_secret || is_in(&policy.dropped)) && !is_in(&policy.kept) {
            match name.to_str().and_then(secrets::filler) {
                Some(filler) => command.env(name, filler),
                None => command.env_remove(name),
            };
        } else if name == "PATH" {
            // A shim cannot start inside the confinement, where the real shell is as safe.
            let others = env::split_paths(&value).filter(|folder| !folder.starts_with(shims));
            command.env(name, env::join_paths(others).unwrap_or_default());
        } else if Path::new(&value).starts_with(shims) {
            command.env_remove(name);
        }
    }
    command.envs(&policy.env);
}
