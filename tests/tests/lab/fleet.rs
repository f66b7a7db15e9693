//! Single jobs through the `fleet` binary, on each of the real Claude Code and Codex.

use fleet_tests::{
    cli::Ran,
    lab::Lab,
    model::{Account, Fault},
};
use serde_json::json;

use crate::failover::two_plans;

const ACCOUNTS: [(&str, &str); 2] = [("claude", "max"), ("codex", "plus")];

#[track_caller]
fn ask(lab: &Lab, line: &str, script: &str) -> Ran {
    let script = script.replace("$PROJECT", lab.sandbox.project().to_str().unwrap());
    lab.sandbox.fleet(&Vec::from_iter(line.split(' ').chain(["--json", &script])))
}

#[test]
#[ignore = "needs tests/lab.sh"]
fn a_job_is_run_and_resumed_without_an_ambient_key() {
    let lab = two_plans();
    for (vendor, _) in ACCOUNTS {
        let first = ask(&lab, &format!("run --prefer {vendor}"), "SAY marmalade").ok().json();
        assert_eq!((&first["text"], &first["vendor"]), (&json!("marmalade"), &json!(vendor)));
        let second = ask(&lab, "resume --last", "RECALL").ok().json();
        assert!(second["text"].as_str().unwrap().contains("marmalade"), "{second}");
        assert_eq!(second["conversation"], first["conversation"]);
    }
    assert!(!format!("{:?}", lab.model.requests()).contains("sk-ambient"));
}

#[test]
#[ignore = "needs tests/lab.sh"]
fn each_access_level_allows_what_it_says() {
    for (vendor, _) in ACCOUNTS {
        let lab = two_plans();
        let run = |access: &str, script: &str| {
            ask(&lab, &format!("run --prefer {vendor} --access {access}"), script).json()
        };
        let (inside, outside) = (lab.sandbox.path("project/a.txt"), lab.sandbox.path("home/b.txt"));
        let escape = format!("RUN touch {}", outside.display());
        let refused = run("read", "WRITE $PROJECT/a.txt");
        assert_eq!(refused["error"]["kind"], "blocked", "{refused}");
        assert!(!inside.exists());
        assert_eq!(run("edit", "WRITE $PROJECT/a.txt")["status"], "ok");
        run("edit", &escape);
        assert!(inside.exists() && !outside.exists());
        assert_eq!(run("full", &escape)["status"], "ok");
        assert!(outside.exists());
    }
}

#[test]
#[ignore = "needs tests/lab.sh"]
fn a_usage_limit_with_nowhere_to_go_gives_its_reset() {
    let lab = two_plans();
    for (_, name) in ACCOUNTS {
        let account = Account { fault: Some(Fault::Limit), ..Account::default() };
        lab.model.set(name, account);
        let waiting = ask(&lab, &format!("run --prefer {name}"), "SAY hi").exits(75).json();
        let reset = jiff::Timestamp::from_second(account.resets_at).unwrap();
        assert_eq!(waiting["error"]["retry_at"], json!(reset));
    }
}
