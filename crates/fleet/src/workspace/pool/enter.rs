//! Gets a checkout for a job, and brings it to the job's commit.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use fleet_core::{Failure, FailureKind};
use fleet_process::{Host, paths::delete};

use super::{
    aside::Aside,
    copies, job_git,
    leave::{self, Departure},
    mirror::Mirror,
    origin::Origin,
    retire,
    slot::{self, Claim, SetupState, Slot, Tenant},
    submodules,
    survey::{Entry, Kind, is_behind_link, is_folder, is_named_as_built, name_of, survey},
    warm::{self, Withheld},
};
use crate::{
    blocking,
    spec::LineEndings,
    workspace::{
        fingerprint::fingerprint,
        guard::listed,
        worktree::{Base, Pooled, Worktree, cannot_write},
    },
};

/// The clock that files go by moves in steps of up to this.
const FILE_CLOCK_STEP: Duration = Duration::from_millis(10);

/// What a job asks of its checkout.
pub(crate) struct Wishes<'a> {
    /// The person's working tree.
    pub(crate) origin: &'a Path,
    pub(crate) job: &'a str,
    /// Where its conversation has worked so far.
    pub(crate) earlier: Option<&'a Worktree>,
    /// Whether a vendor has that conversation, which it files by folder.
    pub(crate) returns: bool,
    /// The commit that its batch is pinned to.
    pub(crate) pinned: Option<&'a str>,
    pub(crate) base: Option<&'a str>,
    /// Those that the person had set when its batch began.
    pub(crate) line_endings: Option<&'a LineEndings>,
    /// The commit with its parents' work on top of `pinned`.
    pub(crate) inherited: Option<String>,
    pub(crate) copy: &'a [String],
    /// The files that no copy may be made of.
    pub(crate) denied: Vec<PathBuf>,
    pub(crate) setup: Option<&'a str>,
}

impl Wishes<'_> {
    fn setup_state(&self, base: &str) -> SetupState {
        let Some(command) = self.setup else { return SetupState::NotRun };
        SetupState::Done(blake3::hash(format!("{base} {command}").as_bytes()).to_string())
    }

    /// The checkout that the job must have: its conversation's, or one that still holds its work.
    fn own_checkout(&self, host: &Host) -> Option<u32> {
        let earlier = self.earlier?;
        let number = earlier.pooled.as_ref()?.checkout;
        let tenant = slot::peek(host, number).and_then(|state| state.tenant);
        (self.returns || tenant.is_some_and(|it| it.branch == earlier.branch)).then_some(number)
    }
}

/// A checkout that a job has to itself, as the last job left it.
pub(crate) struct Reservation(Slot);

impl Reservation {
    /// It is `None` if the job must have one checkout, and that is in use.
    pub(crate) fn now(host: &Host, wishes: &Wishes<'_>) -> Result<Option<Self>, Failure> {
        let slot = match wishes.own_checkout(host) {
            Some(number) => Slot::if_free(host, number),
            None => {
                let setup = wishes.setup_state(wishes.pinned.unwrap_or_default());
                Slot::any(host, wishes.origin, &setup).map(Some)
            }
        };
        Ok(slot.map_err(cannot_write)?.map(Self))
    }

    /// The checkout that `worktree` was last in, if that is free. It has the job's files already.
    pub(crate) fn last_of(host: &Host, worktree: &Worktree) -> Option<Self> {
        let slot = Slot::if_free(host, worktree.pooled.as_ref()?.checkout).ok()??;
        (slot.state.origin.as_ref() == Some(&worktree.origin)).then_some(Self(slot))
    }

    pub(crate) async fn when_free(host: &Host, wishes: &Wishes<'_>) -> Result<Self, Failure> {
        let slot = match wishes.own_checkout(host) {
            Some(number) => Slot::when_free(host, number).await,
            None => Slot::any(
                host,
                wishes.origin,
                &wishes.setup_state(wishes.pinned.unwrap_or_default()),
            ),
        };
        slot.map(Self).map_err(cannot_write)
    }
}

/// A checkout that is a job's own until this is dropped. Work that is still in it then is saved by
/// whoever takes it next.
pub(crate) struct PrivateCheckout {
    slot: Slot,
    origin: Origin,
    pub(crate) worktree: Worktree,
    /// The commit that this attempt starts from.
    start: String,
    had_branch: bool,
    setup: SetupState,
    copies: Vec<PathBuf>,
    withheld: Withheld,
    /// What the person should know about it.
    pub(crate) notes: Vec<String>,
}

