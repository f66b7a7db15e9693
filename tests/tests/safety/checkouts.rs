//! The pool of private checkouts: what a job has to itself, and what the next one finds.

use serde_json::{Value, json};

use crate::site::{APART, Checks, Site};

const CHATTY: &str = "claude --access edit --workspace worktree";

fn show(site: &Site, outcome: &Value, file: &str) -> String {
    site.sh(&format!("git show {}:{file}", outcome.get_str("branch")))
}

#[test]
fn two_jobs_that_stash_each_get_their_own_edit_back() {
    let site = Site::new();
    let hold = |name: &str, file: &str| {
        let (reached, gate) = (site.path(format!("{name}.stashed")), site.path(name));
        let (shown, gate_shown) = (reached.display(), gate.display());
        let prompt = format!(
            "RUN echo {name} > {file}; git stash -q; touch {shown}\nAWAIT {gate_shown}\nRUN git stash pop -q"
        );
        let running = site.begin(&format!("run --json --prefer {APART}"), &prompt);
        fleet_tests::eventually("it has stashed", || reached.exists());
        crate::site::Held { running, gate }
    };
    for (held, file) in [(hold("1", "a.txt"), "a.txt"), (hold("2", "b.txt"), "b.txt")] {
        let outcome = held.release().ok();
        assert_eq!((site.committed(&outcome).as_str(), &outcome["notes"]), (file, &json!([])));
    }
    assert_eq!(site.sh("git stash list"), "");
}

#[test]
fn nothing_that_the_person_or_another_job_does_fails_a_job() {
    let site = Site::new();
    site.sh("git init -q --bare ../remote.git && git remote add origin ../remote.git");
    let held = site.hold("gate", APART, "WRITE new");
    site.job(APART, "RUN git config core.hooksPath .husky/_; touch .git/hooks/pre-commit").ok();
    site.sh("git config some.thing yes && echo x > a.txt && git stash -q && git stash drop -q \
             && git commit -q --amend -m other && git push -q origin main \
             && git reflog expire --expire=now --all && git gc -q --prune=now");
    let outcome = held.release().ok().changed(&["new"]);
    assert_eq!(site.committed(&outcome), "new");
    site.sh("git fsck --strict && ! git config core.hooksPath");
}

#[test]
fn a_job_sees_the_persons_history_and_identity_and_not_the_last_jobs_git() {
    let site = Site::new();
    site.sh("git branch side && git tag v1 && git config user.name 'A \"B\" C'");
    let messy = "RUN git config left.over yes; git branch mine; touch .git/hooks/pre-commit; \
                 echo stashed > a.txt; git stash -q";
    let first = site.job(APART, messy).ok().notes("a stash or a branch");
    let aside = format!("../state/set-aside/{}/uncommitted", first.get_str("job"));
    assert_eq!(site.sh(&format!("git -C {aside} show stash:a.txt")), "stashed");

    let look = "RUN git config user.name; git log --format=%s side v1; git config left.over; \
                git stash list; git branch --list mine; ls .git/hooks; git status -s";
    assert_eq!(site.job(APART, look).ok()["text"], "A \"B\" C\nfirst");
}

#[test]
fn commits_and_pushes_need_their_grants() {
    let site = Site::new();
    site.sh("git init -q --bare ../remote.git && git remote add origin ../remote.git");
    let commit = "RUN echo 1 > a.txt; git commit -qam own; touch rest";
    site.job(APART, commit).fails("guard", "made a commit");
    let granted = site.job(&format!("{APART} --grant commit"), commit).ok();
    let log = site.sh(&format!("git log --format=%s {}~", granted.get_str("branch")));
    assert_eq!(log, "own\nfirst");
    granted.changed(&["a.txt", "rest"]);

    site.job(APART, "RUN git push origin HEAD:blocked; true").ok();
    site.job(APART, "RUN env -u GIT_CONFIG_COUNT git push -q origin HEAD:sly")
        .fails("guard", "pushed");
    site.job(&format!("{APART} --grant push"), "RUN git push -q origin HEAD:fine").ok();
    assert_eq!(site.sh("git -C ../remote.git branch --format='%(refname:short)'"), "fine\nsly");
}

