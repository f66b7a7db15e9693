//! A simulation does real work, and none of it in the person's repository or store.

use fleet_tests::Sandbox;

use crate::support::{WORKTREE, names, night, repository_with, shell};

const EVERY_FILE: &str =
    "git for-each-ref; git count-objects -v; git status --short --ignored; ls .git";

#[test]
fn it_leaves_nothing_in_the_repository_or_the_store() {
    let sandbox = repository_with(&[("a", "Do one thing"), ("b", "Do another")]);
    sandbox.write("project/.env", "key\n");
    let before = shell(&sandbox, EVERY_FILE);
    let checked = ["--setup", "echo > made", "--copy", ".env", "--check", "cat made .env > seen"];
    let merged = ["--simulate", "--into", "all", "--notify", "cat > ../told"];
    night(&sandbox, &[&WORKTREE[..], &checked, &merged].concat()).ok().says("2 landed");

    let told: serde_json::Value = sandbox.read("told").parse().unwrap();
    assert_eq!((names(&told["landed"]), &told["simulated"]), (vec!["a", "b"], &true.into()));
    assert_eq!(shell(&sandbox, EVERY_FILE), before);
    assert!(!sandbox.path("state").exists() && sandbox.agent_runs().is_empty());
    assert_eq!(std::fs::read_dir(sandbox.path("tmp")).unwrap().count(), 0);
}

#[test]
fn its_agent_edits_no_real_file() {
    let sandbox = repository_with(&[]);
    let real = sandbox.write("project/real.txt", "old\n");
    let prompt = format!("Replace `old` with `new` in {}", real.display());
    for flags in [&WORKTREE[..], &["--access", "full"], &["--access", "edit", "--check", "true"]] {
        sandbox.fleet(&[&["run", "--simulate", &prompt], flags].concat()).ok();
        assert_eq!(sandbox.read("project/real.txt"), "old\n");
    }
}

#[test]
fn it_is_kept_only_in_a_folder_of_its_own() {
    let mut sandbox = Sandbox::with_batch(1, &[("a", "SAY a")]);
    sandbox.fleet(&["--simulate", "report", "night"]).exits(2).says("FLEET_SIMULATION_DIR");
    night(&sandbox, &[]).ok();
    sandbox.set("FLEET_SIMULATION_DIR", sandbox.path("state").display().to_string());
    night(&sandbox, &["--simulate"]).exits(2).says("neither empty nor a simulation's");

    sandbox.set("FLEET_SIMULATION_DIR", "../kept");
    night(&sandbox, &["--simulate", "--detach"]).ok();
    sandbox.fleet(&["--simulate", "wait", "night"]).ok();
    let simulated = sandbox.fleet(&["--simulate", "report", "night"]).ok().stdout;
    assert!(simulated.contains("This is a simulation") && simulated.contains("Simulated answer"));
    assert!(!sandbox.fleet(&["report", "night"]).ok().stdout.contains("imulat"));
}
