//! The flags that say how much of a long list to show.

use crate::output;

#[derive(clap::Args)]
pub(super) struct Page {
    /// How many to list
    #[arg(short = 'n', long, value_name = "N", default_value = "20")]
    limit: usize,
    /// List them all
    #[arg(short, long, conflicts_with = "limit")]
    all: bool,
}

impl Page {
    /// How many items to ask for. It is one more than is shown, to know whether there are more.
    pub(super) fn to_read(&self) -> Option<usize> {
        (!self.all).then(|| self.limit.saturating_add(1))
    }

    /// Cuts `items` to those that are shown, and says whether there were more.
    pub(super) fn cut<T>(&self, items: &mut Vec<T>) -> bool {
        let has_more = !self.all && items.len() > self.limit;
        if has_more {
            items.truncate(self.limit);
        }
        has_more
    }
}

pub(super) fn note_older_ones() {
    output::note("there are older ones; --all lists them");
}
