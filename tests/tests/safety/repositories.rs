//! Checkouts of repositories with submodules or filters, or that lack some files or objects.

use serde_json::json;

use crate::site::{APART, Checks, Site};

/// A site whose project is a clone, made with `flags`, of a repository with two commits.
fn cloned(flags: &str) -> Site {
    let site = Site::new();
    site.sh(
        "mkdir in out && echo old > in/f && echo out > out/f && git add . && git commit -qm dirs \
             && echo new > in/f && git commit -qam new && git config uploadpack.allowFilter true \
             && mkdir ../upstream && mv .git ../upstream && rm -r ./*",
    );
    site.sh(&format!("git clone -q {flags} \"file://$PWD/../upstream\" ."));
    site
}

#[test]
fn submodules_are_there_and_work_in_them_is_set_aside() {
    let site = Site::new();
    site.sh("git config --global protocol.file.allow always && git clone -q . ../inner && git clone -q . ../lib \
             && git -C ../lib submodule -q add \"$PWD/../inner\" deep && git -C ../lib commit -qm deep \
             && git submodule -q add \"$PWD/../lib\" lib && git submodule -q update --init --recursive \
             && git commit -qm lib");
    let look =
        "RUN cat lib/a.txt lib/deep/b.txt; git status -s; git -C lib log -1 --format=%s; ls lib";
    let pristine = "a\nb\ndeep\na.txt\nb.txt\ndeep";
    let first = site.job(APART, look).ok();
    assert_eq!((&first["text"], &first["notes"]), (&json!(pristine), &json!([])));

    let outcome = site.job(APART, "WRITE new\nWRITE lib/a.txt\nWRITE lib/deep/more").ok();
    let outcome =
        outcome.changed(&["lib/a.txt", "lib/deep/more", "new"]).notes("a repository within it");
    assert_eq!(site.committed(&outcome), "new");
    assert_eq!(site.set_aside(&outcome, "uncommitted/lib/deep/more"), "hello\n");
    assert_eq!(site.job(APART, look).ok()["text"], pristine);
    assert_eq!(site.job(&format!("{APART} --base HEAD~"), "RUN ls").ok()["text"], "a.txt\nb.txt");

    site.sh("git submodule -q deinit -f lib");
    assert_eq!(site.job(APART, "RUN ls lib; echo .").ok().notes("lib is empty")["text"], ".");
}

#[test]
fn the_persons_filters_run_both_ways() {
    let site = Site::new();
    site.sh("for way in clean smudge; do git config filter.crypt.$way 'tr a-z n-za-m'; done \
             && echo '*.key filter=crypt' > .gitattributes && echo clear > old.key \
             && git add . && git commit -qm crypt");
    let outcome =
        site.job(APART, "READ old.key\nWRITE my.key\nRUN git config filter.crypt.clean cat").ok();
    assert_eq!((&outcome["text"], &outcome["notes"]), (&json!("clear"), &json!([])));
    assert_eq!(site.sh(&format!("git show {}:my.key", outcome.get_str("branch"))), "uryyb");
}

#[test]
#[ignore = "needs git-lfs"]
fn lfs_files_are_whole_in_the_checkout_and_pointers_on_the_branch() {
    let site = Site::new();
    site.sh("git lfs install && git lfs track '*.bin' && echo large > old.bin && git add . && git commit -qm lfs");
    let work =
        "READ old.bin\nRUN echo 1 > own.bin; git add own.bin; git commit -qm own; echo 2 > new.bin";
    let outcome = site.job(&format!("{APART} --grant commit"), work).ok();
    assert_eq!((&outcome["text"], &outcome["notes"]), (&json!("large"), &json!([])));
    let branch = outcome.get_str("branch");
    assert!(site.sh(&format!("git show {branch}:new.bin")).contains("oid sha256:"));
    assert_eq!(site.sh(&format!("git merge -q {branch} && cat own.bin new.bin")), "1\n2");
}

#[test]
#[ignore = "needs git-lfs"]
fn lfs_asks_no_server_that_a_job_names() {
    let site = Site::new();
    site.sh("git lfs install && git lfs track '*.bin' && echo large > old.bin && git add . && git commit -qm lfs");
    let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    server.set_nonblocking(true).unwrap();
    let (address, oid) = (server.local_addr().unwrap(), "0".repeat(64));
    let work = format!(
        "RUN git config -f .lfsconfig lfs.url http://{address}; echo mine > new.bin\n\
         RUN printf 'version https://git-lfs.github.com/spec/v1\\noid sha256:{oid}\\nsize 1\\n' > far.bin"
    );
    let first = site.job(APART, &work).ok();
    assert_eq!(site.job(APART, "RUN ls *.bin").ok()["text"], "old.bin");
    assert_eq!(site.resume(&first, "", "RUN cat old.bin new.bin").ok()["text"], "large\nmine");
    assert!(server.accept().is_err());
}

#[test]
fn a_sparse_checkout_stays_sparse_and_loses_nothing_outside() {
    let site = cloned("");
    site.sh("git sparse-checkout set --sparse-index in");
    let outcome = site.job(APART, "RUN ls; git status -s\nWRITE in/g").ok();
    assert_eq!(outcome["text"], "a.txt\nb.txt\nin");
    assert_eq!(site.committed(&outcome), "in/g");
    let outside = site.job(APART, "RUN mkdir out; echo x > out/f; touch out/g").ok();
    assert_eq!(site.committed(&outside), "out/f\nout/g");
    assert_eq!(site.job(APART, "RUN ls").ok()["text"], "a.txt\nb.txt\nin");
}

#[test]
fn a_partial_clone_fetches_what_it_lacks_and_a_shallow_one_works() {
    let site = cloned("--filter=blob:none");
    let outcome = site.job(&format!("{APART} --base HEAD~"), "READ in/f\nWRITE new").ok();
    assert_eq!(outcome.changed(&["new"])["text"], "old");

    let site = cloned("--depth 1");
    let work = "RUN git log --format=%s; touch own; git add own; git commit -qm own";
    let outcome = site.job(&format!("{APART} --grant commit"), work).ok();
    assert_eq!((site.committed(&outcome).as_str(), outcome.get_str("text")), ("own", "new"));
}

#[test]
fn other_formats_of_repository_work() {
    let site = Site::bare();
    // Older versions of git have no reftable.
    site.sh("{ git init -q --object-format=sha256 --ref-format=reftable || git init -q --object-format=sha256; } \
             && touch a && git add a && git commit -qm first");
    let work = "RUN touch own; git add own; git commit -qm own; touch rest";
    assert_eq!(
        site.committed(&site.job(&format!("{APART} --grant commit"), work).ok()),
        "own\nrest"
    );
}
