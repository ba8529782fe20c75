//! PromQL queries, at an instant and over a range.

use futures::FutureExt;

use super::{
    args::{Size, Step, Window},
    empty,
    empty::{Got, WhyEmpty},
    prelude::*,
};
use crate::render::result::{Collector, QueryResult};

#[derive(Deserialize, JsonSchema)]
pub struct Query {
    /// PromQL
    query: String,
    /// Epoch seconds, RFC 3339, a duration ago (5m, 7d), or now-1h. Default: now
    timestamp: Option<When>,
    #[serde(flatten)]
    size: Size,
}

impl Tool for Query {
    const SPEC: Spec = Spec::new(
        "query",
        "Instant query",
        Api::Core,
        "Evaluate PromQL at one time. A large result is summarised over all its series, with the highest and lowest.",
    )
    .group(Group::Core)
    .raw("object");
    type Output = Queried;

    async fn run(self, cx: &Context<'_>) -> Outcome<Queried> {
        let time = self.timestamp.map_or(cx.now, |when| when.resolve(cx.now));
        evaluate(cx, &self.query, At::Instant(time), self.size).await
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct RangeQuery {
    /// PromQL
    query: String,
    #[serde(flatten)]
    window: Window,
    /// Such as 30s or 5m. Default: about 250 points
    step: Option<Step>,
    #[serde(flatten)]
    size: Size,
}

impl Tool for RangeQuery {
    const SPEC: Spec = Spec::new(
        "range_query",
        "Range query",
        Api::Core,
        "Evaluate PromQL over a range, by default the last 5 minutes. A large result is summarised over all its \
         series, with those that stand out by size and by change.",
    )
    .group(Group::Core)
    .raw("object");
    type Output = Queried;

    async fn run(self, cx: &Context<'_>) -> Outcome<Queried> {
        let (start, end) = self.window.or_last(Span::minutes(5), cx.now);
        let step = self.step.map_or(
            Span::seconds((((end - start).0 + 125_000) / 250_000).max(1)),
            |step| step.0,
        );
        evaluate(
            cx,
            &self.query,
            At::Range(Grid { start, end, step }),
            self.size,
        )
        .await
    }
}

#[derive(Clone, Copy)]
enum At {
    Instant(Time),
    Range(Grid),
}

#[derive(Serialize, JsonSchema)]
pub struct Queried {
    #[serde(flatten)]
    result: QueryResult,
    #[serde(skip_serializing_if = "Option::is_none")]
    why_empty: Option<WhyEmpty>,
}

async fn evaluate(cx: &Context<'_>, query: &str, at: At, size: Size) -> Outcome<Queried> {
    let (request, time, grid) = match at {
        At::Instant(time) => (Request::instant(query, time), Some(time), None),
        At::Range(grid) => (Request::range(query, grid), None, Some(grid)),
    };
    if size.is_raw() {
        return cx.api().raw(request).boxed().await.map(Reply::raw);
    }
    let mut collector = Collector::new(cx.room(size.truncation_limit), grid);
    let (mut only_nan, mut only_zeros) = (true, true);
    let add = |series: crate::prometheus::model::Series| {
        only_nan = only_nan && series.samples().iter().all(|sample| sample.value.is_nan());
        only_zeros = only_zeros && series.samples().iter().all(|sample| sample.value == 0.0);
        cx.keeps(collector.add(&series));
    };
    let data = cx.api().each_series(request, add).await?;
    let mut head = collector.head(&data, time);
    if data.scalar().is_some() {
        return Ok(Reply::new(&Queried {
            result: head,
            why_empty: None,
        })
        .lifted(cx.room(size.truncation_limit).lifted));
    }
    let times = match at {
        At::Instant(time) => Grid {
            start: time,
            end: time,
            step: Span(1),
        },
        At::Range(grid) => grid,
    };
    let got = [
        (collector.is_empty(), Got::Nothing),
        (only_nan, Got::OnlyNan),
        (only_zeros, Got::OnlyZeros),
    ];
    let mut why_empty = None;
    if let Some((_, got)) = got.into_iter().find(|(is_so, _)| *is_so) {
        why_empty = empty::explain(cx, query, times, got).boxed().await;
    }
    if collector.is_empty() {
        head.now = Some(cx.now);
        head.series = Some(Vec::new());
        return Ok(Reply::new(&Queried {
            result: head,
            why_empty,
        }));
    }
    let window = || {
        crate::promql::parse(query).map_or(Span(0), |parsed| crate::promql::longest_window(&parsed))
    };
    if let Some(grid) = grid.filter(|grid| grid.step > Span::minutes(2) && grid.step > window()) {
        cx.notices().inform(format!(
            "Only the steps were read, a value every {}. plot and find_anomalies also see what lies between.",
            grid.step
        ));
    }
    let mut budget = cx.budget(size.truncation_limit);
    budget.reserved += why_empty
        .as_ref()
        .map_or(0, |why| crate::render::json_size(&("why_empty", why)));
    Ok(collector
        .finish(head, budget)?
        .widen()
        .with_field("why_empty", why_empty))
}
