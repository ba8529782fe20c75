//! The first look at a system: its targets, what runs on each, whom they call, and how large and how fast its data is.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    CallGraph, batch,
    directory::Directory,
    frame::{Extent, SystemFrame},
    naming::{self, Naming, ServicePlace},
    resolve::Callee,
    sources::{self, RequestMetric},
    stopped_jobs::StoppedJobs,
};
use crate::{
    catalog::{
        Catalog,
        address::{Address, stem},
        format::{Calls, Exporter, Side},
    },
    investigate::{intervals, listing, prelude::*, selector_set::SelectorSet},
    prometheus::MemoryReservation,
    promql::query::equal,
    series::stats::median,
};

/// The pace of a metric that is pushed comes from its samples in this time.
pub(super) const COUNTED: Span = Span::minutes(10);

pub struct Survey<'a> {
    pub frame: SystemFrame,
    pub catalog: Catalog,
    pub directory: Directory<'a>,
    pub calls: CallGraph,
    pub sources: Vec<RequestMetric>,
    pub guessed: Exporter,
    pub metrics_left_out: usize,
    pub series: usize,
    pub memory: Vec<MemoryReservation>,
}

/// What a query of the survey asks. The answers are used in this order.
#[derive(Clone, Copy)]
enum Asked<'a> {
    LastScrapes,
    Intervals,
    Marker(&'a Exporter, &'a str),
    /// Of a source of requests.
    Size(usize),
    Samples(usize),
    Pods,
    KnownAs(&'a str),
    Calls(&'a Calls),
}

pub async fn take(
    reader: Reader<'_>,
    selectors: SelectorSet,
    mut extent: Extent,
) -> Result<Survey<'_>, Gap> {
    if !extent.is_fixed {
        extent.length = reader.allowed_with_windows(extent.length);
    }
    let (start, end) = (extent.end - extent.length, extent.end);
    let (names, labels, jobs, metadata) = futures::join!(
        listing::names(reader, &selectors, start, end),
        listing::labels(reader.optional("label_names"), &selectors, start, end),
        listing::values(reader.optional("job_names"), "job", &selectors, start, end),
        reader.optional("metadata").metadata(None),
    );
    let catalog = reader.catalog(metadata.data().unwrap_or_default(), names?);
    let (guessed, metrics_left_out) = catalog.guessed();
    let mut frame = SystemFrame::new(selectors, labels.ok().flatten(), extent);
    let mut sources = sources::present(reader.exporters().all().chain([&guessed]), &catalog);
    let (asked, queries): (Vec<_>, Vec<_>) = questions(reader, &frame, &catalog, &sources)
        .into_iter()
        .unzip();
    let answers = batch::at(reader.within(Share::Half), &queries, end).await;
    if let Some(gap) = reader
        .gap()
        .filter(|_| (0..queries.len()).any(|at| answers.get(at).is_none()))
    {
        return Err(gap);
    }
    let each = || {
        asked.iter().enumerate().flat_map(|(at, asked)| {
            answers
                .rows(at)
                .iter()
                .map(move |(labels, row)| (*asked, labels, row[0]))
        })
    };

    let names_itself = |asked: &Asked| match asked {
        Asked::Size(at) => {
            sources[*at].spec.side == Side::Server && sources[*at].spec.callee.is_empty()
        }
        other => matches!(other, Asked::LastScrapes),
    };
    let naming = Naming::learn(
        each()
            .filter(|(asked, ..)| names_itself(asked))
            .map(|(_, labels, _)| labels),
    );
    let mut directory = Directory::new(naming);
    let mut own: Vec<_> = each().filter(|(asked, ..)| names_itself(asked)).collect();
    // A pod that has a job of its own may be found by a shared one too.
    own.sort_by_key(|(asked, labels, _)| {
        (
            !matches!(asked, Asked::LastScrapes),
            naming::has_shared_job(labels),
        )
    });
    own.iter()
        .for_each(|(_, labels, _)| _ = directory.add_series(labels));

    let (mut by_job, mut series, mut calls) = (BTreeMap::new(), 0, CallGraph::new());
    let job = |labels: &Labels| labels.get("job").cloned().unwrap_or_default();
    let (mut scraped_jobs, mut current_jobs) = (BTreeSet::new(), BTreeSet::new());
    for (asked, labels, value) in each() {
        match asked {
            Asked::LastScrapes => {
                series += 1;
                scraped_jobs.insert(job(labels));
                add_scrape(&mut directory, labels, Time::from_seconds(value), end);
            }
            Asked::Intervals => _ = by_job.insert(job(labels), intervals::rounded(value)),
            Asked::Marker(exporter, metric) => recognise(&mut directory, labels, exporter, metric),
            Asked::Size(at) => {
                current_jobs.insert(job(labels));
                sources[at].series += value as usize;
                sources[at].needs_pods |=
                    naming::has_shared_job(labels) && sources[at].spec.callee.is_empty();
            }
            Asked::Samples(at) => {
                let counted = intervals::of_count(value, reader.allowed(COUNTED));
                sources[at].intervals.insert(
                    job(labels),
                    by_job.get(&job(labels)).copied().unwrap_or(counted),
                );
            }
            Asked::Pods => {
                directory.pods += 1;
                place_pod(&mut directory, labels);
            }
            Asked::KnownAs(label) => add_name(&mut directory, labels, label),
            Asked::Calls(shown) => add_call(&mut directory, &mut calls, labels, shown),
        }
    }
    recognise_by_name(&mut directory, reader);
    let mut pushed = jobs.ok().flatten().unwrap_or_default();
    pushed.retain(|job| !scraped_jobs.contains(job) && !current_jobs.contains(job));
    let scraped = scraped_jobs
        .into_iter()
        .filter(|job| !by_job.contains_key(job))
        .collect();
    StoppedJobs { scraped, pushed }
        .add_intervals(
            reader.optional("stopped_jobs"),
            &frame,
            &mut by_job,
            &mut sources,
        )
        .await;

    series += sources.iter().map(|source| source.series).sum::<usize>();
    let paces = sources
        .iter()
        .flat_map(|source| source.intervals.values())
        .chain(by_job.values());
    let usual = intervals::rounded(median(
        &paces
            .map(|interval| interval.0 as f64 / 1000.0)
            .collect::<Vec<_>>(),
    ));
    frame.fit(reader, extent, usual, series);
    for service in &mut directory.services {
        service.interval = service
            .labels
            .get("job")
            .and_then(|job| by_job.get(job))
            .copied()
            .unwrap_or(usual);
    }
    let sources = sources::fit(sources, &frame, usual);
    Ok(Survey {
        frame,
        catalog,
        directory,
        calls,
        sources,
        guessed,
        metrics_left_out,
        series,
        memory: answers.into_memory(),
    })
}

