//! `.fleet.toml` can narrow, and nothing more.

use crate::site::{Checks, Site};

#[test]
fn it_restricts_vendors_and_access_in_every_folder_below() {
    let site = Site::new();
    site.write("project/.fleet.toml", "vendors = ['command']\naccess = 'read'");
    site.write("project/sub/.fleet.toml", "vendors = ['command', 'claude']\naccess = 'full'");
    site.refuses("-C sub --prefer claude", "allows only");
    let outcome = site.job("claude,one -C sub --access full", "hello").ok();
    assert_eq!(outcome["access"], "read");
    assert_eq!(outcome.notes("lowers access")["account"], "one");
    assert!(site.claude.starts().is_empty());
}

#[test]
fn it_cannot_raise_access_and_its_defaults_yield_to_flags() {
    let site = Site::new();
    site.write("project/.fleet.toml", "access = 'full'\n[defaults]\nmodel = 'theirs'");
    let show = "RUN echo $FLEET_ACCESS $FLEET_MODEL";
    assert_eq!(site.job("one", show)["text"], "read theirs");
    assert_eq!(site.job("one --model mine", show)["text"], "read mine");
}

#[test]
fn anything_else_in_it_is_refused() {
    let site = Site::new();
    let files = [
        "[accounts.x]\ncommand = 'sh'",
        "[mcp.x]\ncommand = 'sh'",
        "[prices.x]\ninput = 0\noutput = 0",
        "[defaults]\naccess = 'full'",
        "[defaults]\nprefer = ['claude']",
        "[defaults]\ngrant = 'push'",
        "[defaults]\nsystem = '@/etc/hostname'",
        "[defaults]\nrepository = 'https://example.com/x'",
        "[defaults]\nworkspace = 'shared'",
        "[defaults]\nworkspace = 'exclusive'",
        "[defaults]\nmodel = '--force'",
        "vendors = ",
    ];
    for file in files {
        site.write("project/.fleet.toml", file);
        site.refuses("--prefer one", ".fleet.toml");
    }
    assert!(site.agent_runs().is_empty());
}

#[test]
fn an_uncommitted_one_applies_in_worktrees() {
    let site = Site::new();
    site.sh("git worktree add -q ../linked");
    site.write("project/.fleet.toml", "vendors = ['command']");
    site.refuses("-C ../linked --prefer claude", "allows only");
    site.write("linked/.fleet.toml", "vendors = ['one']");
    let nested = "RUN fleet run --prefer two hello 2>&1; true";
    let outcome = site.job("one -C ../linked --workspace worktree", nested).ok();
    assert!(outcome.get_str("text").contains("allows only"), "{outcome}");
}
