//! The policy for the commands that run in a job's folder.

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    time::Duration,
};

use fleet_core::{
    Access,
    confinement::{EXECUTED_LATER, PROJECT_FILE},
};
use fleet_process::{
    Host,
    confine::{Policy, Tenancy, supply},
    paths::delete,
};

use super::{Setup, caches};

const TEMPS: &str = "tmp";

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
    /// The folder of all temporary folders, with a shared lock that holds off [`remove_unused`].
    _in_use: File,
}

impl Setup {
    /// What commands at `place` are kept to. It is the same for every job there, so that a vendor's
    /// process can serve them all. This blocks, and so does dropping the result.
    pub(crate) fn confinement(&self, place: Place, network: bool) -> io::Result<Confinement> {
        self.confinement_with(place, network, &name_for(place.project))
    }

    /// As [`confinement`](Self::confinement), for the command that sets a checkout up. That has more
    /// rights than a job, so it has caches in which no job can write.
    pub(crate) fn confinement_to_set_up(&self, place: Place) -> io::Result<Confinement> {
        self.confinement_with(place, true, &name_for_setups(place.project))
    }

    fn confinement_with(
        &self,
        place: Place,
        network: bool,
        caches: &str,
    ) -> io::Result<Confinement> {
        let temps = dunce::canonicalize(self.host.build_dir(TEMPS)?)?;
        let in_use = File::open(&temps)?;
        in_use.lock_shared()?;
        let temp = temps.join(name_for(place.folder));
        let caches = dunce::canonicalize(caches::prepare(&self.host, caches)?)?;
        let mut policy = Policy {
            writable: vec![place.folder.to_owned(), temp.clone(), caches.clone()],
            hidden: self.denied_paths(Access::Edit, place.folder),
            network,
            env: caches::variables(&caches, network),
            dropped: self.withheld.clone(),
            ..Policy::default()
        };
        let extra = self.writable.iter().map(|folder| self.host.expand(folder));
        policy.writable.extend(extra.filter_map(|folder| dunce::canonicalize(folder).ok()));
        policy.hidden.push(temps);
        policy.env.insert("TMPDIR".to_owned(), temp.display().to_string());
        if !place.is_private {
            policy.read_only = executed_later(place);
            policy.read_only.retain(|path| policy.writable.iter().any(|top| path.starts_with(top)));
        }
        let tenancy = Tenancy::begin(&temp, &policy)?;
        Ok(Confinement { policy, temp, _tenancy: tenancy, _in_use: in_use })
    }

    /// As [`confinement`](Self::confinement), for commands that may only read the person's `folder`.
    pub(crate) fn confinement_to_read(
        &self,
        folder: &Path,
        project: &Path,
        network: bool,
    ) -> io::Result<Confinement> {
        let mut confinement =
            self.confinement(Place { folder, is_private: true, project }, network)?;
        confinement
            .policy
            .writable
            .retain(|writable| !writable.starts_with(project) || *writable == confinement.temp);
        Ok(confinement)
    }
}

/// Gives a project's jobs a copy of what setting up has brought into its own caches. This blocks.
pub(crate) fn share_downloads(host: &Host, project: &Path) -> io::Result<()> {
    let setups = caches::prepare(host, &name_for_setups(project))?;
    supply(&setups, &caches::prepare(host, &name_for(project))?)
}

/// Deletes the caches that no job has used for `age`, and the temporary folders of fleets that were
/// killed. It does nothing while any confined job is running.
pub(crate) fn remove_unused(host: &Host, age: Duration) {
    let temps = host.build_root().join(TEMPS);
    let Ok(lock) = File::open(&temps) else { return };
    if lock.try_lock().is_ok() {
        for temp in fs::read_dir(temps).into_iter().flatten().flatten() {
            let _ = delete(&temp.path());
        }
        caches::remove_unused(host, age);
    }
}

/// What in the person's own tree names commands that would later run unconfined, or limits later jobs.
fn executed_later(place: Place) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    // The config's writable folders may reach above the job's.
    let trees = [place.folder.to_owned(), place.project.to_owned()];
    for tree in &trees {
        paths.extend(EXECUTED_LATER.map(|name| tree.join(name)));
    }
    // It limits later jobs. A missing one is left out, since a new one could only limit them more.
    let limits = place.folder.ancestors().map(|folder| folder.join(PROJECT_FILE));
    paths.extend(limits.filter(|file| file.is_file()));
    let gits = trees.into_iter().chain(submodules(place.project)).map(|tree| tree.join(".git"));
    // A missing `.git` is left out, since its empty placeholder would look like a repository.
    paths.extend(gits.filter(|git| git.symlink_metadata().is_ok()));
    paths.sort();
    paths.dedup();
    paths
}

/// The folders that `.gitmodules` names, at any depth. `git status` at the top obeys their `.git`.
fn submodules(tree: &Path) -> Vec<PathBuf> {
    let list = tree.join(".gitmodules");
    if !list.is_file() {
        return Vec::new();
    }
    let mut found = Vec::new();
    for line in fs::read_to_string(list).unwrap_or_default().lines() {
        if let Some((key, path)) = line.split_once('=')
            && key.trim() == "path"
            && let Ok(folder) = dunce::canonicalize(tree.join(path.trim().trim_matches('"')))
            && folder.parent().is_some_and(|parent| parent.starts_with(tree))
            && !found.contains(&folder)
        {
            found.extend(submodules(&folder));
            found.push(folder);
        }
    }
    found
}

/// It is short, since the path of a Unix socket in the temporary folder has only 104 bytes.
fn name_for(folder: &Path) -> String {
    blake3::hash(folder.as_os_str().as_encoded_bytes()).to_hex()[..12].to_owned()
}

fn name_for_setups(project: &Path) -> String {
    format!("{}-setup", name_for(project))
}
