//! Looks up what the checks of a query need, once for any number of queries, and runs the advice that they give.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Mutex, PoisonError},
};

use async_lock::OnceCell;
use futures::future::join_all;
use promql_parser::parser::Expr;

use crate::{
    prometheus::{metadata, model::Series},
    promql,
    promql::{
        Read,
        flow::{Known, Seen},
        lint,
        lint::{Facts, Finding},
        quote,
    },
    series::model::samples::LOOKBACK,
    tools::{
        prelude::*,
        probe::{Held, Probe},
    },
};

/// Of one query. Each costs up to nine requests.
pub const MOST_SELECTORS: usize = 6;
/// The series of a selector whose labels are read.
const SAMPLE: usize = 2000;
/// The bytes of a label's values that are kept. One with more is an identifier, whose values prove nothing.
const MOST_VALUE_BYTES: usize = 16 << 10;
const MOST_LABELS: usize = 100;

/// Each answer is asked for once, however many wait for it. None is one that failed.
struct Once<K, V>(Mutex<BTreeMap<K, Arc<OnceCell<Option<V>>>>>);

impl<K: Ord, V: Clone> Once<K, V> {
    fn new() -> Self {
        Self(Mutex::default())
    }

    async fn get(&self, key: K, ask: impl Future<Output = Option<V>>) -> Option<V> {
        let cell = Arc::clone(
            self.0
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .entry(key)
                .or_default(),
        );
        cell.get_or_init(|| ask).await.clone()
    }
}

pub struct Checker<'a> {
    pub probe: Probe<'a>,
    /// For many queries, all names and all metadata are read at the start.
    is_bulk: bool,
    names: OnceCell<Option<Vec<String>>>,
    types: Once<Option<String>, Arc<metadata::Families>>,
    seen: Once<(String, Option<Span>, Time), Arc<Seen>>,
    intervals: Once<(String, Span, Time), Option<Span>>,
    /// The label values of all that was seen.
    held: Mutex<Held<'a>>,
}

impl<'a> Checker<'a> {
    /// Fails if the back end cannot be asked, so that nothing passes for lack of a look.
    pub async fn for_many(cx: &'a Context<'a>) -> Result<Self, Failure> {
        let checker = Self {
            is_bulk: true,
            ..Self::new(cx)
        };
        let names = checker
            .probe
            .values("__name__", &Selection::default())
            .await?;
        Ok(Self {
            names: Some(names).into(),
            ..checker
        })
    }

    pub fn new(cx: &'a Context<'a>) -> Self {
        Self {
            probe: Probe::new(cx),
            is_bulk: false,
            names: OnceCell::new(),
            types: Once::new(),
            seen: Once::new(),
            intervals: Once::new(),
            held: Mutex::new(Held::new(cx)),
        }
    }

    /// The metrics that exist, in order.
    pub async fn names(&self) -> Option<&[String]> {
        let ask = async || {
            self.probe.optional(
                "The names of metrics",
                self.probe.values("__name__", &Selection::default()).await,
            )
        };
        self.names.get_or_init(ask).await.as_deref()
    }

