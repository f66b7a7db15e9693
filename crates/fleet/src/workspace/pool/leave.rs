//! Takes a job's work out of its checkout: onto its branch where that is possible, and else aside.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use fleet_core::Failure;
use fleet_process::Host;

use super::{
    aside::Aside,
    job_git::{self, JobGit},
    manifests::is_manifest,
    mirror::Mirror,
    origin::Origin,
    slot::{SetupState, Slot, Tenant},
    submodules,
    survey::{
        Entry, Kind, is_folder, is_named_as_built, is_outward_link, is_present, name_of, survey,
    },
    warm::{holds_packages, is_tools_own, is_touched},
};
use crate::{
    blocking,
    workspace::{
        fingerprint::fingerprint, guard::listed, snapshot::Changes, worktree::cannot_write,
    },
};

/// What a job left.
#[derive(Default)]
pub(crate) struct Departure {
    pub(crate) changes: Changes,
    /// Whether the person's repository has the job's branch.
    pub(crate) has_branch: bool,
    /// Says where the work is that is not on the branch, and why.
    pub(crate) note: Option<String>,
    pub(crate) left: Leftover,
}

/// How much of a job's work is not on its branch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Leftover {
    /// At most files that were never meant to be committed, such as ignored ones.
    #[default]
    Nothing,
    Part,
    /// git failed, and the whole tree is set aside.
    All,
}

/// A `git gc --prune=now` takes objects that have been written and have no ref yet.
const TRIES: usize = 3;

/// Empties a checkout of its tenant's work. If git fails, the whole tree is set aside.
pub(super) async fn vacate(
    host: &Host,
    slot: &mut Slot,
    origin: Result<&Origin, Failure>,
    was_cut_off: bool,
) -> Result<Departure, Failure> {
    let Some(tenant) = slot.state.tenant.clone() else { return Ok(Departure::default()) };
    let aside = Aside::of(host, &tenant.branch);
    let left = match origin {
        Ok(origin) => keep_trying(host, slot, origin, &aside, was_cut_off).await,
        Err(failure) => Err(failure),
    };
    let departure = match left {
        Ok(departure) => departure,
        Err(failure) => {
            if slot.tree().exists() {
                aside.keep_whole(&slot.tree()).map_err(cannot_write)?;
            }
            slot.state.commit = None;
            let note = note(&tenant.branch, &[failure.message], &aside);
            Departure {
                changes: Changes::default(),
                has_branch: tenant.had_branch,
                note,
                left: Leftover::All,
            }
        }
    };
    slot.state.tenant = None;
    slot.state.left_at = Some(host.now());
    slot.state.left_by = Some(std::process::id());
    slot.save().map_err(cannot_write)?;
    Ok(departure)
}

/// Each later try begins as after a crash, since the index may be ahead of the branch.
async fn keep_trying(
    host: &Host,
    slot: &mut Slot,
    origin: &Origin,
    aside: &Aside,
    was_cut_off: bool,
) -> Result<Departure, Failure> {
    let mut tries = 0;
    loop {
        let Some(tenant) = slot.state.tenant.clone() else { return Ok(Departure::default()) };
        let left = leave(host, slot, origin, &tenant, aside, was_cut_off || tries > 0).await;
        tries += 1;
        if left.is_ok() || tries == TRIES {
            return left;
        }
    }
}

/// Sets aside what has been put in a checkout since its last job, and says where.
pub(super) async fn clear_strays(
    host: &Host,
    slot: &mut Slot,
    origin: &Origin,
) -> Result<Option<String>, Failure> {
    let aside = Aside::of(host, &format!("checkout-{}", slot.number));
    let mut found = own_work(slot, "", &submodules::mirror(host, slot, origin, "")?).await?;
    for (path, _, origin) in submodules::present(host, slot, origin).await? {
        found
            .extend(own_work(slot, &path, &submodules::mirror(host, slot, &origin, &path)?).await?);
    }
    let kept = set_aside(slot, &found, &aside)?;
    Ok(kept.then(|| format!("what was left in an idle checkout is in {}", aside.folder.display())))
}

