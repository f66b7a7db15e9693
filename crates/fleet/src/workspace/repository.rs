//! Tells whether two checkouts, on any machines, are of the same repository.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use fleet_core::Failure;
use fleet_process::Host;
use serde::{Deserialize, Serialize};

use super::git::Git;

/// A git working tree on this machine.
#[derive(Clone, Debug)]
pub struct Checkout {
    top: PathBuf,
}

/// What the clones of one repository have in common.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Repository {
    /// The commits that have no parent.
    roots: BTreeSet<String>,
    /// Whether its history is cut short, so that its roots are not those of other clones.
    is_shallow: bool,
    /// A digest of each remote's address, which may itself hold a password.
    remotes: BTreeSet<String>,
}

impl Checkout {
    /// The one that holds `folder`, which must be an absolute path.
    pub fn around(folder: &Path) -> Option<Self> {
        super::tree_of(folder).map(|top| Self { top })
    }

    /// Its top folder.
    pub fn top(&self) -> &Path {
        &self.top
    }

    /// The commit that it is on, if git can tell.
    pub async fn head(&self, host: &Host) -> Option<String> {
        let git = Git::for_refs(host, &self.top).ok()?;
        git.id(&[&"rev-parse", &"--verify", &"--quiet", &"HEAD"]).await.ok()
    }

    /// The repository that it is a clone of. This reads the whole of its history.
    pub async fn repository(&self, host: &Host) -> Result<Repository, Failure> {
        let (git, config) = Git::open(host, &self.top).await?;
        // A repository with no commit has no `HEAD` to list.
        let roots = git.id(&[&"rev-list", &"--max-parents=0", &"--ignore-missing", &"HEAD", &"--"]);
        let roots = roots.await?.lines().map(str::to_owned).collect();
        let is_shallow = git.id(&[&"rev-parse", &"--is-shallow-repository"]).await? == "true";
        let mut remotes = BTreeSet::new();
        for (key, url) in &config.0 {
            let key = key.to_string_lossy();
            if key.starts_with("remote.") && key.ends_with(".url") {
                remotes.insert(blake3::hash(address(url).as_bytes()).to_string());
            }
        }
        Ok(Repository { roots, is_shallow, remotes })
    }
}

impl Repository {
    /// Whether they began with the same commit or, where that cannot be told, share a remote.
    pub fn is_same_as(&self, other: &Self) -> bool {
        let knows_roots = |it: &Self| !it.is_shallow && !it.roots.is_empty();
        if !self.roots.is_disjoint(&other.roots) {
            true
        } else if knows_roots(self) && knows_roots(other) {
            false
        } else {
            self == other || !self.remotes.is_disjoint(&other.remotes)
        }
    }
}

/// A remote's host and path, which are the same over ssh and over https.
fn address(url: &str) -> String {
    let place = url.split_once("://").map_or(url, |(_, place)| place);
    let place = place.rsplit_once('@').map_or(place, |(_, place)| place);
    place.trim_end_matches('/').trim_end_matches(".git").replacen(':', "/", 1).to_lowercase()
}
