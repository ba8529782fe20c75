//! Reads a series of floats in the one form in which back ends write it: no spaces, no escapes, and the labels first.
//! That takes a third of the time of a reader of any JSON, to which every other series is left.

use super::model::{CowText, LabelPairs, Sample, Series};
use crate::{redact::data::LabelMasker, short_text::is_same, time::Time};

/// These bound what is kept from one series to the next. A series beyond them is left to the other reader too.
const MOST_LABELS: usize = 256;
const LONGEST_STRING: usize = 1024;

/// Reads the series of one reply. They come sorted, so most labels repeat those of the series before, and are not
/// read or masked again.
#[derive(Default)]
pub struct SeriesReader {
    labels: Vec<(CowText<'static>, CowText<'static>)>,
    masker: LabelMasker,
    /// The time of an instant query's series, and the text from the end of their labels to their value.
    instant: Option<(Time, String)>,
}

impl SeriesReader {
    /// The series that the text begins with, and its length.
    pub fn read(&mut self, text: &str) -> Option<(Series<'_>, usize)> {
        let mut rest = Rest(text.strip_prefix(r#"{"metric":{"#)?);
        let mut count = 0;
        while rest.skip("}").is_none() {
            if count > 0 {
                rest.skip(",").filter(|()| count < MOST_LABELS)?;
            }
            self.read_label(count, &mut rest)?;
            count += 1;
        }
        let (mut value, mut values) = (None, Vec::new());
        if let Some(time) = self.read_instant(&mut rest) {
            value = Some(rest.value_at(time)?);
        } else {
            rest.skip(r#","values":["#)?;
            values.push(rest.sample()?);
            while rest.skip(",").is_some() {
                values.push(rest.sample()?);
            }
            rest.skip("]")?;
        }
        rest.skip("}")?;
        let series = Series {
            metric: LabelPairs::already_masked(self.labels[..count].into()),
            value,
            values,
            histogram: None,
            histograms: Vec::new(),
        };
        Some((series, text.len() - rest.0.len()))
    }

    /// It moves on only if the series has one value.
    fn read_instant(&mut self, rest: &mut Rest) -> Option<Time> {
        if let Some((time, text)) = &self.instant
            && rest.skip(text).is_some()
        {
            return Some(*time);
        }
        let mut after = Rest(rest.0.strip_prefix(r#","value":"#)?);
        let time = after.time()?;
        self.instant = Some((time, rest.0[..rest.0.len() - after.0.len()].into()));
        *rest = after;
        Some(time)
    }

    fn read_label(&mut self, place: usize, rest: &mut Rest) -> Option<()> {
        if place == self.labels.len() {
            self.labels.push(("".into(), "".into()));
        }
        let (CowText(name), CowText(value)) = &mut self.labels[place];
        if rest.skip_string(name).is_none() {
            rest.string()?.clone_into(name.to_mut());
            // The old value may be a secret under the new name.
            value.to_mut().clear();
        }
        rest.skip(":")?;
        if value.is_empty() || rest.skip_string(value).is_none() {
            (*self.masker.mask(name, rest.string()?)).clone_into(value.to_mut());
        }
        Some(())
    }
}

struct Rest<'a>(&'a str);

impl<'a> Rest<'a> {
    #[inline(always)]
    fn skip(&mut self, expected: &str) -> Option<()> {
        self.0 = self.0.strip_prefix(expected)?;
        Some(())
    }

    #[inline(always)]
    fn skip_string(&mut self, expected: &str) -> Option<()> {
        let (text, after) = self
            .0
            .strip_prefix("\"")?
            .split_at_checked(expected.len())?;
        self.0 = after
            .strip_prefix("\"")
            .filter(|_| is_same(text, expected))?;
        Some(())
    }

    #[inline(always)]
    fn string(&mut self) -> Option<&'a str> {
        self.skip("\"")?;
        let length = self
            .0
            .bytes()
            .position(|byte| matches!(byte, b'"' | b'\\' | ..b' '))?;
        let text;
        (text, self.0) = self.0.split_at_checked(length)?;
        self.skip("\"")?;
        (length <= LONGEST_STRING).then_some(text)
    }

    /// A number of one to `most` digits, and their count.
    #[inline(always)]
    fn digits(&mut self, most: usize) -> Option<(i64, usize)> {
        let digits = self.0.bytes().take(most).take_while(u8::is_ascii_digit);
        let add = |(sum, count), digit| (10 * sum + i64::from(digit - b'0'), count + 1);
        let (number, count) = digits.fold((0, 0), add);
        self.0 = &self.0[count..];
        (count > 0).then_some((number, count))
    }

    fn sample(&mut self) -> Option<Sample> {
        let time = self.time()?;
        self.value_at(time)
    }

    /// A sample's first half, with the comma.
    #[inline(always)]
    fn time(&mut self) -> Option<Time> {
        self.skip("[").filter(|()| !self.0.starts_with('0'))?;
        let mut time = 1000 * self.digits(11)?.0;
        if self.skip(".").is_some() {
            let (part, count) = self.digits(3)?;
            time += part * [100, 10, 1][count - 1];
        }
        self.skip(",").map(|()| Time(time))
    }

    #[inline(always)]
    fn value_at(&mut self, time: Time) -> Option<Sample> {
        let value = self.string()?.parse().ok()?;
        self.skip("]").map(|()| Sample { time, value })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::prometheus::split::decode;

    const WRITTEN: [&str; 4] = [
        r#"{"metric":{"__name__":"up","zone":"münchen {a}"},"value":[1750000020.5,"1e-07"]}"#,
        r#"{"metric":{},"value":[1750000020,"NaN"]}"#,
        r#"{"metric":{"a":""},"values":[[1750000020.001,"-Inf"],[1750000035.25,"0.30000000000000004"]]}"#,
        r#"{"metric":{"a":"b"},"values":[[99999999999.999,"+Inf"]]}"#,
    ];

    fn described(series: &Series) -> String {
        let labels: Vec<_> = series.metric.iter().collect();
        format!(
            "{labels:?} {:?} {:?} {}",
            series.value,
            series.values,
            series.weight()
        )
    }

    fn as_json(text: &str) -> Option<(String, usize)> {
        let mut read = String::new();
        decode(text, |series: Series| read = described(&series)).map(|length| (read, length))
    }

    fn as_compact(reader: &mut SeriesReader, text: &str) -> Option<(String, usize)> {
        reader
            .read(text)
            .map(|(series, length)| (described(&series), length))
    }

    #[test]
    fn it_reads_what_back_ends_write_and_stops_at_its_end() {
        for text in WRITTEN {
            let read = as_compact(&mut SeriesReader::default(), &format!("{text},{text}"));
            assert!(read.is_some(), "{text}");
            assert_eq!(read, as_json(text));
        }
    }

    #[test]
    fn a_series_is_masked_as_if_it_came_alone() {
        let names = ["job", "password", "__param_token", ""];
        let values = [
            "hunter2",
            "hunter",
            "",
            "***",
            "pg://me:hunter2@db",
            "pg://me:***@db",
            "a?key=1",
        ];
        let (mut chance, mut reader) = (fastrand::Rng::with_seed(3), SeriesReader::default());
        for _ in 0..3000 {
            let labels = Vec::from_iter((0..chance.usize(..3)).map(|_| {
                format!(
                    "{:?}:{:?}",
                    names[chance.usize(..4)],
                    values[chance.usize(..7)]
                )
            }));
            let text = format!(r#"{{"metric":{{{}}},"value":[1,"1"]}}"#, labels.join(","));
            // A chunk may end anywhere in the series before.
            reader.read(&text[..chance.usize(..text.len())]);
            if chance.bool() {
                assert_eq!(as_compact(&mut reader, &text), as_json(&text), "{text}");
            }
        }
    }

    #[test]
    fn whatever_it_reads_is_what_a_json_reader_does() {
        let (mut chance, mut read) = (fastrand::Rng::with_seed(7), 0);
        let mut reader = SeriesReader::default();
        let strays: Vec<char> = "\"\\{}[],:.-+e019 \n\u{1}é".chars().collect();
        for _ in 0..20_000 {
            let mut text: Vec<char> = WRITTEN[chance.usize(..WRITTEN.len())].chars().collect();
            for _ in 0..chance.usize(1..3) {
                let (at, stray) = (
                    chance.usize(..text.len()),
                    strays[chance.usize(..strays.len())],
                );
                match chance.u8(..4) {
                    0 => text[at] = stray,
                    1 => text.insert(at, stray),
                    2 => _ = text.remove(at),
                    _ => text.truncate(at.max(2)),
                }
            }
            let text = String::from_iter(text);
            if let Some(ours) = as_compact(&mut reader, &text) {
                assert_eq!(Some(ours), as_json(&text), "{text}");
                read += 1;
            }
        }
        assert!(read > 500, "{read}");
    }
}
