//! The job's own repository. fleet writes and reads it as plain files, so it obeys nothing in it.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io,
    path::{Path, PathBuf},
};

use fleet_core::Failure;
use fleet_process::paths::delete;

use super::{mirror::Mirror, origin::Origin};
use crate::workspace::{
    git::UNDER_WAY,
    snapshot::lengths,
    worktree::{ORIGIN, cannot_write},
};

/// How the keys begin that describe the person's own folder, or have been followed already.
const NOT_INHERITED: [&str; 8] = [
    "core.repositoryformatversion",
    "core.bare",
    "core.worktree",
    "core.fsmonitor",
    "core.logallrefupdates",
    "extensions.",
    "include",
    "lfs.storage",
];
const INHERITED_EXTENSIONS: [&str; 2] = ["extensions.objectformat", "extensions.partialclone"];
/// fleet's record of the refs that the job was given.
const GIVEN_REFS: &str = "refs";

/// Gives the tree a new repository with the person's `refs`, at `commit` and on `branch`.
pub(super) fn furnish(
    mirror: &Mirror<'_>,
    refs: &[u8],
    commit: &str,
    branch: Option<&str>,
) -> io::Result<()> {
    let git = mirror.tree.join(".git");
    let origin = mirror.origin;
    delete(&git)?;
    make_repository(&git, origin, &origin.objects(), &config(mirror))?;
    fs::write(git.join("packed-refs"), refs)?;
    fs::write(mirror.records.join(GIVEN_REFS), refs)?;
    fs::write(git.join(ORIGIN), origin.tree.as_os_str().as_encoded_bytes())?;
    match branch {
        Some(branch) => {
            write(&git.join("refs/heads").join(branch), format!("{commit}\n"))?;
            fs::write(git.join("HEAD"), format!("ref: refs/heads/{branch}\n"))?;
        }
        None => fs::write(git.join("HEAD"), format!("{commit}\n"))?,
    }

    // git goes by the index's age to tell which files it must read again.
    fs::copy(mirror.index(), git.join("index"))?;
    let written = mirror.index().metadata()?.modified()?;
    File::options().write(true).open(git.join("index"))?.set_modified(written)?;

    let own = &origin.layout.own;
    let common = &origin.layout.common;
    let mut files = vec![
        (own, PathBuf::from("info/sparse-checkout")),
        (common, "info/attributes".into()),
        (common, "info/exclude".into()),
    ];
    for hook in fs::read_dir(common.join("hooks")).into_iter().flatten().flatten() {
        let hook = Path::new("hooks").join(hook.file_name());
        if hook.extension().is_none_or(|extension| extension != "sample") {
            files.push((common, hook));
        }
    }
    for folder in ["hooks", "info"] {
        fs::create_dir(git.join(folder))?;
    }
    for (folder, name) in files.into_iter().filter(|(folder, name)| folder.join(name).is_file()) {
        fs::copy(folder.join(&name), git.join(name))?;
    }
    Ok(())
}

/// Makes all of a repository but its `HEAD`, with nothing but borrowed `objects`.
fn make_repository(git: &Path, origin: &Origin, objects: &Path, config: &[u8]) -> io::Result<()> {
    let objects = [objects.as_os_str().as_encoded_bytes(), b"\n"].concat();
    write(&git.join("objects/info/alternates"), objects)?;
    fs::create_dir(git.join("refs"))?;
    let shallow = origin.layout.common.join("shallow");
    if shallow.is_file() {
        fs::copy(shallow, git.join("shallow"))?;
    }
    fs::write(git.join("config"), config)
}

fn write(path: &Path, content: impl AsRef<[u8]>) -> io::Result<()> {
    fs::create_dir_all(path.parent().unwrap_or(path))?;
    fs::write(path, content)
}

/// The least config with which git can read the person's objects.
fn format(origin: &Origin) -> String {
    let mut text = "[core]\nrepositoryformatversion = 1\n".to_owned();
    for key in INHERITED_EXTENSIONS {
        text.extend(origin.settings.get(key).map(|value| config_entry(key, value)));
    }
    text
}

