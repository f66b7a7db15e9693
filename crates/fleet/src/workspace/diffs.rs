//! The diffs of many jobs, from two git processes and within a bound.

use std::{collections::HashMap, path::Path, time::Duration};

use fleet_core::{Failure, text};
use fleet_process::{Host, Output, Redactor, suspension::timeout};
use serde::Serialize;

use super::git::Git;

const LONGEST_DIFF: usize = 16 << 10;
const LONGEST_LINE: usize = 400;
/// How long git has for all of them. What it has given by then is kept.
const TIME_LIMIT: Duration = Duration::from_secs(20);

/// A row's work, as a patch.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Diff {
    /// The start of the patch, with secrets masked and long lines clipped.
    pub patch: String,
    /// How many lines the whole patch adds.
    pub added: usize,
    /// How many it removes.
    pub removed: usize,
    /// How many of its lines are left out.
    pub lines_cut: usize,
}

/// Where some work is.
pub(crate) enum Work<'a> {
    Commit(&'a str),
    Branch { name: &'a str, base: &'a str },
}

/// The diff of each of `works` that is still in `tree`, by its key, in order until `room` is used up.
pub(crate) async fn diffs(
    host: &Host,
    tree: &Path,
    works: Vec<(&str, Work<'_>)>,
    redactor: &Redactor,
    room: &mut usize,
) -> Result<HashMap<String, Diff>, Failure> {
    let mut git = Git::for_refs(host, tree)?;
    let format = "--format=%(refname:lstrip=2) %(objectname)";
    let listing = git.id(&[&"for-each-ref", &format, &"refs/heads/"]).await?;
    let tips: HashMap<_, _> = listing.lines().filter_map(|line| line.split_once(' ')).collect();
    let mut request = String::new();
    for (key, work) in &works {
        let commits = match work {
            Work::Commit(commit) => commit.to_string(),
            Work::Branch { name, base } if let Some(tip) = tips.get(name) => {
                format!("{tip} {base}")
            }
            Work::Branch { .. } => continue,
        };
        // git echoes a line that names no commit, which marks where each diff begins.
        request += &format!("{MARK}{key}\n{commits}\n");
    }

    git.set("core.bigFileThreshold=2m");
    git.set("core.quotePath=false");
    let inert = ["--no-ext-diff", "--no-textconv", "--no-color", "--no-commit-id"];
    let args = [&["diff-tree", "--stdin", "--patch", "--find-renames"][..], &inert].concat();
    let mut process = git.spawn(&args).await?;
    process.keep_blank_lines();
    process.send(request);
    process.close_stdin();
    let mut reader = Reader { redactor, room, diffs: Vec::new(), is_in_hunk: false };
    let read = async {
        loop {
            match process.next().await {
                Output::Line(line) if reader.take(&String::from_utf8_lossy(line)) => {}
                Output::Line(_) | Output::Exited(_) => return,
                Output::Oversized | Output::Stderr(_) => {}
            }
        }
    };
    if timeout(TIME_LIMIT, read).await.is_err() {
        reader.diffs.pop();
    }
    Ok(reader.diffs.into_iter().filter(|(_, diff)| !diff.patch.is_empty()).collect())
}

/// No line of a patch starts so.
const MARK: &str = "#";

struct Reader<'a> {
    redactor: &'a Redactor,
    room: &'a mut usize,
    diffs: Vec<(String, Diff)>,
    is_in_hunk: bool,
}

impl Reader<'_> {
    /// Takes a line of git's output, and says whether more are wanted.
    fn take(&mut self, line: &str) -> bool {
        if let Some(key) = line.strip_prefix(MARK) {
            self.diffs.push((key.to_owned(), Diff::default()));
            return *self.room > 0;
        }
        let Some((_, diff)) = self.diffs.last_mut() else { return true };
        match line.as_bytes().first() {
            Some(b'@') => self.is_in_hunk = true,
            Some(b'd') => self.is_in_hunk = false,
            Some(b'+') if self.is_in_hunk => diff.added += 1,
            Some(b'-') if self.is_in_hunk => diff.removed += 1,
            _ => {}
        }
        if diff.patch.len() >= LONGEST_DIFF {
            diff.lines_cut += 1;
            return true;
        }
        let mut line = text::clip(line, LONGEST_LINE);
        self.redactor.message(&mut line);
        diff.patch.extend([&line, "\n"]);
        *self.room = self.room.saturating_sub(line.len() + 1);
        true
    }
}
