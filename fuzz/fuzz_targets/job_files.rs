//! Any bytes are refused as bad input, or give jobs that read back the same from JSON Lines.
#![no_main]

use fleet::{Error, Format, Job, JobFile};
use serde_json::json;

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    let plain = JobFile::default();
    let readers = [
        plain.clone().format(Format::Table),
        plain.clone().format(Format::Json),
        plain.clone().format(Format::Markdown),
        plain.clone().format(Format::Yaml),
        plain.clone().template("Review {{ path }} {{ focus | default('') }}"),
        plain.clone().template("{{ line }}").values_for("test -f {{ path }}"),
        plain.clone(),
    ];
    for reader in readers {
        let jobs: Vec<_> = match reader.read(file) {
            Ok(batch) => batch.jobs().collect(),
            Err(Error::Input(_)) => continue,
            Err(other) => panic!("{other}"),
        };
        let line = |job: &Job| json!({"id": job.id, "prompt": job.prompt, "after": job.after});
        let lines: String = jobs.iter().map(|job| format!("{}\n", line(job))).collect();
        let again = plain.read(lines.as_bytes()).expect("its own jobs");
        assert!(again.jobs().map(|job| line(&job)).eq(jobs.iter().map(line)));
    }
});