fn config(mirror: &Mirror<'_>) -> Vec<u8> {
    let origin = mirror.origin;
    let mut text = format(origin) + "[core]\nlogallrefupdates = true\n";
    for (key, value) in &origin.settings.0 {
        let Some(key) = key.to_str() else { continue };
        let is_address = key.starts_with("remote.") && key.ends_with("url");
        if is_address && value.starts_with('.') {
            text += &config_entry(key, &origin.tree.join(value).to_string_lossy());
        } else if !NOT_INHERITED.iter().any(|start| key.starts_with(start)) {
            text += &config_entry(key, value);
        }
    }
    for (key, value) in mirror.line_endings.iter().flat_map(|endings| endings.settings()) {
        text += &config_entry(key, value);
    }
    // Housekeeping there would only outlive the job.
    (text + "[gc]\nauto = 0\n[maintenance]\nauto = false\n").into_bytes()
}

fn config_entry(key: &str, value: &str) -> String {
    let quote = |text: &str| text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
    let (group, name) = key.rsplit_once('.').unwrap_or_default();
    let header = match group.split_once('.') {
        Some((section, within)) => format!("{section} \"{}\"", quote(within)),
        None => group.to_owned(),
    };
    format!("[{header}]\n{name} = \"{}\"\n", quote(value))
}

/// What a job has done with its repository.
#[derive(Default)]
pub(super) struct JobGit {
    /// The branch that it is on, if any.
    pub(super) branch: Option<String>,
    /// The commit that it is on. It is `None` if the repository is gone.
    pub(super) head: Option<String>,
    /// The commit of the branch that it was given.
    tip: Option<String>,
    /// Whether it has a stash, or another branch, that it was not given.
    pub(super) has_other_refs: bool,
    /// Whether there is a conflict, or a merge or rebase under way.
    pub(super) unfinished: bool,
    pub(super) pushed: Vec<String>,
}

impl JobGit {
    pub(super) async fn read(mirror: &Mirror<'_>, own_branch: Option<&str>) -> Self {
        let git = mirror.tree.join(".git");
        let Some(head) = read_text(&git.join("HEAD")) else { return Self::default() };
        let packed = read_text(&git.join("packed-refs")).unwrap_or_default();
        let given = read_text(&mirror.records.join(GIVEN_REFS)).unwrap_or_default();
        let loose = |name: String| {
            let commit = read_text(&git.join("refs").join(&name))?;
            Some((format!("refs/{}", name.replace('\\', "/")), commit))
        };
        let loose = Vec::from_iter(lengths(&git.join("refs")).into_keys().filter_map(loose));
        let mut refs = parse_refs(&packed);
        refs.extend(loose.iter().map(|(name, commit)| (name.as_str(), commit.as_str())));

        let own = own_branch.map(|branch| format!("refs/heads/{branch}"));
        let given = parse_refs(&given);
        let is_new = |(name, commit): (&&str, &&str)| {
            let is_work = name.starts_with("refs/heads/") || *name == "refs/stash";
            is_work && Some(*name) != own.as_deref() && given.get(name) != Some(commit)
        };
        let commit_of = |name: &str| refs.get(name).copied().and_then(object_id);
        let on = head.strip_prefix("ref: ");
        let logs = git.join("logs/refs/remotes");
        let was_pushed = |name: &String| {
            read_text(&logs.join(name)).is_some_and(|log| log.contains("\tupdate by push"))
        };
        Self {
            branch: on.and_then(|name| name.strip_prefix("refs/heads/")).map(str::to_owned),
            head: on.map_or_else(|| object_id(&head), commit_of),
            tip: own.as_deref().and_then(commit_of),
            has_other_refs: refs.iter().any(is_new),
            pushed: lengths(&logs).into_keys().filter(was_pushed).collect(),
            unfinished: UNDER_WAY.iter().any(|name| git.join(name).exists())
                || has_conflict(mirror).await,
        }
    }

