//! Reads a series of floats in the one form in which back ends write it: no spaces, no escapes, and the labels first.
//! That takes a third of the time of a reader of any JSON, to which every other series is left.

use super::model::{LabelPairs, MOST_PAIRS, Sample, Series};
use crate::{redact::data::PlainLabels, time::Time};

/// The series that the text begins with, and its length.
pub fn series<'a>(text: &'a str, plain: &mut PlainLabels) -> Option<(Series<'a>, usize)> {
    let mut rest = Rest(text.strip_prefix(r#"{"metric":{"#)?);
    let mut pairs = Vec::with_capacity(8);
    while rest.skip("}").is_none() {
        if !pairs.is_empty() {
            rest.skip(",").filter(|()| pairs.len() < MOST_PAIRS)?;
        }
        let name = rest.string()?;
        rest.skip(":")?;
        pairs.push((name.into(), rest.string()?.into()));
    }
    let (mut value, mut values) = (None, Vec::new());
    if rest.skip(r#","value":"#).is_some() {
        value = Some(rest.sample()?);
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
        metric: LabelPairs::masked_unless(pairs, |name, value| plain.include(name, value)),
        value,
        values,
        histogram: None,
        histograms: Vec::new(),
    };
    Some((series, text.len() - rest.0.len()))
}

struct Rest<'a>(&'a str);

impl<'a> Rest<'a> {
    #[inline(always)]
    fn skip(&mut self, expected: &str) -> Option<()> {
        self.0 = self.0.strip_prefix(expected)?;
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
        self.skip("\"").map(|()| text)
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
        self.skip("[").filter(|()| !self.0.starts_with('0'))?;
        let mut time = 1000 * self.digits(11)?.0;
        if self.skip(".").is_some() {
            let (part, count) = self.digits(3)?;
            time += part * [100, 10, 1][count - 1];
        }
        self.skip(",")?;
        let value = self.string()?.parse().ok()?;
        self.skip("]")?;
        Some(Sample {
            time: Time(time),
            value,
        })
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

    fn as_compact(text: &str) -> Option<(String, usize)> {
        series(text, &mut PlainLabels::default())
            .map(|(series, length)| (described(&series), length))
    }

    #[test]
    fn it_reads_what_back_ends_write_and_stops_at_its_end() {
        for text in WRITTEN {
            let read = as_compact(&format!("{text},{text}"));
            assert!(read.is_some(), "{text}");
            assert_eq!(read, as_json(text));
        }
    }

    #[test]
    fn whatever_it_reads_is_what_a_json_reader_does() {
        let (mut chance, mut read) = (fastrand::Rng::with_seed(7), 0);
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
            if let Some(ours) = as_compact(&text) {
                assert_eq!(Some(ours), as_json(&text), "{text}");
                read += 1;
            }
        }
        assert!(read > 500, "{read}");
    }
}