impl PrivateCheckout {
    /// Finds what the job starts from. [`prepare`](Self::prepare) comes next.
    pub(crate) async fn open(
        host: &Host,
        Reservation(mut slot): Reservation,
        wishes: &Wishes<'_>,
    ) -> Result<Self, Failure> {
        let branch = wishes.earlier.map_or(format!("fleet/{}", wishes.job), |it| it.branch.clone());
        let mut notes = Vec::new();
        if let Some((owner, note)) = retire::recover(host, &mut slot).await?
            && owner.is_none_or(|owner| owner == branch)
        {
            notes.push(note);
        }
        let origin = Origin::read(host, wishes.origin).await?;
        let line_endings =
            Some(wishes.line_endings.cloned().unwrap_or_else(|| origin.config.line_endings()));
        let is_usable = slot.state.origin.as_deref() == Some(wishes.origin)
            && slot.state.line_endings == line_endings
            && slot.tree().exists();
        if !is_usable {
            retire::empty(host, &mut slot).await?;
            slot.state.line_endings = line_endings;
            slot.state.origin = Some(wishes.origin.to_owned());
            slot.state.left_at = Some(host.now());
        }
        retire::remove_idle(host, retire::IDLE_LIMIT).await;

        let mut tip = None;
        if wishes.earlier.is_some() {
            tip = origin.branch(host, &branch).await?;
        }
        if let Some((_, true)) = tip {
            let cause = format!("the job's branch {branch} is checked out");
            return Err(FailureKind::Invalid.because(cause).advise("Switch to another first"));
        }
        let tip = tip.map(|(tip, _)| tip);
        let began =
            wishes.earlier.and_then(|it| it.pooled.as_ref()).filter(|it| it.job == wishes.job);
        let mut rests_on = wishes.earlier.and_then(|earlier| earlier.rests_on.clone());
        let base = match (wishes.earlier, wishes.pinned) {
            (Some(earlier), _) if tip.is_some() => earlier.base.clone(),
            (_, Some(pinned)) if let Some(inherited) = &wishes.inherited => {
                rests_on = Some(pinned.to_owned());
                inherited.clone()
            }
            (Some(earlier), _) if rests_on.is_some() => earlier.base.clone(),
            (_, Some(pinned)) => pinned.to_owned(),
            (Some(earlier), _) if began.is_some() => earlier.base.clone(),
            _ => {
                let Base { commit, note, .. } =
                    Base::resolve(host, wishes.origin, wishes.base).await?;
                notes.extend(note);
                commit
            }
        };
        let (had_branch, start) = (tip.is_some(), tip.unwrap_or_else(|| base.clone()));
        for (name, why) in &origin.skipped_filters {
            notes.push(format!("fleet does not run the git filter `{name}`, since {why}"));
        }
        let pooled = Pooled {
            checkout: slot.number,
            job: wishes.job.to_owned(),
            start: began.filter(|_| had_branch).map_or(&start, |began| &began.start).clone(),
        };
        let setup = wishes.setup_state(rests_on.as_ref().unwrap_or(&base));
        let copies = copies::wanted(host, wishes.origin, wishes.copy, &wishes.denied).await?;
        let worktree = Worktree {
            origin: wishes.origin.to_owned(),
            path: slot.tree(),
            branch,
            base,
            rests_on,
            pooled: Some(pooled),
        };
        Ok(Self {
            slot,
            origin,
            worktree,
            start,
            had_branch,
            setup,
            copies,
            withheld: Withheld::default(),
            notes,
        })
    }

    /// The variable that tells commands its number, which no other checkout on the machine has.
    pub(crate) fn variable(&self) -> (String, String) {
        ("FLEET_CHECKOUT".to_owned(), self.slot.number.to_string())
    }

    pub(crate) fn root(&self) -> &Path {
        &self.worktree.path
    }

    /// The folder in it that matches `cwd`.
    pub(crate) fn folder_for(&self, cwd: &Path) -> Result<PathBuf, Failure> {
        self.worktree.folder_for(cwd)
    }

    /// Resets the checkout, and says whether `setup` has to be run in it now.
    pub(crate) async fn prepare(&mut self, host: &Host) -> Result<bool, Failure> {
        let base = self.worktree.base.clone();
        if self.slot.state.pinned.as_ref() != Some(&base) {
            self.slot.state.pinned = Some(base.clone());
            // Another base may ignore other files.
            self.slot.state.commit = None;
            self.slot.save().map_err(cannot_write)?;
            let pin = retire::pin(&self.slot);
            self.mirror(host)?.git.run(&[&"update-ref", &pin, &base]).await?;
        }
        if self.slot.state.setup == self.setup {
            self.switch(host, &self.start.clone()).await?;
            let (made, tree) = (&self.slot.state.made, self.root());
            if made.iter().all(|(name, print)| *print == fingerprint(&tree.join(name))) {
                return Ok(false);
            }
        }

        let state = &mut self.slot.state;
        (state.commit, state.setup) = (None, SetupState::Stale);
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
        // Or the job's first write might seem to be `setup`'s.
        tokio::time::sleep(FILE_CLOCK_STEP).await;
        Ok(())
    }

