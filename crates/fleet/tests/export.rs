//! Preparing a batch for fleets elsewhere.

use std::{fs, path::Path};

use fleet::{Access, Job, JobFile, internal::Export};

fn export(folder: &Path, lines: &str, flags: Job) -> fleet::Result<Export> {
    let file = folder.join("jobs.jsonl");
    fs::write(&file, lines).unwrap();
    Export::of(&JobFile::default().open(&file)?.options(flags.options), folder)
}

#[test]
fn jobs_carry_the_options_of_the_batch_and_the_text_of_their_files() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("style.md"), "Be brief.\n@types/node").unwrap();
    let line = r#"{"prompt": "a", "system": "@./style.md", "cwd": "src", "prefer": "x,y"}"#;
    let flags = Job::default().access(Access::Edit).cwd("elsewhere").prefer(["y", "z"]);

    let expected = Job::new("a").system("Be brief.\n @types/node").cwd("elsewhere/src");
    let exported = export(folder.path(), line, flags).unwrap();
    assert_eq!(exported.jobs[0].1, expected.access(Access::Edit).prefer(["y"]));
}

#[test]
fn a_job_keeps_its_digest_until_it_changes() {
    let folder = tempfile::tempdir().unwrap();
    let [before, after] = ["b", "c"].map(|last| {
        let lines = ["a", "a", last].map(|prompt| format!("{{\"prompt\": \"{prompt}\"}}\n"));
        export(folder.path(), &lines.concat(), Job::default()).unwrap()
    });
    assert_eq!(before.key, after.key);
    assert_eq!(before.jobs[..2], after.jobs[..2]);
    assert_ne!(before.jobs[0].0, before.jobs[1].0);
    assert_ne!(before.jobs[2].0, after.jobs[2].0);
}

#[test]
fn a_job_file_gets_no_more_than_was_granted() {
    let folder = tempfile::tempdir().unwrap();
    let inner = folder.path().join("inner");
    fs::create_dir(&inner).unwrap();
    fs::write(folder.path().join("private.md"), "private").unwrap();
    for (field, complaint) in [
        (r#""access": "full""#, "asks for full access"),
        (r#""prefer": "x""#, "cannot add `x`"),
        (r#""system": "@../private.md""#, "outside"),
        (r#""id": "a""#, "already used"),
    ] {
        let lines = format!("{{\"id\": \"a\", \"prompt\": \"a\"}}\n{{\"prompt\": \"b\", {field}}}");
        let error = export(&inner, &lines, Job::default().prefer(["y"])).unwrap_err().to_string();
        assert!(error.contains("jobs.jsonl:2") && error.contains(complaint), "{error}");
    }
}
