//! Tells what the agent's own git commands did, as opposed to a person's in the same repository.
//!
//! A variable in the agent's environment has git log each command to a file.

use std::{
    collections::{BTreeSet, HashMap},
    fs::{self, File},
    io::{self, BufRead, BufReader},
    path::{Path, PathBuf},
    sync::{Mutex, MutexGuard, PoisonError},
};

use fleet_process::{Host, Owner};
use serde::Deserialize;

use crate::setup::STORE_FOLDER;

const FOLDER: &str = "git-traces";

/// The numbers of this process's traces. One is used again as soon as it is free, because a warm
/// agent process serves only turns with the same variables.
static IN_USE: Mutex<BTreeSet<usize>> = Mutex::new(BTreeSet::new());

/// The log of one attempt's git commands. It is deleted when this is dropped.
pub(crate) struct GitTrace {
    number: usize,
    file: PathBuf,
}

/// What a git command may change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum GitEffect {
    Head,
    Index,
    Files,
    Stash,
    Remote,
    Config,
}

/// A line of git's trace2 events.
#[derive(Deserialize)]
struct Line {
    sid: String,
    #[serde(flatten)]
    event: Event,
}

#[derive(Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
enum Event {
    Start { argv: Vec<String> },
    DefRepo { worktree: PathBuf },
    CmdName { name: String },
}

impl GitTrace {
    pub(crate) fn begin(host: &Host) -> io::Result<Self> {
        let folder = host.private_dir(format!("{STORE_FOLDER}/{FOLDER}"))?;
        let mut in_use = in_use();
        let number = (0..=in_use.len()).find(|number| !in_use.contains(number));
        let number = number.expect("there are more numbers than traces");
        in_use.insert(number);
        Ok(Self { number, file: folder.join(format!("{}-{number}", Owner::current())) })
    }

    /// The name and value of the variable that the agent is to have.
    pub(crate) fn variable(&self) -> (String, String) {
        ("GIT_TRACE2_EVENT".to_owned(), self.file.display().to_string())
    }

    /// What the agent's commands may have changed in `tree` and its submodules. It blocks.
    pub(crate) fn effects(self, tree: &Path) -> BTreeSet<GitEffect> {
        let Ok(file) = File::open(&self.file) else { return BTreeSet::new() };
        let lines = BufReader::new(file).split(b'\n').map_while(Result::ok);
        // The arguments of each process that has yet to name its command, and whether it is here.
        let mut starting: HashMap<String, (Vec<String>, bool)> = HashMap::new();
        let mut effects = BTreeSet::new();
        for line in lines {
            let Ok(Line { sid, event }) = serde_json::from_str(&String::from_utf8_lossy(&line))
            else {
                continue;
            };
            match event {
                Event::Start { argv } => starting.entry(sid).or_default().0 = argv,
                Event::DefRepo { worktree } => {
                    starting.entry(sid).or_default().1 =
                        dunce::simplified(&worktree).starts_with(tree)
                }
                Event::CmdName { name } => {
                    let (argv, is_here) = starting.remove(&sid).unwrap_or_default();
                    let arguments =
                        argv.iter().map(String::as_str).skip_while(|word| *word != name);
                    let arguments = Vec::from_iter(arguments.skip(1));
                    if is_here || name == "config" && arguments.contains(&"--global") {
                        effects.extend(effects_of(&name, &arguments));
                    }
                }
            }
        }
        effects
    }

    /// Deletes the traces that a process left when it was killed. `store` is the store's folder.
    pub(crate) fn erase_all(store: &Path, owner: Owner) {
        let prefix = format!("{owner}-");
        for entry in fs::read_dir(store.join(FOLDER)).into_iter().flatten().flatten() {
            if entry.file_name().to_string_lossy().starts_with(&prefix) {
                // Another process may be doing the same.
                let _ = fs::remove_file(entry.path());
            }
        }
    }
}

impl Drop for GitTrace {
    fn drop(&mut self) {
        // There is none if the agent ran no git.
        let _ = fs::remove_file(&self.file);
        in_use().remove(&self.number);
    }
}

fn in_use() -> MutexGuard<'static, BTreeSet<usize>> {
    IN_USE.lock().unwrap_or_else(PoisonError::into_inner)
}

fn effects_of(command: &str, arguments: &[&str]) -> &'static [GitEffect] {
    use GitEffect::{Config, Files, Head, Index, Remote, Stash};
    let operands = Vec::from_iter(arguments.iter().copied().filter(|word| !word.starts_with('-')));
    let has = |flags: &[&str]| {
        arguments.iter().any(|word| flags.iter().any(|flag| word.starts_with(flag)))
    };
    match (command, &operands[..]) {
        ("stash", ["list" | "show", ..]) => &[],
        ("stash", _) => &[Head, Index, Files, Stash],
        ("commit", _) => &[Head, Index],
        (
            "checkout" | "switch" | "reset" | "merge" | "rebase" | "pull" | "cherry-pick"
            | "revert" | "am" | "bisect",
            _,
        ) => &[Head, Index, Files],
        ("update-ref", _) | ("symbolic-ref", [_, _, ..]) => &[Head],
        ("restore" | "rm" | "mv" | "apply" | "read-tree", _) => &[Index, Files],
        ("add" | "update-index", _) => &[Index],
        ("clean", _) => &[Files],
        ("push" | "send-pack", _) => &[Remote],
        ("config", ["get" | "list", ..]) => &[],
        ("config", _) if has(&["--get", "--list"]) => &[],
        ("config", [_, _, ..]) => &[Config],
        ("config", _) if has(&["--unset", "--remove-section"]) => &[Config],
        ("remote", ["add" | "remove" | "rm" | "rename" | "set-url", ..]) => &[Config],
        _ => &[],
    }
}
