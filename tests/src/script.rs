//! The language in which a prompt directs a stand-in or the mock model.
//!
//! Each line that starts with a keyword is a step, and other lines are ignored. A prompt with no
//! step is answered `ok`.

use std::{path::PathBuf, time::Duration};

/// One thing for the agent to do.
#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    /// `SAY text`: says the text, in more than one piece.
    Say(String),
    /// `THINK text`: thinks aloud.
    Think(String),
    /// `WRITE path`: writes `hello\n` there, with the vendor's editing tool.
    Write(PathBuf),
    /// `READ path`: reads a file with the vendor's reading tool, and says what came back.
    Read(PathBuf),
    /// `RUN command`: runs it with the vendor's shell tool, and says what came back.
    Run(String),
    /// `CALL name {json}`: calls any tool, and says what came back.
    Call(String, serde_json::Value),
    /// `AWAIT path`: stays silent until that file exists.
    Await(PathBuf),
    /// `SLEEP seconds`: stays silent for that long. It is for benchmarks and for hanging.
    Sleep(Duration),
    /// `RECALL`: says every prompt of the conversation, this one included.
    Recall,
    /// `FAIL kind`: fails as the vendor does. Every vendor knows `limit`, `auth` and `crash`.
    Fail(String),
}

/// The steps of a prompt.
pub fn parse(prompt: &str) -> Vec<Step> {
    let steps: Vec<Step> = prompt.lines().filter_map(step).collect();
    if steps.is_empty() { vec![Step::Say("ok".to_owned())] } else { steps }
}

/// Whether any line of `text` is a step.
pub fn directs(text: &str) -> bool {
    text.lines().any(|line| step(line).is_some())
}

fn step(line: &str) -> Option<Step> {
    let (keyword, rest) = line.split_once(' ').unwrap_or((line, ""));
    Some(match keyword {
        "SAY" => Step::Say(rest.to_owned()),
        "THINK" => Step::Think(rest.to_owned()),
        "WRITE" => Step::Write(rest.into()),
        "READ" => Step::Read(rest.into()),
        "RUN" => Step::Run(rest.to_owned()),
        "CALL" => {
            let (name, arguments) = rest.split_once(' ').unwrap_or((rest, "{}"));
            Step::Call(name.to_owned(), serde_json::from_str(arguments).ok()?)
        }
        "AWAIT" => Step::Await(rest.into()),
        "SLEEP" => Step::Sleep(Duration::try_from_secs_f64(rest.parse().ok()?).ok()?),
        "RECALL" => Step::Recall,
        "FAIL" => Step::Fail(rest.to_owned()),
        _ => return None,
    })
}

/// `text` in two pieces, as a model would stream it.
pub fn pieces(text: &str) -> impl Iterator<Item = &str> {
    let (first, second) = text.split_at(text.floor_char_boundary(text.len() / 2));
    [first, second].into_iter().filter(|piece| !piece.is_empty())
}
