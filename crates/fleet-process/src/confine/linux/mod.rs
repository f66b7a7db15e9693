//! Confinement on Linux: Landlock and seccomp always, and namespaces where they are allowed.

mod files;
mod namespaces;
mod syscalls;

use std::{ffi::OsStr, fmt, io, os::unix::process::CommandExt, process::Command};

use landlock::ABI;
pub(super) use namespaces::remove_placeholder;
use rustix::thread::{self, CapabilitySet, CapabilitySets};

use super::request::{Mechanism, Request};

/// Strongest first.
pub(super) const MECHANISMS: &[Mechanism] = &[Mechanism::Namespaces, Mechanism::Landlock];

/// Restricts this process, and returns the command that runs `program` in it.
pub(super) fn restrict(request: &Request, program: &OsStr) -> io::Result<Command> {
    match request {
        Request::Confine { mechanism, policy, .. } => {
            let has_namespaces = *mechanism == Mechanism::Namespaces;
            let mut writable = policy.writable.clone();
            if has_namespaces {
                writable.extend(namespaces::enter(policy).map_err(because(NO_NAMESPACES))?);
            }
            // Version 3 is the first to stop truncation, which read-only mounts do as well.
            let least = if has_namespaces { ABI::V2 } else { ABI::V3 };
            files::restrict(&writable, &policy.hidden, least)
                .map_err(because("Landlock is off, or older than that of Linux 6.2"))?;
            let sockets = syscalls::Sockets {
                internet: policy.network || has_namespaces,
                unix: files::governs_sockets(),
            };
            syscalls::restrict(sockets).map_err(because("seccomp cannot be used"))?;
        }
        Request::Protect(folder) => namespaces::protect(folder).map_err(because(NO_NAMESPACES))?,
    }
    // Otherwise root would get its powers back with the next program, and could undo the mounts.
    thread::set_no_new_privs(true)?;
    let none = CapabilitySet::empty();
    let sets = CapabilitySets { effective: none, permitted: none, inheritable: none };
    thread::set_capabilities(None, sets)?;
    Ok(Command::new(program))
}

pub(super) fn execute(mut command: Command) -> io::Error {
    command.exec()
}

const NO_NAMESPACES: &str = "user namespaces cannot be used";

fn because<E: fmt::Display>(cause: &str) -> impl Fn(E) -> io::Error {
    move |error| io::Error::other(format!("{cause} ({error})"))
}