    /// Hands the checkout to the job, whose work will be committed with `message` if there is one.
    /// It gives the files that the job's earlier attempts changed.
    pub(crate) async fn admit(
        &mut self,
        host: &Host,
        message: Option<String>,
    ) -> Result<Vec<String>, Failure> {
        let (start, branch) = (self.start.clone(), self.worktree.branch.clone());
        if self.slot.state.commit.as_ref() != Some(&start) {
            self.switch(host, &start).await?;
        }
        self.furnish(host, &start, Some(&branch)).await?;
        let empty = self.slot.state.submodules.iter().filter(|(_, commit)| commit.is_none());
        let empty = Vec::from_iter(empty.map(|(path, _)| path));
        if !empty.is_empty() {
            let (names, origin) = (listed(empty), self.origin.tree.display());
            self.notes
                .push(format!("the submodule {names} is empty, since {origin} lacks its commit"));
        }

        let mut changed = Vec::new();
        if let Some(began) = self.worktree.pooled.as_ref().filter(|began| began.start != start) {
            changed =
                self.mirror(host)?.differences(&began.start, &start).await.unwrap_or_default();
        }
        let aside = Aside::of(host, &branch);
        let had_branch = self.had_branch;
        self.slot.state.tenant = Some(Tenant { branch, start, had_branch, message, landed: None });
        self.slot.state.left_at = Some(host.now());
        self.slot.save().and_then(|()| aside.restore(self.root())).map_err(cannot_write)?;
        Ok(changed.iter().map(|path| name_of(path)).collect())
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

    /// Has [`prepare`](Self::prepare) bring it to `commit`, and not to its base.
    pub(crate) fn aim_at(&mut self, commit: &str) {
        commit.clone_into(&mut self.start);
    }

    /// Hands the checkout to a command that is not a job, without the warm folders that jobs made.
    /// What that command leaves is litter.
    pub(crate) async fn lend(&mut self, host: &Host) -> Result<(), Failure> {
        let start = self.start.clone();
        if self.slot.state.commit.as_ref() != Some(&start) {
            self.switch(host, &start).await?;
        }
        let mirror = self.mirror(host)?;
        let mut strange = Vec::new();
        for entry in survey(&mirror, submodules::known(&self.slot, "")).await? {
            let (path, is_made) = (
                mirror.tree.join(&entry.path),
                self.slot.state.made.contains_key(&name_of(&entry.path)),
            );
            let has_copies =
                self.slot.state.copies.keys().any(|copy| Path::new(copy).starts_with(&entry.path));
            if entry.kind == Kind::Warm && !is_made && !has_copies && !warm::is_tools_own(&path) {
                strange.push(path);
            }
        }
        blocking(move || strange.iter().try_for_each(|folder| delete(folder)))
            .await
            .map_err(cannot_write)?;
        self.furnish(host, &start, None).await?;
        self.slot.state.commit = None;
        self.slot.state.left_at = Some(host.now());
        self.slot.save().map_err(cannot_write)
    }

    /// Keeps new jobs out of it once it is free, unless somebody already does.
    pub(crate) fn claim(&self, host: &Host) -> Option<Claim> {
        self.slot.claim(host)
    }

    /// Commits the job's work, and sets aside what cannot be committed.
    pub(crate) async fn leave(&mut self, host: &Host) -> Result<Departure, Failure> {
        leave::vacate(host, &mut self.slot, Ok(&self.origin), false).await
    }

    fn mirror<'a>(&'a self, host: &'a Host) -> Result<Mirror<'a>, Failure> {
        submodules::mirror(host, &self.slot, &self.origin, "")
    }

    /// Brings the files to `commit`, with its submodules and the copies.
    async fn switch(&mut self, host: &Host, commit: &str) -> Result<(), Failure> {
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
            let from = before.get(&path).and_then(Option::as_deref).filter(|_| is_known);
            let mirror = submodules::mirror(host, &self.slot, &origin, &path)?;
            switch_one(&mirror, &self.slot, &path, from, &commit).await?;
        }

        if !self.copies.is_empty() || !self.slot.state.copies.is_empty() {
            let (origin, wanted) = (self.origin.tree.clone(), self.copies.clone());
            let mut state = std::mem::take(&mut self.slot.state);
            let refresh = move || (copies::refresh(&origin, &tree, &wanted, &mut state), state);
            let refreshed;
            (refreshed, self.slot.state) = blocking(refresh).await;
            refreshed.map_err(cannot_write)?;
        }
        self.slot.state.commit = Some(commit.to_owned());
        Ok(())
    }

    /// Gives the tree and each submodule a new repository.
    async fn furnish(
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
