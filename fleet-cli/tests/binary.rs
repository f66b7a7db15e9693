//! The binary starts. Having this test also makes cargo build it for the end-to-end tests.

#[test]
fn it_reports_its_version() {
    let mut fleet = std::process::Command::new(env!("CARGO_BIN_EXE_fleet"));
    let output = fleet.env_clear().arg("--version").output().unwrap();
    assert_eq!(output.stdout, format!("fleet {}\n", env!("CARGO_PKG_VERSION")).as_bytes());
}
