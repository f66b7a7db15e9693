//! The folder that holds all of a simulation's state and work.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use tempfile::TempDir;

use crate::{Error, Result, error::refuse};

/// The file that tells a simulation's folder from one that holds anything real.
const MARK: &str = "fleet-simulation";

pub(crate) struct Simulation {
    /// A real path.
    pub(crate) folder: PathBuf,
    /// It is `None` if the folder is to be kept.
    temporary: Option<TempDir>,
}

impl Simulation {
    pub(super) fn temporary() -> Result<Self> {
        let failed = |error| unusable(&std::env::temp_dir(), &error);
        let made =
            tempfile::Builder::new().prefix("fleet-simulation-").tempdir().map_err(failed)?;
        Ok(Self {
            folder: dunce::canonicalize(made.path()).map_err(failed)?,
            temporary: Some(made),
        })
    }

    pub(super) fn kept_in(folder: &Path) -> Result<Self> {
        let failed = |error| unusable(folder, &error);
        fs::create_dir_all(folder).map_err(failed)?;
        if !folder.join(MARK).exists() {
            if fs::read_dir(folder).map_err(failed)?.next().is_some() {
                refuse!("{} is neither empty nor a simulation's; name another", folder.display());
            }
            fs::write(folder.join(MARK), "").map_err(failed)?;
        }
        Ok(Self { folder: dunce::canonicalize(folder).map_err(failed)?, temporary: None })
    }

    /// Deletes the folder now, unless it is to be kept.
    pub(crate) fn clear(&self) {
        if self.temporary.is_some() {
            let _ = fs::remove_dir_all(&self.folder);
        }
    }
}

fn unusable(folder: &Path, error: &io::Error) -> Error {
    Error::Store { path: folder.to_owned(), cause: error.to_string().into() }
}
