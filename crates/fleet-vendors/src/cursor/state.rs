//! What fleet keeps about Cursor in its state folder, where all its processes find it.

use std::{
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use fleet_core::time::after;
use fleet_process::Host;
use jiff::Timestamp;

use crate::{Profile, paths::replace};

/// A short, lasting file name for a list of values.
pub(super) fn fingerprint(parts: impl IntoIterator<Item: AsRef<[u8]>>) -> String {
    let mut digest = md5::Context::new();
    for part in parts {
        digest.consume(part);
        digest.consume([0]);
    }
    format!("{:x}", digest.finalize())[..16].to_owned()
}

/// The account's own folder, from the top of the state folder.
pub(super) fn account_dir(profile: &Profile) -> PathBuf {
    let settings = &profile.settings;
    let home = settings.home.as_deref().unwrap_or(Path::new("")).to_string_lossy();
    let key_name = settings.api_key_env.as_deref().unwrap_or_default();
    Path::new("cursor").join(fingerprint([&settings.name, &*home, key_name]))
}

/// Something that is remembered for a while, in a file that starts with its expiry.
pub(super) struct Memo<'a> {
    host: &'a Host,
    path: PathBuf,
}

impl<'a> Memo<'a> {
    /// The memo at `path`, from the top of the state folder.
    pub(super) fn at(host: &'a Host, path: impl Into<PathBuf>) -> Self {
        Self { host, path: path.into() }
    }

    /// When the memo expires and what it says, unless it is absent or has expired.
    pub(super) fn recall(&self) -> Option<(Timestamp, String)> {
        let content = fs::read_to_string(self.host.state_dir.join(&self.path)).ok()?;
        let (expiry, text) = content.split_once('\n')?;
        let expiry = expiry.parse().ok().filter(|expiry| *expiry > self.host.now())?;
        Some((expiry, text.to_owned()))
    }

    pub(super) fn keep(&self, text: &str, lifetime: Duration) {
        let content = format!("{}\n{text}", after(self.host.now(), lifetime));
        let folder = self.host.private_dir(self.path.parent().unwrap_or(&self.path));
        let path = self.host.state_dir.join(&self.path);
        if let Err(error) = folder.and_then(|_| replace(&path, &content)) {
            tracing::warn!(path = %path.display(), %error, "cannot keep a memo");
        }
    }

    pub(super) fn forget(&self) {
        // Most often there is none.
        let _ = fs::remove_file(self.host.state_dir.join(&self.path));
    }
}
