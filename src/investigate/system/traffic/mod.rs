//! Judges each flow: do its requests fail, are they slow, and have they surged or stopped?

mod findings;

use std::collections::BTreeMap;

use super::{
    CallGraph,
    directory::Directory,
    flows::{Ends, FailureTest, RequestCounts, RequestFlow},
    frame::SystemFrame,
    service::{FindingKind, HealthFinding, Viewpoint, overlap},
    sources::RequestMetric,
    words::quoted,
};
use crate::{
    catalog::format::Seriousness,
    investigate::prelude::*,
    series::stretches::{Columns, Judged, Stretch, Tolerance},
};

const WHOLE: Tolerance = Tolerance {
    least_share: 0.02,
    most_usual: 0.15,
};
/// A part that is looked at alone must do much worse, since there are many. A route or a tenant may always fail.
const PART: Tolerance = Tolerance {
    least_share: 0.2,
    most_usual: 1.0,
};
const CRITICAL_SHARE: f64 = 0.2;
/// The flows of a large system that are read again, by route and instance.
const MOST_DETAILED: usize = 8;
/// A service's state now rests on requests in this time.
pub const CURRENT: Span = Span::minutes(2);

struct FlowJudge<'f> {
    flow: &'f RequestFlow,
    source: &'f RequestMetric,
    frame: &'f SystemFrame,
    columns: Columns,
}

/// Reads by route and instance those flows that are in trouble and were read by service, the latest first.
pub async fn add_detail(
    reader: Reader<'_>,
    frame: &SystemFrame,
    sources: &[RequestMetric],
    flows: &mut [RequestFlow],
) {
    let latest_trouble = |flow: &RequestFlow| {
        let judge = FlowJudge::new(flow, sources, frame);
        let all = [FindingKind::Failing, FindingKind::Slow]
            .into_iter()
            .flat_map(|kind| judge.stretches(kind).stretches);
        all.map(|stretch| stretch.steps.end).max()
    };
    let coarse = flows
        .iter_mut()
        .filter(|flow| !sources[flow.source].is_detailed);
    let mut troubled: Vec<(usize, &mut RequestFlow)> = coarse
        .filter_map(|flow| Some((latest_trouble(flow)?, flow)))
        .collect();
    troubled.sort_by_key(|(end, flow)| (std::cmp::Reverse(*end), flow.ends));
    troubled.truncate(MOST_DETAILED);
    let queries: Vec<Query> = troubled
        .iter()
        .flat_map(|(_, flow)| sources[flow.source].queries(frame, &flow.matchers(), true))
        .collect();
    let answers = frame.rows(reader.within(Share::Half), &queries).await;
    let mut numbers = 0..;
    for (_, flow) in troubled {
        let (source, test) = (
            &sources[flow.source],
            FailureTest::of(&sources[flow.source]),
        );
        let asked: Vec<_> = source.quantities().into_iter().zip(&mut numbers).collect();
        if asked.iter().all(|(_, query)| answers.get(*query).is_some()) {
            for (quantity, query) in asked {
                answers
                    .rows(query)
                    .iter()
                    .for_each(|row| flow.add(source, &test, quantity, row, frame.grid.step, true));
            }
        }
    }
}

pub fn judge(
    flows: &[RequestFlow],
    sources: &[RequestMetric],
    frame: &SystemFrame,
    calls: &CallGraph,
    directory: &mut Directory,
) {
    let judges = || {
        flows
            .iter()
            .map(|flow| FlowJudge::new(flow, sources, frame))
    };
    let mut servers: BTreeMap<usize, Vec<&RequestFlow>> = BTreeMap::new();
    for judge in judges() {
        if let Ends::Server(id) = judge.flow.ends {
            let has_callers = calls.keys().any(|(caller, callee)| {
                *callee == id && directory.services[*caller].kind() != "probe"
            });
            judge
                .findings(has_callers)
                .into_iter()
                .for_each(|finding| directory.services[id].add(finding));
            judge.note_passes(directory, id, ["requests_fail", "requests_slow"]);
            servers.entry(id).or_default().push(judge.flow);
        }
    }
    for judge in judges() {
        let Ends::Client { caller, callee } = judge.flow.ends else {
            continue;
        };
        let name = |id: usize| quoted(&directory.services[id].name);
        let to = callee.map_or(format!("in {}", judge.source.spec.metric), |id| {
            format!("to {}", name(id))
        });
        let from = format!("from {}", name(caller));
        let next = callee.map_or(
            "No known service matches these calls. Look in the caller's log for their address."
                .into(),
            |id| format!("Use check_service on {}.", name(id)),
        );
        judge.note_passes(directory, caller, ["calls_fail", "calls_slow"]);
        for kind in [FindingKind::Failing, FindingKind::Slow] {
            let judged = judge.stretches(kind);
            for stretch in &judged.stretches {
                let finding = |whose: &str| judge.trouble(kind, judged.usual, stretch, whose);
                let own = HealthFinding {
                    viewpoint: Viewpoint::Of(callee),
                    ..finding(&format!("its calls {to}"))
                };
                directory.services[caller].add(own.named(["calls_fail", "calls_slow"], &next));
                let Some(callee) = callee else { continue };
                let mut seen = HealthFinding {
                    viewpoint: Viewpoint::SeenBy(caller),
                    instances: Vec::new(),
                    ..finding(&format!("the calls {from} {to}"))
                };
                let has_data = |flow: &&RequestFlow| {
                    stretch
                        .steps
                        .clone()
                        .all(|step| !flow.whole.total[judge.columns.earlier + step].is_nan())
                        && judge.can_tell(flow, kind, sources)
                };
                // Its own metrics decide its state, where it has them.
                if servers
                    .get(&callee)
                    .is_some_and(|own| own.iter().any(has_data))
                {
                    seen.severity = Seriousness::Info;
                }
                let next = format!(
                    "If {} has no problem of its own, check the caller's connection pool and the network.",
                    quoted(&directory.services[callee].name)
                );
                directory.services[callee]
                    .add(seen.named(["callers_see_failures", "callers_see_slowness"], &next));
            }
        }
        if let Some(callee) = callee {
            judge.note_passes(
                directory,
                callee,
                ["callers_see_failures", "callers_see_slowness"],
            );
        }
    }
}

