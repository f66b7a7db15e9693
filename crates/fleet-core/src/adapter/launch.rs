//! A description of a program to start.

use std::{collections::BTreeMap, ffi::OsString, fmt, path::PathBuf};

/// A program to start.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Launch {
    /// The program.
    pub program: PathBuf,
    /// Its arguments. Other users can read these, so they hold no prompt or token.
    pub args: Vec<OsString>,
    /// Its whole environment. Nothing else is inherited.
    pub env: BTreeMap<OsString, OsString>,
    /// Its working folder.
    pub cwd: PathBuf,
}

/// It leaves out the arguments and the environment, which may be secret.
impl fmt::Debug for Launch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Launch")
            .field("program", &self.program)
            .field("cwd", &self.cwd)
            .finish_non_exhaustive()
    }
}

impl Launch {
    /// Adds arguments.
    pub fn args(&mut self, args: impl IntoIterator<Item: Into<OsString>>) -> &mut Self {
        self.args.extend(args.into_iter().map(Into::into));
        self
    }

    /// Adds one argument.
    pub fn arg(&mut self, arg: impl Into<OsString>) -> &mut Self {
        self.args([arg])
    }

    /// Sets a variable.
    pub fn env(&mut self, name: impl Into<OsString>, value: impl Into<OsString>) -> &mut Self {
        self.env.insert(name.into(), value.into());
        self
    }

    /// Sets variables.
    pub fn envs(&mut self, variables: &BTreeMap<String, String>) -> &mut Self {
        self.env.extend(variables.iter().map(|(name, value)| (name.into(), value.into())));
        self
    }

    /// The command that starts the program.
    pub fn command(&self) -> std::process::Command {
        let mut command = std::process::Command::new(&self.program);
        command.args(&self.args).env_clear().envs(&self.env).current_dir(&self.cwd);
        command
    }
}