#[test]
fn a_batch_keeps_its_commit_while_the_person_works_and_when_it_is_continued() {
    let site = Site::new();
    let (base, project) = (site.sh("git rev-parse HEAD"), site.project());
    let person = format!(
        "RUN cd {}; git checkout -qb wip; touch half; git add half; git commit -qm half",
        project.display()
    );
    let jobs = [&person, "WRITE two", "FAIL crash", "WRITE four"].map(|it| json!({"prompt": it}));
    let flags = "--prefer two --access edit --retries 0";
    site.batch(&format!("{flags} --workspace worktree --halt 1"), &jobs).exits(1);
    let outcomes = site.batch(flags, &jobs).exits(1).lines();
    assert!(outcomes.iter().all(|outcome| outcome["base"] == base), "{outcomes:#?}");
    assert_eq!([1, 3].map(|job| site.committed(&outcomes[job])), ["two", "four"]);

    let anew = site.batch(&format!("{flags} --workspace worktree"), &jobs[1..2]).ok().json();
    assert_eq!(anew["base"], site.sh("git rev-parse wip"));
}

#[test]
fn a_batch_keeps_its_line_endings_when_the_person_changes_them() {
    let site = Site::new();
    let person = format!(
        "RUN git -C {} config core.autocrlf true; echo new > a.txt",
        site.project().display()
    );
    let jobs = [&person, "RUN echo $(wc -c < a.txt) $(git config core.autocrlf)"]
        .map(|it| json!({"prompt": it}));
    let flags = "--prefer one --access full --workspace worktree -j 1";
    assert_eq!(site.batch(flags, &jobs).ok().lines()[1]["text"], "2 false");
    assert_eq!(site.batch(flags, &jobs[1..]).ok().json()["text"], "3 true");
}

#[test]
fn base_names_the_commit() {
    let site = Site::new();
    site.sh("git tag old && echo newer > a.txt && git commit -qam newer");
    let old = site.job(&format!("{APART} --base old"), "READ a.txt").ok();
    assert_eq!([&old["text"], &old["base"]], ["a", &site.sh("git rev-parse old")]);
    let jobs = [json!({"prompt": "READ a.txt", "base": "old"}), json!({"prompt": "READ a.txt"})];
    let outcomes = site.batch(&format!("--prefer {APART}"), &jobs).ok().lines();
    assert_eq!([&outcomes[0]["text"], &outcomes[1]["text"]], ["a", "newer"]);

    site.batch(&format!("--prefer {APART} --base nope"), &jobs)
        .exits(2)
        .says("`nope` is not a commit");
    site.refuses(&format!("--prefer {APART} --base nope"), "`nope` is not a commit");
    site.refuses("--prefer one --base old", "`base` needs a worktree");
}

#[test]
fn a_link_out_of_the_checkout_is_not_committed() {
    let site = Site::new();
    site.ignore("node_modules/");
    site.write("project/node_modules/left-pad", "precious");
    let link = format!(
        "ln -s {}/node_modules .; ln -s ../.. up; ln -s a.txt in",
        site.project().display()
    );
    for (flags, then) in [("", "true"), ("--grant commit", "git add -A; git commit -qm links")] {
        let outcome = site.job(&format!("{APART} {flags}"), &format!("RUN {link}; {then}"));
        let outcome = outcome.ok().notes("node_modules, up points out of the checkout");
        assert_eq!(site.committed(&outcome), "in");
        site.sh(&format!(
            "git merge -q {} && git reset -q --hard ORIG_HEAD",
            outcome.get_str("branch")
        ));
        assert_eq!(site.read("project/node_modules/left-pad"), "precious");
    }
}

#[test]
fn there_are_no_more_checkouts_than_jobs_at_once_and_each_has_a_number() {
    let site = Site::new();
    let job = |n| json!({"prompt": format!("RUN echo $FLEET_CHECKOUT $(ls); touch f{n}")});
    let jobs = Vec::from_iter((0..12).map(job));
    for (n, outcome) in
        site.batch(&format!("--prefer {APART} -j 2"), &jobs).ok().lines().iter().enumerate()
    {
        assert!(["1 a.txt b.txt", "2 a.txt b.txt"].contains(&outcome.get_str("text")), "{outcome}");
        assert_eq!(site.committed(outcome), format!("f{n}"));
    }
    assert!(site.sh("ls ../state/checkouts").lines().count() <= 2);
}