/// Commits what can be, moves the branch, and only then moves the rest out. If the job's fleet
/// `was_cut_off`, the index may be ahead of the branch.
async fn leave(
    host: &Host,
    slot: &mut Slot,
    origin: &Origin,
    tenant: &Tenant,
    aside: &Aside,
    was_cut_off: bool,
) -> Result<Departure, Failure> {
    let mirror = submodules::mirror(host, slot, origin, "")?;
    let tree = slot.tree();
    let job = JobGit::read(&mirror, Some(&tenant.branch)).await;

    let mut tip = tenant.start.clone();
    let mut committed = Vec::new();
    if let Some(landed) = &tenant.landed {
        tip.clone_from(landed);
    } else if let Some(own) = job.new_tip(&tenant.start)
        && tenant.message.is_some()
    {
        job_git::import(&mirror, own).await?;
        committed = mirror.differences(&tip, own).await?;
        tip = own.to_owned();
    }
    if was_cut_off || tip != tenant.start {
        mirror.compare_with(&tip).await?;
    }

    let mut found = unaccounted_for(slot, "", &mirror).await?;
    let warm = Vec::from_iter(found.extract_if(.., |entry| entry.kind == Kind::Warm));
    let is_change =
        |entry: &&Entry| matches!(entry.kind, Kind::Tracked | Kind::New | Kind::Repository);
    let paths = found.iter().filter(is_change).map(|entry| &entry.path).chain(&committed);
    let mut changes = Changes::of_files(paths.map(|path| name_of(path)));
    changes.head_moved = job.has_left(&tenant.branch) || job.new_tip(&tenant.start).is_some();
    changes.pushed.clone_from(&job.pushed);

    let mut reasons = Vec::new();
    let is_own = |entry: &Entry| {
        let name = name_of(&entry.path);
        let is_fleets =
            slot.state.copies.contains_key(&name) || slot.state.made.contains_key(&name);
        entry.kind == Kind::Tracked || entry.kind == Kind::New && !is_fleets
    };
    let work = Vec::from_iter(found.extract_if(.., |entry| is_own(entry)));
    let obstacle = obstacle(&mirror, &job, tenant, &work).await?;
    let mut is_partial = obstacle.is_some();
    let keeps_git =
        obstacle.is_some() && (job.unfinished || changes.head_moved) || job.has_other_refs;
    match (&tenant.message, obstacle) {
        (Some(message), None) if tenant.landed.is_none() => {
            let links;
            (tip, links) = commit(&mirror, &tip, &work, &committed, message).await?;
            if !links.is_empty() {
                let names = Vec::from_iter(links.iter().map(|link| name_of(link)));
                reasons.push(format!("the link {} points out of the checkout", listed(&names)));
                found.extend(links.into_iter().map(|path| Entry { path, kind: Kind::New }));
            }
        }
        (_, obstacle) => {
            reasons.extend(obstacle);
            found.splice(..0, work);
        }
    }
    if job.has_other_refs {
        reasons.push("it has a stash or a branch of its own".to_owned());
        // If other work was committed, the stash or branch is most likely a spare copy of it.
        is_partial |= tip == tenant.start;
    }
    found.extend(with_results(slot, tenant, &changes, warm).await);
    let has = |kind: Kind| found.iter().any(|entry| entry.kind == kind);
    let ignored = found.iter().filter(|entry| entry.kind == Kind::Ignored);
    let ignored = Vec::from_iter(ignored.map(|entry| name_of(&entry.path)));
    if !ignored.is_empty() {
        reasons.push(format!("it has ignored files ({})", listed(&ignored)));
    }
    let is_nested = has(Kind::Repository);
    let inner = in_submodules(host, slot, origin, &mut changes).await?;
    if is_nested || inner.iter().any(|entry| entry.kind != Kind::Folder) {
        reasons.push("fleet commits nothing in a repository within it".to_owned());
        is_partial = true;
    }
    found.extend(inner);
    if keeps_git {
        found.push(Entry { path: ".git".into(), kind: Kind::Repository });
    }
    if reasons.is_empty() && found.iter().any(|entry| is_worth_keeping(&tree, entry)) {
        reasons.push("it changed files that were copied or set up for it".to_owned());
    }

    if changes.files.iter().any(|name| is_manifest(name)) && slot.state.setup != SetupState::NotRun
    {
        slot.state.setup = SetupState::Stale;
    }
    // What is set aside keeps its branch too, which says what it was made from.
    let has_branch = tenant.had_branch || tip != tenant.start || !reasons.is_empty();
    if has_branch && tenant.landed.is_none() {
        let detour;
        (tip, detour) = move_branch(host, &mirror, tenant, tip).await?;
        is_partial |= detour.is_some();
        reasons.extend(detour);
    }
    slot.state.commit = Some(tip.clone());
    if found.iter().any(|entry| entry.kind != Kind::Folder) {
        // Saved first. Otherwise, after a crash, the files that were moved aside would be committed as deletions.
        slot.state.tenant =
            Some(Tenant { landed: Some(tip), had_branch: has_branch, ..tenant.clone() });
        slot.save().map_err(cannot_write)?;
    }
    set_aside(slot, &found, aside)?;
    let left = if is_partial { Leftover::Part } else { Leftover::Nothing };
    Ok(Departure { changes, has_branch, note: note(&tenant.branch, &reasons, aside), left })
}

