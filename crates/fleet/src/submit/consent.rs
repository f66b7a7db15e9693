//! Who may see a job. Only the user can widen that; a job file or a project can only narrow it.

use fleet_core::{Budget, Options, Workspace, text};

use crate::{Result, config::project::Project, error::refuse, setup::Setup, spec::Spec};

/// The accounts that `name` means: the one of that name, or else all of that vendor.
fn meant(setup: &Setup, name: &str) -> Result<Vec<usize>> {
    if let Some(index) = setup.index_of(name) {
        return Ok(vec![index]);
    }
    let accounts = &setup.accounts;
    let of_vendor: Vec<_> = (0..accounts.len()).filter(|&i| accounts[i].vendor() == name).collect();
    if of_vendor.is_empty() {
        let known: Vec<&str> = accounts.iter().map(|account| account.name.as_str()).collect();
        refuse!("{}", text::unknown("account or vendor", name, &known));
    }
    Ok(of_vendor)
}

fn push_new(list: &mut Vec<usize>, indices: impl IntoIterator<Item = usize>) {
    for index in indices {
        if !list.contains(&index) {
            list.push(index);
        }
    }
}

/// The accounts that the user's preference allows, and the names of those that it singles out.
pub(super) fn candidates(
    setup: &Setup,
    prefer: Option<&[String]>,
) -> Result<(Vec<usize>, Vec<String>)> {
    let (mut accounts, mut named) = (Vec::new(), Vec::new());
    for name in prefer.unwrap_or_default() {
        let meant = meant(setup, name)?;
        if let [only] = meant[..] {
            named.push(setup.accounts[only].name.clone());
        }
        push_new(&mut accounts, meant);
    }
    if prefer.is_none() {
        accounts = setup.configured();
    }
    if accounts.is_empty() {
        return Err(super::nothing_set_up(setup));
    }
    Ok((accounts, named))
}

/// Applies a job file's preference to the accounts that the user allows.
pub(super) fn narrow(
    setup: &Setup,
    allowed: Vec<usize>,
    prefer: Option<&[String]>,
) -> Result<Vec<usize>> {
    let Some(prefer) = prefer else { return Ok(allowed) };
    let mut accounts = Vec::new();
    for name in prefer {
        push_new(&mut accounts, meant(setup, name)?.into_iter().filter(|i| allowed.contains(i)));
    }
    if accounts.is_empty() {
        let names = prefer.join(",");
        refuse!(
            "a job cannot add `{names}` to the accounts in use; allow it with `--prefer {names}`"
        );
    }
    Ok(accounts)
}

/// Refuses whatever in a job's `own` options goes beyond what the user `granted`.
pub(crate) fn confine(own: &Options, granted: &Options) -> Result<()> {
    let allowed = granted.access.unwrap_or_default();
    if let Some(access) = own.access.filter(|access| *access > allowed) {
        refuse!(
            "the job asks for {access} access and has {allowed}; grant it with `--access {access}`"
        );
    }
    if let Some(grant) = own.grant.filter(|grant| Some(*grant) > granted.grant) {
        refuse!("the job asks to {grant}; allow that with `--grant {grant}`");
    }
    if own.repository.is_some() && own.repository != granted.repository {
        refuse!("a job cannot name a URL; pass the repository with `--repository`");
    }
    let isolation = |workspace| {
        [Workspace::Shared, Workspace::Exclusive, Workspace::Worktree]
            .iter()
            .position(|w| *w == workspace)
    };
    let spends_more = |(own, granted)| match (own, granted) {
        (Budget::Tokens(own), Budget::Tokens(granted)) => own > granted,
        (Budget::Usd(own), Budget::Usd(granted)) => own > granted,
        _ => true,
    };
    fn adds<T: PartialEq>(own: Option<&Vec<T>>, granted: Option<&Vec<T>>) -> bool {
        own.zip(granted)
            .is_some_and(|(own, granted)| own.iter().any(|item| !granted.contains(item)))
    }
    let widened = [
        ("ceiling", own.ceiling.zip(granted.ceiling).is_some_and(|(own, granted)| own > granted)),
        ("budget", own.budget.zip(granted.budget).is_some_and(spends_more)),
        (
            "workspace",
            own.workspace.zip(granted.workspace).is_some_and(|(a, b)| isolation(a) < isolation(b)),
        ),
        ("tools", adds(own.tools.as_ref(), granted.tools.as_ref())),
        ("mcp", adds(own.mcp.as_ref(), granted.mcp.as_ref())),
    ];
    match widened.into_iter().find(|(_, widened)| *widened) {
        Some((name, _)) => {
            refuse!("the job's `{name}` allows more than the command line or config does")
        }
        None => Ok(()),
    }
}

/// Applies a project's limits.
pub(crate) fn restrict(setup: &Setup, spec: &mut Spec, project: &Project) -> Result<()> {
    let file = project.path.display();
    if let Some(allowed) = &project.vendors {
        let is_allowed = |name: &String| {
            let vendor = setup.index_of(name).map(|index| setup.accounts[index].vendor());
            allowed.iter().any(|entry| entry == name || Some(entry.as_str()) == vendor)
        };
        let wanted = spec.accounts.join(", ");
        spec.accounts.retain(is_allowed);
        if spec.accounts.is_empty() {
            refuse!("{file} allows only [{}], which leaves none of: {wanted}", allowed.join(", "));
        }
    }
    if let Some(most) = project.access.filter(|most| *most < spec.access()) {
        spec.notes.push(format!("{file} lowers access from {} to {most}", spec.access()));
        spec.options.access = Some(most);
    }
    Ok(())
}
