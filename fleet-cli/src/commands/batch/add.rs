//! `fleet batch --add`.

use anyhow::Result;
use fleet::{
    Fleet,
    internal::{Activity, activity, text},
};

use super::Args;
use crate::{
    exit::Exit,
    output::{self, Stdout},
};

impl Args {
    pub(super) async fn add_to(&self, fleet: &Fleet, name: &str) -> Result<Exit> {
        let jobs = self.input.read_with(fleet.job_file_for(name).await?)?;
        let added = fleet.add_jobs(name, jobs).await?;
        if self.json {
            Stdout::default().json(&added)?;
        }
        let mut note = format!("added {} to {name}", text::count(added.added, "job"));
        if added.already > 0 {
            note += &format!(", which had {} of them already", added.already);
        }
        output::note(note);
        if added.added > 0 && !added.running {
            let why = match activity(fleet, &added.batch).await? {
                Activity::Running => "it is paused",
                Activity::Merging => "it is being merged, and starts no more jobs",
                Activity::Idle => "nothing is running it",
            };
            output::warn(format!("{why}; `fleet resume {}` runs them", added.batch));
        }
        Ok(Exit::Ok)
    }
}
