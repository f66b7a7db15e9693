//! `fleet completions`.

use std::{
    io,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use clap::CommandFactory;
use clap_complete::Shell;
use clap_mangen::{
    Man,
    roff::{Roff, roman},
};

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
            let written = std::fs::create_dir_all(&folder).and_then(|()| write_manual(&folder));
            written
                .with_context(|| format!("cannot write the man pages in {}", folder.display()))?;
        }
        if let Some(shell) = self.shell {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "fleet", &mut script);
            Stdout::default().line(String::from_utf8_lossy(&script).trim_end())?;
        }
        Ok(Exit::Ok)
    }
}

fn write_manual(folder: &Path) -> io::Result<()> {
    let mut fleet = Cli::command().disable_help_subcommand(true);
    fleet.build();
    [&fleet].into_iter().chain(fleet.get_subcommands()).try_for_each(|command| {
        let man = Man::new(command.clone().after_help(None))
            .source(concat!("fleet ", env!("CARGO_PKG_VERSION")));
        let mut page = Vec::new();
        man.render(&mut page)?;
        examples(command).to_writer(&mut page)?;
        std::fs::write(folder.join(man.get_filename()), page)
    })
}

/// A section of its own, whose lines are not filled as prose is.
fn examples(command: &clap::Command) -> Roff {
    let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
    let mut section = Roff::new();
    section.control("SH", ["EXAMPLES"]).control("nf", []);
    for line in help.lines().skip(1) {
        section.text([roman(line.trim())]);
    }
    section
}
