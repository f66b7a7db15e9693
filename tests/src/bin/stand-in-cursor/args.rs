//! The command line, which is refused unless the real program would take it.

use std::{collections::BTreeMap, process::exit};

use fleet_tests::cursor::Quirk;

const SWITCHES: &str = "--print --stream-partial-output --force --trust --approve-mcps --version";
const HIDDEN_SWITCHES: &str = "--disable-auto-update --disable-project-configs";
/// Each option that takes a value, with its choices if it has any.
const OPTIONS: [(&str, &[&str]); 6] = [
    ("--output-format", &["text", "json", "stream-json"]),
    ("--format", &["text", "json"]),
    ("--mode", &["plan", "ask"]),
    ("--sandbox", &["enabled", "disabled"]),
    ("--model", &[]),
    ("--resume", &[]),
];

#[derive(Default)]
pub(crate) struct Args {
    flags: BTreeMap<String, String>,
    pub(crate) words: Vec<String>,
}

impl Args {
    pub(crate) fn parse(mut given: impl Iterator<Item = String>) -> Self {
        let mut args = Self::default();
        while let Some(arg) = given.next() {
            let flag = match arg.as_str() {
                "-p" => "--print",
                "-v" => "--version",
                "-f" | "--yolo" => "--force",
                other => other,
            };
            let among = |names: &str| names.split(' ').any(|name| name == flag);
            if let Some((_, choices)) = OPTIONS.iter().find(|(name, _)| *name == flag) {
                let value = given.next().filter(|v| choices.is_empty() || choices.contains(&&**v));
                let value = value.unwrap_or_else(|| refuse(&format!("option '{flag}' is invalid")));
                args.flags.insert(flag.to_owned(), value);
            } else if among(SWITCHES) || among(HIDDEN_SWITCHES) && !crate::has(Quirk::NoHiddenFlags)
            {
                args.flags.insert(flag.to_owned(), String::new());
            } else if flag.starts_with('-') {
                refuse(&format!("unknown option '{flag}'"));
            } else {
                args.words.push(arg);
            }
        }
        if args.has("--print") && args.value("--output-format") != Some("stream-json") {
            refuse("the stand-in prints only stream-json");
        }
        args
    }

    pub(crate) fn has(&self, flag: &str) -> bool {
        self.flags.contains_key(flag)
    }

    pub(crate) fn value(&self, flag: &str) -> Option<&str> {
        self.flags.get(flag).map(String::as_str)
    }

    pub(crate) fn forces(&self) -> bool {
        self.has("--force")
    }
}

fn refuse(reason: &str) -> ! {
    eprintln!("error: {reason}");
    exit(1)
}