impl HealthFinding {
    fn named(self, [failing, slow]: [&str; 2], next: &str) -> Self {
        let check = if self.kind == FindingKind::Failing {
            failing
        } else {
            slow
        };
        Self {
            check: check.into(),
            next: next.into(),
            ..self
        }
    }
}

impl<'f> FlowJudge<'f> {
    fn new(flow: &'f RequestFlow, sources: &'f [RequestMetric], frame: &'f SystemFrame) -> Self {
        let source = &sources[flow.source];
        Self {
            flow,
            source,
            frame,
            columns: frame.columns(source.window),
        }
    }

    fn can_tell(&self, flow: &RequestFlow, kind: FindingKind, sources: &[RequestMetric]) -> bool {
        if kind == FindingKind::Failing {
            flow.tells_failures
        } else {
            sources[flow.source].has_times()
        }
    }

    fn note_passes(&self, directory: &mut Directory, id: usize, checks: [&str; 2]) {
        let lately =
            self.columns
                .steps
                .saturating_sub(self.columns.steps_in(CURRENT))..self.columns.steps;
        if self.columns.sum(&self.flow.whole.total, &lately) > 0.0 {
            let told = checks
                .into_iter()
                .zip([self.flow.tells_failures, self.source.has_times()]);
            directory.services[id].passed.extend(
                told.filter(|(_, is_told)| *is_told)
                    .map(|(check, _)| check.into()),
            );
        }
    }

    fn of_counts(&self, kind: FindingKind, counts: &RequestCounts, tolerance: Tolerance) -> Judged {
        match kind {
            FindingKind::Failing => self
                .columns
                .failing(&counts.failed, &counts.total, tolerance),
            _ => self.columns.slow(&counts.seconds, &counts.total),
        }
    }

    /// Routes, instances and tenants. Instances do the same work, so what is usual for one is at most that of all.
    fn kinds_of_part(&self) -> [(&'f BTreeMap<String, RequestCounts>, Tolerance); 3] {
        let of_all = self
            .of_counts(FindingKind::Failing, &self.flow.whole, WHOLE)
            .usual;
        let replica = Tolerance {
            most_usual: of_all.max(WHOLE.least_share),
            ..PART
        };
        [
            (&self.flow.routes, PART),
            (&self.flow.instances, replica),
            (&self.flow.tenants, PART),
        ]
    }

    /// Those of the whole, and those of a route or an instance that the whole hides.
    fn stretches(&self, kind: FindingKind) -> Judged {
        let mut judged = self.of_counts(kind, &self.flow.whole, WHOLE);
        let parts = self
            .kinds_of_part()
            .into_iter()
            .filter(|(parts, _)| parts.len() > 1)
            .flat_map(|(parts, tolerance)| parts.values().map(move |counts| (counts, tolerance)));
        for stretch in
            parts.flat_map(|(counts, tolerance)| self.of_counts(kind, counts, tolerance).stretches)
        {
            match judged
                .stretches
                .iter_mut()
                .find(|known| overlap(&known.steps, &stretch.steps))
            {
                Some(known) if stretch.is_ongoing && !known.is_ongoing => {
                    *known = Stretch {
                        steps: known.steps.start..stretch.steps.end,
                        is_ongoing: true,
                    }
                }
                Some(_) => {}
                None => judged.stretches.push(stretch),
            }
        }
        judged
    }

    fn findings(&self, has_callers: bool) -> Vec<HealthFinding> {
        let mut all = Vec::new();
        for kind in [FindingKind::Failing, FindingKind::Slow] {
            let judged = self.stretches(kind);
            let next = "Use find_cause to learn whether another service causes this. If not, read this service's logs from that time.";
            let each = judged
                .stretches
                .iter()
                .map(|stretch| self.trouble(kind, judged.usual, stretch, "its requests"));
            all.extend(each.map(|finding| finding.named(["requests_fail", "requests_slow"], next)));
        }
        let changes = [FindingKind::Surge, FindingKind::Drop]
            .into_iter()
            .zip(self.columns.surges_and_drops(&self.flow.whole.total));
        for (kind, judged) in changes {
            all.extend(
                judged
                    .stretches
                    .iter()
                    .map(|stretch| self.change(kind, judged.usual, stretch, has_callers)),
            );
        }
        all
    }
}
