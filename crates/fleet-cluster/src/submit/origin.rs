//! What jobs take from the place where they are submitted.

use std::{
    collections::{BTreeSet, HashMap, hash_map::Entry},
    path::{Path, PathBuf},
};

use anyhow::Result;
use fleet::{
    Fleet, Job, Options,
    internal::{Checkout, Project},
    vendors::Host,
};
use fleet_cli::{exit::usage, output};
use serde::{Deserialize, Serialize};

use crate::{
    cluster::Cluster,
    protocol::{Conditions, Place, Source},
};

/// What a worker calls a project file of the submitter's, whose path means nothing there.
const PROJECT_FILE: &str = "the submitter's .fleet.toml";

/// Where a batch comes from. A run keeps it, for submitters that attach from elsewhere.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Origin {
    source: Option<Source>,
    /// The project files that apply in the submitter's own folder, nearest first.
    projects: Vec<Project>,
    /// Those of the jobs' models that are known to be aliases.
    aliases: BTreeSet<String>,
    /// The submitter's folder, where that is on this machine.
    #[serde(skip)]
    here: Option<PathBuf>,
}

impl Origin {
    /// This process's folder, as far as it bears on `jobs`.
    pub(crate) async fn here(cluster: &Cluster, jobs: &[&Job]) -> Result<Self> {
        let here = dunce::canonicalize(".")?;
        let mut origin = Self::default();
        let mut models = BTreeSet::new();
        let mut folders = BTreeSet::new();
        for job in jobs {
            models.extend(job.options.model.clone());
            folders.extend(Place::unrooted(&job.options));
        }
        if !folders.is_empty() {
            origin.source = source_of(&here).await?;
            origin.projects = Project::above(&here)?;
        }
        for folder in folders {
            let projects = projects_in(&here, folder)?;
            models.extend(projects.into_iter().filter_map(|project| project.defaults.model));
        }
        origin.aliases = aliases_among(cluster, models).await?;
        origin.here = Some(here);
        Ok(origin)
    }

    /// Whether both are in repositories, and are not the same folder of the same one.
    pub(crate) fn is_apart_from(&self, other: &Self) -> bool {
        let (Some(own), Some(other)) = (&self.source, &other.source) else { return false };
        !own.repository.is_same_as(&other.repository) || own.folder != other.folder
    }

    /// The submitter's folder, in a clone on this machine.
    pub(crate) async fn folder_in(&self, checkout: &Checkout) -> Result<PathBuf> {
        let mut folder = checkout.top().to_owned();
        if let Some(source) = &self.source {
            if !checkout.repository(&Host::default()).await?.is_same_as(&source.repository) {
                return Err(usage(
                    "the batch is another repository's; run this in a clone of that",
                ));
            }
            folder.extend(&source.folder);
        }
        let real = dunce::canonicalize(folder).ok().filter(|real| real.starts_with(checkout.top()));
        Ok(real.unwrap_or_else(|| checkout.top().to_owned()))
    }

    /// This origin, for a submitter that attaches to a run which came from `first`.
    pub(crate) fn attaching_to(&self, first: &Self) -> Self {
        let mut origin = self.clone();
        match (&mut origin.source, &first.source) {
            // Another clone must not make the jobs look changed.
            (Some(own), Some(first)) if own.repository.is_same_as(&first.repository) => {
                own.repository = first.repository.clone();
            }
            // Attaching from outside the project must not lift its limits.
            (None, Some(_)) => origin = first.clone(),
            (None, None) if origin.projects.is_empty() && !first.projects.is_empty() => {
                origin = first.clone();
            }
            _ => {}
        }
        origin.aliases = &self.aliases | &first.aliases;
        origin
    }

    /// Each job with its project's defaults and limits, and the conditions that go with it.
    pub(crate) fn apply(&self, jobs: &[&Job]) -> Result<Vec<(Job, Conditions)>> {
        let mut by_folder = HashMap::new();
        let mut notes = BTreeSet::new();
        let mut applied = Vec::new();
        for &job in jobs {
            let mut conditions = Conditions::default();
            let mut options = job.options.clone();
            if let Some(folder) = Place::unrooted(&job.options) {
                // A cloud agent works in a clone of its own, whatever the worker's folder holds.
                if options.repository.is_none() {
                    conditions.source = self.source.clone();
                }
                let projects = match by_folder.entry(folder) {
                    Entry::Occupied(known) => known.into_mut(),
                    Entry::Vacant(unknown) => unknown.insert(self.projects_for(folder)?),
                };
                for project in projects.iter() {
                    options = options.or(&project.defaults);
                    notes.extend(lower_access(&mut options, project));
                    conditions.projects.extend(limits_of(project));
                }
            }
            conditions.model_is_alias =
                options.model.as_ref().is_some_and(|model| self.aliases.contains(model));
            applied.push((job.clone().options(options), conditions));
        }
        notes.iter().for_each(output::note);
        Ok(applied)
    }

    fn projects_for(&self, folder: &Path) -> Result<Vec<Project>> {
        match &self.here {
            Some(here) => projects_in(here, folder),
            None => Ok(self.projects.clone()),
        }
    }
}

/// Keeps `options` to the access that `project` allows. The result is a note, if that lowers it.
pub(crate) fn lower_access(options: &mut Options, project: &Project) -> Option<String> {
    let (asked, most) = (options.access?, project.access?);
    if asked <= most {
        return None;
    }
    options.access = Some(most);
    Some(format!("{} lowers access from {asked} to {most}", project.path.display()))
}

/// Those of `models` that this machine's config, or any connected worker's, defines as aliases.
pub(crate) async fn aliases_among(
    cluster: &Cluster,
    mut models: BTreeSet<String>,
) -> Result<BTreeSet<String>> {
    if models.is_empty() {
        return Ok(models);
    }
    let builder = Fleet::builder().config()?;
    let mut known: BTreeSet<_> = fleet::internal::aliases(&builder).map(str::to_owned).collect();
    for worker in cluster.roster().await? {
        known.extend(worker.aliases);
    }
    models.retain(|model| known.contains(model));
    Ok(models)
}

async fn source_of(here: &Path) -> Result<Option<Source>> {
    let Some(checkout) = Checkout::around(here) else { return Ok(None) };
    let repository = checkout.repository(&Host::default()).await?;
    let names = here.strip_prefix(checkout.top())?.iter();
    let folder = names.map(|name| name.to_string_lossy().into_owned()).collect();
    Ok(Some(Source { repository, folder }))
}

/// The project files for a job's `folder`, which may exist only on the workers.
fn projects_in(here: &Path, folder: &Path) -> Result<Vec<Project>> {
    let folder = here.join(folder);
    Ok(Project::above(&dunce::canonicalize(&folder).unwrap_or(folder))?)
}

/// What a worker must know of a project, if anything.
fn limits_of(project: &Project) -> Option<Project> {
    if project.vendors.is_none() && project.access.is_none() {
        return None;
    }
    let mut limits = project.clone();
    limits.path = PROJECT_FILE.into();
    limits.defaults = Options::default();
    Some(limits)
}
