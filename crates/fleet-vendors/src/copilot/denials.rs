//! The rules that keep Copilot from denied paths in the folders where it reads without asking.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
};

use fleet_core::{Access, adapter::Turn};
use serde::Deserialize;

use crate::{Profile, account::logins, transport::acp::exposed_paths};

/// The values for `--deny-tool`.
pub(super) fn rules(profile: &Profile, turn: &Turn) -> BTreeSet<String> {
    let mut rules = BTreeSet::new();
    for denied in exposed_paths(turn, &approved_folders(profile)) {
        let path = pattern(&denied);
        for kind in ["read", "write"] {
            rules.insert(format!("{kind}({path})"));
            rules.insert(format!("{kind}({path}/**)"));
        }
        // A search is judged only by the folder that it starts in.
        if turn.access != Access::Full && denied.exists() {
            rules.extend(denied.ancestors().map(|folder| format!("read({})", pattern(folder))));
        }
    }
    rules
}

/// Rules have no escapes, so a wildcard stands in for each character that they would misread.
fn pattern(path: &Path) -> String {
    path.to_string_lossy().replace(['(', ')', '[', ']', '{', '}', ',', '*'], "?")
}

/// The folders that the user has opened to Copilot for good, in any project.
fn approved_folders(profile: &Profile) -> Vec<PathBuf> {
    #[derive(Deserialize)]
    struct Approvals {
        locations: BTreeMap<String, Location>,
    }
    #[derive(Deserialize)]
    struct Location {
        #[serde(default)]
        allowed_directories: Vec<PathBuf>,
    }

    let Ok(saved) = fs::read(logins::copilot_home(profile).join("permissions-config.json")) else {
        return Vec::new();
    };
    match serde_json::from_slice::<Approvals>(&saved) {
        Ok(Approvals { locations }) => {
            locations.into_values().flat_map(|location| location.allowed_directories).collect()
        }
        // A file that only Copilot can read might open any of them.
        Err(_) => vec![profile.host.home.clone()],
    }
}
