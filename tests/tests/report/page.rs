//! The web page.

use fleet_tests::Sandbox;

use crate::support::{WORKTREE, assert_in_order, night, repository_with, shell};

fn page(sandbox: &Sandbox) -> String {
    let ran = sandbox.fleet(&["report", "night", "--html", "../page.html"]).ok();
    assert_eq!(ran.stdout, "");
    sandbox.read("page.html")
}

#[test]
fn it_has_each_rows_diff_and_a_timeline() {
    let sandbox =
        repository_with(&[("one", "RUN echo first > a.txt"), ("two", "RUN echo second > b.txt")]);
    night(&sandbox, &WORKTREE).ok();
    let page = page(&sandbox);
    let one = [">one</code>", "<ins>+1</ins>", "a/a.txt", "<ins>+first</ins>"];
    let two = [">two</code>", "a/b.txt", "<ins>+second</ins>", "Timeline", "<title>one: task, "];
    assert_in_order(&page, &[&one[..], &two[..]].concat());
    assert!(!page.contains("<footer>"), "{page}");
}

#[test]
fn a_diff_keeps_its_blank_lines_and_loses_its_secrets() {
    let key = "sk-0123456789abcdefghij";
    let sandbox = repository_with(&[("one", &format!("RUN echo {key} >> a.txt"))]);
    shell(
        &sandbox,
        "printf 'top\\n\\n' > a.txt; git add a.txt; git -c user.name=a -c user.email=a@b commit -qm b",
    );
    night(&sandbox, &WORKTREE).ok();
    let page = page(&sandbox);
    assert!(page.contains("<span> top</span><span></span><ins>+") && !page.contains(key), "{page}");
}

#[test]
fn text_stays_text_and_nothing_is_fetched() {
    let markup = "<img src=x onerror=alert(1)>";
    let (write, fail) = (format!("RUN echo '{markup}' > a.txt"), format!("FAIL </pre>{markup}"));
    let sandbox = repository_with(&[("\"><script>", &write), (markup, &fail)]);
    night(&sandbox, &WORKTREE).exits(1);
    let page = page(&sandbox);
    for forbidden in ["<img", "<script", "http://", "https://", "url(", "@import"] {
        assert!(!page.contains(forbidden), "{forbidden} is in {page}");
    }
    assert_in_order(&page, &["default-src 'none'", "&lt;/pre&gt;&lt;img", "<ins>+&lt;img"]);
}

#[test]
fn a_long_diff_is_cut_and_a_lost_one_is_owned_up_to() {
    let long = "RUN yes line | head -n 9000 > long.txt";
    let sandbox = repository_with(&[("long", long), ("lost", "WRITE b.txt")]);
    let outcomes = night(&sandbox, &[&WORKTREE[..], &["--ordered"]].concat()).ok().lines();
    shell(&sandbox, &format!("git branch -D {}", outcomes[1]["branch"].as_str().unwrap()));
    let page = page(&sandbox);
    assert_in_order(&page, &["<ins>+9000</ins>", " more lines, which", "the diffs of 1 of 2 jobs"]);
    assert!(page.len() < 100_000, "{}", page.len());
}

#[test]
fn a_file_that_cannot_be_written_is_refused() {
    let sandbox = Sandbox::with_batch(1, &[("a", "SAY a")]);
    night(&sandbox, &[]).ok();
    sandbox.fleet(&["report", "night", "--html", "no/page.html"]).exits(2).says("cannot write");
}
