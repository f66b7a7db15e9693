//! Jobs' options as they are stored, each distinct set once.
//!
//! These types are the store's own. What callers may write can change, and the format does not.

use std::{collections::BTreeSet, path::PathBuf, sync::Arc, time::Duration};

use fleet_core::{Access, Budget, Grant, Options, Strategy, ToolName, Workspace};
use rusqlite::params;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Store, jobs::pruned, json};
use crate::{
    Error, Result,
    ids::{BatchId, SpecId},
    spec::{Fork, LineEndings, Spec},
};

#[derive(Serialize, Deserialize)]
struct StoredSpec {
    options: StoredOptions,
    accounts: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    reviewers: Vec<String>,
    named: Vec<String>,
    tree: Option<PathBuf>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pinned: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    line_endings: Option<LineEndings>,
    notes: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    fork: Option<Fork>,
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    past_folders: BTreeSet<PathBuf>,
}

/// Lists each stored option once, for its field and for its conversion in both directions.
macro_rules! stored_options {
    ($($(#[$serde:meta])* $name:ident: $type:ty,)+) => {
        #[derive(Default, Serialize, Deserialize)]
        #[serde(default)]
        pub(super) struct StoredOptions {
            $(#[serde(skip_serializing_if = "Option::is_none")] $(#[$serde])* $name: Option<$type>,)+
        }

        impl From<Options> for StoredOptions {
            fn from(options: Options) -> Self {
                Self { $($name: options.$name,)+ }
            }
        }

        impl From<StoredOptions> for Options {
            fn from(stored: StoredOptions) -> Self {
                let mut options = Self::default();
                $(options.$name = stored.$name;)+
                options
            }
        }

        #[test]
        fn every_option_is_stored() {
            assert_eq!([$(stringify!($name)),+], Options::NAMES);
        }
    };
}

stored_options! {
    prefer: Vec<String>,
    strategy: Strategy,
    ceiling: f64,
    model: String,
    effort: String,
    cwd: PathBuf,
    access: Access,
    workspace: Workspace,
    #[serde(with = "fleet_core::time::written")]
    timeout: Duration,
    system: String,
    system_text: String,
    schema: Value,
    tools: Vec<ToolName>,
    mcp: Vec<String>,
    priority: i32,
    grant: Grant,
    network: bool,
    budget: Budget,
    repository: String,
    base: String,
    copy: Vec<String>,
    setup: String,
    check: String,
    protect: Vec<String>,
    review: String,
    repairs: u32,
    escalate: String,
    escalate_effort: String,
}

impl Store {
    pub(crate) fn intern_spec(&self, spec: Spec) -> Result<SpecId> {
        let Spec {
            options,
            accounts,
            reviewers,
            named,
            tree,
            pinned,
            line_endings,
            notes,
            fork,
            past_folders,
        } = spec;
        let fork = fork.map(Arc::unwrap_or_clone);
        let stored = StoredSpec {
            options: options.into(),
            accounts,
            reviewers,
            named,
            tree,
            pinned,
            line_endings,
            notes,
            fork,
            past_folders,
        };
        // It fails for a folder whose name is not text.
        let text = serde_json::to_string(&stored)
            .map_err(|error| Error::Input(error.to_string().into()))?;
        let digest = blake3::hash(text.as_bytes());
        let digest = &digest.as_bytes()[..16];
        let known =
            self.row("SELECT seq FROM specs WHERE digest = ?", [digest], |row| row.get(0))?;
        if let Some(id) = known {
            return Ok(id);
        }
        self.execute("INSERT INTO specs (digest, spec) VALUES (?, ?)", params![digest, text])?;
        Ok(SpecId(self.connection.last_insert_rowid()))
    }

    pub(crate) fn spec(&self, id: SpecId) -> Result<Spec> {
        let stored =
            self.row("SELECT spec FROM specs WHERE seq = ?", [id], |row| json(row, "spec"))?;
        let StoredSpec {
            options,
            accounts,
            reviewers,
            named,
            tree,
            pinned,
            line_endings,
            notes,
            fork,
            past_folders,
        } = stored.flatten().ok_or_else(pruned)?;
        let fork = fork.map(Arc::new);
        Ok(Spec {
            options: options.into(),
            accounts,
            reviewers,
            named,
            tree,
            pinned,
            line_endings,
            notes,
            fork,
            past_folders,
        })
    }

    /// What a batch's jobs were last started from, if they are forks.
    pub(crate) fn fork_of_batch(&self, batch: BatchId) -> Result<Option<Arc<Fork>>> {
        let sql =
            "SELECT spec FROM jobs WHERE batch = ? ORDER BY settled, finished_at DESC LIMIT 1";
        match self.row(sql, [batch], |row| row.get(0))? {
            Some(spec) => Ok(self.spec(spec)?.fork),
            None => Ok(None),
        }
    }

    /// The conversation of the job whose id starts with `prefix`, as its forks in a batch have it.
    pub(crate) fn fork_in_use(&self, prefix: &str) -> Result<Option<Arc<Fork>>> {
        let sql = "SELECT max(seq) FROM specs
                   WHERE seq IN (SELECT spec FROM jobs WHERE batch IS NOT NULL)
                   AND instr(spec ->> '$.fork.job', ?) = 1 GROUP BY spec ->> '$.fork.job'";
        let found: Vec<SpecId> = self.rows(sql, [prefix], |row| row.get(0))?;
        match found[..] {
            [only] => Ok(self.spec(only)?.fork),
            _ => Ok(None),
        }
    }
}
