//! `fleet batch --add`.

use anyhow::Result;
use fleet::{
    Fleet,
    internal::{BatchActivity, activity, given_by, text},
};

use super::Args;
use crate::{
    exit::Exit,
    output::{self, Stdout},
};

impl Args {
    pub(super) async fn add_to(&self, fleet: &Fleet, name: &str) -> Result<Exit> {
        let jobs = self.input.read_with(fleet.job_file_for(name).await?)?;
        let added = fleet.add_jobs(name, given_by(jobs, self.command_line())).await?;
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
                BatchActivity::Running => "it is paused",
                BatchActivity::Merging => "it is being merged, and starts no more jobs",
                BatchActivity::Idle => "nothing is running it",
            };
            output::warn(format!("{why}; `fleet resume {}` runs them", added.batch));
        }
        Ok(Exit::Ok)
    }
}
