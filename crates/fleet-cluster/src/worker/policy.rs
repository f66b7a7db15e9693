//! What this worker lets the cluster's jobs do. Nothing in an order is trusted.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use fleet::{Access, Error, Fleet, Freshness, Grant, Job, Options, Request, Result, Workspace};

use crate::protocol::{NO_ACCOUNT, Place, needs_worktree, parse_name};

/// The flags that grant it.
#[derive(clap::Args)]
#[command(next_help_heading = "What jobs may do")]
pub(crate) struct Allowed {
    /// A folder that jobs may work in; may be repeated, with names [default: this folder]
    #[arg(long, value_name = "[NAME=]PATH", value_parser = parse_root)]
    root: Vec<Root>,
    /// The most access that a job may have: read, edit or full
    #[arg(long, default_value = "read")]
    access: Access,
    /// The only accounts or vendors to use [default: those in the config]
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    prefer: Option<Vec<String>>,
    /// Let jobs that ask for it commit, or push
    #[arg(long, value_name = "commit|push")]
    grant: Option<Grant>,
    /// The MCP servers in the config that jobs may ask for
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    mcp: Vec<String>,
    /// A hosted repository that jobs may give to a cloud account; may be repeated
    #[arg(long, value_name = "URL")]
    repository: Vec<String>,
}

#[derive(Clone)]
struct Root {
    name: Option<String>,
    path: PathBuf,
}

fn parse_root(text: &str) -> Result<Root, String> {
    let named = text.split_once('=').and_then(|(name, path)| Some((parse_name(name).ok()?, path)));
    let (name, path) = named.map_or((None, text), |(name, path)| (Some(name), path));
    // Most shells leave a `~` after `=` as it is.
    match dunce::canonicalize(fleet::vendors::Host::default().expand(path)) {
        Ok(path) if path.is_dir() => Ok(Root { name, path }),
        Ok(_) => Err("it is not a folder".to_owned()),
        Err(error) => Err(error.to_string()),
    }
}

pub(crate) struct Policy {
    allowed: Allowed,
    roots: BTreeMap<Option<String>, PathBuf>,
    /// The names of this machine's accounts, and of their vendors.
    names: Vec<String>,
}

impl Policy {
    pub(crate) async fn new(mut allowed: Allowed, fleet: &Fleet) -> Result<Self> {
        if allowed.root.is_empty() {
            allowed.root.push(parse_root(".").map_err(Error::Input)?);
        }
        let mut roots = BTreeMap::new();
        for Root { name, path } in allowed.root.drain(..) {
            if roots.insert(name, path).is_some() {
                return Err(refusal("each root needs a name of its own: `--root NAME=PATH`"));
            }
        }
        let chosen = allowed.prefer.as_deref().unwrap_or_default();
        let accounts = fleet.quotas(chosen, Freshness::Stored).await?;
        let names = accounts.into_iter().flat_map(|known| [known.account, known.vendor]).collect();
        Ok(Self { allowed, roots, names })
    }

    /// What is offered, in words.
    pub(crate) fn describe(&self) -> String {
        let roots = self.roots.iter().map(|(name, path)| match name {
            Some(name) => format!("{name}={}", path.display()),
            None => path.display().to_string(),
        });
        format!("up to {} access in {}", self.allowed.access, Vec::from_iter(roots).join(", "))
    }

    /// Confines a job to what is allowed here. `request` says how it begins.
    pub(crate) fn confine(
        &self,
        mut job: Job,
        request: impl FnOnce(Job) -> Request,
    ) -> Result<Request> {
        let (own, allowed) = (&mut job.options, &self.allowed);
        let (root, cwd) = self.locate(own.cwd.as_deref().unwrap_or(Path::new("")))?;
        if is_missing_in(root, &cwd) {
            let advice = "create it there, or update that checkout";
            return Err(refusal(format!("{} is missing on this worker; {advice}", cwd.display())));
        }
        own.cwd = Some(cwd);
        if needs_worktree(own) {
            own.workspace = Some(Workspace::Worktree);
        }
        own.access.get_or_insert_default();
        own.prefer = own.prefer.take().map(|names| self.known_among(names)).transpose()?;

        // What is granted is also a job's default, so a job is granted no more than it asks for.
        let mut granted = Options::default();
        granted.cwd = Some(root.to_owned());
        granted.access = Some(allowed.access);
        granted.prefer = allowed.prefer.clone();
        granted.grant = own.grant.min(allowed.grant);
        granted.mcp = own.mcp.as_ref().map(|_| allowed.mcp.clone());
        granted.repository = own.repository.clone().filter(|url| allowed.repository.contains(url));
        Ok(request(job).within(granted))
    }

    /// The root that a job's `cwd` means, and the folder. Fleet checks that one is inside the other.
    fn locate(&self, cwd: &Path) -> Result<(&Path, PathBuf)> {
        let (found, missing) = match Place::of(cwd) {
            Place::Under { root: name, path } => {
                let root = self.roots.get(&name.map(str::to_owned));
                let missing =
                    name.map_or("without a name".into(), |name| format!("named `{name}`"));
                (root.map(|root| (root.as_path(), root.join(path))), missing)
            }
            Place::Absolute(path) => {
                let real = dunce::canonicalize(path).unwrap_or_default();
                let root = self.roots.values().find(|root| real.starts_with(root));
                (root.map(|root| (root.as_path(), real)), format!("that holds {}", path.display()))
            }
        };
        found.ok_or_else(|| {
            let offered = self.roots.keys().map(|name| match name {
                Some(name) => format!("`--cwd {name}:`"),
                None => "a relative `--cwd`".to_owned(),
            });
            let offered = Vec::from_iter(offered).join(" or ");
            refusal(format!("it has no root {missing}; use {offered}, or give it another `--root`"))
        })
    }

    /// A preference may name other machines' accounts too.
    fn known_among(&self, mut names: Vec<String>) -> Result<Vec<String>> {
        let wanted = names.join(",");
        names.retain(|name| self.names.contains(name));
        match names.is_empty() {
            true => Err(refusal(format!("{NO_ACCOUNT} `{wanted}`"))),
            false => Ok(names),
        }
    }
}

/// Whether `folder` would be inside `root`, and is not there. It tells nothing of what is outside.
fn is_missing_in(root: &Path, folder: &Path) -> bool {
    let nearest = folder.ancestors().find(|path| path.symlink_metadata().is_ok());
    let real =
        nearest.filter(|path| *path != folder).and_then(|path| dunce::canonicalize(path).ok());
    real.is_some_and(|real| real.starts_with(root))
}

fn refusal(message: impl Into<String>) -> Error {
    Error::Input(message.into())
}
