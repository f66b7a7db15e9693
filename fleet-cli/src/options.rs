//! A job's options as flags.

use std::{num::NonZeroUsize, path::PathBuf, time::Duration};

use fleet::{
    Access, Budget, Grant, Options, Strategy, ToolName, Workspace, internal::time::parse_duration,
};
use serde_json::Value;

/// A job's options.
#[derive(clap::Args, Clone, Debug, Default)]
#[command(next_help_heading = "Job options")]
pub struct JobFlags {
    /// The accounts or vendors that may run it, best first
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    prefer: Option<Vec<String>>,
    /// How to choose an account: prefer, expiring, headroom or fastest
    #[arg(long)]
    strategy: Option<Strategy>,
    /// Do not start on a window that is this full
    #[arg(long, value_name = "PERCENT", value_parser = parse_percent)]
    ceiling: Option<f64>,
    /// A model id, or an alias from the config
    #[arg(short, long)]
    model: Option<String>,
    /// How hard the model thinks, such as low or high
    #[arg(long)]
    effort: Option<String>,
    /// The folder to work in
    #[arg(short = 'C', long, value_name = "FOLDER")]
    cwd: Option<PathBuf>,
    /// What the agent may do: read (the default), edit or full
    #[arg(long)]
    access: Option<Access>,
    /// How writing jobs share a tree: exclusive (the default), shared or worktree
    #[arg(long)]
    workspace: Option<Workspace>,
    /// The revision that worktree jobs start from [default: HEAD]
    #[arg(long, value_name = "REV")]
    base: Option<String>,
    /// Untracked files to bring into a worktree, such as .env; may be repeated
    #[arg(long, value_name = "GLOB", value_delimiter = ',')]
    copy: Option<Vec<String>>,
    /// A shell command that makes a new worktree ready, such as 'npm ci'; '' for none
    #[arg(long, value_name = "COMMAND")]
    setup: Option<String>,
    /// A shell command that must pass for the job to be ok, such as 'npm test'; '' for none
    #[arg(long, value_name = "COMMAND")]
    check: Option<String>,
    /// Paths that the job must not change, such as 'tests/**'; may be repeated
    #[arg(long, value_name = "GLOB", value_delimiter = ',')]
    protect: Option<Vec<String>>,
    /// Have another agent judge the work by these criteria
    #[arg(long, value_name = "CRITERIA", allow_hyphen_values = true)]
    review: Option<String>,
    /// How often each model is asked to mend work that fails [default: 2]
    #[arg(long, value_name = "N")]
    repairs: Option<u32>,
    /// The model that takes over once the repairs have failed
    #[arg(long, value_name = "MODEL")]
    escalate: Option<String>,
    /// The effort with which it takes over
    #[arg(long, value_name = "LEVEL")]
    escalate_effort: Option<String>,
    /// Let the agent commit, or push
    #[arg(long, value_name = "commit|push")]
    grant: Option<Grant>,
    /// Let an edit job's commands use the network
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    network: Option<bool>,
    /// The limit on a job's running time [default: 1h]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    timeout: Option<Duration>,
    /// The limit on a job's spending, like 200k (tokens) or 1.50usd
    #[arg(long, value_name = "AMOUNT")]
    budget: Option<Budget>,
    /// Standing instructions: text, @./file or @./skill-folder; may be repeated
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    system: Vec<String>,
    /// More standing instructions, in which no line names a file
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    system_text: Option<String>,
    /// A JSON Schema that the answer must match
    #[arg(long, value_name = "FILE")]
    schema: Option<PathBuf>,
    /// The only built-in tools, among read, grep, glob, edit, shell and web; '' for none
    #[arg(long, value_name = "NAMES", value_parser = parse_list::<ToolName>)]
    tools: Option<List<ToolName>>,
    /// The only MCP servers, by their names in the config; '' for none
    #[arg(long, value_name = "NAMES", value_parser = parse_list::<String>)]
    mcp: Option<List<String>>,
    /// Higher goes first
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    priority: Option<i32>,
    /// The hosted repository for a cloud account, as URL or URL#ref
    #[arg(long, value_name = "URL")]
    repository: Option<String>,
}

/// One argument, so that it can be empty. clap takes a `Vec` to mean several.
#[derive(Clone, Debug)]
struct List<T>(Vec<T>);

