//! What only the `fleet` command and the cluster use. Any release may change or remove any of it.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
};

pub use fleet_core::{text, time};
use jiff::Timestamp;

pub use super::export::Export;
use super::{Builder, Fleet, Request, Route};
#[cfg(feature = "job-files")]
pub use crate::submit::jobfile::{is_foreign, is_workbook};
use crate::{
    Batch, Result,
    config::project,
    engine::Routing,
    submit::{self, offers::Needs},
    workspace::counterparts,
};
pub use crate::{
    config::project::Project,
    schema::data_as_typed,
    setup::config_path,
    step::History,
    submit::MAX_PROMPT_BYTES,
    workspace::{Checkout, Repository},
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

/// Keeps a job to the `vendors` and `access` of a project file that is not on this machine.
pub fn limited_by(mut request: Request, project: Project) -> Request {
    request.projects.push(project);
    request
}

/// The names of the model aliases that the config has defined.
pub fn aliases(builder: &Builder) -> impl Iterator<Item = &str> {
    builder.setup.aliases.keys().map(String::as_str)
}

/// As [`Fleet::route`], for a job that has been in the caller's own queue `since` then.
///
/// It waits for no reading. Nor does it give an account that has failed since then another try, as
/// a new request would, so it can be asked again and again.
pub async fn route_queued(fleet: &Fleet, request: Request, since: Timestamp) -> Result<Route> {
    let needs = [Needs::of(fleet.setup(), &fleet.spec_of(request)?, None)].into();
    let Routing { routes, view } = fleet.route_each(&needs, since).await?;
    Ok(fleet.explain(&routes[0], &view))
}

/// Checks a batch, and lists the files that its options come from: the config, project files, and
/// those that `system` and `schema` name. A program's output should replace none of them.
pub async fn batch_inputs(fleet: &Fleet, batch: &Batch) -> Result<Vec<PathBuf>> {
    let checked = fleet.check(batch.clone()).await?;
    let config = config_path(&fleet.setup().host);
    Ok(checked.prepared.inputs.iter().cloned().chain([config]).collect())
}

/// Whether `name` is a batch's name or id, or the start of such an id, and so not a job's.
pub async fn is_batch(fleet: &Fleet, name: &str) -> Result<bool> {
    let name = name.to_owned();
    fleet.read(move |store, _| store.is_batch(&name)).await
}

/// The id of the newest job whose folder is `folder`, contains it or is inside it.
pub async fn newest_job_near(fleet: &Fleet, folder: &Path) -> Result<Option<String>> {
    let folder = submit::folder(folder)?;
    fleet.read(move |store, _| store.newest_job_near(&folder)).await
}
