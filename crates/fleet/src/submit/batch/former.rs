//! Recognises a batch that fleet 0.1 began.
//!
//! A job is known by its id and prompt, and 0.1 made other ones of some files. Its runs have a key
//! of their own, so that a job whose 3.1 is changed to 3.10 today still counts as a new job.

use std::collections::HashMap;

use super::{Batch, Entry, digests};

/// How fleet 0.1 read a job file.
pub(crate) enum FormerReading {
    /// As the same jobs, of which those at these indices had their values in another spelling.
    Respelt(HashMap<usize, Entry>),
    /// As a job for each line, where that line may begin the job that now has this index.
    Lines(Vec<(Entry, Option<usize>)>),
}

impl Default for FormerReading {
    fn default() -> Self {
        Self::Respelt(HashMap::new())
    }
}

/// What fleet 0.1 knew a batch and its jobs by.
pub(crate) struct FormerIdentity {
    pub(crate) key: String,
    /// The digest that a job had, with that job's index, for those whose digests have changed.
    pub(crate) changed: Vec<([u8; 16], usize)>,
}

impl Batch {
    /// `current` has today's digests. `of_variant` and `of_no_options` give those of jobs' options.
    pub(super) fn former_identity(
        &self,
        folder: &std::path::Path,
        current: &[[u8; 16]],
        of_variant: impl Fn(usize) -> blake3::Hash,
        of_no_options: blake3::Hash,
    ) -> FormerIdentity {
        let (former, successors): (Vec<_>, Vec<_>) = match &*self.former {
            FormerReading::Respelt(respelt) if respelt.is_empty() => Default::default(),
            FormerReading::Respelt(respelt) => {
                let entries = self.entries.iter().enumerate();
                let entries = entries.map(|(index, entry)| respelt.get(&index).unwrap_or(entry));
                (digests(entries, of_variant), (0..current.len()).map(Some).collect())
            }
            FormerReading::Lines(lines) => (
                digests(lines.iter().map(|(entry, _)| entry), |_| of_no_options),
                lines.iter().map(|(_, successor)| *successor).collect(),
            ),
        };
        let mut changed = Vec::new();
        for (digest, successor) in former.iter().zip(successors) {
            if let Some(index) = successor
                && *digest != current[index]
            {
                changed.push((*digest, index));
            }
        }
        FormerIdentity { key: self.former_key(folder), changed }
    }
}
