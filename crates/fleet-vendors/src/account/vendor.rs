//! What is known of a vendor without an account there.

use std::{path::PathBuf, sync::Arc};

use fleet_core::{
    Failure,
    adapter::{Adapter, Launch},
};
use fleet_process::Host;

use super::{Profile, Settings};

/// The name of a setting that a vendor cannot work with, and why.
pub type BadSetting = (&'static str, String);
type SignIn = fn(&Profile) -> Result<Launch, Failure>;

/// What fleet knows of a vendor before it has an account there.
#[derive(Clone, Copy, Debug)]
pub struct Vendor {
    /// Its name in the config.
    pub name: &'static str,
    /// The program whose presence on the `PATH` suggests that the user has an account.
    pub program: Option<&'static str>,
    /// Where its installer puts the program, if the adapter looks there too.
    pub also_at: Option<&'static str>,
    /// The variable that holds the key of an account that names none, if it needs a key.
    pub key_variable: Option<&'static str>,
    /// Refuses settings that it cannot work with.
    pub check: fn(&Settings) -> Result<(), BadSetting>,
    /// The vendor's own command with which a person signs an account in.
    pub sign_in: Option<SignIn>,
    /// What to tell that person, if the command does not end by itself.
    pub sign_in_note: Option<&'static str>,
    /// The variables that would change who pays. No child of any vendor inherits them.
    pub credentials: &'static [&'static str],
    /// The files that hold an account's login, which agents are kept away from.
    pub login_files: fn(&Profile) -> Vec<PathBuf>,
    /// Makes the adapter for an account.
    pub adapter: fn(Profile) -> Arc<dyn Adapter>,
}

impl Vendor {
    /// A vendor that has no program, login or key of its own.
    pub(crate) const fn new(name: &'static str, adapter: fn(Profile) -> Arc<dyn Adapter>) -> Self {
        Self {
            name,
            program: None,
            also_at: None,
            key_variable: None,
            check: |_| Ok(()),
            sign_in: None,
            sign_in_note: None,
            credentials: &[],
            login_files: |_| Vec::new(),
            adapter,
        }
    }

    /// Where the vendor's program is installed.
    pub fn installed(&self, host: &Host) -> Option<PathBuf> {
        host.find_program(self.program?).or_else(|| host.find_program(self.also_at?))
    }
}
