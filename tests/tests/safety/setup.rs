//! The command that makes a checkout ready.

use fleet_process::confine;
use serde_json::{Value, json};

use crate::site::{APART, Checks, Site};

/// It counts its runs in a folder that stays.
const COUNT: &str = "mkdir -p node_modules; echo run >> node_modules/runs";

fn can_confine(site: &Site) -> bool {
    confine::probe(&site.confining_host()).is_ok()
}

/// How to run a job that may have a `setup` on this machine.
fn apart(site: &Site) -> &'static str {
    if can_confine(site) { APART } else { "one --access full --workspace worktree" }
}

fn job(site: &Site, setup: &str, prompt: &str) -> Value {
    let mut args = vec!["run", "--json", "--setup", setup, prompt, "--prefer"];
    args.extend(apart(site).split(' '));
    site.fleet(&args).json()
}

#[test]
fn it_runs_once_and_again_when_the_base_the_command_or_a_manifest_changes() {
    let site = Site::new();
    site.ignore("node_modules");
    let runs = |setup: &str, then: &str| {
        job(&site, setup, &format!("READ node_modules/runs\n{then}"))
            .ok()
            .get_str("text")
            .lines()
            .count()
    };
    assert_eq!([runs(COUNT, "WRITE new"), runs(COUNT, "WRITE package.json")], [1, 1]);
    assert_eq!([runs(COUNT, ""), runs(COUNT, "")], [2, 2]);
    site.sh("git commit -q --allow-empty -m newer");
    assert_eq!(runs(COUNT, ""), 3);
    let other = format!("{COUNT}; true");
    assert_eq!([runs(&other, "RUN rm -r node_modules"), runs(&other, "")], [4, 1]);
}

#[test]
fn what_it_makes_stays_and_is_never_committed() {
    let site = Site::new();
    let setup =
        format!("{COUNT}; mkdir gen; echo $FLEET_CHECKOUT > gen/port; echo patched > a.txt");
    for file in ["one", "gen/two"] {
        let outcome = job(
            &site,
            &setup,
            &format!("RUN echo $(cat node_modules/runs gen/* a.txt)\nWRITE {file}"),
        );
        let outcome = outcome.ok().changed(&[file]);
        assert_eq!((&outcome["text"], &outcome["notes"]), (&json!("run 1 patched"), &json!([])));
        assert_eq!(site.committed(&outcome), file);
    }
    let spoiler = job(&site, &setup, "WRITE gen/port").ok().notes("set up for it");
    assert_eq!(site.committed(&spoiler), "");
    assert_eq!(job(&site, &setup, "READ gen/port").ok()["text"], "1");
    assert_eq!(site.job(APART, "RUN echo $(ls; cat a.txt)").ok()["text"], "a.txt b.txt a");
}

#[test]
fn it_never_runs_a_jobs_own_script() {
    let site = Site::new();
    site.sh("echo 'echo base > made' > install && git add . && git commit -qm install");
    let first =
        job(&site, "sh install", "RUN echo 'echo job > made' > install; touch package.json");
    assert_eq!(site.resume(&first.ok(), "", "READ made").ok()["text"], "base");
}

#[test]
fn a_failure_spends_nothing_and_halts_the_batch_until_it_is_mended() {
    let site = Site::new();
    site.configure("[defaults]\nsetup = 'touch litter; echo no such package; exit 3'");
    let jobs = Vec::from_iter((0..5).map(|n| json!({"prompt": format!("RUN ls; touch f{n}")})));
    let flags = format!("--prefer {} -j 1", apart(&site));
    let halted = site.batch(&flags, &jobs).says("its setup failed").says("no such package");
    assert_eq!(halted.lines().len(), 1);
    site.job(apart(&site), "SAY hello").fails("invalid", "no such package");
    assert!(site.agent_runs().is_empty());

    for outcome in site.batch(&format!("{flags} --setup true"), &jobs).ok().lines() {
        assert_eq!(outcome["text"], "a.txt\nb.txt");
    }
    site.job("one", "SAY a job with no checkout has no setup").ok();
}

#[test]
fn it_writes_only_in_the_checkout_and_has_only_the_credentials_named_for_it() {
    let mut site = Site::new();
    if !can_confine(&site) {
        return eprintln!("not tried: this machine cannot confine commands");
    }
    site.set("NPM_TOKEN", "made-up-npm-token-1");
    site.set("OTHER_TOKEN", "made-up-other-token-2");
    site.write("home/.npmrc", "npmrc\n");
    site.write("home/.pypirc", "pypirc\n");
    site.write("home/.ssh/deploy", "deploy\n");
    site.write("home/.ssh/personal", "personal\n");
    site.configure("[setup]\nenv = ['NPM_TOKEN']\nfiles = ['~/.npmrc', '~/.ssh/deploy']");
    let setup = "touch ~/escaped; echo ${NPM_TOKEN:+npm} ${OTHER_TOKEN:+other} \
                 $(cat ~/.npmrc ~/.pypirc ~/.ssh/deploy ~/.ssh/personal) > seen";
    assert_eq!(job(&site, setup, "READ seen").ok()["text"], "npm npmrc deploy");
    assert!(!site.path("home/escaped").exists());
    job(&site, "echo $NPM_TOKEN; false", "SAY hello").fails("invalid", "[redacted]");
}

