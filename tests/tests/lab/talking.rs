//! A message for the running turn, on the real Claude Code and Codex.

use fleet_tests::{eventually, model::USAGE};

use crate::failover::two_plans;

/// `script` waits at `$GATE`, and logs `sign` before that. The vendor counts so many `replies`.
fn a_message_joins_the_job(account: &str, script: &str, sign: &str, replies: u64) {
    let lab = two_plans();
    let (sandbox, gate) = (&lab.sandbox, lab.sandbox.path("project/gate"));
    let script = script.replace("$GATE", gate.to_str().unwrap());
    let run = ["run", "--detach", "--access=full", "--prefer", account, &script];
    let job = sandbox.fleet(&run).ok().stdout.trim().to_owned();
    eventually("it waits", || sandbox.fleet(&["logs", &job]).stdout.contains(sign));
    sandbox.fleet(&["resume", &job, "--now", "--detach", "Mind the marmalade"]).ok();
    let state = || -> String {
        sandbox.store().query_row("SELECT state FROM messages", [], |row| row.get(0)).unwrap()
    };
    eventually("it is sent", || state() == "sent");
    std::fs::write(gate, "").unwrap();

    let outcome = sandbox.fleet(&["wait", &job, "--json"]).ok().json();
    assert_eq!(state(), "heard");
    let requests = Vec::from_iter(lab.model.requests().iter().map(|it| it.json().to_string()));
    let last = requests.iter().rfind(|body| body.contains("gate")).unwrap();
    assert_eq!(last.matches("Mind the marmalade").count(), 1, "{outcome}");
    // fleet's own words would be there, had it needed another turn.
    assert!(!last.contains("The user adds"));
    assert_eq!(outcome["usage"]["output"], replies * USAGE.output);
}

#[test]
#[ignore = "needs tests/lab.sh"]
fn during_a_command() {
    for account in ["max", "plus"] {
        a_message_joins_the_job(
            account,
            "RUN until [ -e $GATE ]; do sleep 0.1; done; sleep 2",
            "until",
            2,
        );
    }
}

#[test]
#[ignore = "needs tests/lab.sh"]
fn during_the_last_answer() {
    // Codex drops the reply that it is reading, and never learns its tokens.
    for (account, replies) in [("max", 2), ("plus", 1)] {
        a_message_joins_the_job(account, "SAY apricot\nAWAIT $GATE\nSLEEP 2", "apricot", replies);
    }
}
