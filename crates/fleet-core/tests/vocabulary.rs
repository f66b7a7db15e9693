//! The parts of the vocabulary that have logic of their own.

use std::time::Duration;

use fleet_core::{
    Access, Budget, Catalog, Cost, CostSource, Job, Model, Options, Scope, Strategy, ToolName,
    Usage, text, time,
};
use jiff::Timestamp;
use serde_json::json;

#[test]
fn a_pattern_matches_whole_names_in_any_case() {
    for (pattern, model, matches) in [
        ("big", "BIG", true),
        ("big", "bigger", false),
        ("big*", "big", true),
        ("*-fast", "big-fast-2", false),
        ("*big*", "a-big-one", true),
        ("a*b*c", "a-c-b", false),
        ("a*b*b*c", "abc", false),
        ("ab*ba", "aba", false),
        ("*é*", "café", true),
        ("big*", "", false),
    ] {
        assert_eq!(Scope::only([pattern]).contains(model), matches, "{pattern} on {model}");
        assert_eq!(Scope::except([pattern]).contains(model), !matches, "{pattern} on {model}");
    }
    assert!(Scope::default().contains(""));
}

#[test]
fn a_catalog_finds_by_id_then_by_target_and_picks_an_effort() {
    let at_effort = |effort: &str| Model {
        family: Some("deep".into()),
        effort: Some(effort.into()),
        ..Model::new(format!("deep-{effort}"))
    };
    let alias = |id, target: &str| Model { resolves_to: Some(target.into()), ..Model::new(id) };
    let catalog = Catalog::from_iter([
        alias("best", "big-2"),
        alias("quick", "small-1"),
        Model::new("big-2"),
        at_effort("low"),
        at_effort("high"),
    ]);
    for (name, effort, found) in [
        ("big-2", None, Some("big-2")),
        ("small-1", None, Some("quick")),
        ("big-2", Some("high"), Some("big-2")),
        ("deep", Some("high"), Some("deep-high")),
        ("deep-low", Some("high"), Some("deep-high")),
        ("deep-low", Some("max"), Some("deep-low")),
        ("huge", Some("high"), None),
    ] {
        assert_eq!(catalog.find(name, effort).map(|model| &*model.id), found, "{name} {effort:?}");
    }
}

#[test]
fn a_budget_is_dollars_or_tokens_and_reads_back_as_it_is_written() {
    for (written, budget) in [
        ("$2.50", Budget::Usd(2.5)),
        (" 3 USD", Budget::Usd(3.0)),
        ("200000", Budget::Tokens(200_000)),
        ("200k tokens", Budget::Tokens(200_000)),
        ("1.5M", Budget::Tokens(1_500_000)),
    ] {
        assert_eq!(written.parse(), Ok(budget));
        assert_eq!(budget.to_string().parse(), Ok(budget));
    }
    for unclear in ["", "2.50", ".50", "0", "-5", "$0", "$inf", "NaN", "lots"] {
        assert!(unclear.parse::<Budget>().unwrap_err().contains("200k"), "{unclear}");
    }
}

#[test]
fn durations_are_read_with_units_and_shown_in_their_largest_two() {
    for (written, seconds, shown) in [
        ("0", 0, "0s"),
        ("90s", 90, "1m 30s"),
        (" 10M ", 600, "10m"),
        ("1h30m5s", 5405, "1h 30m"),
        ("2d 3h", 183_600, "2d 3h"),
    ] {
        assert_eq!(time::parse_duration(written), Ok(Duration::from_secs(seconds)));
        assert_eq!(time::approximate(Duration::from_secs(seconds)), shown);
    }
    for unclear in ["", "10", "-5m", "soon"] {
        assert!(time::parse_duration(unclear).unwrap_err().contains("90s"), "{unclear}");
    }
}

#[test]
fn arithmetic_on_time_and_tokens_saturates() {
    assert_eq!(time::after(Timestamp::UNIX_EPOCH, Duration::MAX), Timestamp::MAX);
    assert_eq!(time::between(Timestamp::MAX, Timestamp::MIN), Duration::ZERO);
    let input = |input| Usage { input, ..Usage::default() };
    assert_eq!([input(3).since(input(5)), input(u64::MAX) + input(1)], [input(0), input(u64::MAX)]);
}

#[test]
fn options_are_read_as_people_write_them_and_fill_only_their_gaps() {
    let written = json!({"prefer": "a, b,", "tools": ["Bash"], "timeout": "90s", "access": "EDIT"});
    let defaults: Options = serde_json::from_value(written).unwrap();
    let own = Job::new("").access(Access::Read);
    let expected = own.clone().prefer(["a", "b"]).tools([ToolName::Shell]);
    assert_eq!(own.options.or(&defaults), expected.timeout(Duration::from_secs(90)).options);
    assert!(serde_json::from_value::<Options>(json!({"modle": "x"})).is_err());
}

#[test]
fn an_unknown_word_gets_the_nearest_or_all_the_choices() {
    let error = |word: &str| word.parse::<Strategy>().unwrap_err();
    assert_eq!(error("expirng"), "unknown strategy `expirng`; did you mean `expiring`?");
    assert!(error("zzz").ends_with("one of: prefer, expiring, headroom, fastest"));
}

#[test]
fn text_is_cut_between_characters() {
    assert_eq!([text::clip("aéb", 2), text::clip("aéb", 4)], ["a…", "aéb"]);
    assert_eq!(text::tail("aéb", 2), "b");
}

#[test]
fn a_free_billed_attempt_does_not_make_covered_work_billed() {
    let cost = |usd, billed| Cost { usd, source: CostSource::Reported, billed };
    assert_eq!(cost(0.0, true) + cost(2.0, false), cost(2.0, false));
    assert_eq!(cost(1.0, true) + cost(2.0, false), cost(3.0, true));
}
