//! Puts changes one on another, as a line of commits that no ref has yet.
//!
//! Most changes touch only files that are still as they found them. Those need no merge, so one
//! `git fast-import` commits any number of them. The rest go through `git merge-tree`.

use std::collections::BTreeMap;

use fleet_core::Failure;

use super::{
    Merger,
    change::{Change, Edit},
    invalid, text_of,
};
use crate::workspace::git::entries;

/// fast-import commits only to a ref. This one is reset before the end, and so never written.
const SCRATCH: &str = "refs/fleet/stack";

pub(crate) struct Stack<'a> {
    merger: &'a Merger<'a>,
    start: String,
    /// It is read when the first change is added.
    top: Option<Top>,
    commits: Vec<String>,
    /// The commands for the commits that have yet to be made.
    script: Vec<u8>,
    scripted: usize,
}

struct Top {
    /// The mode and id of each file, with all the changes so far.
    files: BTreeMap<Vec<u8>, String>,
    /// The `author` and `committer` lines.
    identity: String,
}

/// What came of adding a change.
pub(crate) enum Added {
    /// It is the next commit.
    Commit,
    /// All of it was there already.
    Nothing,
    /// It was not added, since these files conflict.
    Conflict(Vec<String>),
}

impl<'a> Stack<'a> {
    pub(crate) fn on(merger: &'a Merger<'a>, start: &str) -> Self {
        let commits = Vec::new();
        let script = Vec::new();
        Self { merger, start: start.to_owned(), top: None, commits, script, scripted: 0 }
    }

    pub(crate) async fn add(&mut self, change: &Change, message: &str) -> Result<Added, Failure> {
        let mut top = match self.top.take() {
            Some(top) => top,
            None => Top::read(self.merger, &self.start).await?,
        };
        let mut edits = change.edits.clone();
        let mut added = Added::Commit;
        if !edits.iter().all(|edit| top.takes(edit)) {
            self.flush().await?;
            let merged = self.merger.merge(self.tip(), change).await?;
            match merged.conflicts {
                Some(files) => added = Added::Conflict(files),
                None => edits = self.merger.edits(self.tip(), &merged.tree).await?,
            }
        }
        if edits.is_empty() {
            added = Added::Nothing;
        }
        if let Added::Commit = added {
            self.script_commit(&mut top, edits, message);
        }
        self.top = Some(top);
        Ok(added)
    }

    /// The commits, oldest first.
    pub(crate) async fn finish(mut self) -> Result<Vec<String>, Failure> {
        self.flush().await.map(|()| self.commits)
    }

    fn tip(&self) -> &str {
        self.commits.last().unwrap_or(&self.start)
    }

    fn script_commit(&mut self, top: &mut Top, mut edits: Vec<Edit>, message: &str) {
        self.scripted += 1;
        let mark = self.scripted;
        let identity = &top.identity;
        let length = message.len();
        let mut lines =
            format!("commit {SCRATCH}\nmark :{mark}\n{identity}data {length}\n{message}\n");
        if mark == 1 {
            lines += &format!("from {}\n", self.tip());
        }
        // Deletions go first, since a file may have taken a folder's name.
        edits.sort_by_key(|edit| edit.new.is_some());
        for Edit { path, new, .. } in edits {
            match new {
                Some(file) => {
                    lines += &format!("M {file} {}\n", quoted(&path));
                    top.files.insert(path, file);
                }
                None => {
                    lines += &format!("D {}\n", quoted(&path));
                    top.files.remove(&path);
                }
            }
        }
        lines += &format!("\nget-mark :{mark}\n");
        self.script.extend(lines.into_bytes());
    }

    async fn flush(&mut self) -> Result<(), Failure> {
        let wanted = std::mem::take(&mut self.scripted);
        if wanted == 0 {
            return Ok(());
        }
        let mut script = std::mem::take(&mut self.script);
        script.extend(format!("reset {SCRATCH}\n\ndone\n").into_bytes());
        let ids = self.merger.git.feed(&["fast-import", "--quiet", "--done"], &script).await?;
        let ids = Vec::from_iter(text_of(&ids).lines().map(str::to_owned));
        if ids.len() != wanted {
            return Err(invalid(format!("git made {} of {wanted} commits", ids.len())));
        }
        self.commits.extend(ids);
        Ok(())
    }
}

impl Top {
    async fn read(merger: &Merger<'_>, commit: &str) -> Result<Self, Failure> {
        let list = ["ls-tree", "-r", "-z", "--full-tree"];
        let listing = merger.git.run_on(&list, [commit]).await?;
        // Each is `MODE TYPE ID`, a tab and the path.
        let file = |entry: &[u8]| {
            let (about, path) = entry.split_at(entry.iter().position(|&byte| byte == b'\t')?);
            let mut words = str::from_utf8(about).ok()?.split(' ');
            Some((path[1..].to_vec(), format!("{} {}", words.next()?, words.nth(1)?)))
        };
        let files = entries(&listing).filter_map(file).collect();
        let author = merger.git.id(&[&"var", &"GIT_AUTHOR_IDENT"]).await?;
        let committer = merger.git.id(&[&"var", &"GIT_COMMITTER_IDENT"]).await?;
        Ok(Self { files, identity: format!("author {author}\ncommitter {committer}\n") })
    }

    /// Whether the path is as the edit found it, with no file or folder in the way of a new one.
    fn takes(&self, Edit { path, old, .. }: &Edit) -> bool {
        if self.files.get(path) != old.as_ref() {
            return false;
        }
        if old.is_some() {
            return true;
        }
        let as_folder = [path, &b"/"[..]].concat();
        let next = self.files.range(as_folder.clone()..).next();
        let is_folder = next.is_some_and(|(other, _)| other.starts_with(&as_folder));
        let mut slashes = (0..path.len()).filter(|&at| path[at] == b'/');
        !is_folder && !slashes.any(|at| self.files.contains_key(&path[..at]))
    }
}

/// A path as a C string, in which no byte can end it or begin a command.
fn quoted(path: &[u8]) -> String {
    let mut quoted = String::from('"');
    for &byte in path {
        if byte.is_ascii_alphanumeric() || b"/._-".contains(&byte) {
            quoted.push(byte.into());
        } else {
            quoted += &format!("\\{byte:03o}");
        }
    }
    quoted + "\""
}
