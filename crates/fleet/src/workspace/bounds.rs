//! Where an agent below `full` may edit: in its folder, and in temporary ones.

use std::path::{Component, Path, PathBuf};

use fleet_core::{Access, Failure, FailureKind};
use fleet_process::{Host, paths};

use crate::{setup::Account, spec::Spec};

/// The folders that a job's edits must stay in.
pub(crate) struct Bounds {
    host: Host,
    folder: PathBuf,
    /// The temporary folder that the account's `env` gives its program.
    own_temporary: Option<PathBuf>,
    /// Whether its own folder is out of bounds too.
    is_read_only: bool,
}

impl Bounds {
    pub(crate) fn new(host: &Host, account: &Account, spec: &Spec, folder: &Path) -> Self {
        Self {
            host: host.clone(),
            folder: folder.to_owned(),
            own_temporary: account.temporary_folder.clone(),
            // In a repository the guard finds such an edit, and all else that the job changed.
            is_read_only: spec.access() == Access::Read && spec.tree.is_none(),
        }
    }

    /// Judges a completed edit of `path`, as the agent's tool named it.
    pub(crate) fn check(&self, path: &str) -> Result<(), Failure> {
        let edited = real(&self.folder.join(self.host.expand(path)));
        let holds_it = |folder: &Path| edited.starts_with(real(folder));
        let fault = match holds_it(&self.folder) {
            true if self.is_read_only => "although it has read access",
            true => return Ok(()),
            false if self.temporary_folders().iter().any(|temp| holds_it(temp)) => return Ok(()),
            false => "which is outside its folder",
        };
        let edited = dunce::simplified(&edited).display();
        Err(FailureKind::Guard
            .because(format!("the job edited {edited}, {fault}"))
            .advise("The file is left as it is"))
    }

    fn temporary_folders(&self) -> Vec<PathBuf> {
        let named = ["TMPDIR", "TEMP", "TMP"].into_iter().filter_map(|name| self.host.var(name));
        let mut folders: Vec<PathBuf> = named.map(PathBuf::from).collect();
        folders.extend(self.own_temporary.clone());
        // Agents use `/tmp` whatever the variables say.
        folders.push("/tmp".into());
        // One that holds the home folder is more than scratch space.
        folders.retain(|folder| !real(&self.host.home).starts_with(real(folder)));
        folders
    }
}

/// Where `path` leads, through any links.
fn real(path: &Path) -> PathBuf {
    paths::resolve(path).unwrap_or_else(|| without_dots(path))
}

fn without_dots(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in path.components() {
        match part {
            Component::ParentDir => _ = plain.pop(),
            _ => plain.push(part),
        }
    }
    plain
}
