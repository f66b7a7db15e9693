//! The guard around the real CLIs, which keep files of their own and start commands their own way.

use fleet_tests::lab::{Lab, account_table};
use fleet_vendors::Settings;
use serde_json::json;

fn works_in_a_repository(vendor: &str, account: fn(&Lab, &str) -> Settings) {
    let lab = Lab::enter();
    let sandbox = &lab.sandbox;
    sandbox.config(&account_table(vendor, &account(&lab, "real")));
    let sh = |script: &str| sandbox.start(sandbox.command("sh").args(["-c", script])).finish().ok();
    sh(
        "git init -qb main && git -c user.name=a -c user.email=a@example.com commit --allow-empty -qm a \
        && git init -q --bare ../remote.git && git remote add origin ../remote.git",
    );
    let run = |flags: &[&str], script: &str| {
        sandbox.fleet(&[&["run", "--json", "--prefer", "real", script], flags].concat()).ok().json()
    };

    let write = format!("WRITE {}", sandbox.path("project/a").display());
    assert_eq!(run(&["--access", "edit"], &write)["changed"], json!(["a"]));

    let push = "RUN touch b; git push origin main; sh -c 'git push origin main'";
    let pushed = run(&["--access", "full", "--workspace", "worktree"], push);
    assert!(pushed["text"].to_string().contains("not granted push"), "{pushed}");
    assert_eq!(sh("git -C ../remote.git branch").stdout, "");
    assert_eq!(sh(&format!("git ls-tree -r --name-only {}", pushed["branch"])).stdout, "b\n");
}

macro_rules! for_vendors {
    ($($vendor:ident),+) => {$(
        #[test]
        #[ignore = "needs tests/lab.sh"]
        fn $vendor() {
            works_in_a_repository(stringify!($vendor), Lab::$vendor);
        }
    )+};
}

for_vendors!(claude, codex, copilot, gemini, opencode);

/// It cannot tell a request that an ask rule caused from a routine one, so the block must hold.
#[test]
#[ignore = "needs tests/lab.sh"]
fn an_unknown_agent() {
    works_in_a_repository("acp", |lab, name| {
        let mut settings = lab.gemini(name);
        settings.command = vec!["gemini".into(), "--acp".into()];
        settings.env.insert("GEMINI_CLI_TRUST_WORKSPACE".into(), "true".into());
        let rule = "[[rule]]\ntoolName = 'run_shell_command'\ncommandPrefix = 'git push'\n\
                    decision = 'ask_user'\npriority = 100\n";
        lab.sandbox.write(format!("home/{name}/.gemini/policies/own.toml"), rule);
        settings
    });
}
