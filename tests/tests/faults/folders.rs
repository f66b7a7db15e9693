//! A working folder that is deleted in mid-job.

use std::fs;

use fleet_tests::{Sandbox, batch::batch_with};
use serde_json::json;

#[test]
fn only_the_jobs_of_a_deleted_folder_fail() {
    for is_repository in [false, true] {
        let sandbox = Sandbox::with_batch(1, &[]);
        let doomed = sandbox.write("project/doomed/file", "text").with_file_name("");
        if is_repository {
            assert!(
                sandbox.command("git").args(["init", "-q", "doomed"]).status().unwrap().success()
            );
        }
        let running_job = format!("AWAIT {}\nREAD file", sandbox.path("deleted").display());
        sandbox.job_file([
            json!({"id": "running", "prompt": running_job, "cwd": "doomed"}),
            json!({"id": "queued", "prompt": "READ file", "cwd": "doomed"}),
            json!({"id": "elsewhere", "prompt": "SAY fine"}),
        ]);
        let running = sandbox.start_fleet(&batch_with(&["--ordered"]));
        sandbox.until_started(1);
        fs::remove_dir_all(&doomed).unwrap();
        sandbox.write("deleted", "");

        let ran = running.finish().exits(1);
        assert_eq!(ran.outcomes(), ["running failed", "queued failed", "elsewhere ok"]);
        for outcome in &ran.lines()[..2] {
            assert!(outcome["error"]["message"].as_str().unwrap().contains("doomed"), "{outcome}");
        }
        sandbox.write("project/doomed/file", "text");
        let retried = sandbox.fleet(&batch_with(&["--ordered", "--retry-failed"])).ok();
        assert_eq!(retried.outcomes(), ["running ok", "queued ok", "elsewhere ok earlier"]);
    }
}
