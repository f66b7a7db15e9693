//! Remembers the commands that came into the person's git config while a job could write there.
//!
//! A checkout is made with the filters and transports of that config, but never with one of these.

use std::path::PathBuf;

use fleet_process::Host;

use super::git::Config;

const FOLDER: &str = "distrusted";
/// How the keys begin and end that name a filter or a transport.
const KEYS: [(&str, &str); 11] = [
    ("filter.", ".clean"),
    ("filter.", ".smudge"),
    ("filter.", ".process"),
    ("core.sshcommand", ""),
    ("core.gitproxy", ""),
    ("core.askpass", ""),
    ("credential", ".helper"),
    ("remote.", ".uploadpack"),
    ("protocol", ".allow"),
    ("lfs.customtransfer.", ""),
    ("lfs.extension.", ""),
];
/// What `git lfs install` writes, which does no harm whoever ran it.
const LFS: [&str; 3] = ["git-lfs clean -- %f", "git-lfs smudge -- %f", "git-lfs filter-process"];

/// The key of each such setting, with a digest of it and its value.
pub(super) fn commands(config: &Config) -> impl Iterator<Item = (String, String)> {
    config.0.iter().filter_map(|(key, value)| {
        let key = key.to_string_lossy();
        let runs = KEYS.iter().any(|(start, end)| key.starts_with(start) && key.ends_with(end));
        if !runs || LFS.contains(&value.as_str()) {
            return None;
        }
        let digest = blake3::hash(format!("{key}\n{value}").as_bytes());
        Some((key.into_owned(), digest.to_hex()[..24].to_owned()))
    })
}

pub(super) fn distrust(host: &Host, digest: &str) {
    let marked =
        host.private_dir(FOLDER).and_then(|folder| std::fs::write(folder.join(digest), ""));
    if let Err(error) = marked {
        tracing::warn!("cannot record a change to git's config: {error}");
    }
}

/// The key of a distrusted setting in `config`, and the file that marks it.
pub(super) fn find(host: &Host, config: &Config) -> Option<(String, PathBuf)> {
    let folder = host.state_dir.join(FOLDER);
    commands(config).map(|(key, digest)| (key, folder.join(digest))).find(|(_, mark)| mark.exists())
}
