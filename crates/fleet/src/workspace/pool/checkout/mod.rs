//! A checkout from the moment that a job takes it until the job leaves it.

mod reset;
mod set_up;

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use fleet_core::{Failure, FailureKind};
use fleet_process::{Host, paths::delete};

use super::{
    aside::Aside,
    copies,
    leave::{self, Departure},
    mirror::Mirror,
    origin::Origin,
    reserve::{Reservation, Wishes},
    retire,
    slot::{Claim, SetupState, Slot, Tenant},
    submodules,
    survey::{Kind, name_of, survey},
    warm::{self, Withheld},
};
use crate::{
    blocking,
    workspace::{
        guard::listed,
        worktree::{Base, Pooled, Worktree, cannot_write},
    },
};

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
        let had_branch = tip.is_some();
        let start = tip.unwrap_or_else(|| base.clone());
        for (name, why) in &origin.skipped_filters {
            notes.push(format!("fleet does not run the git filter `{name}`, since {why}"));
        }
        // A later attempt of the same job keeps the commit that its first began from.
        let job_start = match began {
            Some(began) if had_branch => &began.start,
            _ => &start,
        };
        let pooled =
            Pooled { checkout: slot.number, job: wishes.job.to_owned(), start: job_start.clone() };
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

    /// Hands the checkout to the job, whose work will be committed with `message` if there is one.
    /// It gives the files that the job's earlier attempts changed.
    pub(crate) async fn admit(
        &mut self,
        host: &Host,
        message: Option<String>,
    ) -> Result<Vec<String>, Failure> {
        let start = self.start.clone();
        let branch = self.worktree.branch.clone();
        if self.slot.state.commit.as_ref() != Some(&start) {
            self.switch(host, &start).await?;
        }
        self.furnish(host, &start, Some(&branch)).await?;
        let empty = self.slot.state.submodules.iter().filter(|(_, commit)| commit.is_none());
        let empty = Vec::from_iter(empty.map(|(path, _)| path));
        if !empty.is_empty() {
            let names = listed(empty);
            let origin = self.origin.tree.display();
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
        let claimed = aside.build_folders();
        self.slot.state.tenant =
            Some(Tenant { branch, start, had_branch, message, landed: None, claimed });
        self.slot.state.left_at = Some(host.now());
        self.slot.save().and_then(|()| aside.restore(self.root())).map_err(cannot_write)?;
        Ok(changed.iter().map(|path| name_of(path)).collect())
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
            let path = mirror.tree.join(&entry.path);
            let is_made = self.slot.state.made.contains_key(&name_of(&entry.path));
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

    /// Says which files the agent's editing tools named, which count as work even in a build folder.
    pub(crate) fn was_edited(&mut self, files: &BTreeSet<String>) {
        if let Some(tenant) = &mut self.slot.state.tenant {
            tenant.claimed.extend(files.iter().cloned());
        }
    }

    /// Commits the job's work, and sets aside what cannot be committed.
    pub(crate) async fn leave(&mut self, host: &Host) -> Result<Departure, Failure> {
        leave::vacate(host, &mut self.slot, Ok(&self.origin), false).await
    }

    fn mirror<'a>(&'a self, host: &'a Host) -> Result<Mirror<'a>, Failure> {
        submodules::mirror(host, &self.slot, &self.origin, "")
    }
}
