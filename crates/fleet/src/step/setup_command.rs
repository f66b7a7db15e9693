//! Runs the command that makes a checkout ready.

use std::{
    fs,
    path::{Path, PathBuf},
};

use fleet_core::{Access, Failure, FailureKind, Hint, adapter::Launch, time};
use fleet_process::{confine, suspension::timeout};

use super::script::{self, Tail};
use crate::{
    blocking,
    setup::{Confinement, Place, Setup, share_downloads},
    spec::Spec,
    workspace::pool::PrivateCheckout,
};

/// How much of the end of its output a failure shows.
const BYTES_SHOWN: usize = 3000;

/// Runs the job's `setup` at the top of `checkout`.
pub(super) async fn run(
    setup: &Setup,
    spec: &Spec,
    checkout: &PrivateCheckout,
) -> Result<(), Failure> {
    let Some(command) = spec.setup() else { return Ok(()) };
    let mut launch = script::launch(setup, command, checkout.root());
    let (name, number) = checkout.variable();
    launch.env(name, number);
    let (launch, confinement) = match confined(setup, &launch, checkout) {
        Ok((launch, confinement)) => (launch, Some(confinement)),
        Err(_) if spec.access() == Access::Full => (launch, None),
        Err(why) => {
            return Err(failure(format!(
                "`setup` needs `full` access, as it cannot be confined: {why}"
            )));
        }
    };

    let mut tail = Tail::new(setup, BYTES_SHOWN);
    let ended = timeout(spec.timeout(), tail.follow(setup, &launch, "")).await;
    let has_succeeded = matches!(ended, Ok(Ok(status)) if status.success());
    let host = setup.host.clone();
    let project = checkout.worktree.origin.clone();
    let shared = blocking(move || match confinement {
        Some(_in_use) if has_succeeded => share_downloads(&host, &project),
        _ => Ok(()),
    });
    if let Err(error) = shared.await {
        return Err(failure(format!(
            "what `setup` downloaded cannot be copied for the jobs: {error}"
        )));
    }
    let how = match ended {
        Ok(Ok(status)) if status.success() => return Ok(()),
        Ok(Ok(status)) => format!("failed ({status})"),
        Ok(Err(cause)) => format!("could not be run: {cause}"),
        Err(_) => format!("took longer than {}", time::approximate(spec.timeout())),
    };
    let mut message = format!("`setup` {how}");
    let output = tail.into_text();
    if !output.is_empty() {
        message += &format!(":\n{output}");
    }
    Err(failure(message))
}

fn failure(message: String) -> Failure {
    FailureKind::Invalid.because(message).hinting(Hint::MendSetup)
}

/// As a job's own commands are confined, but with the network and the credentials named for it.
fn confined(
    setup: &Setup,
    launch: &Launch,
    checkout: &PrivateCheckout,
) -> Result<(Launch, Confinement), confine::Unconfinable> {
    let confiner = confine::probe(&setup.host)?;
    let folder = checkout.root();
    let project = &*checkout.worktree.origin;
    let confinement = setup.confinement_to_set_up(Place { folder, is_private: true, project })?;
    let mut policy = confinement.policy.clone();
    policy.kept.extend_from_slice(&setup.setup_credentials.env);
    let files = setup.setup_credentials.files.iter().map(|file| setup.host.expand(file));
    for file in files.flat_map(|file| dunce::canonicalize(&file).into_iter().chain([file])) {
        reveal(&file, &mut policy.hidden);
    }
    // The accounts' logins and the store are no registry's business.
    policy.hidden.extend(setup.denied_paths(Access::Full, folder));
    Ok((confiner.confine(launch, &policy)?, confinement))
}

/// Takes `path` out of what is `hidden`. The rest of a hidden folder that holds it stays hidden.
fn reveal(path: &Path, hidden: &mut Vec<PathBuf>) {
    let mut siblings = Vec::new();
    for (inner, folder) in path.ancestors().zip(path.ancestors().skip(1)) {
        if hidden.iter().any(|hidden| folder.starts_with(hidden)) {
            let entries = fs::read_dir(folder).into_iter().flatten().flatten();
            siblings.extend(entries.map(|entry| entry.path()).filter(|entry| entry != inner));
        }
    }
    hidden.retain(|hidden| !hidden.starts_with(path) && !path.starts_with(hidden));
    hidden.append(&mut siblings);
}
