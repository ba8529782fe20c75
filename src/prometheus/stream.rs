//! Replies that are decoded as they arrive, an element at a time.

use std::{ops::ControlFlow, pin::pin};

use futures::StreamExt;
use serde::de::{DeserializeOwned, IgnoredAny};

use super::{
    Scope,
    backend::PROMETHEUS,
    client::{Client, Opened},
    compact::SeriesReader,
    model::{HEAVIEST, LabelPairs, QueryData, Series},
    request::Request,
    split::{List, Splitter, decode},
};
use crate::{
    failure::Failure,
    input::weight::{self, Form, Scale},
};

/// The text around the list, which is warnings or a scalar, may be this part of a reply that is held whole, or this much.
const AROUND: (usize, usize) = (32, 1 << 20);
/// The tallies of a stream are bounded, and grow more slowly than this part of it.
const TALLIED_PART: usize = 4;

/// Whether to read on, or why the call fails.
type Next = Result<ControlFlow<()>, Failure>;
const GO_ON: Next = Ok(ControlFlow::Continue(()));

/// Shows `each` an element that is light enough to be kept.
fn weighed(weight: usize, each: impl FnOnce()) -> Next {
    if weight > HEAVIEST {
        return Err(Failure::TooLarge {
            limit: HEAVIEST,
            setting: "the memory for the labels or the histogram of one series",
        });
    }
    each();
    GO_ON
}

/// What a reply of rules is read as.
pub enum RulePart<Alert, Group> {
    /// `list` counts the lists of alerts before this one's. `alert` is absent if they are only counted.
    Alert { list: usize, alert: Option<Alert> },
    /// With its lists of alerts empty.
    Group(Group),
}

/// Lifts the elements of one list out of a reply, within the limits on each of them and on the rest.
struct ListDecoder<'a> {
    client: Client<'a>,
    request: &'a Request,
    list: List,
    splitter: Splitter,
    /// Of the element that spans chunks: its scale, and how much of it has been weighed.
    scale: Scale,
    weighed: usize,
}

impl<'a> ListDecoder<'a> {
    fn new(client: Client<'a>, request: &'a Request, list: List) -> Self {
        Self {
            client,
            request,
            list,
            splitter: Splitter::new(list),
            scale: Scale::new(Form::Typed),
            weighed: 0,
        }
    }

    /// `lift` is given the text that an element begins, and the number of its list.
    fn feed(
        &mut self,
        chunk: &[u8],
        mut lift: impl FnMut(&str, usize, &mut Next) -> Option<usize>,
    ) -> Next {
        let mut next = GO_ON;
        let one = |text: &str, list: usize| match next {
            Ok(ControlFlow::Continue(())) => lift(text, list, &mut next),
            _ => decode(text, |_: IgnoredAny| ()),
        };
        let fed = self.splitter.feed(chunk, one);
        fed.map_err(|element| self.client.foreign(self.request, 200, &element))?;
        if next?.is_break() {
            return Ok(ControlFlow::Break(()));
        }
        self.check_sizes(chunk.len())?;
        GO_ON
    }

    fn check_sizes(&mut self, added: usize) -> Result<(), Failure> {
        let limits = &self.client.scope.config().limits;
        let unfinished = self.splitter.unfinished();
        if unfinished.len() != self.weighed + added {
            (self.scale, self.weighed) = (Scale::new(Form::Typed), 0);
        }
        let weight = match self.list {
            // A sample takes no more than twice its text, and the labels are weighed apart.
            List::Result => 2 * unfinished.len(),
            _ => self.scale.add(&unfinished[self.weighed..]),
        };
        self.weighed = unfinished.len();
        if weight > HEAVIEST {
            self.client.scope.keeps(weight);
        }
        within(self.weighed, limits.whole_reply)?;
        within(
            self.splitter.envelope().len(),
            (limits.whole_reply / AROUND.0).max(AROUND.1),
        )?;
        if weight > limits.decoded {
            return Err(Scope::too_much(limits.decoded));
        }
        Ok(())
    }

    /// What is left of `data` without the list's elements.
    fn finish<T: DeserializeOwned + Default>(self) -> Result<T, Failure> {
        let limit = self.client.scope.config().limits.decoded;
        let envelope = self.splitter.into_envelope();
        if weight::of(&envelope, Form::Tree) > limit {
            return Err(Scope::too_much(limit));
        }
        match self.list {
            List::Root => self.client.decode_bare(self.request, 200, &envelope),
            _ => self.client.unwrap(self.request, 200, &envelope),
        }
    }

    /// Fails if what should have been the list was something else.
    fn finish_list(self) -> Result<(), Failure> {
        let (client, request, list) = (self.client, self.request, self.list);
        let rest: serde_json::Value = self.finish()?;
        let is_sound = match list {
            List::Data | List::Root => rest.as_array().is_some_and(Vec::is_empty),
            _ => rest.is_object(),
        };
        match is_sound || rest.is_null() {
            true => Ok(()),
            false => Err(client.foreign(request, 200, rest.to_string().as_bytes())),
        }
    }
}

fn within(size: usize, limit: usize) -> Result<(), Failure> {
    match size > limit {
        true => Err(Failure::TooLarge {
            limit,
            setting: "--prometheus.max-response-bytes",
        }),
        false => Ok(()),
    }
}

/// As [`decode`], with the secrets in the element masked first.
fn decode_masked<T: DeserializeOwned>(
    request: &Request,
    text: &str,
    each: impl FnOnce(T),
) -> Option<usize> {
    let length = decode(text, |_: IgnoredAny| ())?;
    decode(&request.masked(&text[..length]), each).map(|_| length)
}

