//! `fleet route`.

use std::num::NonZeroUsize;

use anyhow::Result;
use console::style;
use fleet::{By, Candidate, Fleet, Job};

use crate::{
    exit::Exit,
    options::{JobFlags, parse_count},
    output::{self, Stdout, one_line},
};

/// Say which account a job would get, and why not each of the others
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  fleet route\n  fleet route --model opus --strategy headroom\n  fleet route --by 08:00 --queued 200"
)]
pub(crate) struct Args {
    /// Not used; it is taken so that `run` can be swapped for `route`
    #[arg(hide = true)]
    prompt: Option<String>,
    /// Answer for the first job of a batch that is wanted by then, like 08:00 or 8h
    #[arg(long, value_name = "TIME")]
    by: Option<By>,
    /// How many jobs that batch has [default: 1]
    #[arg(long, value_name = "N", value_parser = parse_count, requires = "by")]
    queued: Option<NonZeroUsize>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    job: JobFlags,
}

impl Args {
    pub(crate) async fn run(self, fleet: &Fleet) -> Result<Exit> {
        let job = Job::default().options(self.job.into());
        let queued = self.queued.map_or(1, usize::from);
        let route = fleet.route_by(job, self.by.unwrap_or(By::None), queued).await?;
        let exit = route.error.as_ref().map_or(Exit::Ok, Exit::of_failure);
        if self.json {
            return Stdout::default().json(&route).map(|()| exit);
        }
        let row = |candidate: &Candidate| {
            let mark = if Some(&candidate.account) == route.account.as_ref() {
                style("→").green().bold()
            } else if candidate.eligible {
                style(" ")
            } else {
                style("✗").red()
            };
            vec![format!("{mark} {}", candidate.account), one_line(&candidate.reason)]
        };
        Stdout::default().styled(output::columns(&[], route.candidates.iter().map(row), None))?;
        match (&route.account, &route.error) {
            (None, None) => output::note("the job would wait for its turn"),
            (None, Some(_)) => output::note("no account can take the job now"),
            (Some(_), _) => route
                .model
                .iter()
                .for_each(|model| output::note(format!("the model would be {model}"))),
        }
        Ok(exit)
    }
}
