//! `fleet models`.

use anyhow::Result;
use fleet::{AccountModels, Fleet, Model};

use super::quota::Survey;
use crate::{
    exit::Exit,
    output::{self, Stdout, one_line},
};

/// List each account's models
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  fleet models\n  fleet models cursor --refresh")]
pub(crate) struct Args {
    #[command(flatten)]
    survey: Survey,
}

impl Args {
    pub(crate) async fn run(self, fleet: &Fleet) -> Result<Exit> {
        let accounts = fleet.models(&self.survey.names(), self.survey.freshness()).await?;
        if self.survey.json {
            return Stdout::default().json(&accounts).map(|()| Exit::Ok);
        }
        for AccountModels { account, catalog, .. } in &accounts {
            match &catalog.fallback {
                Some(why) => {
                    output::warn(format!("{account}'s real list could not be read: {why}"))
                }
                None if catalog.models.is_empty() => {
                    output::note(format!("{account} lists no models, and is passed any name"))
                }
                None => {}
            }
        }
        let rows = accounts
            .iter()
            .flat_map(|a| a.catalog.models.iter().map(|model| row(&a.account, model)));
        output::table(&["ACCOUNT", "MODEL", "POOL", "SPEED", "NAME"], rows).map(|()| Exit::Ok)
    }
}

fn row(account: &str, model: &Model) -> Vec<String> {
    let name = format!(
        "{}{}",
        model.label.as_deref().unwrap_or_default(),
        if model.default { " (default)" } else { "" }
    );
    [account, &model.id, model.pool.as_deref().unwrap_or("-"), model.speed.as_str(), &name]
        .map(one_line)
        .to_vec()
}
