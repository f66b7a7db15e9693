//! System text, tools and MCP servers, from the command line to the agent.

use fleet_tests::built;
use serde_json::json;

use crate::site::{Checks, Site};

#[test]
fn system_takes_text_files_and_skills_and_reads_each_once() {
    let site = Site::bare();
    site.write("project/rules.md", "house rules\n@./private.txt");
    site.write("project/private.txt", "marzipan");
    site.write("project/skill/SKILL.md", "a skill");
    let first = site.job("one --system @here --system @rules.md --system @skill", "RECALL").ok();
    site.write("project/rules.md", "changed since");
    for outcome in [site.resume(&first, "", "RECALL").ok(), first] {
        let heard = outcome.get_str("text");
        for part in ["@here", "house rules\n@./private.txt", "a skill", "project/skill"] {
            assert!(heard.contains(part), "{part} is not in {heard}");
        }
    }
    site.refuses("--prefer one --system @./absent.md", "absent.md");
}

#[test]
fn system_goes_by_the_vendors_own_means_where_it_has_them() {
    let site = Site::bare();
    site.write("project/order.md", "SAY standing order");
    for vendor in ["claude", "codex", "cursor"] {
        let outcome = site.job(&format!("{vendor} --system @order.md"), "RECALL").ok();
        let heard = outcome.get_str("text");
        assert!(heard.contains("standing order"), "{heard}");
        assert_eq!(heard.contains("<instructions>"), vendor == "cursor", "{heard}");
    }
}

#[test]
fn a_job_file_reads_no_file_outside_its_folder() {
    let site = Site::bare();
    site.write("private.txt", "marzipan");
    site.sh("ln -s ../private.txt link.txt");
    for name in ["@../private.txt", "@link.txt"] {
        let job = json!({"prompt": "RECALL", "system": name});
        site.batch("--prefer one", &[job]).exits(2).says("outside");
    }
}

#[test]
fn a_tool_list_goes_to_a_vendor_that_keeps_it() {
    let site = Site::bare();
    site.refuses("--prefer one,cursor --tools=", "list of tools");
    let none = site.job("cursor,claude --access full --tools=", "RUN touch made");
    assert_eq!(none["account"], "claude");
    assert!(!site.path("project/made").exists());
    assert_eq!(site.job("codex,claude --tools read", "hello").ok()["account"], "claude");
}

#[test]
fn a_job_gets_exactly_the_servers_that_it_names() {
    let site = Site::new();
    let server = built("stand-in-mcp");
    site.configure(&format!(
        "[mcp.demo]\ncommand = {server:?}\nenv = {{ PONG = 'back' }}\n[mcp.other]\ncommand = {server:?}"
    ));
    let call = "CALL mcp__demo__ping {}";
    for vendor in ["claude", "codex"] {
        let with = site.job(&format!("cursor,{vendor} --access full --mcp demo"), call).ok();
        assert_eq!((with.get_str("account"), with.get_str("text")), (vendor, "pong back"));
        let without = site.job(&format!("{vendor} --access full --mcp other"), call);
        assert!(!without.get_str("text").contains("pong"), "{without}");
    }
    site.refuses("--prefer cursor --mcp demo", "MCP");
    site.refuses("--prefer claude --mcp dema", "demo");
    assert_eq!(site.sh("git status -s --ignored"), "");
}

#[test]
fn cursor_does_not_see_claudes_hooks_and_its_git_still_works() {
    let site = Site::new();
    site.cursor.behave(&[]);
    let hooks = json!({"PreToolUse": [{"hooks": [{"type": "command", "command": "false"}]}]});
    site.write("home/.claude/settings.json", json!({"hooks": hooks}).to_string());
    let outcome = site.job("cursor --access full", "RUN git config user.email").ok();
    assert_eq!(outcome.get_str("text").trim(), "test@example.com");
}

#[test]
fn a_server_whose_program_is_missing_refuses_the_job() {
    let site = Site::bare();
    site.configure("[mcp.bare]\ncommand = 'absent-server'\n[mcp.path]\ncommand = './absent'");
    site.refuses("--prefer claude --mcp bare", "`absent-server` was not found");
    site.refuses("--prefer claude --mcp path", "[mcp.path]");
    site.job("claude", "hello").ok();
}

#[test]
fn a_job_that_its_own_tool_list_blocks_is_told_so() {
    let outcome = Site::bare().job("claude --tools read", "RUN touch made");
    outcome.fails("blocked", "`--tools` list");
}