#[test]
fn within_a_batch_each_job_finds_the_base_whatever_the_last_one_did() {
    let site = Site::new();
    let changes = [
        "echo changed > a.txt; chmod +x b.txt",
        "rm a.txt; mkdir -p deep/er; touch deep/er/new",
        "rm b.txt; mkdir b.txt; touch b.txt/in",
        "rm a.txt; ln -s b.txt a.txt",
        "mkdir many; for n in $(awk 'BEGIN { while (n++ < 150) print n }'); do : > many/$n; done",
        "true",
    ];
    let look = "RUN echo $(ls -F; cat a.txt b.txt; git status -s)";
    let jobs = changes.map(|change| json!({"prompt": format!("{look}; {change}")}));
    for outcome in site.batch(&format!("--prefer {APART} -j 1"), &jobs).ok().lines() {
        assert_eq!((&outcome["text"], &outcome["notes"]), (&json!("a.txt b.txt a b"), &json!([])));
    }
}

#[test]
fn a_reset_leaves_only_warm_folders_and_loses_nothing() {
    let site = Site::new();
    site.ignore("node_modules target *.log");
    site.sh("mkdir src && touch src/lib && git add src && git commit -qm src");
    let work = "RUN mkdir -p node_modules/x target empty/er logs; touch node_modules/x/i target/o; \
                echo result > logs/run.log; git init -q src; rm a.txt; echo changed > b.txt; touch new";
    let first = site.job(APART, work).ok().notes("set aside in");
    assert_eq!(site.committed(&first), "a.txt\nb.txt\nnew");
    assert_eq!(site.set_aside(&first, "ignored/logs/run.log"), "result\n");

    site.write("state/checkouts/1/tree/by-hand", "mine");
    let look = "RUN echo $(ls) $(ls -A src) $(cat a.txt b.txt)";
    let next = site.job(APART, look).ok().notes("idle checkout");
    assert_eq!(next["text"], "a.txt b.txt node_modules src target lib a b");
    assert_eq!(site.read("state/set-aside/checkout-1/uncommitted/by-hand"), "mine");
    assert_eq!(site.resume(&first, "", "READ logs/run.log").ok()["text"], "result");
}

#[test]
fn the_work_of_a_killed_job_is_saved_by_the_next_one_and_by_prune() {
    for by_prune in [false, true] {
        let site = Site::new();
        site.ignore("*.log");
        site.hold("gate", APART, "WRITE half\nWRITE run.log").running.kill();
        if by_prune {
            site.fleet(&["prune"]).ok();
        } else {
            assert_eq!(
                site.job(APART, "RUN echo $FLEET_CHECKOUT $(ls)").ok()["text"],
                "1 a.txt b.txt"
            );
        }
        let branch = site.sh("git branch --list 'fleet/*' --format='%(refname:short)'");
        assert_eq!(site.sh(&format!("git show {branch}:half")), "hello");
        assert_eq!(site.sh("cat ../state/set-aside/*/ignored/run.log"), "hello");
    }
}

#[test]
fn a_conversation_waits_for_the_folder_that_it_began_in() {
    let site = Site::new();
    let first = site.job(CHATTY, "WRITE new").ok();
    let other = site.hold("gate", APART, "");
    let follow_up = format!("resume {} --access full", first.get_str("job"));
    let waiting = site.begin(&follow_up, "RUN echo in $FLEET_CHECKOUT $(ls) > where");
    waiting.until_it_says("the checkout that its conversation began in");
    other.release().ok();
    waiting.finish().ok();
    assert_eq!(show(&site, &first, "where"), "in 1 a.txt b.txt new");
}

#[test]
fn a_job_that_waits_for_a_reset_holds_no_checkout() {
    let site = Site::new();
    let parked = site.begin(&format!("run --wait 9h --prefer {CHATTY}"), "WRITE half\nFAIL limit");
    parked.until_it_says("waiting");
    assert_eq!(site.job(APART, "RUN echo $FLEET_CHECKOUT $(ls)").ok()["text"], "1 a.txt b.txt");
    assert_eq!(site.sh("git show $(git branch --list 'fleet/*'):half"), "hello");
}