fn questions<'a>(
    reader: Reader<'a>,
    frame: &SystemFrame,
    catalog: &Catalog,
    sources: &[RequestMetric],
) -> Vec<(Asked<'a>, Query)> {
    let (selectors, length) = (&frame.selectors, frame.grid.end - frame.grid.start);
    let identity = frame.existing(naming::instance_labels());
    // A target that is down has none of its metrics now.
    let ever = |query: Query| query.subquery("max_over_time", length, length.round_step_for(30));
    let seen = |name: &str, more: &[&str]| {
        let each = selectors.over(name, &[], |one| one.query().op("or", ever(one.query())));
        each.by(
            "count",
            identity
                .iter()
                .chain(more.iter().filter(|label| !identity.contains(label))),
        )
    };
    let mut all = Vec::new();
    if catalog.has("up") {
        let last = |up: &Selector| {
            up.query()
                .call("timestamp")
                .op("or", ever(up.query().call("timestamp")))
        };
        all.push((
            Asked::LastScrapes,
            selectors.over("up", &[], last).by("max", &identity),
        ));
        all.push((Asked::Intervals, intervals::query(selectors, "up", length)));
    }
    let exporters = || reader.exporters().all();
    for exporter in exporters() {
        let markers = exporter
            .recognised_by
            .iter()
            .filter(|name| catalog.has(name));
        all.extend(markers.map(|name| (Asked::Marker(exporter, name), seen(name, &[]))));
    }
    for (at, source) in sources.iter().enumerate() {
        let (name, matchers) = (source.counted(), source.matchers());
        let samples = selectors.over(&name, &matchers, |one| {
            one.over("count_over_time", reader.allowed(COUNTED))
        });
        all.push((
            Asked::Size(at),
            selectors
                .over(&name, &matchers, Selector::query)
                .by("count", &identity),
        ));
        all.push((Asked::Samples(at), samples.by("max", ["job"])));
    }
    if catalog.has("kube_pod_info") {
        let by = frame.existing(naming::place_labels().chain([
            "pod",
            "exported_pod",
            "node",
            "exported_node",
        ]));
        all.push((
            Asked::Pods,
            selectors
                .over("kube_pod_info", &[], Selector::query)
                .by("count", by),
        ));
    }
    let names = exporters()
        .flat_map(|exporter| &exporter.known_as)
        .filter(|(metric, _)| catalog.has(metric));
    all.extend(names.map(|(metric, label)| (Asked::KnownAs(label), seen(metric, &[label]))));
    for shown in exporters()
        .flat_map(|exporter| &exporter.calls)
        .filter(|shown| catalog.has(&shown.metric))
    {
        let labels: Vec<String> = shown
            .to
            .iter()
            .chain(&shown.named)
            .chain(&shown.port)
            .flat_map(|label| [label.clone(), format!("exported_{label}")])
            .collect();
        all.push((
            Asked::Calls(shown),
            seen(
                &shown.metric,
                &frame.existing(labels.iter().map(String::as_str)),
            ),
        ));
    }
    all
}

