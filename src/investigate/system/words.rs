//! Figures and names as an operator says them.

use crate::{
    catalog::format::Unit,
    text::{Num, clip, round},
    time::Time,
};

const MOST_NAMED: usize = 3;

fn short(value: f64) -> String {
    match value.abs() {
        1e9.. => format!("{} billion", round(value / 1e9, 3)),
        1e6.. => format!("{} million", round(value / 1e6, 3)),
        100.0.. => value.round().to_string(),
        _ => Num(round(value, 2 + usize::from(value.fract() == 0.0))).to_string(),
    }
}

pub fn amount(value: f64, unit: Unit) -> String {
    let in_steps = |steps: &[(f64, &str)]| {
        let (size, name) = steps
            .iter()
            .rfind(|(size, _)| value.abs() >= *size)
            .unwrap_or(&steps[0]);
        format!("{} {name}", short(value / size))
    };
    let kibi = |power| 1024_f64.powi(power);
    match unit {
        _ if value.is_nan() => "not known".into(),
        Unit::Count => short(value),
        // Only all is 100%.
        Unit::Ratio if (0.99..1.0).contains(&value) => {
            format!("{}%", (1000.0 * value).floor() / 10.0)
        }
        Unit::Ratio => format!("{}%", short(100.0 * value)),
        Unit::Bytes => in_steps(&[
            (1.0, "B"),
            (kibi(1), "KiB"),
            (kibi(2), "MiB"),
            (kibi(3), "GiB"),
            (kibi(4), "TiB"),
        ]),
        Unit::Milliseconds => amount(value / 1000.0, Unit::Seconds),
        Unit::Seconds => match value.abs() {
            172_000.0.. => format!("{} days", short(value / 86_400.0)),
            7200.0.. => format!("{} hours", short(value / 3600.0)),
            600.0.. => format!("{} minutes", short(value / 60.0)),
            1.0.. | 0.0 => format!("{} s", short(value)),
            _ => format!("{} ms", short(1000.0 * value)),
        },
    }
}

/// When a finding was true, to stand before its message.
pub fn period(since: Time, is_older: bool, until: Option<Time>) -> String {
    let since = format!(
        "{}{}",
        since.clock(),
        if is_older { " or earlier" } else { "" }
    );
    match until {
        Some(until) => format!("From {since} until it ended at {}", until.clock()),
        None => format!("Since {since}"),
    }
}

/// Other people's text, in quotes.
pub fn quoted(text: &str) -> String {
    format!("{:?}", clip(text, 120))
}

/// The first few, and how many more there are.
pub fn listed(all: impl IntoIterator<Item = String>) -> String {
    let mut all: Vec<String> = all.into_iter().collect();
    // One more name is no longer than "1 more".
    if all.len() > MOST_NAMED + 1 {
        let more = all.split_off(MOST_NAMED).len();
        all.push(format!("{more} more"));
    }
    match all.split_last() {
        Some((last, others)) if !others.is_empty() => format!("{} and {last}", others.join(", ")),
        _ => all.concat(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_counts_the_rest_only_if_that_is_several() {
        let first = |count| listed("abcde".chars().take(count).map(String::from));
        assert_eq!(
            [1, 4, 5].map(first),
            ["a", "a, b, c and d", "a, b, c and 2 more"]
        );
    }

    #[test]
    fn amounts_have_the_digits_and_units_that_people_use() {
        for (value, unit, text) in [
            (37.0, Unit::Count, "37"),
            (2_345_678.0, Unit::Count, "2.35 million"),
            (146.2, Unit::Seconds, "146 s"),
            (0.0123, Unit::Seconds, "12 ms"),
            (172_700.0, Unit::Seconds, "2 days"),
            (0.4123, Unit::Ratio, "41%"),
            (0.9996, Unit::Ratio, "99.9%"),
            (1_572_864.0, Unit::Bytes, "1.5 MiB"),
        ] {
            assert_eq!(amount(value, unit), text);
        }
    }
}
