//! Who is affected in an episode, and who is spared.

use super::episodes::{Episode, Found};
use crate::{
    catalog::format::Unit,
    investigate::{
        prelude::*,
        system::{
            System,
            service::{FindingKind, ImpactPart, Viewpoint},
            words::{amount, listed, quoted},
        },
    },
    text::round,
};

const MOST_SERVICES: usize = 3;
const MOST_PARTS: usize = 5;
const MOST_SPARED: usize = 12;

#[derive(Clone, Serialize, JsonSchema)]
pub struct AffectedPart {
    name: String,
    requests: u64,
    failed: Option<u64>,
    mean_seconds: Option<f64>,
}

#[derive(Clone, Default, Serialize, JsonSchema)]
pub struct AffectedParts {
    affected: Vec<AffectedPart>,
    spared: Vec<String>,
}

#[derive(Clone, Serialize, JsonSchema)]
pub struct AffectedService {
    service: String,
    /// In the time that it was affected. Counts are estimated from rates
    requests: u64,
    failed: Option<u64>,
    /// Those that took longer than slower_than_seconds
    slow: Option<u64>,
    slower_than_seconds: Option<f64>,
    routes: Option<AffectedParts>,
    replicas: Option<AffectedParts>,
    tenants: Option<AffectedParts>,
}

#[derive(Clone, Serialize, JsonSchema)]
pub struct EpisodeImpact {
    pub summary: String,
    services: Vec<AffectedService>,
    /// Services whose own requests were judged, and did not suffer
    spared: Vec<String>,
}

fn parts(all: &[ImpactPart], kind: FindingKind) -> Option<AffectedParts> {
    let shown = |part: &ImpactPart| AffectedPart {
        name: clip(&part.name, 120).into(),
        requests: part.requests.round() as u64,
        failed: (kind == FindingKind::Failing).then(|| (part.requests * part.value).round() as u64),
        mean_seconds: (kind == FindingKind::Slow).then(|| round(part.value, 3)),
    };
    let spared = all
        .iter()
        .filter(|part| !part.is_affected)
        .take(MOST_PARTS)
        .map(|part| clip(&part.name, 120).into());
    let affected: Vec<_> = all
        .iter()
        .filter(|part| part.is_affected)
        .take(MOST_PARTS)
        .map(shown)
        .collect();
    (all.len() > 1 && !affected.is_empty()).then(|| AffectedParts {
        affected,
        spared: spared.collect(),
    })
}

/// The episode's failing or slow requests, as each service counts its own. First come those that tell routes apart,
/// and among them those nearest to the users, which `path` begins with.
pub fn troubles<'s>(system: &System, episode: &Episode<'s>, path: &[usize]) -> Vec<Found<'s>> {
    let mut all: Vec<Found> = episode
        .findings
        .iter()
        .copied()
        .filter(|(_, finding)| finding.viewpoint == Viewpoint::Own && finding.impact.is_some())
        .collect();
    let place = |id: usize| {
        path.iter()
            .position(|other| *other == id)
            .unwrap_or(usize::MAX)
    };
    all.sort_by_key(|(id, finding)| {
        (
            system.services[*id].kind() == "proxy",
            place(*id),
            *id,
            finding.kind != FindingKind::Failing,
            std::cmp::Reverse(finding.stretch.steps.len()),
        )
    });
    all.dedup_by_key(|(id, finding)| (*id, finding.kind));
    all
}

/// None where no request is known to have suffered.
pub async fn of(
    reader: Reader<'_>,
    system: &System<'_>,
    troubles: &[Found<'_>],
) -> Option<EpisodeImpact> {
    let by_service: Vec<&[Found]> = troubles
        .chunk_by(|a, b| a.0 == b.0)
        .take(MOST_SERVICES)
        .collect();
    let slow: Vec<Found> = by_service
        .concat()
        .into_iter()
        .filter(|(_, finding)| finding.kind == FindingKind::Slow)
        .collect();
    let shares = system
        .slow_shares(
            reader,
            &Vec::from_iter(slow.iter().map(|(_, finding)| *finding)),
        )
        .await;
    let affected = |all: &&[Found]| {
        let (id, first) = all[0];
        let impact = first.impact.as_ref()?;
        let (bound, count) = slow
            .iter()
            .zip(&shares)
            .find(|((other, _), _)| *other == id)
            .and_then(|((_, finding), share)| {
                let (bound, share) = (*share)?;
                Some((
                    bound,
                    (share * finding.impact.as_ref()?.requests.min(impact.requests)).round() as u64,
                ))
            })
            .unzip();
        Some(AffectedService {
            service: system.services[id].name.clone(),
            requests: impact.requests.round() as u64,
            failed: (first.kind == FindingKind::Failing).then(|| impact.failed.round() as u64),
            slow: count,
            slower_than_seconds: bound,
            routes: parts(&impact.routes, first.kind),
            replicas: parts(&impact.instances, first.kind).filter(|parts| !parts.spared.is_empty()),
            tenants: parts(&impact.tenants, first.kind),
        })
    };
    let services: Vec<AffectedService> = by_service.iter().filter_map(affected).collect();
    let is_spared = |(id, _): &(usize, _)| troubles.iter().all(|(other, _)| other != id);
    let judged = system
        .services
        .iter()
        .enumerate()
        .filter(|(id, _)| system.was_well(*id, &troubles[0].1.stretch.steps));
    let summary = services.first()?.in_words();
    Some(EpisodeImpact {
        summary,
        services,
        spared: judged
            .filter(is_spared)
            .take(MOST_SPARED)
            .map(|(_, service)| service.name.clone())
            .collect(),
    })
}

impl AffectedService {
    fn in_words(&self) -> String {
        let slow = self
            .slow
            .zip(self.slower_than_seconds)
            .map(|(count, bound)| {
                format!("{count} took longer than {}", amount(bound, Unit::Seconds))
            });
        let what = Some(listed(
            self.failed
                .map(|failed| format!("{failed} failed"))
                .into_iter()
                .chain(slow),
        ))
        .filter(|what| !what.is_empty());
        let mut text = format!(
            "Of about {} requests to {}, {}.",
            self.requests,
            quoted(&self.service),
            what.unwrap_or("many were slow".into())
        );
        for (name, parts) in [
            ("Routes", &self.routes),
            ("Replicas", &self.replicas),
            ("Tenants", &self.tenants),
        ] {
            let Some(AffectedParts { affected, spared }) = parts else {
                continue;
            };
            let each = affected
                .iter()
                .map(|part| match (part.failed, part.mean_seconds) {
                    (Some(failed), _) => format!(
                        "{} ({failed} of {} failed)",
                        quoted(&part.name),
                        part.requests
                    ),
                    (_, mean) => format!(
                        "{} ({} on average)",
                        quoted(&part.name),
                        amount(mean.unwrap_or(f64::NAN), Unit::Seconds)
                    ),
                });
            text += &format!(" {name} affected: {}.", listed(each));
            if !spared.is_empty() {
                text += &format!(
                    " Not affected: {}.",
                    listed(spared.iter().map(|name| quoted(name)))
                );
            }
        }
        text
    }
}
