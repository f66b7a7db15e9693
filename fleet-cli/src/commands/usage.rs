//! `fleet usage`.

use std::time::Duration;

use anyhow::Result;
use fleet::{Fleet, Usage, UsageGroup, UsageRow, internal::time::parse_duration};
use jiff::Timestamp;

use crate::{
    exit::Exit,
    output::{self, Stdout, dollars, one_line, tokens},
};

/// Add up tokens and cost, failed attempts included
///
/// BILLED is money. LIST PRICE is what work that a plan covered would have cost.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  fleet usage\n  fleet usage --by day,model --since 7d")]
pub(crate) struct Args {
    /// What to group by
    #[arg(long, value_delimiter = ',', default_value = "account")]
    by: Vec<Group>,
    /// Only attempts this recent, like 24h or 7d
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    since: Option<Duration>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Group {
    Account,
    Model,
    Batch,
    Day,
}

impl Group {
    fn parts(self) -> (&'static str, UsageGroup) {
        match self {
            Self::Account => ("account", UsageGroup::Account),
            Self::Model => ("model", UsageGroup::Model),
            Self::Batch => ("batch", UsageGroup::Batch),
            Self::Day => ("day", UsageGroup::Day),
        }
    }
}

impl Args {
    pub(crate) async fn run(self, fleet: &Fleet) -> Result<Exit> {
        let (names, groups): (Vec<_>, Vec<_>) = self.by.iter().map(|group| group.parts()).unzip();
        let since = self.since.and_then(|age| Timestamp::now().checked_sub(age).ok());
        let mut rows = fleet.usage(&groups, since).await?;
        if self.json {
            let labelled = |row: &UsageRow| {
                let mut json = serde_json::to_value(row)?;
                names
                    .iter()
                    .zip(&row.group)
                    .for_each(|(name, value)| json[name] = value.clone().into());
                Ok(json)
            };
            return Stdout::default()
                .json(&rows.iter().map(labelled).collect::<Result<Vec<_>>>()?)
                .map(|()| Exit::Ok);
        }
        if let Some(place) = groups.iter().position(|group| *group == UsageGroup::Batch) {
            for row in &mut rows {
                // Several runs can have one name.
                if let (Some(name), Some(id)) = (&row.batch_name, &mut row.group[place]) {
                    *id = format!("{name} ({id})");
                }
            }
        }
        let names: Vec<String> = names.iter().map(|name| name.to_uppercase()).collect();
        let totals = ["TRIES", "FAILED", "INPUT", "OUTPUT", "CACHED", "BILLED", "LIST PRICE"];
        let mut sum = if rows.len() > 1 { fleet.usage(&[], since).await? } else { Vec::new() };
        for row in &mut sum {
            row.group = vec![Some(String::new()); groups.len()];
            row.group[0] = Some("total".into());
        }
        output::table(
            &names.iter().map(String::as_str).chain(totals).collect::<Vec<_>>(),
            rows.iter().chain(&sum).map(cells),
        )?;
        match rows.iter().map(|row| row.unpriced).sum::<u64>() {
            0 => {}
            unpriced => output::note(format!(
                "the cost of {} is unknown; [prices] in the config gives estimates",
                fleet::internal::text::count(unpriced as usize, "attempt")
            )),
        }
        Ok(Exit::Ok)
    }
}

fn cells(row: &UsageRow) -> Vec<String> {
    let count = |part: fn(Usage) -> u64| row.usage.map(part).map(tokens);
    let totals = [
        Some(row.attempts.to_string()),
        Some(row.failed.to_string()),
        count(|usage| usage.input),
        count(|usage| usage.output),
        count(|usage| usage.cache_read + usage.cache_write),
        row.billed_usd.map(dollars),
        row.covered_usd.map(dollars),
    ];
    row.group.iter().chain(&totals).map(|cell| one_line(cell.as_deref().unwrap_or("-"))).collect()
}
