//! Checks a batch as far as that takes no account, for fleets elsewhere to run.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use fleet_core::{Access, Job, Options, Workspace};
use fleet_process::Host;

use crate::{
    Error, Result,
    error::refuse,
    setup::values,
    submit::{
        batch::{Batch, content_digest, digests},
        consent, files, folder,
    },
};

/// A batch whose jobs need nothing from this machine.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Export {
    /// What the batch is known by from one run to the next.
    pub key: String,
    /// Its name, or else its file. It is empty if it has neither.
    pub name: String,
    /// Each job, with a digest that is unique in the batch and lasts until the job is changed.
    pub jobs: Vec<([u8; 16], Job)>,
    /// Each job's line, if they come from a job file. Otherwise it is empty.
    pub lines: Vec<usize>,
    /// The files that `system` and `schema` were read from, which no output should replace.
    pub inputs: Vec<PathBuf>,
    /// What the user should be told before it runs.
    pub note: Option<String>,
}

impl Export {
    /// Checks every job, gives it the batch's options, and reads the files that it names from
    /// `here`. No config applies, and `cwd` is not looked for: both belong to whoever runs the job.
    pub fn of(batch: &Batch, here: &Path) -> Result<Self> {
        batch.check_entries()?;
        if let Some(&first) = batch.after.keys().min() {
            return Err(only_local("after").at(batch.place(&batch.entries[first])));
        }
        if batch.by.is_some_and(|by| by != crate::By::None) {
            return Err(only_local("by"));
        }
        let host = Host::default();
        let here = folder(here)?;
        let mut granted = batch.options.clone();
        values::check_options(&granted)?;
        refuse_unsupported(&granted)?;
        let mut inputs = BTreeSet::from_iter(files::load(&mut granted, &host, &here, false)?);

        let confined = batch.source.is_some();
        let mut complete = |mut own: Options| {
            values::check_options(&own)?;
            refuse_unsupported(&own)?;
            if confined {
                consent::confine(&mut own, &granted, consent::Trust::JobFile)?;
                narrow(&mut own, &granted)?;
            }
            inputs.extend(files::load(&mut own, &host, &here, confined)?);
            own.cwd = own.cwd.map(|cwd| granted.cwd.clone().unwrap_or_default().join(cwd));
            let mut options = own.or(&granted);
            if options.access > Some(Access::Read)
                && let Some(workspace @ (Workspace::Exclusive | Workspace::Shared)) =
                    options.workspace
            {
                refuse!(
                    "a cluster does not support `workspace` {workspace}, since each writing job gets a worktree; leave it out"
                );
            }
            options.system = options.system.as_deref().map(as_plain_text);
            Ok(options)
        };
        let variants = batch.variants.iter().map(|(own, first)| {
            let at_its_line = |error: Error| error.at(batch.place(&batch.entries[*first]));
            let options = complete(own.clone()).map_err(at_its_line)?;
            Ok((content_digest(own, &options), options))
        });
        let variants = variants.collect::<Result<Vec<_>>>()?;

        let digests = digests(batch.entries.iter(), |variant| variants[variant].0);
        let (key, name) = batch.identity(&here.join(granted.cwd.unwrap_or_default()), &digests);
        let jobs = (batch.jobs().zip(batch.entries.iter()))
            .map(|(job, entry)| job.options(variants[entry.variant].1.clone()));
        let mut lines = Vec::new();
        if confined {
            lines.extend(batch.entries.iter().map(|entry| entry.line));
        }
        Ok(Self {
            key,
            name,
            jobs: digests.into_iter().zip(jobs).collect(),
            lines,
            inputs: inputs.into_iter().collect(),
            note: batch.note(|variant| variants[variant].1.priority),
        })
    }
}

/// Refuses the options that a fleet elsewhere would not honour.
fn refuse_unsupported(options: &Options) -> Result<()> {
    for (name, command) in [("setup", &options.setup), ("check", &options.check)] {
        if command.is_some() {
            refuse!(
                "a cluster does not support `{name}` from a submitter; give `--{name}` to each worker"
            );
        }
    }
    if options.priority.is_some_and(|priority| !(-2..=2).contains(&priority)) {
        refuse!("a cluster does not support a `priority` below -2 or above 2");
    }
    let given = [
        ("copy", options.copy.is_some()),
        ("protect", options.protect.is_some()),
        ("review", options.review.is_some()),
        ("repairs", options.repairs.is_some()),
        ("escalate", options.escalate.is_some()),
        ("escalate_effort", options.escalate_effort.is_some()),
    ];
    match given.into_iter().find(|(_, is_given)| *is_given) {
        Some((name, _)) => Err(only_local(name)),
        None => Ok(()),
    }
}

fn only_local(name: &str) -> Error {
    Error::Input(format!("a cluster does not support `{name}`; run this on one machine").into())
}

/// Keeps a job's preference within the user's. With no accounts to look at, only names can match.
fn narrow(own: &mut Options, granted: &Options) -> Result<()> {
    let (Some(wanted), Some(allowed)) = (&mut own.prefer, &granted.prefer) else { return Ok(()) };
    let names = wanted.join(",");
    wanted.retain(|name| allowed.contains(name));
    if wanted.is_empty() {
        return Err(consent::adds_accounts(names));
    }
    Ok(())
}

/// Indents each line that the next fleet would take for the name of a file.
fn as_plain_text(system: &str) -> String {
    let indent = |line: &str| format!("{}{line}", if line.starts_with('@') { " " } else { "" });
    system.split_inclusive('\n').map(indent).collect()
}