/// Why the job's `work` cannot be committed, if it cannot.
async fn obstacle(
    mirror: &Mirror<'_>,
    job: &JobGit,
    tenant: &Tenant,
    work: &[Entry],
) -> Result<Option<String>, Failure> {
    let paths = Vec::from_iter(work.iter().map(|entry| entry.path.as_path()));
    let has_written = !work.is_empty() || job.new_tip(&tenant.start).is_some();
    let why = if job.unfinished {
        "it has a conflict, or an unfinished merge or rebase".to_owned()
    } else if job.has_left(&tenant.branch) {
        format!("it is on {}", job.branch.as_deref().unwrap_or("no branch"))
    } else if tenant.message.is_none() && has_written {
        "a `read` job commits nothing".to_owned()
    } else if mirror.lacks_filter_for(&paths).await? {
        // Without its filter a secret might be committed in the clear, or a huge file whole.
        "its changes need a git filter that fleet does not run".to_owned()
    } else {
        return Ok(None);
    };
    Ok(Some(why))
}

/// Those of the `warm` folders that seem to hold the tenant's results, and not just a build: it has
/// claimed something there, or it wrote nowhere else.
async fn with_results(
    slot: &Slot,
    tenant: &Tenant,
    changes: &Changes,
    mut warm: Vec<Entry>,
) -> Vec<Entry> {
    let tree = slot.tree();
    warm.retain(|entry| {
        let folder = tree.join(&entry.path);
        let is_made = slot.state.made.contains_key(&name_of(&entry.path));
        is_named_as_built(&folder) && !is_made && !holds_packages(&folder) && !is_tools_own(&folder)
    });
    let is_claimed = |entry: &mut Entry| {
        tenant.claimed.iter().any(|path| Path::new(path).starts_with(&entry.path))
    };
    let mut results = Vec::from_iter(warm.extract_if(.., is_claimed));

    let wrote_nowhere_else = tenant.message.is_some() && changes.files.is_empty();
    if wrote_nowhere_else
        && !warm.is_empty()
        && let Some(admitted_at) = slot.saved_at()
    {
        // A write in the same step of the file clock is the tenant's too.
        let since = admitted_at - Duration::from_nanos(1);
        let written = move || {
            warm.retain(|entry| is_touched(&tree.join(&entry.path), since));
            warm
        };
        results.extend(blocking(written).await);
    }
    results.into_iter().map(|entry| Entry { kind: Kind::Ignored, ..entry }).collect()
}

/// The same as [`unaccounted_for`], without the warm folders.
async fn own_work(slot: &Slot, path: &str, mirror: &Mirror<'_>) -> Result<Vec<Entry>, Failure> {
    let mut found = unaccounted_for(slot, path, mirror).await?;
    found.retain(|entry| entry.kind != Kind::Warm);
    Ok(found)
}

/// What is in the repository at `path` that neither its commit, a copy nor `setup` accounts for.
async fn unaccounted_for(
    slot: &Slot,
    path: &str,
    mirror: &Mirror<'_>,
) -> Result<Vec<Entry>, Failure> {
    let mut found = survey(mirror, submodules::known(slot, path)).await?;
    let state = &slot.state;
    let tree = slot.tree();
    found.retain_mut(|entry| {
        entry.path = Path::new(path).join(&entry.path);
        let name = name_of(&entry.path);
        let known = [state.made.get(&name), state.copies.get(&name).map(|copied| &copied.copy)];
        let is_as_made =
            known.into_iter().flatten().any(|print| *print == fingerprint(&tree.join(&entry.path)));
        !is_as_made
    });
    Ok(found)
}

/// Commits `work` on `parent`. It gives the new tip, and the links that it left out, whether they
/// are among the work or among the files that the job `committed` itself.
async fn commit(
    mirror: &Mirror<'_>,
    parent: &str,
    work: &[Entry],
    committed: &[PathBuf],
    message: &str,
) -> Result<(String, Vec<PathBuf>), Failure> {
    let tree = &mirror.tree;
    let is_outward = |path: &Path| is_present(tree, path) && is_outward_link(tree, path);
    let mut removed = Vec::from_iter(committed.iter().map(|it| &**it).filter(|it| is_outward(it)));
    let mut links = BTreeSet::from_iter(removed.iter().map(PathBuf::from));
    let mut updated = Vec::new();
    for Entry { path, .. } in work {
        if !is_present(tree, path) || is_folder(tree, path) {
            removed.push(path);
        } else if is_outward(path) {
            links.insert(path.clone());
        } else {
            updated.push(path.as_path());
        }
    }
    let tip = if removed.is_empty() && updated.is_empty() {
        parent.to_owned()
    } else {
        mirror.commit(parent, &removed, &updated, message).await?
    };
    Ok((tip, Vec::from_iter(links)))
}

