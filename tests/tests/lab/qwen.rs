//! The real Qwen Code, through the plain `acp` vendor.

use fleet_tests::{
    conformance::Rig,
    lab::{Lab, account_table},
    model::Account,
};

fn rig(account: Account) -> Rig {
    let mut rig = crate::acp::rig("acp", Lab::qwen, "", account);
    rig.reads_folder_unasked = true;
    rig
}

fleet_tests::conformance!(
    #[ignore = "needs tests/lab.sh"]
    rig
);

#[test]
#[ignore = "needs tests/lab.sh"]
fn one_process_serves_a_batch_whose_jobs_run_commands() {
    let lab = Lab::enter();
    let mut settings = lab.qwen("work");
    let count = "echo >> ~/starts; exec qwen --acp";
    settings.command = ["sh", "-c", count].map(String::from).into();
    lab.sandbox.config(&format!("{}slots = 1", account_table("acp", &settings)));
    let jobs = (0..4).map(|n| format!("{{\"prompt\": \"RUN touch {n}\\nSAY job {n}\"}}\n"));
    lab.sandbox.write("project/jobs.jsonl", String::from_iter(jobs));
    let outcomes = lab.sandbox.fleet(&["batch", "jobs.jsonl", "--access", "full"]).ok().lines();
    assert_eq!(outcomes.len(), 4);
    assert!((0..4).all(|n| lab.sandbox.path(format!("project/{n}")).exists()));
    assert_eq!(lab.sandbox.read("home/work/starts").len(), 1, "{outcomes:#?}");
}
