//! Jobs that join a batch after it has begun.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use fleet_core::{Options, text};

use super::{Batch, CheckedBatch, Entry};
use crate::{Result, error::refuse, ids::BatchId, setup::Setup, store::Store};

/// A stored batch with more jobs at its end, checked as a whole.
pub(crate) struct Addition {
    pub(crate) run: BatchId,
    pub(crate) checked: CheckedBatch,
    /// How many of the jobs are new.
    pub(crate) new: usize,
}

impl Batch {
    /// Checks these jobs as an addition to the batch `run`. Those that it has already are left out.
    pub(crate) fn check_addition(
        &self,
        setup: &Setup,
        store: &Store,
        run: BatchId,
    ) -> Result<Addition> {
        if self.options != Options::default() || self.parent.is_some() {
            refuse!("added jobs take the options of their batch, and cannot bring others");
        }
        self.check_entries()?;
        let mut whole = Self::from_store(store, run)?;
        if whole.name.is_none() && whole.source.is_none() {
            refuse!("this batch is known by its jobs, so it can take no more; give it a name");
        }
        let new = whole.lacks(self, 0);
        let has_id = whole.ids();
        for entry in new.iter().map(|&index| &self.entries[index]) {
            if let Some(id) = entry.id.as_deref().filter(|id| has_id.contains(id)) {
                let id = text::clip(id, 80);
                refuse!("{}: the batch has another job with the id {id:?}", self.place(entry));
            }
        }
        whole.append(self, &new);
        whole.stored.added_from.extend(self.files());

        // Only the new jobs can be at fault, so errors name their file.
        let source = whole.source.clone();
        whole.source.clone_from(&self.source);
        let mut checked = whole.check_as_given(setup)?;
        checked.batch.source = source;
        Ok(Addition { run, checked, new: new.len() })
    }

    /// The files that its jobs and their template were read from.
    fn files(&self) -> Vec<String> {
        match &self.command_line {
            Some(line) => line.inputs.clone(),
            None => {
                let file = self.source.as_ref().and_then(|source| source.file.as_ref());
                Vec::from_iter(file.map(|file| file.display().to_string()))
            }
        }
    }

    /// The entries of `other`, from `first` on, that this batch does not have.
    fn lacks(&self, other: &Self, first: usize) -> Vec<usize> {
        // Jobs that are just alike count one for one, as they do in a file.
        let mut own: HashMap<_, Vec<&Options>> = HashMap::new();
        for entry in self.entries.iter() {
            own.entry((&entry.id, &entry.prompt))
                .or_default()
                .push(&self.variants[entry.variant].0);
        }
        let mut lacking = Vec::new();
        for (index, entry) in other.entries.iter().enumerate().skip(first) {
            let options = &other.variants[entry.variant].0;
            let alike = own.entry((&entry.id, &entry.prompt)).or_default();
            match alike.iter().position(|it| *it == options) {
                Some(same) => _ = alike.swap_remove(same),
                None => lacking.push(index),
            }
        }
        lacking
    }

    fn ids(&self) -> HashSet<&str> {
        self.entries.iter().filter_map(|entry| entry.id.as_deref()).collect()
    }

    /// Puts some entries of `other` at the end. They are trusted no further than they were there.
    fn append(&mut self, other: &Self, indices: &[usize]) {
        let mut moved = HashMap::new();
        for &index in indices {
            let entry = &other.entries[index];
            let place = self.entries.len();
            let variant = *moved.entry(entry.variant).or_insert_with(|| {
                let variants = Arc::make_mut(&mut self.variants);
                self.stored.trust.insert(variants.len(), other.trust_of(entry.variant));
                variants.push((other.variants[entry.variant].0.clone(), place));
                variants.len() - 1
            });
            if let Some(after) = other.after.get(&index) {
                Arc::make_mut(&mut self.after).insert(place, after.clone());
            }
            Arc::make_mut(&mut self.entries).push(Entry { variant, ..entry.clone() });
        }
        self.stored.added += indices.len();
    }
}

impl CheckedBatch {
    /// This batch with the jobs that were added to the run that it continues, which its file lacks.
    pub(crate) fn with_additions(
        self,
        setup: &Setup,
        store: &Store,
        awaited: Option<BatchId>,
    ) -> Result<Self> {
        if self.batch.stored.run.is_some() || !store.has_additions(&self.prepared.key)? {
            return Ok(self);
        }
        let Some(continued) = self.continued_run(store, awaited)? else { return Ok(self) };
        let run = continued.row.seq;
        if store.revision(run)?.is_none_or(|revision| revision.added == 0) {
            return Ok(self);
        }
        let stored = Batch::from_store(store, run)?;
        let mut batch = self.batch;
        let mut lacking = batch.lacks(&stored, stored.entries.len() - stored.stored.added);
        // A job of the file takes the place of one that has its id.
        let ids = batch.ids();
        lacking.retain(|&it| !stored.entries[it].id.as_deref().is_some_and(|id| ids.contains(id)));
        batch.append(&stored, &lacking);
        batch.stored.revision = stored.stored.revision;
        batch.stored.added_from = stored.stored.added_from;
        let Self { batch, prepared, .. } = batch.check(setup, Options::default())?;
        Ok(Self { batch, prepared, ..self })
    }
}
