//! What this worker lets the cluster's jobs do. Nothing in an order is trusted.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use fleet::{
    Access, Error, Fleet, Freshness, Grant, Job, Options, Request, Result, Workspace,
    internal::{Checkout, Repository},
    vendors::Host,
};
use fleet_cli::output;

use crate::protocol::{Conditions, Offer, Place, Source, VERSION, needs_worktree, parse_name};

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
    /// Let the commands of edit jobs that ask for it use the network
    #[arg(long)]
    network: bool,
    /// The MCP servers in the config that jobs may ask for
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    mcp: Vec<String>,
    /// A hosted repository that jobs may give to a cloud account; may be repeated
    #[arg(long, value_name = "URL")]
    repository: Vec<String>,
    /// A shell command that makes each new checkout ready, such as 'npm ci'; '' for none
    #[arg(long, value_name = "COMMAND")]
    setup: Option<String>,
    /// A shell command that a job must pass to be ok, such as 'npm test'; '' for none
    #[arg(long, value_name = "COMMAND")]
    check: Option<String>,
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
    match dunce::canonicalize(Host::default().expand(path)) {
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
    /// The model aliases in this machine's config.
    pub(super) aliases: BTreeSet<String>,
    /// The checkout that holds the root with no name, and what it is a clone of.
    project: Option<(Checkout, Repository)>,
    host: Host,
}

impl Policy {
    pub(crate) async fn new(
        mut allowed: Allowed,
        fleet: &Fleet,
        host: Host,
        aliases: BTreeSet<String>,
    ) -> Result<Self> {
        if allowed.root.is_empty() {
            allowed.root.push(parse_root(".").map_err(refusal)?);
        }
        let mut roots = BTreeMap::new();
        for Root { name, path } in allowed.root.drain(..) {
            if roots.insert(name, path).is_some() {
                return Err(refusal("each root needs a name of its own: `--root NAME=PATH`"));
            }
        }
        let chosen = allowed.prefer.as_deref().unwrap_or_default();
        let accounts = fleet.quotas(chosen, Freshness::Stored).await?;
        let names = accounts
            .into_iter()
            .flat_map(|known| {
                [fleet::internal::exact_name(&known.account), known.account, known.vendor]
            })
            .collect();
        let mut project = None;
        if let Some(checkout) = roots.get(&None).and_then(|root| Checkout::around(root)) {
            match checkout.repository(&host).await {
                Ok(repository) => project = Some((checkout, repository)),
                Err(failure) => output::warn(format!("cannot tell this repository: {failure}")),
            }
        }
        Ok(Self { allowed, roots, names, aliases, project, host })
    }

    pub(crate) fn offer(&self) -> Offer {
        let roots = self.roots.iter().map(|(name, path)| match name {
            Some(name) => format!("{name}={}", path.display()),
            None => path.display().to_string(),
        });
        let (version, access) = (Some(VERSION.to_owned()), Some(self.allowed.access));
        Offer { version, roots: roots.collect(), access }
    }

    /// What is offered, in words.
    pub(crate) fn describe(&self) -> String {
        format!("up to {} access in {}", self.allowed.access, self.offer().roots.join(", "))
    }

    /// The accounts or vendors that are offered. It is empty if they all are.
    pub(super) fn accounts(&self) -> &[String] {
        self.allowed.prefer.as_deref().unwrap_or_default()
    }

    /// Confines a job to what is allowed here. `request` says how it begins.
    pub(crate) fn confine(
        &self,
        mut job: Job,
        conditions: &Conditions,
        request: impl FnOnce(Job) -> Request,
    ) -> Result<Request> {
        let (own, allowed) = (&mut job.options, &self.allowed);
        if let Some(model) = &own.model
            && conditions.model_is_alias
            && !self.aliases.contains(model)
        {
            return Err(refusal(format!(
                "it has no alias `{model}`; add [models.{model}] to its config"
            )));
        }
        let (root, cwd) = self.folder_of(own, conditions)?;
        if is_missing_in(root, &cwd) {
            let advice = "create it there, or update that checkout";
            return Err(refusal(format!("{} is missing on this worker; {advice}", cwd.display())));
        }
        own.cwd = Some(cwd);
        if needs_worktree(own) {
            own.workspace = Some(Workspace::Worktree);
        }
        own.access.get_or_insert_default();
        // Or else a follow-up would bring the commands that the worker had at its last turn.
        own.setup = own.setup.take().or(allowed.setup.clone());
        own.check = own.check.take().or(allowed.check.clone());
        own.prefer = own.prefer.take().map(|names| self.known_among(names)).transpose()?;

        // What is granted is also a job's default, so a job is granted no more than it asks for.
        let mut granted = Options::default();
        granted.cwd = Some(root.to_owned());
        granted.access = Some(allowed.access);
        granted.prefer = allowed.prefer.clone();
        granted.setup = allowed.setup.clone();
        granted.check = allowed.check.clone();
        granted.grant = own.grant.min(allowed.grant);
        granted.network = Some(own.network == Some(true) && allowed.network);
        granted.mcp = own.mcp.as_ref().map(|_| allowed.mcp.clone());
        granted.repository = own.repository.clone().filter(|url| allowed.repository.contains(url));
        let request = request(job).within(granted);
        Ok(conditions.projects.iter().cloned().fold(request, fleet::internal::limited_by))
    }

    /// The commit that a job's folder is on, if the job works there and that is in a repository.
    pub(crate) async fn head(&self, options: &Options, conditions: &Conditions) -> Option<String> {
        if options.repository.is_some() {
            return None;
        }
        let (root, cwd) = self.folder_of(options, conditions).ok()?;
        let cwd = dunce::canonicalize(cwd).ok().filter(|cwd| cwd.starts_with(root))?;
        Checkout::around(&cwd)?.head(&self.host).await
    }

    /// The root and the folder of a job, which is in the submitter's repository if it names no other.
    fn folder_of(&self, options: &Options, conditions: &Conditions) -> Result<(&Path, PathBuf)> {
        let (root, cwd) = self.locate(options.cwd.as_deref().unwrap_or(Path::new("")))?;
        match (&conditions.source, Place::unrooted(options)) {
            (Some(source), Some(path)) => Ok((root, self.counterpart(source, root)?.join(path))),
            _ => Ok((root, cwd)),
        }
    }

    /// The submitter's folder, in this machine's clone of its repository.
    fn counterpart(&self, source: &Source, root: &Path) -> Result<PathBuf> {
        match &self.project {
            Some((checkout, repository)) if repository.is_same_as(&source.repository) => {
                let mut folder = checkout.top().to_owned();
                folder.extend(&source.folder);
                Ok(folder)
            }
            _ => Err(refusal(format!(
                "its root {0} is not in the submitter's repository; submit from a clone of that \
                 project, or name it with `--cwd {0}`",
                root.display()
            ))),
        }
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
            true => {
                Err(Error::NotFound(format!("it has no account or vendor among `{wanted}`").into()))
            }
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
    Error::Input(message.into().into())
}
