//! Times and durations, as people and models write them.

use std::{borrow::Cow, fmt, str::FromStr, time::Duration};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize, Serializer};

/// Milliseconds since the epoch, which is Prometheus's own resolution.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, JsonSchema)]
#[schemars(with = "String", description = "RFC 3339")]
pub struct Time(pub i64);

impl Time {
    /// Hours, minutes and seconds in UTC.
    pub fn clock(self) -> impl std::fmt::Display {
        self.timestamp().strftime("%T")
    }

    pub fn from_seconds(seconds: f64) -> Self {
        Self((seconds * 1000.0).round() as i64)
    }

    /// Reads RFC 3339.
    pub fn parse(text: &str) -> Option<Self> {
        text.parse::<jiff::Timestamp>()
            .ok()
            .map(|time| Self(time.as_millisecond()))
    }

    /// Seconds since the epoch, as the API takes them.
    pub fn param(self) -> String {
        Span(self.0).param()
    }

    pub fn timestamp(self) -> jiff::Timestamp {
        let beyond = if self.0 < 0 {
            jiff::Timestamp::MIN
        } else {
            jiff::Timestamp::MAX
        };
        jiff::Timestamp::from_millisecond(self.0).unwrap_or(beyond)
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.timestamp().fmt(f)
    }
}

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl std::ops::Add<Span> for Time {
    type Output = Self;
    fn add(self, span: Span) -> Self {
        Self(self.0.saturating_add(span.0))
    }
}

impl std::ops::Sub<Span> for Time {
    type Output = Self;
    fn sub(self, span: Span) -> Self {
        Self(self.0.saturating_sub(span.0))
    }
}

impl std::ops::Sub for Time {
    type Output = Span;
    fn sub(self, earlier: Self) -> Span {
        Span(self.0.saturating_sub(earlier.0))
    }
}

/// A length of time in milliseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub struct Span(pub i64);

const DAY: i64 = 86_400_000;
const UNITS: [(&str, i64); 7] = [
    ("y", 365 * DAY),
    ("w", 7 * DAY),
    ("d", DAY),
    ("h", 3_600_000),
    ("m", 60_000),
    ("s", 1000),
    ("ms", 1),
];
const LONGEST: f64 = (200 * 365 * DAY) as f64;

impl Span {
    pub const fn seconds(seconds: i64) -> Self {
        Self(seconds * 1000)
    }

    pub const fn minutes(minutes: i64) -> Self {
        Self::seconds(minutes * 60)
    }

    pub const fn hours(hours: i64) -> Self {
        Self::minutes(hours * 60)
    }

    pub fn duration(self) -> Duration {
        Duration::from_millis(self.0.max(0) as u64)
    }

    /// Seconds, as the API takes them.
    pub fn param(self) -> String {
        (self.0 as f64 / 1000.0).to_string()
    }

    /// The smallest whole number of seconds that divides this span into at most `parts`.
    pub fn step_for(self, parts: i64) -> Self {
        Self::seconds(((self.0 + parts * 1000 - 1) / (parts * 1000)).max(1))
    }

    /// The shortest round step that divides this span into at most `parts`. Up to a day, it divides a day too.
    pub fn round_step_for(self, parts: usize) -> Self {
        const ROUND: [i64; 19] = [
            1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1200, 1800, 3600, 7200, 10_800, 21_600,
            43_200, 86_400,
        ];
        let least = self.step_for(parts.max(1) as i64);
        ROUND
            .map(Self::seconds)
            .into_iter()
            .find(|step| *step >= least)
            .unwrap_or(least)
    }

    /// Without the part of a second, or of a minute if it is over an hour.
    pub fn rough(self) -> Self {
        Self(self.0 - self.0 % if self > Self::hours(1) { 60_000 } else { 1000 })
    }

    /// Reads numbers with units, such as `1h30m` or `1.5h`.
    fn with_units(text: &str) -> Option<Self> {
        let (mut rest, mut total) = (text, 0.0);
        loop {
            let (number, after) =
                rest.split_at(rest.find(|c: char| !c.is_ascii_digit() && c != '.')?);
            let (unit, after) = after.split_at(
                after
                    .find(|c: char| !c.is_alphabetic())
                    .unwrap_or(after.len()),
            );
            total += number.parse::<f64>().ok()?
                * UNITS.iter().find(|(name, _)| *name == unit)?.1 as f64;
            rest = after.trim_start();
            if rest.is_empty() {
                return (total <= LONGEST).then(|| Self(total.round() as i64));
            }
        }
    }
}

