//! The table of what each vendor can do is what the adapters declare.

use fleet_core::adapter::{Capabilities, Support, ToolControl};
use fleet_tests::Sandbox;
use fleet_vendors::VENDORS;

use crate::repository;

type Cell = fn(&Capabilities) -> &'static str;

const COLUMNS: [(&str, Cell); 14] = [
    ("`read`", |can| level(can.read)),
    ("`edit`", |can| level(can.edit)),
    ("Commands confined by", |can| can.commands.as_str()),
    ("Resume", |can| if can.resume { "yes" } else { "hand-over" }),
    ("Fork", |can| if can.fork { "yes" } else { "hand-over" }),
    ("Quota", |can| yes(can.quota_interval.is_some() || can.quota_in_jobs)),
    ("Tokens", |can| yes(can.usage)),
    ("Cost", |can| yes(can.cost)),
    ("`effort`", |can| yes(can.effort)),
    ("`system`", |can| if can.system { "yes" } else { "prompt" }),
    ("`schema`", |can| if can.schema { "yes" } else { "prompt" }),
    ("`tools`", |can| if can.tools == ToolControl::List { "yes" } else { can.tools.as_str() }),
    ("`mcp`", |can| yes(can.mcp)),
    ("Logins denied", |can| yes(can.deny_paths)),
];

fn yes(holds: bool) -> &'static str {
    if holds { "yes" } else { "no" }
}

fn level(support: Support) -> &'static str {
    if support == Support::Unsupported { "no" } else { support.as_str() }
}

fn table() -> String {
    let sandbox = Sandbox::default();
    let row = |first: &str, cells: [&str; 14]| format!("| {first} | {} |\n", cells.join(" | "));
    let mut table = row("`vendor`", COLUMNS.map(|(name, _)| name)) + &row("---", ["---"; 14]);
    for vendor in VENDORS {
        let can = (vendor.adapter)(sandbox.profile(|_| {})).capabilities();
        let page = if vendor.key_variable.is_some() { "providers" } else { vendor.name };
        let link = format!("[`{}`](vendors/{page}.md)", vendor.name);
        table += &row(&link, COLUMNS.map(|(_, cell)| cell(&can)));
    }
    table
}

#[test]
fn the_table_matches_the_adapters() {
    let path = repository().join("docs/vendors.md");
    let page = std::fs::read_to_string(&path).unwrap();
    let (before, rest) = page.split_once("<!-- capabilities -->\n").unwrap();
    let (written, after) = rest.split_once("<!-- /capabilities -->").unwrap();
    if std::env::var_os("UPDATE_DOCS").is_some() {
        let page =
            format!("{before}<!-- capabilities -->\n{}<!-- /capabilities -->{after}", table());
        return std::fs::write(path, page).unwrap();
    }
    assert_eq!(written, table(), "UPDATE_DOCS=1 cargo test --test docs rewrites it");
}
