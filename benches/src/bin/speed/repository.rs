//! The guard, beside the git commands that a script would run for the same end.

use fleet_tests::Sandbox;

use crate::measure::{NO_OP, fleet, ms, race, row, shell, time, times};

pub(crate) fn compare() {
    for files in [100, 50_000] {
        let sandbox = repository(files);
        let [guarded, plain, status] = race(
            11,
            [
                &mut || time(&mut fleet(&sandbox, "run x")),
                &mut || time(&mut fleet(&sandbox, "run --cwd ../tmp x")),
                &mut || {
                    time(&mut shell(&sandbox, "git status --porcelain; git status --porcelain"))
                },
            ],
        );
        let cost = guarded.wall.saturating_sub(plain.wall);
        row(&[
            &format!("The guard, on {files} files"),
            &ms(cost),
            &format!(
                "`git status` before and after {}: the guard takes {} that",
                ms(status.wall),
                times(cost, status.wall)
            ),
        ]);
    }
}

pub(crate) fn repository(files: usize) -> Sandbox {
    let sandbox = Sandbox::default();
    sandbox.config(NO_OP);
    fill(&sandbox, files);
    sandbox
}

/// Makes the project a repository of this many files.
pub(crate) fn fill(sandbox: &Sandbox, files: usize) {
    sandbox.write(
        "home/.gitconfig",
        "[user]\nname = fleet\nemail = fleet@example.com\n[gc]\nauto = 0\n",
    );
    for n in 0..files {
        sandbox.write(format!("project/d{}/f{n}.txt", n / 100), n.to_string());
    }
    // The pause lets the index be newer than every file, or git would reread them all each time.
    time(&mut shell(sandbox, "sleep 1 && git init -q && git add -A && git commit -qm files"));
}
