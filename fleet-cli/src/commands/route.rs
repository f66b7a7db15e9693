//! `fleet route`.

use anyhow::Result;
use console::style;
use fleet::{Candidate, Fleet, Job};

use crate::{
    exit::Exit,
    options::JobFlags,
    output::{self, Stdout, one_line},
};

/// Say which account a job would get, and why not each of the others
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  fleet route\n  fleet route --model opus --strategy headroom")]
pub(crate) struct Args {
    /// Not used; it is taken so that `run` can be swapped for `route`
    #[arg(hide = true)]
    prompt: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    job: JobFlags,
}

impl Args {
    pub(crate) async fn run(self, fleet: &Fleet) -> Result<Exit> {
        let route = fleet.route(Job::default().options(self.job.into())).await?;
        let exit = route.error.as_ref().map_or(Exit::Ok, Exit::of_failure);
        if self.json {
            return Stdout::default().json(&route).map(|()| exit);
        }
        let row = |candidate: &Candidate| {
            let mark = match candidate.eligible {
                _ if Some(&candidate.account) == route.account.as_ref() => {
                    style("→").green().bold()
                }
                true => style(" "),
                false => style("✗").red(),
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
