//! `fleet usage`.

use std::{collections::HashMap, time::Duration};

use anyhow::Result;
use fleet::{Fleet, Usage, UsageGroup, UsageRow, Yield, internal::time::parse_duration};
use jiff::Timestamp;

use crate::{
    exit::Exit,
    output::{self, Stdout, dollars, one_line, tokens},
};

/// Add up tokens and cost, failed attempts included
///
/// BILLED is money. LIST PRICE is what work that a plan covered would have cost. FROM CACHE is the
/// share of all input that was read from the cache. OK PER 1% is the jobs that passed for each 1% of a
/// window, as far as its readings tell.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  fleet usage\n  fleet usage --by day,model --since 7d\n  fleet usage --by model,effort"
)]
pub(crate) struct Args {
    /// What to group by; put commas between several
    #[arg(long, value_name = "GROUPS", value_delimiter = ',', default_value = "account")]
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
    Effort,
    Batch,
    Day,
}

impl Group {
    fn parts(self) -> (&'static str, UsageGroup) {
        match self {
            Self::Account => ("account", UsageGroup::Account),
            Self::Model => ("model", UsageGroup::Model),
            Self::Effort => ("effort", UsageGroup::Effort),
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
        let mut yields: HashMap<_, Vec<Yield>> = HashMap::new();
        for found in fleet.yields(&groups, since).await? {
            yields.entry(found.group.clone()).or_default().push(found);
        }
        let windows =
            Vec::from_iter(rows.iter().map(|row| yields.remove(&row.group).unwrap_or_default()));
        if self.json {
            let labelled = |(row, windows): (&UsageRow, &Vec<Yield>)| {
                let mut json = serde_json::to_value(row)?;
                json["cached_share"] = row.usage.and_then(Usage::cached_share).into();
                json["windows"] = serde_json::to_value(windows)?;
                names
                    .iter()
                    .zip(&row.group)
                    .for_each(|(name, value)| json[name] = value.clone().into());
                Ok(json)
            };
            return Stdout::default()
                .json(&rows.iter().zip(&windows).map(labelled).collect::<Result<Vec<_>>>()?)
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
        let totals = [
            "TRIES",
            "FAILED",
            "INPUT",
            "OUTPUT",
            "CACHED",
            "FROM CACHE",
            "BILLED",
            "LIST PRICE",
            "OK PER 1%",
        ];
        let names_account = groups.contains(&UsageGroup::Account);
        let mut rates = windows.iter().map(|windows| per_percent(windows, names_account));
        let mut sum = if rows.len() > 1 { fleet.usage(&[], since).await? } else { Vec::new() };
        for row in &mut sum {
            row.group = vec![Some(String::new()); groups.len()];
            row.group[0] = Some("total".into());
        }
        output::table(
            &names.iter().map(String::as_str).chain(totals).collect::<Vec<_>>(),
            rows.iter().chain(&sum).map(|row| cells(row, rates.next().flatten())),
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

/// As in `3.2 (5h), 21.0 (7d)`, with each window's account unless the row names that.
fn per_percent(windows: &[Yield], names_account: bool) -> Option<String> {
    let figure = |window: &Yield| {
        let (rate, Yield { account, label, .. }) = (window.passed_per_percent?, window);
        Some(if names_account {
            format!("{rate:.1} ({label})")
        } else {
            format!("{rate:.1} ({account} {label})")
        })
    };
    windows.iter().filter_map(figure).reduce(|first, second| format!("{first}, {second}"))
}

fn cells(row: &UsageRow, per_percent: Option<String>) -> Vec<String> {
    let count = |part: fn(Usage) -> u64| row.usage.map(part).map(tokens);
    let totals = [
        Some(row.attempts.to_string()),
        Some(row.failed.to_string()),
        count(|usage| usage.input),
        count(|usage| usage.output),
        count(|usage| usage.cache_read + usage.cache_write),
        // Rounded down, so that only all of it is 100%.
        row.usage
            .and_then(Usage::cached_share)
            .map(|share| format!("{}%", (100.0 * share).floor())),
        row.billed_usd.map(dollars),
        row.covered_usd.map(dollars),
        per_percent,
    ];
    row.group.iter().chain(&totals).map(|cell| one_line(cell.as_deref().unwrap_or("-"))).collect()
}
