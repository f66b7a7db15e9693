//! What tokens cost, and how much of a budget they use.

use std::ops::Add;

use fleet_core::{Budget, Cost, CostSource, Usage};
use serde::{Deserialize, Serialize};

/// A model's price, in US dollars per million tokens.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Price {
    /// For tokens sent.
    pub input: f64,
    /// For tokens received.
    pub output: f64,
    /// For tokens read from the cache. The default is a tenth of `input`.
    pub cache_read: Option<f64>,
    /// For tokens written to the cache. The default is `input`.
    pub cache_write: Option<f64>,
}

impl Price {
    pub(crate) fn is_valid(&self) -> bool {
        let prices = [Some(self.input), Some(self.output), self.cache_read, self.cache_write];
        prices.into_iter().flatten().all(|price| price >= 0.0 && price.is_finite())
    }

    fn of(&self, usage: Usage) -> f64 {
        let per_million = usage.input as f64 * self.input
            + usage.output as f64 * self.output
            + usage.cache_read as f64 * self.cache_read.unwrap_or(self.input / 10.0)
            + usage.cache_write as f64 * self.cache_write.unwrap_or(self.input);
        per_million / 1e6
    }

    fn cache_read_ratio(&self) -> Option<f64> {
        Some(self.cache_read? / self.input).filter(|ratio| ratio.is_finite())
    }
}

/// What some work used, in each of the ways that it is counted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Spent {
    pub(crate) usage: Option<Usage>,
    pub(crate) cost: Option<Cost>,
    /// Tokens as a budget counts them.
    pub(crate) weighted: f64,
}

impl Spent {
    pub(crate) fn new(
        usage: Option<Usage>,
        reported: Option<f64>,
        price: Option<&Price>,
        billed: bool,
    ) -> Self {
        let estimated = || Some((price?.of(usage?), CostSource::Estimated));
        let cost = reported.map(|usd| (usd, CostSource::Reported)).or_else(estimated);
        let ratio = price.and_then(Price::cache_read_ratio);
        Self {
            usage,
            cost: cost.map(|(usd, source)| Cost { usd, source, billed }),
            weighted: usage.map_or(0.0, |usage| usage.weighted(ratio)),
        }
    }

    pub(crate) fn usd(&self) -> Option<f64> {
        self.cost.map(|cost| cost.usd)
    }

    pub(crate) fn exhausts(&self, budget: Budget) -> bool {
        match budget {
            Budget::Tokens(tokens) => self.weighted >= tokens as f64,
            Budget::Usd(usd) => self.usd().is_some_and(|spent| spent >= usd),
        }
    }
}

impl Add for Spent {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        let both = |a: Cost, b: Cost| Cost {
            usd: a.usd + b.usd,
            source: a.source.max(b.source),
            billed: a.billed && a.usd > 0.0 || b.billed,
        };
        Self {
            usage: self.usage.into_iter().chain(other.usage).reduce(Usage::add),
            cost: self.cost.into_iter().chain(other.cost).reduce(both),
            weighted: self.weighted + other.weighted,
        }
    }
}
