//! Jobs that come after others, through the `fleet` binary and the library.
#![cfg(unix)]

mod continuing;
mod files;
mod library;
mod order;
mod work;

use fleet_tests::{Sandbox, batch::command_account};
use serde_json::{Value, json};

/// Fails until the file `mended` is in the project.
const FRAGILE: &str = "READ mended";
const ORDERED: [&str; 3] = ["batch", "jobs.jsonl", "--ordered"];

/// A job's id, its `after` and its prompt.
type Row<'a> = (&'a str, &'a str, &'a str);

/// A sandbox with one account, `a`, and these jobs.
fn with_jobs(rows: &[Row]) -> Sandbox {
    let sandbox = Sandbox::default();
    sandbox.config(&command_account("a", 4));
    write_jobs(&sandbox, rows);
    sandbox
}

fn write_jobs(sandbox: &Sandbox, rows: &[Row]) {
    let job = |(id, after, prompt): &Row| json!({"id": id, "after": after, "prompt": prompt});
    sandbox.job_file(rows.iter().map(job));
}

fn ordered_with<'a>(flags: &[&'a str]) -> Vec<&'a str> {
    [&ORDERED, flags].concat()
}

#[track_caller]
fn text<'a>(value: &'a Value, field: &str) -> &'a str {
    value[field].as_str().unwrap_or_else(|| panic!("no {field} in {value:#}"))
}