impl std::ops::Add for Span {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl From<Duration> for Span {
    fn from(duration: Duration) -> Self {
        Self(duration.as_millis().try_into().unwrap_or(i64::MAX))
    }
}

/// Text that is no time or duration. Each message gives the forms that are.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum TimeError {
    #[error(
        "{0:?} is not a duration; write one such as 30s, 5m, 1h30m or 7d (units are lower case)"
    )]
    NotADuration(String),
    #[error("{0:?} is not a time; {FORMS}")]
    NotATime(String),
    #[error("{0:?} has no date; {FORMS}")]
    NoDate(String),
    #[error("{text} looks like epoch milliseconds or finer; as epoch seconds it is {seconds}")]
    TooFine { text: String, seconds: String },
}

/// A duration with units, or a number of seconds.
impl FromStr for Span {
    type Err = TimeError;
    fn from_str(text: &str) -> Result<Self, TimeError> {
        let seconds = text
            .trim()
            .parse::<f64>()
            .ok()
            .filter(|seconds| (0.0..=LONGEST / 1000.0).contains(seconds));
        seconds
            .map(|seconds| Self(Time::from_seconds(seconds).0))
            .or_else(|| Self::with_units(text.trim()))
            .ok_or_else(|| TimeError::NotADuration(text.into()))
    }
}

impl TryFrom<String> for Span {
    type Error = TimeError;
    fn try_from(text: String) -> Result<Self, TimeError> {
        text.parse()
    }
}

/// As PromQL writes durations.
impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(["-", "0s", ""][(self.0.signum() + 1) as usize])?;
        let mut rest = self.0.saturating_abs();
        for (name, size) in &UNITS[2..] {
            if rest >= *size {
                write!(f, "{}{name}", rest / size)?;
                rest %= size;
            }
        }
        Ok(())
    }
}

impl Serialize for Span {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// A time as an argument gives it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub enum When {
    At(Time),
    FromNow(Span),
}

impl When {
    pub fn resolve(self, now: Time) -> Time {
        match self {
            Self::At(time) => time,
            Self::FromNow(span) => now + span,
        }
    }
}

const FORMS: &str = "write epoch seconds (1735689600), RFC 3339 with a zone (2025-01-01T00:00:00Z), a duration before \
    now (5m, 1h30m, 7d; units are lower case), now, now-1h or now+1h";

impl FromStr for When {
    type Err = TimeError;
    fn from_str(text: &str) -> Result<Self, TimeError> {
        let text = text.trim();
        match text.parse::<f64>() {
            // The year 5138 as seconds, and 1973 as milliseconds.
            Ok(number) if number.is_finite() && number >= 1e11 => {
                let seconds =
                    std::iter::successors(Some(number), |n| Some(n / 1000.0)).find(|n| *n < 1e11);
                let seconds = Time::from_seconds(seconds.unwrap_or_default()).param();
                return Err(TimeError::TooFine {
                    text: text.into(),
                    seconds,
                });
            }
            Ok(seconds) if (0.0..1e11).contains(&seconds) => {
                return Ok(Self::At(Time::from_seconds(seconds)));
            }
            _ => {}
        }
        let ago = |span: &str| Span::with_units(span.trim_start()).map(|span| Span(-span.0));
        let relative = match text
            .split_at_checked(3)
            .filter(|(word, _)| word.eq_ignore_ascii_case("now"))
        {
            Some((_, "")) => Some(Span(0)),
            Some((_, rest)) => match rest.trim_start().split_at_checked(1) {
                Some(("-", span)) => ago(span),
                Some(("+", span)) => Span::with_units(span.trim_start()),
                _ => None,
            },
            None => ago(text
                .strip_prefix('-')
                .or(text.strip_suffix(" ago"))
                .unwrap_or(text)),
        };
        (relative
            .map(Self::FromNow)
            .or_else(|| Time::parse(text).map(Self::At)))
        .ok_or_else(|| match text.find(':') {
            Some(1 | 2) => TimeError::NoDate(text.into()),
            _ => TimeError::NotATime(text.into()),
        })
    }
}

impl TryFrom<String> for When {
    type Error = TimeError;
    fn try_from(text: String) -> Result<Self, TimeError> {
        text.parse()
    }
}

