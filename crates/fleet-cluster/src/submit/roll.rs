//! Which jobs a batch has, as its latest submitter read them, for those who do not have its file.

use std::collections::BTreeSet;

use anyhow::Result;
use fleet_cli::exit::usage;
use serde::{Deserialize, Serialize};

use crate::cluster::{Cluster, Kind};

/// Few enough for one memo.
const PAGE: usize = 10_000;

/// A job's id, and its line in the file.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Entry(pub(crate) String, pub(crate) Option<usize>);

#[derive(Serialize, Deserialize)]
struct Page {
    entries: Vec<Entry>,
    is_last: bool,
}

fn page_id(cluster: &Cluster, batch: &str, number: usize) -> String {
    cluster.id(Kind::Roll, &format!("{batch}/{number}"))
}

pub(crate) async fn post(cluster: &Cluster, batch: &str, entries: &[Entry]) -> Result<()> {
    // From the end, so that no reader is sent to a page that is not there yet.
    for (number, page) in entries.chunks(PAGE).enumerate().rev() {
        let page = Page { entries: page.to_vec(), is_last: (number + 1) * PAGE >= entries.len() };
        cluster.replace(&page_id(cluster, batch, number), &page).await?;
    }
    Ok(())
}

/// Notes that the server has been sent all of `entries`. The note outlasts the jobs themselves.
pub(crate) async fn post_as_sent(cluster: &Cluster, batch: &str, entries: &[Entry]) -> Result<()> {
    let mut jobs = sent(cluster, batch).await?;
    jobs.extend(entries.iter().map(|Entry(job, _)| job.clone()));
    let all = Vec::from_iter(jobs.into_iter().map(|job| Entry(job, None)));
    post(cluster, &sent_name(batch), &all).await
}

/// The jobs that the server is known to have been sent.
pub(crate) async fn sent(cluster: &Cluster, batch: &str) -> Result<BTreeSet<String>> {
    let entries = find(cluster, &sent_name(batch)).await?.unwrap_or_default();
    Ok(entries.into_iter().map(|Entry(job, _)| job).collect())
}

fn sent_name(batch: &str) -> String {
    format!("{batch}/sent")
}

pub(crate) async fn read(cluster: &Cluster, batch: &str) -> Result<Vec<Entry>> {
    find(cluster, batch).await?.ok_or_else(|| {
        usage(format!(
            "the server has no list of the jobs of {batch}; the batch's own command sends one"
        ))
    })
}

async fn find(cluster: &Cluster, batch: &str) -> Result<Option<Vec<Entry>>> {
    let mut entries = Vec::new();
    for number in 0.. {
        let Some(notice) = cluster.notice(&page_id(cluster, batch, number)).await? else {
            return Ok(None);
        };
        let page: Page = notice.value()?;
        entries.extend(page.entries);
        if page.is_last {
            break;
        }
    }
    Ok(Some(entries))
}
