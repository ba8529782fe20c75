//! The system as its metrics show it: services, their instances and machines, who calls whom, and what is wrong with
//! each and since when. It is built for each call. `docs/services.md` has the method.

mod check_reading;
mod checks;
pub mod conditions;
mod directory;
mod end_of_data;
mod flows;
pub mod frame;
mod liveness;
mod look_up;
mod naming;
pub mod report;
mod request_conditions;
mod resolve;
pub mod samples;
pub mod service;
mod sources;
mod stopped_jobs;
mod survey;
pub mod throughput;
mod traffic;
pub mod words;

use std::collections::BTreeMap;

pub use frame::Extent;
pub use naming::is_identity_label;
pub use sources::TENANT_LABELS;

use self::{
    flows::RequestFlow, frame::SystemFrame, service::MonitoredService, sources::RequestMetric,
};
use super::{batch, prelude::*, selector_set::SelectorSet};
use crate::{catalog::Catalog, prometheus::MemoryReservation};

/// By caller and callee, a query that shows the call.
pub type CallGraph = BTreeMap<(usize, usize), Query>;

pub struct System<'a> {
    pub frame: SystemFrame,
    pub services: Vec<MonitoredService<'a>>,
    pub calls: CallGraph,
    pub catalog: Catalog,
    /// The first read that failed, of those that the states rest on.
    pub gap: Option<Gap>,
    /// Metrics that may count requests, and that were past the limit of those read.
    pub metrics_left_out: usize,
    /// The first step at which a finding can show: later than the range's first, if the data is younger.
    pub first_step: usize,
    /// When the metrics of the last service stop, if all do before the time that was asked about.
    pub data_until: Option<Time>,
    /// The series of targets and requests.
    pub series: usize,
    directory: directory::ServiceIndex,
    sources: Vec<RequestMetric>,
    flows: Vec<RequestFlow>,
    checks: Vec<conditions::KnownCheck>,
    _memory: Vec<MemoryReservation>,
}

impl<'a> System<'a> {
    /// Within a caller's selectors, as it is now and has been lately.
    pub async fn now(reader: Reader<'a>, matches: &[String]) -> Result<Self, Failure> {
        let selectors = SelectorSet::new(reader.policy(), matches, &Labels::new())?;
        Ok(Self::read(reader, selectors, Extent::lately(reader.now())).await?)
    }

    pub(super) async fn read(
        reader: Reader<'a>,
        selectors: SelectorSet,
        extent: Extent,
    ) -> Result<Self, Gap> {
        let reader = reader.without_remarks().unlisted();
        let survey::Survey {
            frame,
            catalog,
            mut directory,
            mut calls,
            sources,
            guessed,
            metrics_left_out,
            series,
            mut memory,
        } = survey::take(reader, selectors, extent).await?;
        let reading = reader.within(Share::Most);
        let exporters: Vec<_> = reader.exporters().all().chain([&guessed]).collect();
        let planned = checks::plan(&exporters, &catalog, &mut directory, &frame);
        let (requests, checked, outages) = futures::join!(
            flows::read(reading.part("requests"), &frame, &sources),
            check_reading::read(reading.part("checks"), &frame, &planned),
            liveness::read(reading.part("scrapes"), &frame, &catalog),
        );
        checks::add_workloads(&planned, &checked, &mut directory);
        let mut flows = flows::group(&requests, &sources, &frame, &mut directory, &mut calls);
        traffic::add_detail(reading.part("routes"), &frame, &sources, &mut flows).await;
        traffic::judge(&flows, &sources, &frame, &calls, &mut directory);
        let checks = conditions::KnownCheck::all(&planned, &checked);
        checks::judge(&planned, &checked, &frame, &mut directory);
        liveness::judge(&outages, &flows, &frame, &mut directory);
        let gap = reader.gap().or_else(|| {
            ["label_names", "requests", "checks", "scrapes"]
                .into_iter()
                .find_map(|part| reader.part(part).gap())
        });
        memory.extend(requests.into_memory());
        let (mut services, directory) = directory.finish();
        services
            .iter_mut()
            .for_each(|service| service.settle(gap.is_none()));
        let earlier = frame.columns(frame.grid.step).earlier;
        let has_data = |flow: &RequestFlow| {
            flow.whole.total[earlier..]
                .iter()
                .position(|count| !count.is_nan())
        };
        let mut system = Self {
            first_step: flows.iter().filter_map(has_data).min().unwrap_or(0),
            data_until: None,
            frame,
            services,
            calls,
            catalog,
            gap,
            metrics_left_out,
            series,
            directory,
            sources,
            flows,
            checks,
            _memory: memory,
        };
        system.find_ends_of_data();
        Ok(system)
    }

    /// Every target has a sample in this time.
    pub fn longest_window(&self) -> Span {
        let intervals = self
            .services
            .iter()
            .map(|service| self.frame.window(service.interval));
        intervals
            .chain(self.sources.iter().map(|source| source.window))
            .max()
            .unwrap_or(Span::minutes(5))
    }

    pub fn callees(&self, caller: usize) -> impl Iterator<Item = usize> {
        self.calls
            .range((caller, 0)..(caller + 1, 0))
            .map(|((_, callee), _)| *callee)
    }

    pub fn callers(&self, callee: usize) -> impl Iterator<Item = usize> {
        self.calls
            .keys()
            .filter(move |(_, to)| *to == callee)
            .map(|(from, _)| *from)
    }

    /// The labels from which [`Self::owner_of`] tells the service.
    pub fn identity_labels(&self) -> Vec<&'static str> {
        self.frame.existing(naming::instance_labels())
    }

    /// The service that a series or an alert is about.
    pub fn owner_of(&self, labels: &Labels) -> Option<usize> {
        self.directory.owner_of(&self.services, labels)
    }

    /// The services that watch the machines of this one, each with its instance for one of them.
    pub fn machines(&self, service: usize) -> Vec<(usize, &str)> {
        self.directory.machines(&self.services, service)
    }
}
