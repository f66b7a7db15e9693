//! Brings a checkout's files and repositories to a commit.

use std::{fs, path::Path};

use fleet_core::Failure;
use fleet_process::{Host, paths::delete};

use super::PrivateCheckout;
use crate::{
    blocking,
    workspace::{
        fingerprint::fingerprint,
        pool::{
            copies, job_git,
            mirror::Mirror,
            origin::Origin,
            slot::Slot,
            submodules,
            survey::{Kind, is_behind_link, is_folder, name_of, survey},
        },
        worktree::cannot_write,
    },
};

impl PrivateCheckout {
    /// Brings the files to `commit`, with its submodules and the copies.
    pub(super) async fn switch(&mut self, host: &Host, commit: &str) -> Result<(), Failure> {
        let from = self.slot.state.commit.take();
        self.slot.state.left_by = None;
        self.slot.save().map_err(cannot_write)?;
        let wanted = submodules::list(host, &self.origin, commit).await?;
        submodules::drop_others(&mut self.slot, &wanted)?;
        let before = std::mem::replace(&mut self.slot.state.submodules, wanted);
        let mut top = self.mirror(host)?;
        if commit != self.worktree.ground() {
            top.download_nothing();
        }
        switch_one(&top, &self.slot, "", from.as_deref(), commit).await?;

        let tree = self.slot.tree();
        for (path, commit) in submodules::checked_out(&self.slot) {
            // A sparse checkout may leave it out.
            if !is_folder(&tree, Path::new(&path)) {
                continue;
            }
            let origin = Origin::read(host, &self.origin.tree.join(&path)).await?;
            let is_known = from.is_some() && tree.join(&path).join(".git").exists();
            let from = if is_known { before.get(&path).and_then(Option::as_deref) } else { None };
            let mirror = submodules::mirror(host, &self.slot, &origin, &path)?;
            switch_one(&mirror, &self.slot, &path, from, &commit).await?;
        }

        if !self.copies.is_empty() || !self.slot.state.copies.is_empty() {
            let (origin, wanted) = (self.origin.tree.clone(), self.copies.clone());
            let mut state = std::mem::take(&mut self.slot.state);
            let refresh = move || (copies::refresh(&origin, &tree, &wanted, &mut state), state);
            let (refreshed, state) = blocking(refresh).await;
            self.slot.state = state;
            refreshed.map_err(cannot_write)?;
        }
        self.slot.state.commit = Some(commit.to_owned());
        Ok(())
    }

    /// Gives the tree and each submodule a new repository.
    pub(super) async fn furnish(
        &self,
        host: &Host,
        commit: &str,
        branch: Option<&str>,
    ) -> Result<(), Failure> {
        let refs = self.origin.refs(host).await?;
        job_git::furnish(&self.mirror(host)?, &refs, commit, branch).map_err(cannot_write)?;
        for (path, commit, origin) in submodules::present(host, &self.slot, &self.origin).await? {
            let (refs, mirror) =
                (origin.refs(host).await?, submodules::mirror(host, &self.slot, &origin, &path)?);
            job_git::furnish(&mirror, &refs, &commit, None).map_err(cannot_write)?;
        }
        Ok(())
    }
}

/// Brings the repository at `path` to `commit`, quickly if its files are known to be of `from`.
async fn switch_one(
    mirror: &Mirror<'_>,
    slot: &Slot,
    path: &str,
    from: Option<&str>,
    commit: &str,
) -> Result<(), Failure> {
    if !mirror.forget_lfs_config().await?
        && let Some(from) = from
        && mirror.step(from, commit).await.is_ok()
    {
        return Ok(());
    }
    let is_new = fs::read_dir(&mirror.tree).is_ok_and(|mut inside| inside.next().is_none());
    mirror.reset(commit).await?;
    if is_new {
        return Ok(());
    }
    // Any work has been saved by now, so the rest is litter.
    for entry in survey(mirror, submodules::known(slot, path)).await? {
        let (name, full) =
            (name_of(&Path::new(path).join(&entry.path)), mirror.tree.join(&entry.path));
        let is_kept = slot.state.made.contains_key(&name)
            || slot.state.copies.get(&name).is_some_and(|copied| copied.copy == fingerprint(&full));
        match entry.kind {
            _ if is_kept || is_behind_link(&mirror.tree, &entry.path) => {}
            // Python goes by a file's size and second, which another commit's file may share.
            Kind::Warm if full.ends_with("__pycache__") => delete(&full).map_err(cannot_write)?,
            Kind::Tracked | Kind::Warm => {}
            Kind::Folder => _ = fs::remove_dir(full),
            Kind::New | Kind::Ignored | Kind::Repository => delete(&full).map_err(cannot_write)?,
        }
    }
    Ok(())
}
