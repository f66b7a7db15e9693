//! What a program needs to know of this machine, to have jobs run on another.

use std::{collections::HashSet, path::Path};

use super::Builder;
use crate::{
    Result,
    config::project::{self, Project},
    workspace::counterparts,
};

impl Project {
    /// The project files that apply in `folder`, an absolute path, nearest first.
    pub fn above(folder: &Path) -> Result<Vec<Self>> {
        let (places, mut seen) = (counterparts(folder), HashSet::new());
        let mut found = Vec::new();
        for folder in places.iter().flat_map(|place| place.ancestors()) {
            if seen.insert(folder) && folder.is_dir() {
                found.extend(project::load(folder)?);
            }
        }
        Ok(found)
    }
}

impl Builder {
    /// The names of the model aliases that the config has defined.
    pub fn aliases(&self) -> impl Iterator<Item = &str> {
        self.setup.aliases.keys().map(String::as_str)
    }
}
