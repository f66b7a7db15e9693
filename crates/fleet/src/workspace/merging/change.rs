//! The difference between two commits, path by path.

use fleet_core::Failure;

use super::{Merger, invalid, text_of};
use crate::workspace::git::entries;

const RAW: [&str; 6] =
    ["diff-tree", "-r", "-z", "--raw", "--no-renames", "--ignore-submodules=none"];

/// What a job did between two commits.
pub(crate) struct Change {
    pub(crate) from: String,
    pub(crate) to: String,
    pub(super) edits: Vec<Edit>,
}

/// Each side is a mode and an object's id with a space between, or `None` where there is no file.
#[derive(Clone)]
pub(super) struct Edit {
    pub(super) path: Vec<u8>,
    pub(super) old: Option<String>,
    pub(super) new: Option<String>,
}

impl Change {
    pub(crate) fn is_empty(&self) -> bool {
        self.edits.is_empty()
    }

    pub(crate) fn paths(&self) -> impl Iterator<Item = &[u8]> {
        self.edits.iter().map(|edit| &edit.path[..])
    }
}

impl Edit {
    /// `summary` is `:MODE MODE ID ID STATUS`.
    fn parse(summary: &[u8], path: Option<&[u8]>) -> Result<Self, Failure> {
        let summary = text_of(summary);
        let words = Vec::from_iter(summary.trim_start_matches(':').split(' '));
        let ([old_mode, new_mode, old, new, _], Some(path)) = (&words[..], path) else {
            return Err(invalid(format!("git gave a difference that makes no sense: {summary}")));
        };
        let side = |mode: &str, id: &str| (mode != "000000").then(|| format!("{mode} {id}"));
        Ok(Self { path: path.to_vec(), old: side(old_mode, old), new: side(new_mode, new) })
    }
}

impl Merger<'_> {
    /// The change from the first to the second of each pair of commits, by one run of git.
    pub(crate) async fn changes(
        &self,
        pairs: Vec<(String, String)>,
    ) -> Result<Vec<Change>, Failure> {
        // A commit that is followed by another is compared with that, as if with its parent.
        let input: String = pairs.iter().map(|(from, to)| format!("{to} {from}\n")).collect();
        let command = [&RAW[..], &["--stdin", "--always"]].concat();
        let output = self.git.feed(&command, input.as_bytes()).await?;
        let mut output = entries(&output).peekable();
        let mut changes = Vec::new();
        for (from, to) in pairs {
            if output.next() != Some(to.as_bytes()) {
                return Err(invalid(format!("git cannot compare {to} with {from}")));
            }
            let mut edits = Vec::new();
            while let Some(summary) = output.next_if(|entry| entry.starts_with(b":")) {
                edits.push(Edit::parse(summary, output.next())?);
            }
            changes.push(Change { from, to, edits });
        }
        Ok(changes)
    }

    pub(super) async fn edits(&self, from: &str, to: &str) -> Result<Vec<Edit>, Failure> {
        let output = self.git.run_on(&RAW, [from, to]).await?;
        let mut output = entries(&output);
        let mut edits = Vec::new();
        while let Some(summary) = output.next() {
            edits.push(Edit::parse(summary, output.next())?);
        }
        Ok(edits)
    }
}
