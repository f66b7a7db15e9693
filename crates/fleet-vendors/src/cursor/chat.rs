//! A conversation's handle.
//!
//! Cursor files a chat under its config folder and its working folder. Given an id that is not
//! there, it starts an empty chat and says nothing, so that is checked first. A turn
//! under other rules has another config folder, which gets a link to the chat.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use fleet_core::{Failure, FailureKind, adapter::Conversation};
use serde::{Deserialize, Serialize};

use crate::paths;

/// The folder of print mode's chats, which has one for each working folder.
const CHATS: &str = "chats";
/// The folder of the conversations that are held over ACP.
const SESSIONS: &str = "acp-sessions";

/// Where a chat that fleet started is kept.
#[derive(Clone, Deserialize, Serialize)]
pub(crate) struct Place {
    pub(super) config_dir: PathBuf,
    pub(super) cwd: PathBuf,
    /// The chat has had no turn, so it has nothing to lose and may have no files.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) empty: bool,
}

impl Place {
    /// Where `conversation` is kept, unless fleet did not start it.
    pub(super) fn of(conversation: &Conversation) -> Option<Self> {
        Self::deserialize(&conversation.state).ok()
    }

    pub(super) fn handle(&self, id: String) -> Conversation {
        Conversation { id, state: serde_json::to_value(self).unwrap_or_default() }
    }
}

/// Refuses an id that is more than a name. To Cursor, `-1` means the latest chat.
pub(super) fn vet_id(id: &str) -> Result<(), Failure> {
    let plain = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '_');
    if id.starts_with(|c: char| c.is_ascii_alphanumeric()) && id.chars().all(plain) {
        return Ok(());
    }
    let id = fleet_core::text::clip(id, 80);
    Err(FailureKind::Invalid
        .because(format!("{id:?} is not the id of a Cursor conversation"))
        .advise("Give the id that an earlier job reported"))
}

/// Makes sure that `--resume` will find the chat from `cwd`. The result is a note, if it cannot tell.
pub(super) fn confirm(
    chat: &Conversation,
    config_dir: &Path,
    cwd: &Path,
) -> Result<Option<String>, Failure> {
    let (id, place) = (&chat.id, Place::of(chat));
    let elsewhere = |folder: &str| {
        FailureKind::Invalid
            .because(format!("Cursor can continue chat {id} only in {folder}"))
            .advise("Resume it there, or start a new job")
    };
    match &place {
        Some(place) if real(&place.cwd) != real(cwd) => {
            return Err(elsewhere(&place.cwd.to_string_lossy()));
        }
        Some(place) if place.empty => return Ok(None),
        _ => {}
    }

    let chats = config_dir.join(CHATS);
    let Ok(folders) = fs::read_dir(&chats) else {
        let chats = chats.display();
        return Ok(Some(format!("there is no {chats}, so chat {id} may have lost its history")));
    };
    let filed_under = |path: &Path| config_dir.join(chats_of(path)).join(id).exists();
    if !folders.flatten().any(|folder| folder.path().join(id).exists()) {
        Err(FailureKind::Invalid
            .because(format!("Cursor has no chat {id} in {}", chats.display()))
            .advise("Check the id and the account, or start a new job"))
    } else if place.is_none() && !filed_under(cwd) && !filed_under(&real(cwd)) {
        Err(elsewhere("the folder in which it began"))
    } else {
        Ok(None)
    }
}

/// Lets a turn in the config folder `into` continue a chat that is kept in `home`.
pub(super) fn link(
    chat: &Conversation,
    home: &Path,
    into: &Path,
    cwd: &Path,
) -> Result<(), Failure> {
    if home == into {
        return Ok(());
    }
    let mut folders = vec![PathBuf::from(SESSIONS)];
    for entry in fs::read_dir(home.join(CHATS)).into_iter().flatten().flatten() {
        folders.push(Path::new(CHATS).join(entry.file_name()));
    }
    if Place::of(chat).is_some_and(|place| place.empty) {
        // Its first turn must be filed at home too, where the later ones will look for it.
        folders.push(chats_of(&real(cwd)));
        let first = home.join(chats_of(&real(cwd))).join(&chat.id);
        fs::create_dir_all(&first).map_err(|error| paths::cannot_write(&first, &error))?;
    }
    for folder in folders {
        let (original, link) =
            (home.join(&folder).join(&chat.id), into.join(&folder).join(&chat.id));
        if original.exists() && !link.exists() {
            link_folder(&original, &link).map_err(|error| paths::cannot_write(&link, &error))?;
        }
    }
    Ok(())
}

/// Where a config folder keeps the chats that began in `cwd`.
fn chats_of(cwd: &Path) -> PathBuf {
    let digest = md5::compute(cwd.as_os_str().as_encoded_bytes());
    Path::new(CHATS).join(format!("{digest:x}"))
}

fn real(path: &Path) -> PathBuf {
    dunce::canonicalize(path).unwrap_or_else(|_| path.to_owned())
}

fn link_folder(original: &Path, link: &Path) -> io::Result<()> {
    fs::create_dir_all(link.parent().unwrap_or(link))?;
    #[cfg(unix)]
    return std::os::unix::fs::symlink(original, link);
    // Unlike a symbolic link, a junction takes no privilege.
    #[cfg(windows)]
    return junction::create(original, link);
}
