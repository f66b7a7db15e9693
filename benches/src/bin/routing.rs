//! Times one routing decision: a model looked up in 20 catalogs of 250, and a choice among them.
//! Then times the forecast of a million jobs over the same accounts.

use std::{
    hint::black_box,
    time::{Duration, Instant},
};

use fleet_core::{
    Catalog, Model, Quota, Scope, Strategy, Window,
    schedule::{Account, Action, Claim, Demand, Ending, Offer, decide, forecast},
    time::after,
};
use jiff::Timestamp;

const ACCOUNTS: usize = 20;
const MODELS: usize = 250;
const SAMPLES: usize = 200;
const DECISIONS_PER_SAMPLE: u32 = 100;

fn main() {
    let now = Timestamp::now();
    let catalog = |_| (0..MODELS).map(model_id).map(Model::new).collect();
    let catalogs: Vec<Catalog> = (0..ACCOUNTS).map(catalog).collect();
    // The last model is the slowest to find.
    let model = model_id(MODELS - 1);
    let accounts: Vec<_> = (0..ACCOUNTS).map(|index| account_in_use(index, &model, now)).collect();

    let demand = |strategy| {
        let offers = catalogs.iter().enumerate().filter_map(|(account, catalog)| {
            let model = catalog.find(black_box(&model), None)?.id.clone();
            Some(Offer { account, model, ..Offer::default() })
        });
        Demand::new(strategy, offers.collect(), now)
    };
    let choose = |demand: &Demand| {
        let decision = black_box(decide(black_box(&accounts), demand, now));
        assert!(matches!(decision.action, Action::Start(_)));
    };
    for strategy in [Strategy::Expiring, Strategy::Prefer, Strategy::Headroom, Strategy::Fastest] {
        let ready = demand(strategy);
        let (whole, choice) =
            (median_time(|| choose(&demand(strategy))), median_time(|| choose(&ready)));
        println!("{strategy:<9} {whole:.1?}, or {choice:.1?} without the look-ups");
    }

    let started = Instant::now();
    let plan = forecast(&accounts, &[(demand(Strategy::Expiring), 1_000_000)], 16, now);
    assert_eq!(plan.unplaced, 0);
    println!("forecast  {:.1?}", started.elapsed());
}

fn model_id(index: usize) -> String {
    let family = ["small", "medium", "large-thinking", "coder", "large"][index % 5];
    let effort = ["", "-low", "-medium", "-high", "-high-fast"][index / 5 % 5];
    format!("model-{}.5-{family}{effort}", index / 25)
}

/// An account with three windows, learned costs and two running jobs.
fn account_in_use(index: usize, model: &str, now: Timestamp) -> Account {
    let mut account = Account::default();
    let window = |label, used, hours| {
        let length = Duration::from_hours(hours);
        Window::new(label, used).lasting(length).resetting(after(now, length / (index as u32 + 2)))
    };
    for serial in 0..12 {
        let used = (index as u64 + serial) as f64;
        let pool = window("large", used, 168).only(Scope::only(["*-large*"]));
        let windows = [window("5h", 2.0 * used, 5), window("week", used, 168), pool];
        account.read(Quota::from_iter(windows), now);
        let claim = Claim { serial, owner: 0, model: model.to_owned(), since: now };
        account.start(claim.clone());
        if serial < 10 {
            account.finish(&claim, Ending::default(), now);
        }
    }
    account
}

fn median_time(mut work: impl FnMut()) -> Duration {
    let mut samples = [Duration::ZERO; SAMPLES].map(|_| {
        let started = Instant::now();
        (0..DECISIONS_PER_SAMPLE).for_each(|_| work());
        started.elapsed() / DECISIONS_PER_SAMPLE
    });
    samples.sort();
    samples[SAMPLES / 2]
}