/// Finds the work in the submodules, and adds it to `changes`.
async fn in_submodules(
    host: &Host,
    slot: &mut Slot,
    top: &Origin,
    changes: &mut Changes,
) -> Result<Vec<Entry>, Failure> {
    let mut all = Vec::new();
    for (path, commit, origin) in submodules::present(host, slot, top).await? {
        let mirror = submodules::mirror(host, slot, &origin, &path)?;
        let found = own_work(slot, &path, &mirror).await?;
        let job = JobGit::read(&mirror, None).await;
        let changed = found.iter().filter(|entry| matches!(entry.kind, Kind::Tracked | Kind::New));
        changes.files.extend(changed.map(|entry| name_of(&entry.path)));
        changes.pushed.extend(job.pushed.iter().map(|name| format!("{path}/{name}")));
        all.extend(found);
        let has_moved = job.head.is_some_and(|head| head != commit);
        changes.head_moved |= has_moved;
        if has_moved || job.has_other_refs {
            all.push(Entry { path: Path::new(&path).join(".git"), kind: Kind::Repository });
        }
    }
    Ok(all)
}

/// Points the job's branch at `tip`, and gives the commit that has the work. If the person has
/// taken the branch over meanwhile, another gets the work, and this says so.
async fn move_branch(
    host: &Host,
    mirror: &Mirror<'_>,
    tenant: &Tenant,
    tip: String,
) -> Result<(String, Option<String>), Failure> {
    let update = async |branch: &str, old: &str| {
        let name = format!("refs/heads/{branch}");
        mirror.git.change_refs(&["update-ref", "-m", "fleet", &name, &tip, old]).await
    };
    if !tenant.had_branch && update(&tenant.branch, "").await.is_ok() {
        return Ok((tip, None));
    }
    match mirror.origin.branch(host, &tenant.branch).await? {
        Some(_) if tip == tenant.start => {}
        Some((now, _)) if now == tip => {}
        Some((now, false)) if now == tenant.start => update(&tenant.branch, &now).await?,
        None => update(&tenant.branch, "").await?,
        // A fleet that was killed had just committed the same work.
        Some((now, _))
            if now != tenant.start && mirror.differences(&now, &tip).await?.is_empty() =>
        {
            return Ok((now, None));
        }
        Some(_) => {
            let spare = format!("{}-{}", tenant.branch, &tip[..8]);
            update(&spare, "").await?;
            let why = format!("it was moved or checked out, so the commits are on {spare}");
            return Ok((tip, Some(why)));
        }
    }
    Ok((tip, None))
}

/// Moves what was `found` out of the checkout, and says whether there was anything to keep.
fn set_aside(slot: &mut Slot, found: &[Entry], aside: &Aside) -> Result<bool, Failure> {
    let tree = slot.tree();
    let mut kept = false;
    for entry in found {
        if is_worth_keeping(&tree, entry) {
            match entry.kind {
                Kind::Ignored => aside.keep_ignored(&tree, &entry.path),
                _ => aside.keep_uncommitted(&tree, &entry.path),
            }
            .map_err(cannot_write)?;
            kept = true;
        } else if entry.kind == Kind::Folder {
            // It stays if it holds something that does.
            let _ = fs::remove_dir(tree.join(&entry.path));
        }
        if entry.kind != Kind::Folder {
            slot.state.commit = None;
        }
    }
    Ok(kept)
}

fn is_worth_keeping(tree: &Path, Entry { path, kind }: &Entry) -> bool {
    match kind {
        Kind::Folder | Kind::Warm => false,
        // A folder in a tracked file's place has entries of its own.
        Kind::Tracked => is_present(tree, path) && !is_folder(tree, path),
        Kind::New | Kind::Ignored | Kind::Repository => is_present(tree, path),
    }
}

fn note(branch: &str, reasons: &[String], aside: &Aside) -> Option<String> {
    if reasons.is_empty() {
        return None;
    }
    let mut note =
        format!("not all that is in the checkout is on {branch}: {}", reasons.join(", and "));
    if aside.folder.exists() {
        note += &format!("; the rest is set aside in {}", aside.folder.display());
    }
    Some(note)
}
