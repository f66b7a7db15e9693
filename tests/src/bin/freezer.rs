//! Runs its argument in a shell, sends it a line, freezes it once it has answered, and waits to be killed.

use fleet_core::adapter::Launch;
use fleet_process::{Host, Process, suspension};

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let mut launch = Launch {
        program: "/bin/sh".into(),
        args: Vec::new(),
        env: std::env::vars_os().collect(),
        cwd: std::env::current_dir().unwrap(),
    };
    launch.arg("-c").args(std::env::args().skip(1));
    let mut process = Process::spawn(&Host::default(), &launch).await.unwrap();
    process.send("\n");
    process.next().await;
    let _frozen = suspension::freeze();
    eprintln!("frozen");
    std::future::pending::<()>().await;
}