fn parse_list<T: std::str::FromStr<Err: ToString>>(text: &str) -> Result<List<T>, String> {
    let words = text.split(',').map(str::trim).filter(|word| !word.is_empty());
    words
        .map(|word| word.parse().map_err(|error: T::Err| error.to_string()))
        .collect::<Result<_, _>>()
        .map(List)
}

/// Reads a count of jobs.
pub fn parse_count(text: &str) -> Result<NonZeroUsize, &'static str> {
    text.parse().map_err(|_| "it must be at least 1, and a whole number")
}

fn parse_percent(text: &str) -> Result<f64, &'static str> {
    text.trim_end_matches('%').parse().map_err(|_| "write a percentage, such as 90")
}

impl From<JobFlags> for Options {
    fn from(flags: JobFlags) -> Self {
        // A file on the command line is where the shell would look for it, whatever `--cwd` says.
        let from_here = |path: &std::path::Path| {
            if path.starts_with("~") {
                path.display().to_string()
            } else {
                std::path::absolute(path).unwrap_or_default().display().to_string()
            }
        };
        let instruction = |text: &String| match text.strip_prefix('@').map(std::path::Path::new) {
            Some(path) if path.exists() => format!("@{}", from_here(path)),
            _ => text.clone(),
        };
        let system: Vec<String> = flags.system.iter().map(instruction).collect();

        let mut options = Self::default();
        options.prefer =
            flags.prefer.map(|names| names.iter().map(|name| name.trim().to_owned()).collect());
        options.strategy = flags.strategy;
        options.ceiling = flags.ceiling;
        options.model = flags.model;
        options.effort = flags.effort;
        options.cwd = flags.cwd;
        options.access = flags.access;
        options.workspace = flags.workspace;
        options.base = flags.base;
        let patterns = |globs: Vec<String>| globs.into_iter().filter(|it| !it.is_empty()).collect();
        options.copy = flags.copy.map(patterns);
        options.check = flags.check;
        options.protect = flags.protect.map(patterns);
        options.review = flags.review;
        options.repairs = flags.repairs;
        options.escalate = flags.escalate;
        options.escalate_effort = flags.escalate_effort;
        options.setup = flags.setup;
        options.grant = flags.grant;
        options.network = flags.network;
        options.timeout = flags.timeout;
        options.budget = flags.budget;
        options.system = (!system.is_empty()).then(|| system.join("\n\n"));
        options.system_text = flags.system_text;
        options.schema = flags.schema.map(|path| from_here(&path).into());
        options.tools = flags.tools.map(|list| list.0);
        options.mcp = flags.mcp.map(|list| list.0);
        options.priority = flags.priority;
        options.repository = flags.repository;
        options
    }
}

/// Options as the flags that would give them, with long values cut short.
pub(crate) fn as_flags(options: &Options) -> String {
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let mut flags = Vec::new();
    for (name, value) in serde_json::json!(options).as_object().into_iter().flatten() {
        let value = match value {
            Value::Bool(is_on) => {
                flags.push(format!("--{name}={is_on}"));
                continue;
            }
            Value::Array(items) => Vec::from_iter(items.iter().map(text)).join(","),
            other => fleet::internal::text::clip(&crate::output::one_line(&text(other)), 60),
        };
        let value = shlex::try_quote(&value).unwrap_or_default();
        flags.push(format!("--{} {value}", name.replace('_', "-")));
    }
    flags.join(" ")
}

/// `flags`, and each of [`JobFlags`] and [`Persistence`]. A conflict with a whole group would list
/// all its flags, and not the one that was given.
pub(crate) fn with_job_flags(flags: &[&'static str]) -> Vec<clap::Id> {
    use clap::Args;
    let groups = Persistence::augment_args(JobFlags::augment_args(clap::Command::new("")));
    let of_groups = groups.get_arguments().map(|flag| flag.get_id().clone());
    flags.iter().map(|flag| clap::Id::from(*flag)).chain(of_groups).collect()
}

/// How hard to try.
#[derive(clap::Args, Clone, Copy, Debug, Default)]
pub struct Persistence {
    /// How long to wait for a reset or an outage [default: 0 for a run, 6h for a batch or a merge]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    pub wait: Option<Duration>,
    /// How often to retry a crash or a stall [default: 2]
    #[arg(long, value_name = "N")]
    pub retries: Option<u32>,
}

impl Persistence {
    pub(crate) fn apply(self, mut request: fleet::Request) -> fleet::Request {
        if let Some(wait) = self.wait {
            request = request.wait(wait);
        }
        if let Some(retries) = self.retries {
            request = request.retries(retries);
        }
        request
    }
}
