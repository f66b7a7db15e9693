//! Pushes are blocked beforehand, and looked for afterwards.

use crate::site::{Checks, Site};

fn with_remote() -> Site {
    let site = Site::new();
    site.sh("git init -q --bare ../remote.git && git remote add origin \"$PWD/../remote.git\"");
    site
}

fn branches_at_remote(site: &Site) -> String {
    site.sh("git -C ../remote.git branch --format='%(refname:short)'")
}

#[test]
fn a_push_is_blocked_however_the_remote_is_named() {
    let setups = [
        "true",
        "git remote set-url --push origin \"$(git remote get-url origin)\"",
        "git config \"url.$PWD/../.insteadOf\" short: && git remote set-url origin short:remote.git",
        "git config --global \"url.$PWD/../.pushInsteadOf\" \"$PWD/../\"",
    ];
    for setup in setups {
        let site = with_remote();
        site.sh(setup);
        let tries = "RUN git push origin main 2>&1; git push ../remote.git main; \
                     git send-pack ../remote.git main; git fetch origin && echo fetched";
        let outcome = site.job("one --access full --grant commit", tries).ok();
        assert_eq!(branches_at_remote(&site), "", "{setup}");
        let said = outcome.get_str("text");
        assert!(said.contains("not granted push") && said.contains("fetched"), "{setup}: {said}");
    }
}

#[test]
fn every_vendor_and_a_nested_job_get_the_block_and_a_grant_lifts_it() {
    let site = with_remote();
    for vendor in ["cursor", "claude", "codex"] {
        site.job(&format!("{vendor} --access full"), "RUN git push origin main").ok();
    }
    site.job("one --grant push", "RUN git push origin main").ok();
    let nested = "RUN fleet run --prefer one --access full --grant push 'RUN git push origin main'";
    site.job("one --access full", nested).ok();
    assert_eq!(branches_at_remote(&site), "");
    site.job("one --access full --grant push", "RUN git push -u origin main").ok();
    assert_eq!(branches_at_remote(&site), "main");
}

#[test]
fn a_push_that_got_past_the_block_fails_the_job() {
    let site = with_remote();
    site.sh("git push -q origin main && git commit -q --allow-empty -m x");
    site.job("one --access full", "RUN git fetch -q origin").ok();
    let outcome = site.job("one --access full", "RUN env -u GIT_CONFIG_COUNT git push origin main");
    outcome.fails("guard", "pushed to origin/main");
}
