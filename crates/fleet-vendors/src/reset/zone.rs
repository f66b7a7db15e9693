//! The time zone that a message names.

use std::{sync::LazyLock, time::Duration};

use fleet_core::time::after;
use jiff::{
    Timestamp,
    tz::{Offset, TimeZone},
};
use regex_lite::Regex;

/// Far enough ahead for a zone to be in its other season, at one step or the next.
const SEASON: Duration = Duration::from_hours(24 * 120);

/// Abbreviations that follow their zone's summer time.
const REGIONS: [(&str, &str); 4] = [
    ("ET", "America/New_York"),
    ("CT", "America/Chicago"),
    ("MT", "America/Denver"),
    ("PT", "America/Los_Angeles"),
];

/// Each abbreviation, with the hours east of UTC that it is commonly taken for.
#[rustfmt::skip]
const ABBREVIATIONS: &[(&str, &[f32])] = &[
    // The Americas
    ("HST", &[-10.0]), ("AKST", &[-9.0]), ("AKDT", &[-8.0]), ("PST", &[-8.0]), ("PDT", &[-7.0]),
    ("MST", &[-7.0]), ("MDT", &[-6.0]), ("CDT", &[-5.0]), ("EST", &[-5.0]), ("EDT", &[-4.0]),
    ("ADT", &[-3.0]), ("NST", &[-3.5]), ("NDT", &[-2.5]), ("BRT", &[-3.0]), ("ART", &[-3.0]),
    // Europe and Africa
    ("WET", &[0.0]), ("WEST", &[1.0]), ("CET", &[1.0]), ("CEST", &[2.0]), ("EET", &[2.0]),
    ("EEST", &[3.0]), ("MSK", &[3.0]), ("WAT", &[1.0]), ("CAT", &[2.0]), ("SAST", &[2.0]),
    ("EAT", &[3.0]),
    // Asia and Oceania
    ("IDT", &[3.0]), ("GST", &[4.0]), ("PKT", &[5.0]), ("ICT", &[7.0]), ("WIB", &[7.0]),
    ("HKT", &[8.0]), ("SGT", &[8.0]), ("PHT", &[8.0]), ("JST", &[9.0]), ("KST", &[9.0]),
    ("AWST", &[8.0]), ("ACST", &[9.5]), ("ACDT", &[10.5]), ("AEST", &[10.0]), ("AEDT", &[11.0]),
    ("NZST", &[12.0]), ("NZDT", &[13.0]),
    // Atlantic or Arabia; Britain or Bangladesh; Central or China; Ireland, Israel or India
    ("AST", &[-4.0, 3.0]), ("BST", &[1.0, 6.0]), ("CST", &[-6.0, 8.0]), ("IST", &[1.0, 2.0, 5.5]),
];

static NAME: LazyLock<Regex> = LazyLock::new(|| super::pattern(r"\(([a-z]+(?:/[\w+-]+)+)\)"));
static UTC: LazyLock<Regex> =
    LazyLock::new(|| super::pattern(r"\b(?:UTC|GMT)\b(?: ?([+-])(\d\d?)(?::?(\d\d))?\b)?"));
static FIRST_WORD: LazyLock<Regex> = LazyLock::new(|| super::pattern(r"^\.?[\s(]*([a-z]{2,5})\b"));

/// The zones that `text` may mean, given the `rest` of it after its date and time.
///
/// That is `local` if it names none, and nothing if it names one that is not known.
pub(super) fn candidates(
    text: &str,
    rest: &str,
    now: Timestamp,
    local: &TimeZone,
) -> Vec<TimeZone> {
    if let Some(name) = NAME.captures(text)
        && let Ok(zone) = TimeZone::get(&name[1])
    {
        return vec![zone];
    }
    if let Some(utc) = UTC.captures(text) {
        let part = |group| super::number::<f32>(&utc, group).unwrap_or_default();
        let hours = part(2) + part(3) / 60.0;
        let is_west = utc.get(1).is_some_and(|sign| sign.as_str() == "-");
        return Vec::from_iter(fixed(if is_west { -hours } else { hours }));
    }
    let Some(word) = FIRST_WORD.captures(rest) else { return vec![local.clone()] };
    let word = &word[1];
    if let Some(offset) = local_meaning(word, now, local) {
        return vec![TimeZone::fixed(offset)];
    }
    if let Some((_, name)) = REGIONS.iter().find(|(known, _)| known.eq_ignore_ascii_case(word)) {
        return Vec::from_iter(TimeZone::get(name).ok());
    }
    match ABBREVIATIONS.iter().find(|(known, _)| known.eq_ignore_ascii_case(word)) {
        Some((_, meanings)) => meanings.iter().copied().filter_map(fixed).collect(),
        None if looks_like_a_zone(word) => Vec::new(),
        None => vec![local.clone()],
    }
}

/// The offset for which `local` itself uses `abbreviation`, in any season.
fn local_meaning(abbreviation: &str, now: Timestamp, local: &TimeZone) -> Option<Offset> {
    for seasons in 0..3 {
        let season = local.to_offset_info(after(now, SEASON * seasons));
        if season.abbreviation().eq_ignore_ascii_case(abbreviation) {
            return Some(season.offset());
        }
    }
    None
}

fn looks_like_a_zone(word: &str) -> bool {
    word.ends_with('T') && word.chars().all(|letter| letter.is_ascii_uppercase())
}

fn fixed(hours: f32) -> Option<TimeZone> {
    let offset = Offset::from_seconds((hours * 3600.0).round() as i32).ok()?;
    Some(TimeZone::fixed(offset))
}
