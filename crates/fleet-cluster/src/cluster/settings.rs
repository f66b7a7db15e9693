//! Temporal's own settings, from its variables and `temporal.toml`.

use anyhow::Result;
use fleet_cli::exit::usage;
use temporalio_client::{ClientOptions, ConnectionOptions};
use temporalio_common::envconfig::{DataSource, load_client_config_profile};

pub(super) fn load() -> Result<(ConnectionOptions, ClientOptions)> {
    let (connection, options) =
        ClientOptions::load_from_config(Default::default()).map_err(|error| {
            let cause = unreadable_file().unwrap_or_else(|| error.to_string());
            usage(format!("cannot read Temporal's settings: {cause}"))
        })?;
    // The client goes by the scheme alone, and would send the API key in clear text.
    if connection.tls_options.is_some() && connection.target.scheme() != "https" {
        return Err(usage(format!(
            "TLS options or an API key are set, but {} is not encrypted. \
             Set TEMPORAL_ADDRESS to an https:// address, or TEMPORAL_TLS=false for clear text",
            connection.target.origin().ascii_serialization()
        )));
    }
    Ok((connection, options))
}

/// Which certificate or key cannot be read, since the client's error does not say.
fn unreadable_file() -> Option<String> {
    let tls = load_client_config_profile(Default::default(), None).ok()?.tls?;
    [tls.client_cert, tls.client_key, tls.server_ca_cert].into_iter().find_map(|source| {
        let DataSource::Path(path) = source? else { return None };
        std::fs::read(&path).err().map(|error| format!("{path}: {error}"))
    })
}
