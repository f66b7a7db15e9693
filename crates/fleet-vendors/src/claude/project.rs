//! The harmless part of a repository's Claude set-up: its instructions and its restrictions.
//!
//! Turning off a repository's settings turns these off too, so they are handed over separately.

use std::{
    fs,
    path::{Path, PathBuf},
    time::SystemTime,
};

use serde_json::Value;

use super::pattern::pattern;
use crate::{Profile, account::logins};

const MEMORY: [&str; 4] = ["CLAUDE.md", "CLAUDE.local.md", ".claude/CLAUDE.md", ".claude/rules"];
const SETTINGS: [&str; 2] = [".claude/settings.json", ".claude/settings.local.json"];
const MAX_FILE_BYTES: u64 = 256 << 10;

/// The folders from the top of a repository down to a turn's own.
pub(super) struct Project {
    folders: Vec<PathBuf>,
}

impl Project {
    pub(super) fn at(cwd: &Path) -> Self {
        let depth = cwd.ancestors().position(|folder| folder.join(".git").exists()).unwrap_or(0);
        let mut folders: Vec<_> = cwd.ancestors().take(depth + 1).map(Path::to_owned).collect();
        folders.reverse();
        Self { folders }
    }

    /// The branch that is checked out, in a repository that has its `.git` folder here.
    pub(super) fn branch(&self) -> Option<String> {
        let head = read(&self.folders[0].join(".git/HEAD"))?;
        Some(head.strip_prefix("ref: refs/heads/")?.trim_end().to_owned())
    }

    pub(super) fn folders_with_memory(&self) -> impl Iterator<Item = &PathBuf> {
        self.folders.iter().filter(|folder| MEMORY.iter().any(|name| folder.join(name).exists()))
    }

    /// The `AGENTS.md` files, which the CLI reads where there is no `CLAUDE.md`.
    pub(super) fn other_instructions(&self) -> impl Iterator<Item = String> {
        let folders = self.folders.iter().filter(|folder| !folder.join(MEMORY[0]).exists());
        folders.map(|folder| folder.join("AGENTS.md")).filter_map(|file| {
            // With a checkout's own path in it, no two jobs would share the system text's cache.
            let name = file.strip_prefix(&self.folders[0]).ok()?.display();
            Some(format!("The instructions in the project's {name}:\n\n{}", read(&file)?))
        })
    }

    /// Its deny rules, and its ask rules too, since there is nobody to ask.
    pub(super) fn deny_rules(&self) -> Vec<String> {
        let mut rules = Vec::new();
        for (folder, name) in self.folders.iter().flat_map(|f| SETTINGS.map(|name| (f, name))) {
            let settings = read(&folder.join(name)).unwrap_or_default();
            let settings: Value = serde_json::from_str(&settings).unwrap_or_default();
            let listed = |list: &str| {
                let rules = settings["permissions"][list].as_array();
                rules.into_iter().flatten().filter_map(Value::as_str)
            };
            // To ask about every call of a tool is to leave it to the job's access.
            let asks = listed("ask").filter(|rule| rule.contains('(') && !rule.ends_with("(*)"));
            rules.extend(listed("deny").chain(asks).map(|rule| anchor(rule, folder)));
        }
        rules
    }

    /// When each file that a process reads as it starts was last changed, and when its folder was
    /// made, since it would stay in one that has been replaced.
    pub(super) fn stamps(&self, profile: &Profile, cwd: &Path) -> Vec<Option<SystemTime>> {
        let home = logins::claude_home(profile);
        let users = ["CLAUDE.md", "settings.json", ".credentials.json"].map(|name| home.join(name));
        let projects = self.folders.iter().flat_map(|folder| MEMORY.map(|name| folder.join(name)));
        let changed = projects.chain(users).map(|file| fs::metadata(file).ok()?.modified().ok());
        let made = fs::metadata(cwd).and_then(|folder| folder.created().or(folder.modified()));
        changed.chain([made.ok()]).collect()
    }
}

/// A small file's text. A link is not followed, as it could name any file of the user's.
fn read(file: &Path) -> Option<String> {
    file.symlink_metadata().ok().filter(|meta| meta.is_file() && meta.len() <= MAX_FILE_BYTES)?;
    fs::read_to_string(file).ok()
}

/// `rule`, with a path that starts from its project made absolute.
fn anchor(rule: &str, project: &Path) -> String {
    let Some((tool @ ("Read" | "Edit"), path)) = rule.split_once('(') else { return rule.into() };
    match path.strip_prefix("./").or(path.strip_prefix('/')) {
        Some(rest) if !rest.starts_with('/') => {
            format!("{tool}({}/{rest}", pattern(project))
        }
        _ => rule.to_owned(),
    }
}
