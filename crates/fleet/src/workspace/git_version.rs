//! Whether git is new enough for all that fleet does.

use fleet_core::{Failure, FailureKind};
use fleet_process::Host;

use super::git::Git;

/// The first with `merge-tree --merge-base`.
const OLDEST: (u32, u32) = (2, 40);

/// What the git on `host` says of its version, unless it is missing or too old.
pub(crate) async fn on(host: &Host) -> Result<String, Failure> {
    check(&Git::for_refs(host, &host.state_dir)?).await
}

pub(super) async fn check(git: &Git<'_>) -> Result<String, Failure> {
    let version = git.id(&[&"version"]).await?;
    let mut numbers = version.split([' ', '.']).filter_map(|part| part.parse::<u32>().ok());
    if numbers.next().zip(numbers.next()).is_some_and(|found| found < OLDEST) {
        let (major, minor) = OLDEST;
        let cause = format!("merging needs git {major}.{minor}, and not {version}");
        return Err(FailureKind::Invalid.because(cause).advise("Update git"));
    }
    Ok(version)
}
