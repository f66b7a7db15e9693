//! The library's hints, in the words of each front end.

use fleet::{Hint, Workspace};

/// For a person or a script at the command line.
pub fn for_command_line(hint: &Hint) -> String {
    match hint {
        Hint::Access(access) => format!("It needs `--access {access}`"),
        Hint::AllowAccess(access) => format!("To run it, grant it with `--access {access}`"),
        Hint::Grant(grant) => format!("Allow that with `--grant {grant}`"),
        Hint::Network => "Allow that with `--network`".to_owned(),
        Hint::Repeat(options) => {
            let mut flags = Vec::new();
            for (name, value) in options {
                flags.push(format!("--{name}"));
                if name != "network" {
                    flags.push(value.clone());
                }
            }
            format!("Give that again, or --fresh. To continue:\n  {}", this_command_with(flags))
        }
        Hint::Tools => "Its `--tools` list leaves out a tool that it called".to_owned(),
        Hint::Mcp(name) => format!("Grant it with `--mcp {name}`"),
        Hint::Prefer(names) => format!("`--prefer {names}` allows it"),
        Hint::Repository => "Pass the repository with `--repository`".to_owned(),
        Hint::Folder => "`--cwd` grants another".to_owned(),
        Hint::Budget => "Resume it with a larger `--budget`".to_owned(),
        Hint::Workspace(Workspace::Worktree) => {
            "`--workspace worktree` gives each job a tree of its own".to_owned()
        }
        Hint::Workspace(workspace) => format!("Pass --workspace {workspace}"),
        Hint::System => "Or move what they share to --system".to_owned(),
        Hint::Template(template) => {
            format!("--template '{template}' makes prompts from the fields that it names")
        }
        Hint::Format => "Or name its layout with --format".to_owned(),
        Hint::Lines => "`--format lines` makes a job of each line".to_owned(),
        Hint::SetUp(Some(vendor)) => {
            format!("Run `fleet init` to choose among them, or name one with `--prefer {vendor}`")
        }
        Hint::SetUp(None) => {
            "`fleet init` writes the config, and `--simulate` needs none".to_owned()
        }
        Hint::Prune => "`fleet prune` makes room".to_owned(),
        Hint::PruneUnfinished => "`--unfinished` deletes it all the same".to_owned(),
        Hint::WaitFor(id) => format!("`fleet wait {id}` waits for it"),
        Hint::ListBatches => "`fleet batches` lists them".to_owned(),
        Hint::ListJobs(None) => "`fleet jobs` lists them".to_owned(),
        Hint::ListJobs(Some(batch)) => format!("`fleet jobs --batch {batch}` lists its jobs"),
        Hint::ListModels => "`fleet models` lists the account's models".to_owned(),
        Hint::CheckHealth => "Run `fleet doctor`".to_owned(),
        Hint::SignIn { vendor, account } => {
            format!("`fleet login {vendor} --as {account}` signs it in")
        }
        Hint::KeyVariable => "Name another variable with `--api-key-env`".to_owned(),
        Hint::LiftHolds(account) => {
            format!("`fleet quota {account}` shows that error, and `--lift` ends the hold")
        }
        Hint::MendCheck => "Mend `--check`, and run this again".to_owned(),
        Hint::MendSetup => "Mend `--setup`, and run this again".to_owned(),
        Hint::Answer => "Answer it with `fleet resume`".to_owned(),
        Hint::Resume => "Continue it with `fleet resume`".to_owned(),
        other => other.to_string(),
    }
}

/// For an agent that calls the MCP tools. It can pass no flag, and can widen nothing.
pub(crate) fn for_agent(hint: &Hint) -> String {
    match hint {
        Hint::AllowAccess(_)
        | Hint::Grant(_)
        | Hint::Network
        | Hint::Mcp(_)
        | Hint::Prefer(_)
        | Hint::Repository
        | Hint::Folder => "Only the user can allow this server that".to_owned(),
        Hint::SetUp(_) | Hint::Prune | Hint::CheckHealth => "Tell the user".to_owned(),
        Hint::WaitFor(_) => "`status` with `wait` waits for it".to_owned(),
        Hint::SameCommand(option) => format!(
            "The user can start this server with the same `--{option}`, or send the message with `fleet resume`"
        ),
        Hint::ListJobs(_) | Hint::ListBatches => {
            "`status` lists those of yours that have not ended".to_owned()
        }
        Hint::ListModels => "`models` lists the account's models".to_owned(),
        Hint::Answer => "Answer it with `resume`".to_owned(),
        Hint::Resume => "Continue it with `resume`".to_owned(),
        other => other.to_string(),
    }
}

/// Why a batch halted, and what would let it go on.
pub fn on_halt(halt: fleet::Halt) -> String {
    match halt.hint() {
        Some(hint) => fleet::internal::text::sentences(&halt.to_string(), &for_command_line(&hint)),
        None => halt.to_string(),
    }
}

/// An error and its causes, for the command line.
pub fn on_error(error: &anyhow::Error) -> String {
    let mut parts = Vec::new();
    for cause in error.chain() {
        // The library's errors tell of their own sources.
        if let Some(error) = cause.downcast_ref::<fleet::Error>() {
            parts.push(error.worded(for_command_line));
            break;
        }
        parts.push(cause.to_string());
    }
    parts.join(": ")
}

/// This process's command line with more `flags`, quoted for a shell.
fn this_command_with(flags: Vec<String>) -> String {
    let words = std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned());
    let mut words: Vec<String> = words.filter(|word| word != "--detached").collect();
    // No flag can follow `--`.
    let end = words.iter().position(|word| word == "--").unwrap_or(words.len());
    words.splice(end..end, flags);
    let line = shlex::try_join(words.iter().map(String::as_str));
    format!("fleet {}", line.unwrap_or_default())
}
