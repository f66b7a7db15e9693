//! Keeps a simulation's jobs away from the person's repository.

use std::path::Path;

use fleet_core::Workspace;

use crate::{Error, Result, setup::Setup, spec::Spec, workspace};

/// Moves a job that makes branches or runs commands to a clone in the simulation's `folder`. Any
/// other job stays where it is, and changes nothing there.
pub(super) fn adapt(setup: &Setup, folder: &Path, spec: &mut Spec) -> Result<()> {
    // Made-up answers fit no schema.
    spec.options.schema = None;
    let options = &spec.options;
    let is_judged =
        options.check.is_some() || options.protect.is_some() || options.review.is_some();
    let tree = match spec.tree.clone() {
        Some(tree) if setup.is_in_simulation(&tree) => return Ok(()),
        Some(tree) if is_judged || spec.workspace() == Workspace::Worktree => tree,
        _ => {
            spec.options.workspace = Some(Workspace::Shared);
            spec.tree = None;
            return Ok(());
        }
    };
    let copy = options.copy.as_deref().unwrap_or_default();
    let refusal = |cause: String| Error::Input(format!("cannot simulate it: {cause}").into());
    let replica = workspace::replica(&setup.host, folder, &tree, copy)
        .map_err(|failure| refusal(failure.message))?;
    let cwd = replica.join(spec.cwd().strip_prefix(&tree).unwrap_or(Path::new("")));
    std::fs::create_dir_all(&cwd).map_err(|error| refusal(error.to_string()))?;
    spec.options.cwd = Some(cwd.components().collect());
    spec.tree = Some(replica);
    Ok(())
}
