//! What tokens cost, and how much of a budget they use.

use std::ops::Add;

use fleet_core::{Budget, Cost, CostSource, Failure, FailureKind, Hint, Usage};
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

/// What a budget in dollars charges for a token whose cost was never learnt. It errs on the dear side.
const PRESUMED_USD_PER_TOKEN: f64 = 10.0 / 1e6;

/// What some work used, in each of the ways that it is counted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Spent {
    pub(crate) usage: Option<Usage>,
    pub(crate) cost: Option<Cost>,
    /// Tokens as a budget counts them.
    pub(crate) weighted: f64,
    /// Those of them that belong to turns which ended with no cost known.
    pub(crate) unpriced: f64,
}

impl Spent {
    pub(crate) fn new(
        usage: Option<Usage>,
        reported: Option<f64>,
        price: Option<&Price>,
        billed: bool,
    ) -> Self {
        let estimated = || Some((price?.of(usage?), CostSource::Estimated));
        let reported = reported.filter(|usd| usd.is_finite() && *usd >= 0.0);
        let cost = reported.map(|usd| (usd, CostSource::Reported)).or_else(estimated);
        let ratio = price.and_then(Price::cache_read_ratio);
        Self {
            usage,
            cost: cost.map(|(usd, source)| Cost { usd, source, billed }),
            weighted: usage.map_or(0.0, |usage| usage.weighted(ratio)),
            unpriced: 0.0,
        }
    }

    /// One turn's use, if the turn ends now and so states no further cost.
    pub(crate) fn at_end_of_turn(self) -> Self {
        Self { unpriced: if self.cost.is_none() { self.weighted } else { 0.0 }, ..self }
    }

    /// Dollars as a budget counts them.
    pub(crate) fn budgeted_usd(&self) -> f64 {
        self.usd().unwrap_or(0.0) + self.unpriced * PRESUMED_USD_PER_TOKEN
    }

    pub(crate) fn usd(&self) -> Option<f64> {
        self.cost.map(|cost| cost.usd)
    }

    pub(crate) fn exhausts(&self, budget: Budget) -> bool {
        match budget {
            Budget::Tokens(tokens) => self.weighted >= tokens as f64,
            Budget::Usd(usd) => self.budgeted_usd() >= usd,
        }
    }

    /// Fails once a job that has spent this may spend no more.
    pub(crate) fn check(&self, budget: Budget) -> Result<(), Failure> {
        if !self.exhausts(budget) {
            return Ok(());
        }
        let spent =
            FailureKind::Budget.because(format!("the job has spent its budget of {budget}"));
        Err(spent.hinting(Hint::Budget))
    }

    /// What the sum of this cost and `other`'s would hide.
    pub(crate) fn caveat(&self, other: &Self) -> Option<&'static str> {
        let paid = |spent: &Self| spent.cost.filter(|cost| cost.usd > 0.0);
        let unpriced = |spent: &Self| spent.cost.is_none() && spent.weighted > 0.0;
        match (paid(self), paid(other)) {
            (Some(one), Some(other)) if one.billed != other.billed => {
                Some("only part of the cost was billed; the report of usage has the parts")
            }
            (Some(_), None) | (None, Some(_)) if unpriced(self) || unpriced(other) => {
                Some("the cost leaves out an attempt whose model has no price")
            }
            _ => None,
        }
    }
}

impl Add for Spent {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            usage: self.usage.into_iter().chain(other.usage).reduce(Usage::add),
            cost: self.cost.into_iter().chain(other.cost).reduce(Cost::add),
            weighted: self.weighted + other.weighted,
            unpriced: self.unpriced + other.unpriced,
        }
    }
}