#[test]
fn with_no_confinement_it_needs_full_access() {
    let mut site = Site::new();
    site.set("FLEET_CONFINE", "off");
    site.configure("[defaults]\nsetup = 'touch ~/ran'");
    site.job(APART, "SAY hello").fails("invalid", "needs `full` access");
    assert!(!site.path("home/ran").exists());
    site.job("one --access full --workspace worktree", "SAY hello").ok();
    assert!(site.path("home/ran").exists());
}

#[test]
fn it_has_the_network() {
    let site = Site::new();
    let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let port = server.local_addr().unwrap().port();
    job(&site, &format!("bash -c 'echo hello > /dev/tcp/127.0.0.1/{port}'"), "SAY hello").ok();
    assert_eq!(std::io::read_to_string(server.accept().unwrap().0).unwrap(), "hello\n");
}

#[test]
fn only_the_person_names_it_and_what_it_runs_on() {
    let site = Site::new();
    let flags = format!("--prefer {APART}");
    let named = [json!({"prompt": "SAY hello", "setup": "true"})];
    site.batch(&flags, &named).exits(2).says("cannot name a `setup`");
    let based = [json!({"prompt": "SAY hello", "base": "main"})];
    site.batch(&format!("{flags} --setup true"), &based).exits(2).says("cannot choose the `base`");
    site.refuses("--prefer one --setup true", "`setup` needs a worktree");
    site.write("project/.fleet.toml", "[defaults]\nsetup = 'true'");
    site.refuses(&flags, "setup");
}

#[test]
fn it_never_runs_a_package_that_a_job_has_altered() {
    let site = Site::new();
    let setup = "mkdir -p node_modules; [ -e node_modules/tool ] || echo 'echo base' > node_modules/tool; sh node_modules/tool > made";
    job(&site, setup, "RUN echo 'echo job' > node_modules/tool; touch package.json").ok();
    assert_eq!(job(&site, setup, "READ made").ok()["text"], "base");
}

#[test]
fn it_finds_nothing_that_a_job_left_in_a_build_folder_which_still_stays_warm() {
    let site = Site::new();
    site.ignore("target node_modules");
    let setup = "mkdir -p node_modules; ls */planted */.cache/planted > seen; true";
    let plant = "RUN mkdir target node_modules/.cache; touch package.json; \
                 touch -d 2001-01-01 target/planted node_modules/.cache/planted";
    job(&site, setup, plant).ok();
    let later = job(
        &site,
        setup,
        "RUN echo seen: $(cat seen) kept: $(ls */planted */.cache/planted 2> /dev/null)",
    );
    assert_eq!(later.ok()["text"], "seen: kept: target/planted");
}

#[test]
fn jobs_get_what_it_downloads_and_it_gets_nothing_from_their_caches() {
    try_to_reach_its_cache(&Site::new());
    // Without namespaces an installer can make hard links from its cache into the checkout.
    let mut site = Site::new();
    site.set("FLEET_CONFINE", "landlock");
    try_to_reach_its_cache(&site);
}

fn try_to_reach_its_cache(site: &Site) {
    if !can_confine(site) {
        return eprintln!("not tried: this machine cannot confine commands");
    }
    site.ignore("node_modules");
    site.write("home/outside/own", "mine");
    let setup = "p=$npm_config_cache/pkg; mkdir -p $p node_modules; [ -e $p/tool ] || echo base > $p/tool; \
                 ln -f $p/tool node_modules/tool; cat $p/* > seen";
    let checked = |check: &str, prompt: &str| {
        let args = ["run", "--json", "--setup", setup, "--check", check, prompt, "--prefer"];
        let outcome = site.fleet(&[&args[..], &Vec::from_iter(APART.split(' '))].concat()).json();
        outcome.ok()["check"]["output"].clone()
    };
    let plant = "p=$npm_config_cache/pkg; cat $p/tool; echo job >> node_modules/tool; \
                 rm -r $p; ln -s ~/outside $p";
    assert!(
        checked(&format!("[ -e new ] || exit 0; {plant}"), "WRITE new")
            .to_string()
            .contains("base")
    );
    site.sh("git commit -q --allow-empty -m newer");
    assert_eq!(checked("echo $(cat seen $npm_config_cache/pkg/*)", "WRITE new"), "base base");
    assert!(!site.path("home/outside/tool").exists());
}
