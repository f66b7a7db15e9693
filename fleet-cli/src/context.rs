//! The flags that every command takes, and the fleet that follows from them.

use std::{
    io::{BufRead, BufReader},
    net::{Ipv4Addr, SocketAddr},
    process::Stdio,
};

use anyhow::{Context as _, Result};
use fleet::Fleet;
use tracing_subscriber::{
    filter::{LevelFilter, Targets},
    prelude::*,
};

use crate::{
    advice,
    exit::usage,
    output::{self, Stdout},
    platform,
};

/// The flags that every command takes.
#[derive(clap::Args)]
#[command(next_help_heading = "Global options")]
pub struct Context {
    /// Use made-up accounts, and spend nothing. The state is thrown away, or kept in $FLEET_SIMULATION_DIR
    #[arg(long, global = true)]
    pub simulate: bool,
    /// Explain decisions on stderr; twice for more
    #[arg(short, long, global = true, action = clap::ArgAction::Count)]
    verbose: u8,
    /// Print no progress or notes, only results, warnings and errors
    #[arg(short, long, global = true)]
    quiet: bool,
    /// Serve Prometheus metrics; a bare port means loopback
    #[arg(long, global = true, value_name = "[IP:]PORT", value_parser = parse_address)]
    metrics_addr: Option<SocketAddr>,
    /// Set in the process that `--detach` starts
    #[arg(long, hide = true)]
    detached: bool,
}

fn parse_address(text: &str) -> Result<SocketAddr, &'static str> {
    let port = text.trim_start_matches("localhost").trim_start_matches(':').parse::<u16>();
    let on_loopback = port.map(|port| (Ipv4Addr::LOCALHOST, port).into());
    on_loopback
        .or_else(|_| text.parse())
        .map_err(|_| "write a port such as 9464, or an address such as 0.0.0.0:9464")
}

/// Where a simulation is kept from one command to the next, if it is.
fn simulation_folder() -> Option<std::ffi::OsString> {
    std::env::var_os("FLEET_SIMULATION_DIR").filter(|folder| !folder.is_empty())
}

impl Context {
    /// Sets up logs, metrics and the level of chatter.
    pub fn observe(&self) -> Result<()> {
        output::set_quiet(self.quiet);
        if self.is_verbose() {
            // Only fleet's own: an HTTP library's logs could hold a header.
            let level = if self.verbose > 1 { LevelFilter::TRACE } else { LevelFilter::INFO };
            let lines =
                tracing_subscriber::fmt::layer().with_target(false).with_writer(output::log_writer);
            tracing_subscriber::registry()
                .with(lines)
                .with(Targets::new().with_target("fleet", level))
                .init();
        }
        if let Some(address) = self.metrics_addr {
            let exporter =
                metrics_exporter_prometheus::PrometheusBuilder::new().with_http_listener(address);
            exporter.install().map_err(|error| {
                usage(format!("cannot serve metrics on {address}: {error}; choose another port"))
            })?;
            if self.is_verbose() {
                output::note(format!("serving metrics on http://{address}/metrics"));
            }
        }
        Ok(())
    }

    /// Whether it has been asked to serve metrics.
    pub fn serves_metrics(&self) -> bool {
        self.metrics_addr.is_some()
    }

    /// Whether this is a simulation whose state ends with the process.
    pub(crate) fn forgets(&self) -> bool {
        self.simulate && simulation_folder().is_none()
    }

    /// Whether this is the copy that another fleet process has started in the background.
    pub(crate) fn is_detached(&self) -> bool {
        self.detached
    }

    pub(crate) fn is_verbose(&self) -> bool {
        self.verbose > 0
    }

    /// The user's fleet, not yet opened.
    pub(crate) fn builder(&self) -> Result<fleet::Builder> {
        self.observe()?;
        let mut builder = Fleet::builder().advice(advice::for_command_line).config()?;
        if self.simulate {
            builder = match simulation_folder() {
                Some(folder) => {
                    output::note("simulating: the accounts are made up, and nothing is spent");
                    builder.simulate_in(folder)?
                }
                None => {
                    output::warn(
                        "simulating: the accounts are made up, and nothing is spent or kept",
                    );
                    builder.simulate()?
                }
            };
        }
        Ok(builder)
    }

    /// Runs `work` with the user's fleet, and closes that afterwards.
    pub async fn with_fleet<T>(&self, work: impl AsyncFnOnce(&Fleet) -> Result<T>) -> Result<T> {
        with_fleet(self.builder()?, work).await
    }

    /// As [`with_fleet`](Self::with_fleet), for an agent and not a person.
    pub(crate) async fn with_agents_fleet<T>(
        &self,
        work: impl AsyncFnOnce(&Fleet) -> Result<T>,
    ) -> Result<T> {
        // A server's detached copy has the same flags, and cannot have its port too.
        let metrics_addr = if self.detached { None } else { self.metrics_addr };
        let builder = Self { metrics_addr, ..*self }.builder()?;
        with_fleet(builder.advice(advice::for_agent), work).await
    }

    /// For `--detach`: has a copy of this process do the work, and exits once that has started it.
    /// It returns only in that copy.
    pub(crate) fn detach(&self) -> Result<()> {
        if self.detached {
            return Ok(());
        }
        if self.forgets() {
            return Err(usage(
                "a simulation keeps no state, so it cannot be detached; set FLEET_SIMULATION_DIR to keep it",
            ));
        }
        let mut command = std::process::Command::new(std::env::current_exe()?);
        command.arg("--detached").args(std::env::args_os().skip(1)).stdout(Stdio::piped());
        let mut copy =
            platform::spawn_detached(command).context("cannot start fleet in the background")?;
        let mut id = String::new();
        BufReader::new(copy.stdout.take().expect("it was piped")).read_line(&mut id)?;
        if id.is_empty() {
            // It has said why, on the stderr that we share.
            std::process::exit(copy.wait()?.code().unwrap_or(1));
        }
        Stdout::default().line(id.trim_end())?;
        std::process::exit(0)
    }

    /// In a detached process: hands over the id of the work, and lets go of the caller's pipes.
    pub(crate) fn announce(&self, id: &str) -> Result<()> {
        if self.detached {
            // No sooner, so that Ctrl-C still reaches a process that is reading its prompt.
            platform::leave_terminal();
            Stdout::default().line(id)?;
            platform::close_standard_streams()?;
        }
        Ok(())
    }
}

async fn with_fleet<T>(
    builder: fleet::Builder,
    work: impl AsyncFnOnce(&Fleet) -> Result<T>,
) -> Result<T> {
    let fleet = builder.build()?;
    let _suspender = platform::suspend_on_request(&fleet)?;
    let result = work(&fleet).await;
    fleet.close().await;
    result
}