#[test]
fn a_branch_that_the_person_moves_meanwhile_keeps_their_commit_and_the_jobs() {
    let site = Site::new();
    let first = site.job(APART, "WRITE one").ok();
    let branch = first.get_str("branch");
    let person = format!(
        "RUN cd {}; git checkout -q {branch}; git commit -q --allow-empty -m mine",
        site.project().display()
    );
    site.resume(&first, "", &format!("WRITE two\n{person}")).ok().notes("moved or checked out");
    assert_eq!(site.sh("git status -s; git log -1 --format=%s"), "mine");
    assert_eq!(site.sh(&format!("git show $(git branch --list '{branch}-*'):two")), "hello");
}

#[test]
fn an_idle_checkout_is_removed_in_time() {
    let site = Site::new();
    let held = [site.hold("1", APART, ""), site.hold("2", APART, "")];
    for held in held {
        held.release().ok();
    }
    let mut state: Value =
        serde_json::from_str(&site.read("state/checkouts/2/state.json")).unwrap();
    state["left_at"] = "2020-01-01T00:00:00Z".into();
    site.write("state/checkouts/2/state.json", state.to_string());
    site.job(APART, "SAY hello").ok();
    assert_eq!(site.sh("ls ../state/checkouts"), "1");
}

#[test]
fn copies_are_fresh_for_each_job_and_never_committed() {
    let site = Site::new();
    site.ignore(".env* certs");
    for (file, text) in
        [(".env", "one"), ("certs/key", "key"), (".env.prod", "no"), ("notes", "mine")]
    {
        site.write(format!("project/{file}"), format!("{text}\n"));
    }
    site.write("project/.worktreeinclude", "certs/\n");
    let (how, look) =
        (format!("{APART} --copy .env --copy notes"), "RUN cat .env* certs/key notes");
    let work = "RUN echo spoilt > .env; echo more >> notes; rm certs/key .gitignore";
    let first = site.job(&how, work).ok();
    assert_eq!(site.committed(&first), ".gitignore");
    assert_eq!(site.set_aside(&first, "uncommitted/.env"), "spoilt\n");
    assert_eq!(site.job(&how, look).ok()["text"], "one\nkey\nmine");
    site.write("project/.env", "two\n");
    assert_eq!(site.job(&how, look).ok()["text"], "two\nkey\nmine");
    assert_eq!(site.job(APART, look).ok()["text"], "key");
}

#[test]
fn a_copy_is_not_made_of_a_credential_or_at_a_job_files_word() {
    let site = Site::new();
    site.write("home/.ssh/id", "made up");
    site.sh("ln -s ~/.ssh/id .env");
    assert_eq!(
        site.job(&format!("{APART} --copy .env"), "RUN ls -A").ok()["text"],
        ".git\na.txt\nb.txt"
    );
    let jobs = [json!({"prompt": "READ .env", "copy": ".env"})];
    site.batch(&format!("--prefer {APART}"), &jobs).exits(2).says("cannot choose the files");
}

#[test]
fn results_in_a_build_folder_are_set_aside_and_a_build_is_not() {
    let site = Site::new();
    site.ignore("build");
    let report = "RUN mkdir -p build; echo result > build/report.html";
    let only_there = site.job(APART, report).ok().changed(&[]).notes("ignored files (build)");
    assert_eq!(site.set_aside(&only_there, "ignored/build/report.html"), "result\n");

    site.resume(&only_there, "", "RUN test -e build/report.html && touch more").ok();
    assert_eq!(site.set_aside(&only_there, "ignored/build/report.html"), "result\n");

    assert_eq!(site.job(APART, &format!("{report}; touch new")).ok()["notes"], json!([]));
    assert_eq!(site.job(APART, "SAY nothing").ok()["notes"], json!([]));

    let nested = site.job(APART, "RUN mkdir -p new/build; echo deep > new/build/a").ok();
    site.resume(&nested, "", "RUN touch more").ok();
    assert_eq!(site.set_aside(&nested, "ignored/new/build/a"), "deep\n");

    let editing = "claude --access edit --workspace worktree";
    let edited = site.job(editing, "WRITE new\nWRITE build/plan.md").ok().changed(&["new"]);
    assert_ne!(site.set_aside(&edited, "ignored/build/plan.md"), "");
}
