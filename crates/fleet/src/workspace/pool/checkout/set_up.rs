//! Decides whether `setup` has to run in a checkout, and keeps track of what it made.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use fleet_core::Failure;
use fleet_process::{Host, paths::delete};

use super::PrivateCheckout;
use crate::{
    blocking,
    workspace::{
        fingerprint::fingerprint,
        pool::{
            retire,
            slot::SetupState,
            submodules,
            survey::{Entry, Kind, is_folder, is_named_as_built, name_of, survey},
            warm::{self, Withheld},
        },
        worktree::cannot_write,
    },
};

/// The clock that files go by moves in steps of up to this.
const FILE_CLOCK_STEP: Duration = Duration::from_millis(10);

impl PrivateCheckout {
    /// Resets the checkout, and says whether `setup` has to be run in it now.
    pub(crate) async fn prepare(&mut self, host: &Host) -> Result<bool, Failure> {
        let base = self.worktree.base.clone();
        if self.slot.state.pinned.as_ref() != Some(&base) {
            self.slot.state.pinned = Some(base.clone());
            // Another base may ignore other files.
            self.slot.state.commit = None;
            self.slot.save().map_err(cannot_write)?;
            let pin = retire::pin(&self.slot);
            self.mirror(host)?.git.change_refs(&["update-ref", &pin, &base]).await?;
        }
        if self.slot.state.setup == self.setup {
            self.switch(host, &self.start.clone()).await?;
            let (made, tree) = (&self.slot.state.made, self.root());
            if made.iter().all(|(name, print)| *print == fingerprint(&tree.join(name))) {
                return Ok(false);
            }
        }

        let state = &mut self.slot.state;
        state.commit = None;
        state.setup = SetupState::Stale;
        let made = std::mem::take(&mut state.made);
        // Never at a job's own commit: `setup` has the network and credentials, and the job has not.
        let ground = self.worktree.ground().to_owned();
        self.switch(host, &ground).await?;
        if self.setup == SetupState::NotRun {
            self.slot.state.setup = SetupState::NotRun;
            return Ok(false);
        }
        self.withhold_jobs_folders(host, made).await?;
        // Some of the copies may have been in those folders.
        self.switch(host, &ground).await?;
        self.furnish(host, &ground, None).await?;
        Ok(true)
    }

    /// Moves out each warm folder, but for those that are exactly as the last `setup` `made` them.
    async fn withhold_jobs_folders(
        &mut self,
        host: &Host,
        made: BTreeMap<String, String>,
    ) -> Result<(), Failure> {
        let found = self.survey_all(host, false).await?;
        let (tree, shelf) = (self.slot.tree(), self.slot.folder.join("withheld"));
        let set_up_at = self.slot.state.set_up_at.unwrap_or(SystemTime::UNIX_EPOCH);
        let withhold = move || {
            let mut folders = Vec::new();
            for entry in found.iter().filter(|entry| entry.kind == Kind::Warm) {
                let folder = tree.join(&entry.path);
                if !made.contains_key(&name_of(&entry.path)) || warm::is_touched(&folder, set_up_at)
                {
                    folders.push(folder);
                }
            }
            Withheld::take(folders, &shelf)
        };
        self.withheld = blocking(withhold).await.map_err(cannot_write)?;
        Ok(())
    }

    /// All that is not in a commit, in the submodules too, with paths from the top of the tree.
    async fn survey_all(&self, host: &Host, is_just_set_up: bool) -> Result<Vec<Entry>, Failure> {
        let inner = submodules::present(host, &self.slot, &self.origin).await?;
        let inner = inner.iter().map(|(path, _, origin)| (path.as_str(), origin));
        let mut all = Vec::new();
        for (path, origin) in Vec::from_iter(inner.chain([("", &self.origin)])) {
            let mut known = submodules::known(&self.slot, path);
            if is_just_set_up {
                known.made = None;
            }
            let mirror = submodules::mirror(host, &self.slot, origin, path)?;
            for entry in survey(&mirror, known).await? {
                all.push(Entry { path: Path::new(path).join(entry.path), ..entry });
            }
        }
        Ok(all)
    }

    /// Takes all that is new in the checkout to be what `setup` made.
    pub(crate) async fn finish_setup(&mut self, host: &Host) -> Result<(), Failure> {
        let (tree, mut folders) = (self.slot.tree(), Vec::new());
        for entry in self.survey_all(host, true).await? {
            let (name, print) = (name_of(&entry.path), fingerprint(&tree.join(&entry.path)));
            if self.slot.state.copies.get(&name).is_none_or(|copied| copied.copy != print) {
                self.slot.state.made.insert(name, print);
            }
            if entry.kind == Kind::Warm {
                folders.push(tree.join(entry.path));
            }
        }
        let withheld = std::mem::take(&mut self.withheld);
        let tidy = move || {
            folders.iter().try_for_each(|folder| warm::unshare(folder))?;
            withheld.put_back()
        };
        blocking(tidy).await.map_err(cannot_write)?;
        self.slot.state.setup = self.setup.clone();
        self.slot.state.set_up_at = Some(SystemTime::now());
        // Without this pause, the job's first write could bear a time from before `setup` ended.
        tokio::time::sleep(FILE_CLOCK_STEP).await;
        Ok(())
    }

    /// Deletes each package or build folder that has been altered since `setup` made it, so that
    /// [`prepare`](Self::prepare) has it made again.
    pub(crate) async fn discard_altered_folders(&self) -> Result<(), Failure> {
        let Some(set_up_at) = self.slot.state.set_up_at else { return Ok(()) };
        let tree = self.slot.tree();
        let made = Vec::from_iter(self.slot.state.made.keys().map(PathBuf::from));
        let discard = move || {
            for path in made.iter().filter(|path| is_named_as_built(path) && is_folder(&tree, path))
            {
                let folder = tree.join(path);
                if !warm::is_tools_own(&folder) && warm::is_altered(&folder, set_up_at) {
                    delete(&folder)?;
                }
            }
            Ok(())
        };
        blocking(discard).await.map_err(cannot_write)
    }
}
