//! `fleet init`.

use std::io::Write;

use anyhow::Result;
use fleet::{internal::ConfigFile, vendors::Host};

use crate::{
    context::Context,
    exit::{Exit, usage},
    output::{self, Stdout},
};

/// Find the vendor CLIs, and add those that you choose to the config
///
/// Run it again to add what you have installed since. It changes nothing that is there already.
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
        if context.simulate {
            return Err(usage("a simulation needs no config"));
        }
        let config = ConfigFile::read(&Host::default())?;
        let path = config.path();
        let existed = config.path().exists();
        let mut chosen = Vec::new();
        let found = config.find_new()?;
        let has_news = !found.is_empty();
        for found in found {
            let program = found.program.display();
            let question =
                format!("Let fleet send your code to {} ({program})? [y/N] ", found.name);
            if self.yes || matches!(ask(&question)?.as_str(), "y" | "yes") {
                chosen.push(found);
            }
        }
        if has_news && chosen.is_empty() {
            let result =
                if existed { "the config is left as it is" } else { "no config was written" };
            return Err(usage(format!(
                "no vendor was chosen, so {result}; --yes enables all that are found"
            )));
        }
        if has_news {
            config.add(&chosen)?;
        }

        let names = Vec::from_iter(chosen.iter().map(|found| found.name));
        let list = names.join(", ");
        let file = path.display();
        let mut stdout = Stdout::default();
        if self.json {
            stdout
                .json(&serde_json::json!({"config": path.to_string_lossy(), "accounts": names}))?;
        } else if !has_news {
            stdout.line(&format!("Found nothing that {file} lacks."))?;
        } else if existed {
            stdout.line(&format!("Added {list} to {file}."))?;
        } else {
            stdout.line(&format!("Wrote {file} with {list}."))?;
        }
        output::note("`fleet doctor` checks the logins, and `fleet login` adds another");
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
