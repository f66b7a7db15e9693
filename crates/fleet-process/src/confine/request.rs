//! What the helper is told on its command line.

use std::{
    fmt,
    path::{Path, PathBuf},
};

use fleet_core::confinement::Policy;
use serde::{Deserialize, Serialize};

use crate::paths::resolve;

/// The helper's first argument. A [`Request`] follows, and then a program and its arguments.
pub(super) const RUN: &str = "--fleet-confine";
/// The first argument of the MCP server. The path of a shim follows.
pub(super) const SERVE: &str = "--fleet-confine-server";

/// What enforces a policy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mechanism {
    /// Landlock and seccomp. They cannot make an exception inside a writable folder.
    Landlock,
    /// Those, with user, mount and network namespaces.
    Namespaces,
    /// The sandbox of macOS.
    Seatbelt,
}

impl fmt::Display for Mechanism {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Landlock => "Landlock alone",
            Self::Namespaces => "Landlock and namespaces",
            Self::Seatbelt => "Seatbelt",
        })
    }
}

#[derive(Serialize, Deserialize)]
pub(super) enum Request {
    Confine {
        mechanism: Mechanism,
        /// It is [`resolved`].
        policy: Policy,
        /// The folder of all shims, which is taken off the `PATH`.
        shims: PathBuf,
    },
    /// Make this folder read-only, and leave all else as it is.
    Protect(PathBuf),
}

/// `policy` with its links followed, and without the paths that others imply.
///
/// That is done once, since a command could later put a link where it would be followed.
pub(super) fn resolved(policy: &Policy) -> Policy {
    let real = |path: &PathBuf| path.canonicalize().ok();
    let mut read_only = Vec::new();
    for path in &policy.read_only {
        // A link is kept in place, and so is what it leads to.
        let folder = path.parent().and_then(resolve);
        read_only.extend(folder.zip(path.file_name()).map(|(folder, name)| folder.join(name)));
        read_only.extend(real(path));
    }
    let writable = outermost(policy.writable.iter().filter_map(real).collect());
    read_only.retain(|path| is_within(path, &writable));
    Policy {
        read_only: outermost(read_only),
        hidden: outermost(policy.hidden.iter().filter_map(|path| resolve(path)).collect()),
        writable,
        ..policy.clone()
    }
}

pub(super) fn is_within(path: &Path, folders: &[PathBuf]) -> bool {
    folders.iter().any(|folder| path.starts_with(folder))
}

fn outermost(mut paths: Vec<PathBuf>) -> Vec<PathBuf> {
    paths.sort();
    paths.dedup_by(|later, kept| later.starts_with(kept));
    paths
}
