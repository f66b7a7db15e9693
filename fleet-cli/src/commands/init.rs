//! `fleet init`.

use std::{fs, io::Write};

use anyhow::{Context as _, Result};
use fleet::{Error, FailureKind, vendors::Host};
use fleet_vendors::VENDORS;

use crate::{
    context::Context,
    exit::{Exit, usage},
    output::{self, Stdout},
};

const PREAMBLE: &str = "\
# fleet may send your code to each account below. Useful keys of an account:
#   ceiling = 90    keep a tenth of each window for yourself
#   slots = 4       jobs at once
#   model = \"...\"   the model for jobs that name none
";

/// Find the vendor CLIs, and write a config for those that you choose
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  fleet init\n  fleet init --yes")]
pub(crate) struct Args {
    /// Enable every CLI that is found, without asking
    #[arg(short, long)]
    yes: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub(crate) fn run(self, context: &Context) -> Result<Exit> {
        context.observe()?;
        let host = Host::default();
        let path = fleet::internal::config_path(&host);
        if context.simulate {
            return Err(usage("a simulation needs no config"));
        }
        if path.exists() {
            return Err(usage(format!(
                "{} exists, and is left as it is; edit it, then run `fleet doctor`",
                path.display()
            )));
        }
        let found: Vec<_> = VENDORS
            .iter()
            .filter_map(|vendor| Some((vendor.name, vendor.installed(&host)?)))
            .collect();
        if found.is_empty() {
            let programs: Vec<_> = VENDORS.iter().filter_map(|vendor| vendor.program).collect();
            let missing = FailureKind::NotInstalled
                .because(format!("none of {} is on the PATH", programs.join(", ")));
            return Err(Error::Unavailable(
                missing.advise("Install one, log in to it, and run this again"),
            )
            .into());
        }

        let mut chosen = Vec::new();
        for (name, program) in found {
            let question =
                format!("Let fleet send your code to {name} ({})? [y/N] ", program.display());
            if self.yes || matches!(ask(&question)?.as_str(), "y" | "yes") {
                chosen.push(name);
            }
        }
        if chosen.is_empty() {
            return Err(usage(
                "no vendor was chosen, so no config was written; --yes enables all that are found",
            ));
        }
        let accounts: String = chosen.iter().map(|name| format!("\n[accounts.{name}]\n")).collect();
        let write = || {
            path.parent().map_or(Ok(()), fs::create_dir_all)?;
            let mut options = fs::File::options();
            // It may come to hold keys, in `env`.
            #[cfg(unix)]
            std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
            options
                .write(true)
                .create_new(true)
                .open(&path)?
                .write_all(format!("{PREAMBLE}{accounts}").as_bytes())
        };
        write().with_context(|| format!("cannot write {}", path.display()))?;

        match self.json {
            true => Stdout::default()
                .json(&serde_json::json!({"config": path.to_string_lossy(), "accounts": chosen}))?,
            false => Stdout::default().line(&format!(
                "Wrote {} with {}.",
                path.display(),
                chosen.join(", ")
            ))?,
        }
        output::note("`fleet doctor` checks the logins");
        Ok(Exit::Ok)
    }
}

/// Asks on stderr, and gives the answer in lower case. It is empty at the end of input.
pub(super) fn ask(question: &str) -> Result<String> {
    write!(std::io::stderr(), "{}", output::safe(question))?;
    let mut answer = String::new();
    if std::io::stdin().read_line(&mut answer)? == 0 {
        writeln!(std::io::stderr())?;
    }
    Ok(answer.trim().to_lowercase())
}