/// The formats let the argument reader check these strings by name. Published schemas drop them.
macro_rules! string_schema {
    ($type:ty, $format:literal) => {
        impl JsonSchema for $type {
            fn schema_name() -> Cow<'static, str> {
                $format.into()
            }
            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!({"type": "string", "format": $format})
            }
        }
    };
}
string_schema!(When, "when");
string_schema!(Span, "span");

/// Evenly spaced evaluation times.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema)]
pub struct Grid {
    pub start: Time,
    pub end: Time,
    pub step: Span,
}

impl Grid {
    /// Query frontends move a range down to multiples of its step. One that is there already stays as it is.
    pub fn aligned(start: Time, end: Time, step: Span) -> Self {
        let down = |time: Time| Time(time.0 - time.0.rem_euclid(step.0));
        Self {
            start: down(start),
            end: down(end),
            step,
        }
    }

    /// One time alone.
    pub fn instant(time: Time) -> Self {
        Self {
            start: time,
            end: time,
            step: Span(1),
        }
    }

    /// The points with these indices, of which there must be one.
    pub fn part(self, points: std::ops::Range<usize>) -> Self {
        Self {
            start: self.time(points.start),
            end: self.time(points.end - 1),
            ..self
        }
    }

    pub fn earlier(self, by: Span) -> Self {
        Self {
            start: self.start - by,
            end: self.end - by,
            ..self
        }
    }
    pub fn points(&self) -> usize {
        ((self.end - self.start).0 / self.step.0 + 1) as usize
    }

    pub fn time(&self, index: usize) -> Time {
        self.start + Span(self.step.0 * index as i64)
    }

    /// The index of the closest point, for back ends that move a range's times.
    pub fn nearest(&self, time: Time) -> usize {
        (((time - self.start).0 + self.step.0 / 2) / self.step.0).clamp(0, self.points() as i64 - 1)
            as usize
    }

    /// The index of the point at exactly this time.
    pub fn index(&self, time: Time) -> Option<usize> {
        let offset = (time - self.start).0;
        (offset >= 0 && time <= self.end && offset % self.step.0 == 0)
            .then(|| (offset / self.step.0) as usize)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: Time = Time(1_735_689_600_000);

    fn read(text: &str) -> Result<Time, TimeError> {
        text.parse::<When>().map(|when| when.resolve(NOW))
    }

    #[test]
    fn a_time_of_day_is_told_that_it_needs_a_date() {
        for text in ["02:33:00", "9:30"] {
            assert_eq!(read(text), Err(TimeError::NoDate(text.into())));
        }
    }

    #[test]
    fn reads_every_documented_form() {
        for (text, seconds_from_now) in [
            ("1735689600", 0.0),
            ("1735689600.5", 0.5),
            ("2025-01-01T01:00:00+01:00", 0.0),
            ("2024-12-31 23:59:59.250Z", -0.75),
            ("5m", -300.0),
            ("-5m", -300.0),
            ("5m ago", -300.0),
            ("1h30m", -5400.0),
            ("1.5h", -5400.0),
            (" 7d ", -604_800.0),
            ("NOW", 0.0),
            ("Now - 1h", -3600.0),
            ("now+1h", 3600.0),
        ] {
            assert_eq!(
                read(text),
                Ok(Time(NOW.0 + (seconds_from_now * 1000.0) as i64)),
                "{text}"
            );
        }
    }

    #[test]
    fn refuses_what_could_be_misread() {
        for text in [
            "1M",
            "now-1H",
            "now-60",
            "now1h",
            "-300",
            "+5m",
            "2025-01-01T00:00:00",
            "NaN",
            "inf",
            "",
            "né€",
        ] {
            assert!(
                read(text).unwrap_err().to_string().contains("RFC 3339"),
                "{text}"
            );
        }
        assert!(
            read("1735689600123")
                .unwrap_err()
                .to_string()
                .ends_with("as epoch seconds it is 1735689600.123")
        );
    }

    #[test]
    fn what_is_printed_reads_back() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let time = Time(random.i64(0..4_000_000_000_000));
            assert_eq!(
                (read(&time.to_string()), read(&time.param())),
                (Ok(time), Ok(time))
            );
            let span = Span(random.i64(0..400 * DAY));
            assert_eq!(
                (span.to_string().parse(), span.param().parse()),
                (Ok(span), Ok(span))
            );
        }
    }
}