    /// The commit of the branch that it was given, if that is no longer `start`.
    pub(super) fn new_tip(&self, start: &str) -> Option<&str> {
        self.tip.as_deref().filter(|tip| *tip != start)
    }

    /// Whether it has checked out something other than `branch`.
    pub(super) fn has_left(&self, branch: &str) -> bool {
        self.head.is_some() && self.branch.as_deref() != Some(branch)
    }
}

/// A squashed merge or a popped stash leaves no sign of its conflict but in the index.
async fn has_conflict(mirror: &Mirror<'_>) -> bool {
    let index = mirror.tree.join(".git/index");
    let written = |path: &Path| path.metadata().and_then(|file| file.modified()).ok();
    if !index.is_file() || written(&index) == written(&mirror.index()) {
        return false;
    }
    let mut git = mirror.git.clone();
    git.env("GIT_INDEX_FILE", index);
    git.run(&[&"ls-files", &"--unmerged"]).await.is_ok_and(|conflicts| !conflicts.is_empty())
}

/// Copies the job's commit `tip`, with its history, into the person's repository.
pub(super) async fn import(mirror: &Mirror<'_>, tip: &str) -> Result<(), Failure> {
    // A fetch checks every object, but would run git in the job's repository. This one stands in.
    let job = mirror.tree.join(".git");
    let origin = mirror.origin;
    let stand_in = tempfile::tempdir_in(&mirror.records).map_err(cannot_write)?;
    make_repository(stand_in.path(), origin, &job.join("objects"), format(origin).as_bytes())
        .and_then(|()| fs::write(stand_in.path().join("HEAD"), format!("{tip}\n")))
        .map_err(cannot_write)?;
    let mut git = mirror.git.clone();
    git.env("GIT_ALLOW_PROTOCOL", "file");
    git.set("fetch.writeCommitGraph=false");
    let fetch = ["fetch", "--quiet", "--no-tags", "--no-auto-gc", "--no-write-fetch-head"];
    let from = ["--no-recurse-submodules".as_ref(), stand_in.path().as_os_str(), "HEAD".as_ref()];
    git.run_on(&fetch, from).await?;
    import_large_files(&job, origin).map_err(cannot_write)
}

/// Git LFS keeps the content of what the job committed beside the job's objects.
fn import_large_files(job: &Path, origin: &Origin) -> io::Result<()> {
    let storage = origin.config.get("lfs.storage").unwrap_or("lfs");
    let from = job.join("lfs/objects");
    let to = origin.layout.common.join(storage).join("objects");
    for name in lengths(&from).into_keys() {
        let file = from.join(&name);
        let copy = to.join(&name);
        let is_object = file.file_name().and_then(|name| object_id(name.to_str()?)).is_some();
        if is_object && file.symlink_metadata()?.is_file() && !copy.exists() {
            let folder = copy.parent().unwrap_or(&to);
            fs::create_dir_all(folder)?;
            let draft = tempfile::NamedTempFile::new_in(folder)?;
            fs::copy(&file, &draft)?;
            draft.persist(&copy)?;
        }
    }
    Ok(())
}

/// The commit of each ref in the lines of a `packed-refs` file.
fn parse_refs(lines: &str) -> BTreeMap<&str, &str> {
    lines.lines().filter_map(|line| line.split_once(' ')).map(|(id, name)| (name, id)).collect()
}

fn object_id(text: &str) -> Option<String> {
    let is_id = matches!(text.len(), 40 | 64) && text.bytes().all(|byte| byte.is_ascii_hexdigit());
    is_id.then(|| text.to_owned())
}

/// It opens only a plain file, since a pipe in its place would never answer.
fn read_text(path: &Path) -> Option<String> {
    let content = path.is_file().then(|| fs::read(path))?.ok()?;
    Some(String::from_utf8_lossy(&content).trim().to_owned())
}
