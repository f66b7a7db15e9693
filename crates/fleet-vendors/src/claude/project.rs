//! The harmless part of a repository's Claude set-up: its instructions and its restrictions.
//!
//! Turning off a repository's settings turns these off too, so they are handed over separately.

use std::{
    collections::HashSet,
    fs,
    path::{Component, Path, PathBuf},
    time::SystemTime,
};

use serde_json::Value;

use super::pattern::pattern;
use crate::{Profile, account::logins};

const MEMORY: [&str; 4] = ["CLAUDE.md", "CLAUDE.local.md", ".claude/CLAUDE.md", ".claude/rules"];
/// The CLI reads it where there is no `CLAUDE.md`.
const AGENTS: &str = "AGENTS.md";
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

    /// What the CLI does not read by itself in these folders.
    pub(super) fn other_instructions(&self) -> Vec<String> {
        let mut found = Vec::new();
        for folder in &self.folders {
            if !folder.join(MEMORY[0]).exists() {
                found.extend(self.quote(&folder.join(AGENTS)));
            }
            found.extend(self.scoped_rules(folder));
        }
        found
    }

    /// The instructions of the folders that lead to `file` and are not yet among those `seen`.
    pub(super) fn instructions_for(&self, file: &Path, seen: &mut HashSet<PathBuf>) -> Vec<String> {
        if !file.starts_with(&self.folders[0])
            || file.components().any(|part| part == Component::ParentDir)
        {
            return Vec::new();
        }
        let is_below = |folder: &&Path| !self.folders.iter().any(|known| known == folder);
        let folders = Vec::from_iter(file.ancestors().skip(1).take_while(is_below));
        let mut found = Vec::new();
        for folder in folders.into_iter().rev() {
            if !seen.insert(folder.to_owned()) {
                continue;
            }
            let main = if folder.join(MEMORY[0]).exists() { MEMORY[0] } else { AGENTS };
            for name in [main, MEMORY[1], MEMORY[2]] {
                found.extend(self.quote(&folder.join(name)));
            }
        }
        found
    }

    fn quote(&self, file: &Path) -> Option<String> {
        let text = read(file)?;
        Some(format!("The instructions in the project's {}:\n\n{text}", self.name_of(file)))
    }

    /// With a checkout's own path in it, no two jobs would share the system text's cache.
    fn name_of(&self, file: &Path) -> String {
        file.strip_prefix(&self.folders[0]).unwrap_or(file).display().to_string()
    }

    /// A pointer to each rule in `folder` that applies only to the paths in its front matter.
    fn scoped_rules(&self, folder: &Path) -> Vec<String> {
        let mut pointers = Vec::new();
        for file in files_under(&folder.join(MEMORY[3])) {
            let text = read(&file).unwrap_or_default();
            let front_matter = text.strip_prefix("---").and_then(|rest| rest.split_once("\n---"));
            if let Some((scope, _)) = front_matter.filter(|(scope, _)| scope.contains("paths:")) {
                let name = self.name_of(&file);
                pointers.push(format!(
                    "Read and follow the project's {name} before you work on these {}",
                    scope.trim()
                ));
            }
        }
        pointers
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

/// The files in `folder` at any depth, in order. Links are not followed.
fn files_under(folder: &Path) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            files.extend(files_under(&entry.path()));
        } else {
            files.push(entry.path());
        }
    }
    files.sort();
    files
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
