//! The `fleet` binary over the real Claude Code and Codex.

use fleet_tests::{
    lab::{Lab, account_table},
    model::{Account, Fault},
};

pub(crate) fn two_plans() -> Lab {
    let mut lab = Lab::enter();
    lab.sandbox.set("ANTHROPIC_API_KEY", "sk-ambient").set("CODEX_API_KEY", "sk-ambient");
    let (claude, codex) = (lab.claude("max"), lab.codex("plus"));
    lab.sandbox.config(&(account_table("claude", &claude) + &account_table("codex", &codex)));
    lab
}

#[test]
#[ignore = "needs tests/lab.sh"]
fn a_job_moves_off_a_spent_plan_and_is_resumed_where_it_ended() {
    for (spent, other) in [("max", "plus"), ("plus", "max")] {
        let lab = two_plans();
        // The limit shows only once the job is running.
        lab.model.set(spent, Account { fault: Some(Fault::Limit), ..Account::default() });
        let prefer = format!("{spent},{other}");
        let script = format!("WRITE {}\nSAY apricot", lab.sandbox.path("project/a").display());
        let run = ["run", "--json", "--access", "edit", "--prefer", &prefer, &script];
        let outcome = lab.sandbox.fleet(&run).ok().json();
        assert_eq!((&outcome["account"], &outcome["text"]), (&other.into(), &"apricot".into()));
        assert_eq!(outcome["attempts"][0]["error"], "quota");
        assert_eq!(lab.sandbox.read("project/a"), "hello\n");

        let resumed =
            lab.sandbox.fleet(&["resume", outcome["job"].as_str().unwrap(), "RECALL"]).ok();
        assert!(resumed.stdout.contains("apricot"), "{resumed:?}");
        assert!(!format!("{:?}", lab.model.requests()).contains("sk-ambient"));
    }
}

#[test]
#[ignore = "needs tests/lab.sh"]
fn a_batch_gives_each_job_its_own_answer() {
    let lab = two_plans();
    let jobs: String = (0..12).map(|n| format!("SAY {n}\n")).collect();
    lab.sandbox.write("project/jobs.txt", jobs);
    for account in ["max", "plus"] {
        let ran = lab.sandbox.fleet(&["batch", "jobs.txt", "--ordered", "--prefer", account]).ok();
        for (n, outcome) in ran.lines().iter().enumerate() {
            assert_eq!(outcome["text"], n.to_string());
            assert_eq!(outcome["attempts"].as_array().unwrap().len(), 1, "{outcome}");
        }
        assert_eq!(ran.lines().len(), 12);
    }
}

#[test]
#[ignore = "needs tests/lab.sh"]
fn a_job_that_needed_to_write_ends_blocked() {
    let lab = two_plans();
    let script = format!("WRITE {}", lab.sandbox.path("project/a").display());
    for account in ["max", "plus"] {
        let outcome =
            lab.sandbox.fleet(&["run", "--json", "--prefer", account, &script]).exits(1).json();
        assert_eq!(outcome["error"]["kind"], "blocked", "{outcome}");
    }
}
