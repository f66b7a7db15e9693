//! Private checkouts, through the library.

use fleet::{Access, Fleet, Job, Workspace};
use fleet_process::Platform;
use fleet_tests::Sandbox;

use crate::support::Puppet;

#[tokio::test]
async fn on_macos_their_path_has_no_space_and_the_store_stays_where_it_was() {
    let sandbox = Sandbox::default();
    let commit =
        "git init -q && git -c user.name=a -c user.email=a@example.com commit -qm a --allow-empty";
    sandbox.start(sandbox.command("sh").args(["-c", commit])).finish().ok();
    let state = sandbox.path("home/Library/Application Support/fleet");
    let mut host = sandbox.host();
    host.platform = Platform::MacOs;
    host.state_dir.clone_from(&state);
    let fleet = Fleet::builder().host(host).account("main", Puppet::default()).build().unwrap();

    let job = Job::new("hello").cwd(sandbox.project()).access(Access::Full);
    let job =
        job.workspace(Workspace::Worktree).base("HEAD").setup("echo $FLEET_CHECKOUT > number");
    let outcome = fleet.run(job).await.unwrap();
    assert!(outcome.error.is_none() && outcome.base.is_some(), "{outcome:?}");
    assert_eq!(sandbox.read("home/.local/state/fleet/checkouts/1/tree/number"), "1\n");
    assert!(state.join("store/fleet.db").exists());
}
