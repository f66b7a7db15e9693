//! What a made-up agent does to files, so that checks, repairs and merges have something to judge.
//!
//! docs/simulation.md lists the prompt that it understands, and the marks that make it err.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

const MARK: &str = "simulate: ";
/// What an untidy agent leaves behind, and a reviewer objects to.
const LEFTOVER: &str = "TODO: tidy this up";
const CONFLICT_MARKERS: [&str; 3] = ["<<<<<<<", "=======", ">>>>>>>"];

/// What a conversation is about. It is kept in the conversation's handle.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Task {
    replacement: Option<Replacement>,
    has_asked: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Replacement {
    old: String,
    new: String,
    file: String,
}

/// How a turn ends.
pub(super) enum Reply {
    Said(String),
    Asked(String),
}

/// The folder that a turn works in, which is part of the simulation's own.
pub(super) struct Desk<'a> {
    pub(super) folder: PathBuf,
    pub(super) conversation: &'a str,
    pub(super) is_smart: bool,
}

impl Task {
    /// The task in a prompt such as "Replace `old` with `new` in FILE".
    pub(super) fn of(prompt: &str) -> Self {
        let parse = || {
            let (old, rest) = prompt.split_once("Replace `")?.1.split_once("` with `")?;
            let (new, rest) = rest.split_once("` in ")?;
            let file = rest.lines().next()?.trim().trim_end_matches('.');
            Some(Replacement { old: old.into(), new: new.into(), file: file.into() })
        };
        Self { replacement: parse().filter(|it| !it.old.is_empty()), has_asked: false }
    }

    pub(super) fn work(&mut self, desk: &Desk) -> io::Result<Reply> {
        let Some(Replacement { old, new, file }) = &self.replacement else {
            let name = format!("{}.txt", desk.conversation);
            fs::write(desk.folder.join(&name), "A simulated agent was here.\n")?;
            return Ok(Reply::Said(format!("I wrote {name}.")));
        };
        let path = desk.file(file)?;
        let text = fs::read_to_string(&path)?;
        let mark = text.split_once(MARK).and_then(|(_, rest)| rest.lines().next());
        let (mark, detail) = mark.map_or(("", ""), |it| it.split_once(' ').unwrap_or((it, "")));
        if mark == "ask" && !self.has_asked {
            self.has_asked = true;
            return Ok(Reply::Asked(detail.to_owned()));
        }

        let is_untouched = !text.contains(new);
        let found = text.matches(old).count();
        let misses_one = match mark {
            "careless" => is_untouched,
            "hard" => !desk.is_smart,
            "impossible" => true,
            _ => false,
        };
        let replaced = found.saturating_sub(usize::from(misses_one));
        let leftover = format!("# {LEFTOVER}\n");
        let mut edited = text.replacen(old, new, replaced).replace(&leftover, "");
        if mark == "untidy" && is_untouched {
            edited += &leftover;
        }
        if edited != text {
            fs::write(&path, edited)?;
        }
        if mark == "log" {
            add_line(&desk.file(detail)?, &format!("- {file} uses {new}."))?;
        }
        Ok(Reply::Said(match found {
            0 if is_untouched || mark.is_empty() => format!("{file} has no `{old}`."),
            _ => format!("{file} now uses `{new}`."),
        }))
    }
}

impl Desk<'_> {
    /// A file in the folder. A link or a `..` could lead to the person's own files.
    fn file(&self, name: &str) -> io::Result<PathBuf> {
        let path = dunce::canonicalize(self.folder.join(Path::new(name)));
        match path {
            Ok(path) if path.starts_with(&self.folder) => Ok(path),
            _ => Err(io::Error::other(format!("there is no {name} in the job's folder"))),
        }
    }
}

/// Makes sure that a file has `line`, and settles any conflict in it by keeping both sides.
fn add_line(path: &Path, line: &str) -> io::Result<()> {
    let text = fs::read_to_string(path)?;
    let is_marker = |line: &str| CONFLICT_MARKERS.iter().any(|marker| line.starts_with(marker));
    let mut lines = Vec::from_iter(text.lines().filter(|line| !is_marker(line)));
    if !lines.contains(&line) {
        lines.push(line);
    }
    fs::write(path, lines.join("\n") + "\n")
}

/// What a reviewer has against the diff that `prompt` quotes.
pub(super) fn objections(prompt: &str) -> Vec<String> {
    let is_leftover = |line: &str| line.starts_with("> +") && line.contains(LEFTOVER);
    let objection = || "The change leaves a TODO behind. Remove it.".to_owned();
    Vec::from_iter(prompt.lines().any(is_leftover).then(objection))
}
