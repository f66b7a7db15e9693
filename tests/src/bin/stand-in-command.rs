//! An agent for `command` accounts, directed by its prompt's steps. Its argument names its account.
//!
//! It logs each run to `~/agent-runs.jsonl`. While the file `~/ACCOUNT.limit` exists it is out of
//! quota, and says what that file holds.

use std::{
    fs,
    io::{self, Write},
    path::PathBuf,
    process::{Command, ExitCode},
};

use fleet_tests::{
    eventually,
    script::{self, Step},
};

const OUT_OF_QUOTA: u8 = 75;

fn main() -> io::Result<ExitCode> {
    let account = std::env::args().nth(1).unwrap_or_default();
    let home = PathBuf::from(std::env::var_os("HOME").unwrap_or_default());
    let prompt = io::read_to_string(io::stdin())?;
    let run = serde_json::json!({"account": account, "prompt": prompt, "pid": std::process::id()});
    let mut log =
        fs::File::options().append(true).create(true).open(home.join("agent-runs.jsonl"))?;
    log.write_all(format!("{run}\n").as_bytes())?;
    if let Ok(message) = fs::read_to_string(home.join(format!("{account}.limit"))) {
        eprintln!("{message}");
        return Ok(OUT_OF_QUOTA.into());
    }

    for step in script::parse(&prompt) {
        match step {
            Step::Say(text) => print!("{text}"),
            Step::Write(path) => fs::write(path, "hello\n")?,
            Step::Read(path) => print!("{}", fs::read_to_string(path)?),
            Step::Run(command) => drop(Command::new("sh").args(["-c", &command]).status()?),
            Step::Await(path) => eventually("the awaited file exists", || path.exists()),
            Step::Sleep(time) => std::thread::sleep(time),
            Step::Recall => print!("{prompt}"),
            Step::Fail(kind) => {
                eprintln!("failed as told: {kind}");
                return Ok(if kind.starts_with("limit") {
                    OUT_OF_QUOTA.into()
                } else {
                    ExitCode::FAILURE
                });
            }
            Step::Think(_) | Step::Call(..) => {}
        }
        io::stdout().flush()?;
    }
    Ok(ExitCode::SUCCESS)
}