    async fn declared_type(&self, name: &str) -> Option<String> {
        let asked = (!self.is_bulk).then_some(name);
        let ask = async {
            metadata::fetch(self.probe.cx.api(), asked)
                .await
                .ok()
                .map(Arc::new)
        };
        let all = self.types.get(asked.map(String::from), ask).await?;
        let about = all
            .get(name)
            .or_else(|| all.get(crate::series::families::family_of(name)?))?;
        Some(about.first()?.r#type.clone())
    }

    /// The series that have a sample at a time, or anywhere in a window before it.
    async fn see(&self, selector: &str, window: Option<Span>, time: Time) -> Option<Arc<Seen>> {
        let ask = async {
            self.probe
                .optional(
                    "A selector",
                    sample(&self.probe, selector, window, time).await,
                )
                .map(|seen| Arc::new(self.within_memory(seen)))
        };
        self.seen.get((selector.into(), window, time), ask).await
    }

    /// Once there is no room for more values, they are unknown, which makes no finding false.
    fn within_memory(&self, mut seen: Seen) -> Seen {
        let values = seen
            .labels
            .values()
            .flat_map(|known| &known.values)
            .flat_map(|values| values.iter());
        let weight = values.map(|value| value.len() + 64).sum();
        if !self
            .held
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .admit_bytes(weight)
        {
            seen.labels
                .values_mut()
                .for_each(|known| known.values = None);
            self.probe.cx.notices().warn("The selectors have too many label values to hold, so some were not checked against their values.");
        }
        seen
    }

    async fn look_up(&self, read: &Read<'_>) -> Facts {
        let (mut facts, selector) = (Facts::default(), promql::bare(read.selector));
        let name = promql::name(read.selector);
        if let Some(name) = name.filter(|_| self.is_bulk)
            && self.names().await.is_some_and(|names| {
                names
                    .binary_search_by(|other| other.as_str().cmp(name))
                    .is_err()
            })
        {
            facts.seen.insert(selector, Arc::default());
            return facts;
        }
        let mut seen = self.see(&selector, None, read.end).await;
        let reach = read.end - read.start;
        if reach > LOOKBACK && seen.as_ref().is_some_and(|seen| seen.series == 0) {
            seen = self.see(&selector, Some(reach), read.end).await.or(seen);
        }
        let Some(seen) = seen else {
            return facts;
        };
        if let Some(name) = name {
            let kind = self
                .declared_type(name)
                .await
                .or((seen.series > 0).then(String::new));
            facts.types.extend(kind.map(|kind| (name.to_owned(), kind)));
            let whole = quote::metric(name, &[]);
            if seen.series == 0
                && whole != selector
                && name != "ALERTS"
                && self.probe.cx.config().policy.required.is_empty()
            {
                facts.seen.extend(
                    self.see(&whole, None, read.end)
                        .await
                        .map(|seen| (whole, seen)),
                );
            }
        }
        if let Some(window) = read.window.filter(|_| seen.series > 0) {
            let ask = async {
                self.probe
                    .optional("A selector", too_short(&self.probe, read).await)
            };
            let interval = self
                .intervals
                .get((selector.clone(), window, read.end), ask)
                .await
                .flatten();
            facts
                .too_short
                .extend(interval.map(|interval| ((selector.clone(), window), interval)));
        }
        // The labels of alerts are whatever those that fire now have.
        if name != Some("ALERTS") {
            facts.seen.insert(selector, seen);
        }
        facts
    }

    /// The distinct reads of a query, of which the first [`MOST_SELECTORS`] are looked up.
    pub fn reads<'q>(&self, query: &'q Expr) -> Vec<Read<'q>> {
        let (mut reads, mut known) = (
            promql::reads(query, self.probe.cx.now, self.probe.cx.now),
            BTreeSet::new(),
        );
        reads.retain(|read| known.insert((promql::bare(read.selector), read.window)));
        reads
    }

    pub async fn check(&self, query: &Expr) -> (Vec<Finding>, Facts) {
        let mut facts = Facts::default();
        for found in join_all(
            self.reads(query)
                .iter()
                .take(MOST_SELECTORS)
                .map(|read| self.look_up(read)),
        )
        .await
        {
            facts.types.extend(found.types);
            facts.too_short.extend(found.too_short);
            facts.seen.extend(found.seen);
        }
        for proof in lint::proofs_wanted(query, &facts).into_iter().take(3) {
            if self
                .probe
                .any(&proof, self.probe.cx.now)
                .await
                .unwrap_or(false)
            {
                facts.proved.insert(proof);
            }
        }
        let mut findings = lint::check(query, &facts);
        self.try_corrections(&mut findings).await;
        (findings, facts)
    }

    /// How many series a query gives now. None if the back end refuses it.
    pub async fn count(&self, query: &str) -> Option<usize> {
        let mut count = 0;
        let is_scalar = self
            .probe
            .each(Request::instant(query, self.probe.cx.now), |_| count += 1)
            .await
            .ok()?;
        Some(count + usize::from(is_scalar))
    }

    /// Advice is run before it is given, and a correction that the back end refuses is withdrawn.
    pub async fn try_corrections(&self, findings: &mut [Finding]) {
        let mut counts = BTreeMap::new();
        for finding in findings {
            if let Some(query) = finding.corrected_query.take() {
                if !counts.contains_key(&query) {
                    counts.insert(query.clone(), self.count(&query).await);
                }
                finding.corrected_series = counts[&query];
                finding.corrected_query = finding.corrected_series.map(|_| query);
            }
        }
    }
}

