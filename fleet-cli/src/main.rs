//! The `fleet` command.

fn main() -> std::process::ExitCode {
    fleet_cli::main()
}
