//! `fleet batch --add`.

use anyhow::Result;
use fleet::{Fleet, internal::text};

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
            output::warn(format!("nothing is running it; `fleet resume {}` does", added.batch));
        }
        Ok(Exit::Ok)
    }
}
