//! The policy for the commands that run in a job's folder.

use std::{
    io,
    path::{Path, PathBuf},
};

use fleet_core::Access;
use fleet_process::confine::{Policy, Tenancy};

use super::{Setup, caches};

/// A change to one of these is a command that runs later, unconfined.
const EXECUTED: [&str; 2] = [".claude", ".mcp.json"];

/// Where commands run.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Place<'a> {
    /// The folder that they may change.
    pub(crate) folder: &'a Path,
    /// Whether that is a checkout of fleet's, and not the person's own tree.
    pub(crate) is_private: bool,
    /// The person's project. All its checkouts share their package caches.
    pub(crate) project: &'a Path,
}

/// A policy, with the folders that it names. Keep it for as long as commands may run.
#[derive(Debug)]
pub(crate) struct Confinement {
    pub(crate) policy: Policy,
    pub(crate) temp: PathBuf,
    _tenancy: Tenancy,
}

impl Setup {
    /// What commands at `place` are kept to. It is the same for every job there, so that a vendor's
    /// process can serve them all. This blocks, and so does dropping the result.
    pub(crate) fn confinement(&self, place: Place, network: bool) -> io::Result<Confinement> {
        let temp = dunce::canonicalize(self.host.build_dir("tmp")?)?.join(name_for(place.folder));
        let caches = dunce::canonicalize(caches::prepare(&self.host, &name_for(place.project))?)?;
        let mut policy = Policy {
            writable: vec![place.folder.to_owned(), temp.clone(), caches.clone()],
            hidden: self.denied_paths(Access::Edit, place.folder),
            network,
            env: caches::variables(&caches, network),
            dropped: self.withheld.clone(),
            ..Policy::default()
        };
        policy.writable.extend(self.writable.iter().map(|folder| self.host.expand(folder)));
        policy.env.insert("TMPDIR".to_owned(), temp.display().to_string());
        if !place.is_private {
            // An empty `.git` in its stead would make other programs take this for a repository.
            let git = place.folder.join(".git");
            if git.symlink_metadata().is_ok() {
                policy.read_only.push(git);
            }
            policy.read_only.extend(EXECUTED.map(|name| place.folder.join(name)));
        }
        Ok(Confinement { _tenancy: Tenancy::begin(&temp, &policy)?, policy, temp })
    }
}

/// It is short, since the path of a Unix socket in the temporary folder has only 104 bytes.
fn name_for(folder: &Path) -> String {
    blake3::hash(folder.as_os_str().as_encoded_bytes()).to_hex()[..12].to_owned()
}
