//! The agents that are known to speak the Agent Client Protocol, and have no adapter of their own.

use std::path::PathBuf;

use fleet_process::Host;

/// An agent that an `acp` account can run.
#[derive(Clone, Copy, Debug)]
pub struct Agent {
    /// A name for its account.
    pub name: &'static str,
    /// Its program.
    pub program: &'static str,
    /// The arguments that make it speak the protocol.
    pub args: &'static [&'static str],
}

/// The agents that `fleet init` looks for.
pub const AGENTS: &[Agent] = &[
    Agent { name: "qwen", program: "qwen", args: &["--acp"] },
    // `kimi` is the name of the vendor that runs Kimi's models through Claude Code.
    Agent { name: "kimi-cli", program: "kimi", args: &["acp"] },
    Agent { name: "goose", program: "goose", args: &["acp"] },
    Agent { name: "kiro", program: "kiro-cli", args: &["acp"] },
    Agent { name: "vibe", program: "vibe-acp", args: &[] },
    Agent { name: "auggie", program: "auggie", args: &["--acp"] },
    Agent { name: "droid", program: "droid", args: &["exec", "--output-format", "acp-daemon"] },
];

impl Agent {
    /// The `command` that starts it and where its program is, if it is installed.
    pub fn installed(&self, host: &Host) -> Option<(Vec<String>, PathBuf)> {
        let names = [self.program.to_owned(), format!("~/.local/bin/{}", self.program)];
        names.into_iter().find_map(|name| {
            let path = host.find_program(&name)?;
            let args = self.args.iter().map(|&arg| arg.to_owned());
            Some(([name].into_iter().chain(args).collect(), path))
        })
    }
}
