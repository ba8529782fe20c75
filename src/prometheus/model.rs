//! Series as the API sends them. They borrow from the reply, since most are looked at once and dropped.

use std::{borrow::Cow, fmt};

use serde::{
    Deserialize, Deserializer, de,
    de::{MapAccess, Visitor},
};
use serde_json::{Map, Value, value::RawValue};

use crate::{input::weight, redact, series::Labels, time::Time};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ExemplarSeries {
    pub series_labels: Labels,
    pub exemplars: Vec<SentExemplar>,
}

#[derive(Deserialize)]
pub struct SentExemplar {
    pub labels: Labels,
    pub value: String,
    pub timestamp: f64,
}

/// The memory that one series' labels, or one histogram, may take if they are kept.
pub const HEAVIEST: usize = 4 << 20;
/// This many labels are heavier than that, so further ones need not be read.
const MOST_PAIRS: usize = 30_000;

/// A series' labels in the order sent, and their weight.
#[derive(Default)]
pub struct LabelPairs<'a>(Cow<'a, [(CowText<'a>, CowText<'a>)]>, usize);

#[derive(Clone, Deserialize)]
pub(super) struct CowText<'a>(#[serde(borrow)] pub Cow<'a, str>);

impl<'a> From<&'a str> for CowText<'a> {
    fn from(text: &'a str) -> Self {
        Self(text.into())
    }
}

impl<'a> LabelPairs<'a> {
    fn new(mut pairs: Vec<(CowText<'a>, CowText<'a>)>) -> Self {
        for (name, value) in &mut pairs {
            if let Cow::Owned(masked) = redact::data::label(&name.0, &value.0) {
                value.0 = masked.into();
            }
        }
        Self::already_masked(pairs.into())
    }

    pub(super) fn already_masked(pairs: Cow<'a, [(CowText<'a>, CowText<'a>)]>) -> Self {
        let weight = weight::of_labels(pairs.iter().map(|(name, value)| (&name.0, &value.0)));
        Self(pairs, weight)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (&*name.0, &*value.0))
    }

    /// The memory of [`Self::to_labels`].
    pub fn weight(&self) -> usize {
        self.1
    }

    pub fn to_labels(&self) -> Labels {
        self.iter()
            .map(|(name, value)| (name.to_owned(), value.to_owned()))
            .collect()
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for LabelPairs<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Pairs;
        impl<'de> Visitor<'de> for Pairs {
            type Value = Vec<(CowText<'de>, CowText<'de>)>;
            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("labels")
            }
            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
                let mut pairs = Vec::with_capacity(8);
                while let Some(pair) = map.next_entry()? {
                    if pairs.len() < MOST_PAIRS {
                        pairs.push(pair);
                    }
                }
                Ok(pairs)
            }
        }
        Ok(Self::new(deserializer.deserialize_map(Pairs)?))
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sample {
    pub time: Time,
    pub value: f64,
}

impl<'de> Deserialize<'de> for Sample {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (seconds, value) = <(f64, CowText)>::deserialize(deserializer)?;
        Ok(Self {
            time: Time::from_seconds(seconds),
            value: value.0.parse().map_err(de::Error::custom)?,
        })
    }
}

/// A native histogram's time, and its `count`, `sum` and `buckets`.
/// They stay text, since decoded they take twenty times the memory and most are never shown.
#[derive(Clone, Deserialize)]
pub struct HistogramSample<'a>(pub f64, #[serde(borrow)] &'a RawValue);

impl HistogramSample<'_> {
    pub fn fields(&self) -> Map<String, Value> {
        serde_json::from_str(self.1.get()).unwrap_or_default()
    }

    pub fn text_size(&self) -> usize {
        self.1.get().len()
    }

    /// The memory of [`Self::fields`].
    pub fn weight(&self) -> usize {
        weight::of(self.1.get().as_bytes(), weight::Form::Tree)
    }

    /// The count of observations, which stands for the histogram in summaries.
    pub fn count(&self) -> Sample {
        #[derive(Deserialize)]
        struct Counted<'a> {
            count: &'a str,
        }
        let counted = serde_json::from_str::<Counted>(self.1.get());
        let count = counted.ok().and_then(|counted| counted.count.parse().ok());
        Sample {
            time: Time::from_seconds(self.0),
            value: count.unwrap_or(f64::NAN),
        }
    }
}

/// One element of a vector, which has `value` or `histogram`, or of a matrix, which has the lists.
#[derive(Deserialize)]
pub struct Series<'a> {
    #[serde(borrow, default)]
    pub metric: LabelPairs<'a>,
    pub value: Option<Sample>,
    #[serde(borrow)]
    pub histogram: Option<HistogramSample<'a>>,
    #[serde(default)]
    pub values: Vec<Sample>,
    #[serde(borrow, default)]
    pub histograms: Vec<HistogramSample<'a>>,
}

impl<'a> Series<'a> {
    pub fn of(labels: &'a Labels, values: Vec<Sample>) -> Self {
        let metric = LabelPairs::new(
            labels
                .iter()
                .map(|(name, value)| (CowText(name.into()), CowText(value.into())))
                .collect(),
        );
        Self {
            metric,
            value: None,
            histogram: None,
            values,
            histograms: Vec::new(),
        }
    }
    /// The memory of what a summary keeps of it.
    pub fn weight(&self) -> usize {
        self.metric.weight() + self.histogram.as_ref().map_or(0, HistogramSample::weight)
    }

    /// Every sample in time order, with histograms as their counts.
    pub fn samples(&self) -> Cow<'_, [Sample]> {
        if self.histograms.is_empty() && !self.values.is_empty() {
            return Cow::Borrowed(&self.values);
        } else if self.histograms.is_empty() && self.histogram.is_none() {
            return Cow::Borrowed(self.value.as_slice());
        }
        let counts = self
            .histograms
            .iter()
            .chain(&self.histogram)
            .map(HistogramSample::count);
        let mut samples: Vec<Sample> = self
            .values
            .iter()
            .copied()
            .chain(self.value)
            .chain(counts)
            .collect();
        samples.sort_by_key(|sample| sample.time);
        samples.into()
    }
}

/// What remains of a query's `data` once the series are lifted out.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct QueryData {
    pub result_type: String,
    /// A time and a text for a scalar or a string; otherwise empty.
    #[serde(default)]
    pub result: Value,
    /// Where they were asked for.
    #[serde(default)]
    pub stats: Value,
}

impl QueryData {
    /// Nearly every reply has just this around its series. It has no warning to note and nothing to mask.
    pub(super) fn of_usual_reply(envelope: &[u8]) -> Option<Self> {
        let result_type = match envelope.trim_ascii_end() {
            br#"{"status":"success","data":{"resultType":"vector","result":[]}}"# => "vector",
            br#"{"status":"success","data":{"resultType":"matrix","result":[]}}"# => "matrix",
            _ => return None,
        };
        Some(Self {
            result_type: result_type.into(),
            ..Self::default()
        })
    }

    pub fn scalar(&self) -> Option<&str> {
        self.result.get(1)?.as_str()
    }
}