impl Client<'_> {
    /// Shows `each` the series of a query's result.
    pub async fn each_series(
        self,
        request: Request,
        mut each: impl FnMut(Series<'_>) + Send,
    ) -> Result<QueryData, Failure> {
        // The first request is within the budget whatever it reads, and for a plain query it is the only one.
        let counts_samples =
            self.scope.load.has_begun() && *self.source.config.backend == PROMETHEUS;
        let request = request.maybe("stats", counts_samples.then_some("true"));
        let mut compact = SeriesReader::default();
        let mut lift = |text: &str, _, next: &mut Next| {
            let mut show = |series: Series| *next = weighed(series.weight(), || each(series));
            match compact.read(text) {
                Some((series, length)) => {
                    show(series);
                    Some(length)
                }
                None => decode(text, show),
            }
        };
        let exchange = pin!(async {
            let mut decoder = ListDecoder::new(self, &request, List::Result);
            _ = self
                .each_chunk(&request, |chunk| decoder.feed(chunk, &mut lift))
                .await?;
            let data = match QueryData::of_usual_reply(decoder.splitter.envelope()) {
                Some(data) => data,
                None => decoder.finish()?,
            };
            let samples = data.stats["samples"]["totalQueryableSamples"].as_u64();
            self.scope.load.note_samples(samples.unwrap_or(0));
            Ok(data)
        });
        self.measured(&request, exchange).await
    }

    /// Shows `each` the label sets of a `series` request.
    pub async fn each_label_set(
        self,
        request: Request,
        mut each: impl FnMut(LabelPairs<'_>) + Send,
    ) -> Result<(), Failure> {
        let lift = |text: &str, _, next: &mut Next| {
            decode(text, |labels: LabelPairs| {
                *next = weighed(labels.weight(), || each(labels))
            })
        };
        self.measured(&request, self.stream(&request, List::Data, lift))
            .await
    }

    /// Shows `each` the elements of a list.
    pub(crate) async fn each<T: DeserializeOwned>(
        self,
        request: Request,
        list: List,
        mut each: impl FnMut(T) + Send,
    ) -> Result<(), Failure> {
        let lift = |text: &str, _, _: &mut Next| decode_masked(&request, text, &mut each);
        self.measured(&request, self.stream(&request, list, lift))
            .await
    }

    /// The alerts are lifted out of their rules first, and the groups out of what remains.
    pub(super) async fn each_rule_part<Alert: DeserializeOwned, Group: DeserializeOwned>(
        self,
        request: Request,
        decodes_alerts: bool,
        mut each: impl FnMut(RulePart<Alert, Group>) + Send,
    ) -> Result<(), Failure> {
        let exchange = async {
            let mut alerts = ListDecoder::new(self, &request, List::AlertsOfRules);
            let mut groups = ListDecoder::new(self, &request, List::RuleGroups);
            let feed = |chunk: &[u8]| {
                // A chunk may be longer than the limit on what is around a list.
                for chunk in chunk.chunks(AROUND.1 / 2) {
                    _ = alerts.feed(chunk, |text, list, _| {
                        let mut show = |alert| each(RulePart::Alert { list, alert });
                        match decodes_alerts {
                            true => decode_masked(&request, text, |alert| show(Some(alert))),
                            false => decode(text, |_: IgnoredAny| show(None)),
                        }
                    })?;
                    _ = groups.feed(&alerts.splitter.take_envelope(), |text, _, _| {
                        decode_masked(&request, text, |group| each(RulePart::Group(group)))
                    })?;
                }
                GO_ON
            };
            _ = self.each_chunk(&request, feed).await?;
            groups.finish_list()
        };
        self.measured(&request, exchange).await
    }

    /// Counts series up to `most`, and reads no further: older back ends ignore `limit`.
    pub(super) async fn count_series(
        self,
        request: &Request,
        most: usize,
    ) -> Result<usize, Failure> {
        let mut count = 0;
        let lift = |text: &str, _, next: &mut Next| {
            decode(text, |_: IgnoredAny| {
                count += 1;
                if count >= most {
                    *next = Ok(ControlFlow::Break(()));
                }
            })
        };
        self.stream(request, List::Data, lift).await?;
        Ok(count)
    }

    async fn stream(
        self,
        request: &Request,
        list: List,
        mut lift: impl FnMut(&str, usize, &mut Next) -> Option<usize> + Send,
    ) -> Result<(), Failure> {
        let mut decoder = ListDecoder::new(self, request, list);
        match self
            .each_chunk(request, |chunk| decoder.feed(chunk, &mut lift))
            .await?
        {
            ControlFlow::Continue(()) => decoder.finish_list(),
            ControlFlow::Break(()) => Ok(()),
        }
    }

    async fn each_chunk(
        self,
        request: &Request,
        mut each: impl FnMut(&[u8]) -> Next + Send,
    ) -> Next {
        let Opened { mut body, .. } = self.open(request).await?;
        let mut received = 0;
        while let Some(chunk) = body.next().await {
            let chunk = chunk.map_err(|fault| self.network(fault))?;
            received += chunk.len();
            self.scope.keeps(chunk.len() / TALLIED_PART);
            self.scope.received(chunk.len()).await;
            if each(&chunk)?.is_break() {
                return Ok(ControlFlow::Break(()));
            }
            within(received, self.scope.config().limits.streamed_reply)?;
        }
        GO_ON
    }
}
