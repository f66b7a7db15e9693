//! One tool call, as it is pieced together from an agent's updates.

use std::path::{Component, Path, PathBuf};

use fleet_core::{Tool, ToolKind, ToolStatus, text};
use serde_json::Value;

use super::{permission::Intent, wire::ToolCall};

const DETAIL_BYTES: usize = 2000;
/// The names that agents give to the argument that says where to read or search.
const PATH_ARGUMENTS: [&str; 7] =
    ["path", "paths", "file_path", "filePath", "absolute_path", "dir_path", "directory"];
/// How a line that names a file begins, in the patches that OpenAI's models write.
const PATCH_HEADINGS: [&str; 4] =
    ["*** Add File:", "*** Update File:", "*** Delete File:", "*** Move to:"];

/// The folders that give meaning to the paths in a call.
#[derive(Default)]
pub(super) struct Folders {
    pub(super) cwd: PathBuf,
    pub(super) home: PathBuf,
    /// Where the agent keeps its own notes and plans.
    pub(super) notes: Vec<PathBuf>,
}

impl Folders {
    fn locate(&self, path: &Path) -> PathBuf {
        match path.strip_prefix("~") {
            Ok(rest) => self.home.join(rest),
            Err(_) => self.cwd.join(path),
        }
    }

    fn is_note(&self, path: &Path) -> bool {
        let climbs = path.components().any(|part| part == Component::ParentDir);
        let in_notes = |notes: &PathBuf| path.starts_with(notes) && !self.cwd.starts_with(notes);
        !climbs && self.notes.iter().any(in_notes)
    }
}

pub(super) struct Call {
    id: String,
    name: String,
    pub(super) intent: Intent,
    pub(super) status: ToolStatus,
}

impl Call {
    /// A call that has just begun, of which only the name is known yet.
    pub(super) fn new(first: &ToolCall) -> Self {
        Self {
            id: first.tool_call_id.clone(),
            name: text::clip(first.title.as_deref().unwrap_or("tool"), 200),
            intent: Intent::default(),
            status: ToolStatus::Started,
        }
    }

    pub(super) fn learn(&mut self, change: ToolCall, folders: &Folders) {
        self.learn_kind(change.kind.as_deref());

        let mut paths: Vec<_> = change.locations.into_iter().map(|place| place.path).collect();
        paths.extend(change.content.into_iter().filter_map(|part| part.path));
        match self.intent.kind {
            ToolKind::Read => paths.extend(paths_in_arguments(&change.raw_input)),
            ToolKind::Edit => paths.extend(paths_in_patch(&change.raw_input)),
            _ => {}
        }
        for path in paths {
            let path = folders.locate(&path);
            if !self.intent.paths.contains(&path) {
                self.intent.paths.push(path);
            }
        }

        if let Some(command) = change.raw_input["command"].as_str() {
            self.intent.command = Some(command.to_owned());
        } else if self.intent.kind == ToolKind::Shell && self.intent.command.is_none() {
            self.intent.command = change.title;
        }
    }

    fn learn_kind(&mut self, stated: Option<&str>) {
        let kind = match stated {
            Some("read" | "search" | "fetch") => ToolKind::Read,
            Some("edit" | "delete" | "move") => ToolKind::Edit,
            Some("execute") => ToolKind::Shell,
            Some("think") => ToolKind::Think,
            _ => return,
        };
        self.intent.searches |= stated == Some("search");
        self.intent.fetches |= stated == Some("fetch");
        // A request to let a command or an edit see a folder is worded as a read.
        let outranked = match self.intent.kind {
            ToolKind::Shell => true,
            ToolKind::Edit => !kind.could_write(),
            _ => false,
        };
        if !outranked {
            self.intent.kind = kind;
        }
    }

    /// The event for the call as it stands, which names its command or its first path.
    pub(super) fn event(&self, folders: &Folders) -> Tool {
        let Intent { kind, paths, command, .. } = &self.intent;
        let mut event = Tool {
            id: self.id.clone(),
            name: self.name.clone(),
            kind: *kind,
            status: self.status,
            detail: None,
        };
        if *kind == ToolKind::Edit {
            if let Some(path) = paths.first() {
                describe_edit(&mut event, path, folders);
            }
        } else if let Some(command) = command {
            event.detail = Some(text::clip(command, DETAIL_BYTES));
        } else if let Some(path) = paths.first() {
            event.detail = Some(text::clip(&path.to_string_lossy(), DETAIL_BYTES));
        }
        event
    }

    /// The events for the call's end. Each further path of an edit is a call of its own.
    pub(super) fn last_events(&self, folders: &Folders) -> Vec<Tool> {
        let mut events = vec![self.event(folders)];
        if self.intent.kind != ToolKind::Edit {
            return events;
        }
        for (index, path) in self.intent.paths.iter().enumerate().skip(1) {
            let mut ended = Tool { id: format!("{}#{index}", self.id), ..events[0].clone() };
            describe_edit(&mut ended, path, folders);
            events.push(Tool { status: ToolStatus::Started, ..ended.clone() });
            events.push(ended);
        }
        events
    }
}

/// The path stays whole, as the job is judged by where its edits went.
fn describe_edit(event: &mut Tool, path: &Path, folders: &Folders) {
    event.kind = if folders.is_note(path) { ToolKind::Think } else { ToolKind::Edit };
    event.detail = Some(path.display().to_string());
}

/// Agents often give no location for a search.
fn paths_in_arguments(input: &Value) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    for name in PATH_ARGUMENTS {
        match &input[name] {
            Value::String(path) => paths.push(path.into()),
            Value::Array(list) => {
                paths.extend(list.iter().filter_map(Value::as_str).map(Into::into))
            }
            _ => {}
        }
    }
    paths
}

/// opencode gives no location for a patch, and Copilot none for a file that is moved away.
fn paths_in_patch(input: &Value) -> Vec<PathBuf> {
    let patch = input.as_str().or(input["patchText"].as_str()).unwrap_or_default();
    let named = |line: &str| {
        let path = PATCH_HEADINGS.iter().find_map(|heading| line.strip_prefix(heading))?;
        Some(PathBuf::from(path.trim()))
    };
    patch.lines().filter_map(named).collect()
}