async fn sample(
    probe: &Probe<'_>,
    selector: &str,
    window: Option<Span>,
    time: Time,
) -> Result<Seen, Failure> {
    let present = window.map_or(selector.into(), |window| {
        format!("last_over_time({selector}[{window}])")
    });
    let mut labels: BTreeMap<String, (usize, usize, BTreeSet<String>)> = BTreeMap::new();
    let mut series = 0;
    let add = |one: Series| {
        series += 1;

        for (name, value) in one.metric.iter().filter(|(name, _)| *name != "__name__") {
            if labels.len() < MOST_LABELS || labels.contains_key(name) {
                let (count, bytes, values) = labels.entry(name.into()).or_default();
                *count += 1;
                if *bytes <= MOST_VALUE_BYTES && values.insert(value.into()) {
                    *bytes += value.len() + size_of::<String>();
                }
            }
        }
    };
    probe
        .each(
            Request::instant(&format!("topk({SAMPLE}, {present})"), time),
            add,
        )
        .await?;
    let is_whole = series < SAMPLE && series > 0;
    let known = |(name, (count, bytes, values)): (String, (usize, usize, BTreeSet<String>))| {
        (
            name,
            Known {
                always: count == series,
                values: (is_whole && bytes <= MOST_VALUE_BYTES).then(|| Arc::new(values)),
                ..Known::default()
            },
        )
    };
    let mut seen = Seen {
        series,
        labels: labels.into_iter().map(known).collect(),
    };
    // topk leaves native histograms out.
    if !is_whole {
        seen.series = probe
            .number(&format!("count({present})"), time)
            .await?
            .unwrap_or(0.0) as usize;
    }
    if !is_whole && seen.series > 0 {
        let selection = Selection {
            matches: vec![selector.into()],
            start: Some(time - window.unwrap_or(LOOKBACK)),
            end: Some(time),
        };
        let names: Vec<String> = probe
            .cx
            .api()
            .data(Request::label_names(&selection))
            .await?;
        names
            .into_iter()
            .filter(|name| name != "__name__")
            .take(MOST_LABELS)
            .for_each(|name| _ = seen.labels.entry(name).or_default());
        if let Some(bounds) = seen.labels.get_mut("le") {
            bounds.values = probe
                .values("le", &selection)
                .await
                .ok()
                .map(|all| Arc::new(all.into_iter().collect()));
        }
    }
    Ok(seen)
}

/// The scrape interval, if the selector's window holds fewer than two samples of any series.
pub async fn too_short(probe: &Probe<'_>, read: &Read<'_>) -> Result<Option<Span>, Failure> {
    let Some(window) = read.window else {
        return Ok(None);
    };
    let samples = async |window: Span| {
        probe
            .number(
                &format!(
                    "max(count_over_time({}[{window}]))",
                    promql::bare(read.selector)
                ),
                read.end,
            )
            .await
    };
    if window >= Span::hours(6) || samples(window).await?.is_some_and(|count| count >= 2.0) {
        return Ok(None);
    }
    // The shorter look comes first, since a young series does not fill the longer.
    for (length, enough) in [
        (Span::minutes(1), 3.0),
        (Span(window.0.saturating_mul(6)).max(Span::minutes(15)), 2.0),
    ] {
        if let Some(count) = samples(length).await?.filter(|count| *count >= enough) {
            return Ok(Some(Span::seconds(
                ((length.0 as f64 / count / 1000.0).round() as i64).max(1),
            )));
        }
    }
    Ok(None)
}