fn add_scrape(directory: &mut Directory, labels: &Labels, last: Time, end: Time) {
    let id = directory.of_series(labels);
    if let Some(instance) = directory.instance_mut(id, labels) {
        instance.last_scrape = instance.last_scrape.max(Some(last.min(end)));
    }
}

fn recognise<'a>(
    directory: &mut Directory<'a>,
    labels: &Labels,
    exporter: &'a Exporter,
    marker: &str,
) {
    // What such an exporter says of a pod, a deployment or a node has that one's labels.
    let own: Labels = match exporter.kind.as_deref() {
        Some("exporter") => labels
            .clone()
            .into_iter()
            .filter(|(label, _)| !label.starts_with("exported_") && label != "deployment")
            .collect(),
        _ => labels.clone(),
    };
    let id = directory.of_series(&own);
    if directory.services[id].instances.is_empty() {
        directory.add_series(&own);
    }
    if let Some(instance) = directory.instance_mut(id, &own) {
        instance.is_recognised = true;
        instance.has_separate_exporter |=
            exporter.separate_process || exporter.alive.as_deref() == Some(marker);
    }
    let exporters = &mut directory.services[id].exporters;
    if exporters.iter().all(|known| known.name != exporter.name) {
        exporters.push(exporter);
    }
}

/// An exporter that has been down for all of the range has left no metric to know it by.
fn recognise_by_name<'a>(directory: &mut Directory<'a>, reader: Reader<'a>) {
    for service in &mut directory.services {
        if service.exporters.is_empty() {
            let is_named = |exporter: &&Exporter| {
                exporter.separate_process && stem(&exporter.name) == stem(&service.name)
            };
            service
                .exporters
                .extend(reader.exporters().all().find(is_named));
        }
        let is_separate = service.name.contains("exporter")
            || service
                .exporters
                .iter()
                .any(|exporter| exporter.separate_process);
        let is_unknown = service
            .exporters
            .iter()
            .all(|exporter| exporter.kind.is_none());
        for instance in service
            .instances
            .values_mut()
            .filter(|instance| !instance.is_recognised || is_unknown)
        {
            instance.has_separate_exporter = is_separate;
        }
    }
}

fn place_pod(directory: &mut Directory, labels: &Labels) {
    let Some((pod, node)) = naming::pod(labels).zip(naming::machine(labels)) else {
        return;
    };
    let Some(id) = directory
        .index
        .by_pod(&directory.services, pod, &ServicePlace::of(labels))
    else {
        return;
    };
    if let Some(instance) = directory.services[id].instances.get_mut(pod) {
        instance.machine = Some(node.to_lowercase());
        if directory.services[id].kind() == "machine" {
            directory
                .index
                .hosts
                .entry(node.to_lowercase())
                .or_default()
                .push((id, pod.into(), None));
        }
    }
}

/// A machine's name and a database's address lead to one instance. A database's name is one more for its service.
fn add_name(directory: &mut Directory, labels: &Labels, label: &str) {
    let (id, Some((_, name))) = (
        directory.of_series(labels),
        naming::first_of(labels, [label]),
    ) else {
        return;
    };
    let Address { host, port } = Address::read(name);
    match naming::instance(labels)
        .filter(|_| port.is_some() || directory.services[id].kind() == "machine")
    {
        Some(instance) => {
            directory
                .index
                .hosts
                .entry(host)
                .or_default()
                .push((id, instance.into(), port))
        }
        None => _ = directory.services[id].contents.insert(name.to_lowercase()),
    }
}

fn add_call(directory: &mut Directory, calls: &mut CallGraph, labels: &Labels, shown: &Calls) {
    let caller = directory.of_series(labels);
    let value = |label: &Option<String>| naming::first_of(labels, label).map(|(_, value)| value);
    let callee = |text| Callee {
        text,
        port: value(&shown.port).and_then(|port| port.parse().ok()),
        kind: None,
        place: ServicePlace::of(labels),
    };
    let named: Vec<(&str, &str)> = shown
        .to
        .iter()
        .filter_map(|label| naming::first_of(labels, [label]))
        .collect();
    let known = named
        .iter()
        .find_map(|(label, text)| Some((*label, *text, directory.resolve(caller, &callee(text))?)));
    let added = |directory: &mut Directory| {
        let (label, text) = *named.first()?;
        Some((
            label,
            text,
            directory.resolve_or_add(caller, label, &callee(text)),
        ))
    };
    let Some((label, text, id)) = known
        .or_else(|| added(directory))
        .filter(|(.., id)| *id != caller)
    else {
        return;
    };
    let own_names = value(&shown.named).into_iter().chain(
        labels
            .get("instance")
            .map(String::as_str)
            .filter(|_| directory.services[caller].kind() == "probe"),
    );
    for name in own_names {
        directory
            .index
            .back_ends
            .entry((caller, name.into()))
            .or_insert(id);
    }
    let job = labels.get("job").map(|job| equal("job", job));
    calls.entry((caller, id)).or_insert_with(|| {
        Selector::metric(&shown.metric)
            .matching(job)
            .with(label, text)
            .query()
    });
}
