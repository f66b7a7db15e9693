//! `fleet completions`.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::CommandFactory;
use clap_complete::Shell;

use crate::{Cli, exit::Exit, output::Stdout};

/// Print shell completions, or write the man pages
#[derive(clap::Args)]
#[command(after_help = "Examples:
  fleet completions zsh > ~/.zfunc/_fleet
  fleet completions --man ~/.local/share/man/man1")]
pub(crate) struct Args {
    /// The shell
    #[arg(required_unless_present = "man")]
    shell: Option<Shell>,
    /// Write a man page for each command into this folder
    #[arg(long, value_name = "FOLDER")]
    man: Option<PathBuf>,
}

impl Args {
    pub(crate) fn run(self) -> Result<Exit> {
        if let Some(folder) = self.man {
            let written = std::fs::create_dir_all(&folder)
                .and_then(|()| clap_mangen::generate_to(Cli::command(), &folder));
            written.with_context(|| format!("cannot write in {}", folder.display()))?;
        }
        if let Some(shell) = self.shell {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "fleet", &mut script);
            Stdout::default().line(String::from_utf8_lossy(&script).trim_end())?;
        }
        Ok(Exit::Ok)
    }
}
