//! How much one finding counts against its service, and whether it is a reason of its own.

use super::{DOWN, HINT, OWN_REASON, OWN_SYMPTOM, STANDING, SURGE, SYMPTOM, Tracer, UNREADY};
use crate::investigate::cause::episodes::is_felt;
use crate::{
    catalog::format::Role,
    investigate::system::service::{FindingKind, HealthFinding, Viewpoint, overlap},
};

/// What is left of a finding that began well before the episode.
const EARLY: f64 = 0.6;
/// What a symptom gains if only some replicas have it.
const SOME_REPLICAS: f64 = 1.5;

/// Where no call is known, the service whose requests suffer most is the likeliest to be the first.
fn weight_of_symptom(finding: &HealthFinding) -> f64 {
    let size = match finding.kind {
        FindingKind::Failing => finding.reading.value,
        _ => (finding.reading.value / finding.reading.usual).log10() / 2.0,
    };
    match finding.viewpoint {
        Viewpoint::Own => {
            Some(size)
                .filter(|size| *size > 0.0)
                .map_or(0.0, |size| size.min(1.0))
                + if finding.instances.is_empty() {
                    0.0
                } else {
                    SOME_REPLICAS
                }
        }
        _ => 0.0,
    }
}

impl<'s> Tracer<'s> {
    /// How well a finding's start fits that of the episode.
    pub(super) fn timing(&self, finding: &HealthFinding) -> f64 {
        let (start, own) = (
            self.episode.stretch.steps.start,
            finding.stretch.steps.start,
        );
        match () {
            () if own + 2 * self.blur >= start => 1.0,
            () if own <= self.system.first_step => STANDING,
            () => EARLY,
        }
    }

    /// It keeps happening, and the service's requests do not suffer.
    pub(super) fn is_habit(&self, id: usize, finding: &HealthFinding) -> bool {
        let is_other = |other: &&HealthFinding| {
            other.check == finding.check && !overlap(&other.stretch.steps, &finding.stretch.steps)
        };
        !self.findings(id).any(is_felt)
            && self.system.services[id]
                .findings
                .iter()
                .filter(is_other)
                .count()
                >= 2
    }

    fn has_surge(&self, id: usize) -> bool {
        self.findings(id)
            .any(|finding| finding.kind == FindingKind::Surge)
    }

    /// A surge that came first, at a service that no service of ours sends it to.
    pub(super) fn may_be_from_outside(&self, id: usize, finding: &HealthFinding) -> bool {
        let is_first =
            finding.stretch.steps.start <= self.episode.stretch.steps.start + self.blur / 2;
        let callers: Vec<usize> = self
            .system
            .callers(id)
            .filter(|caller| !self.system.services[*caller].watches_others())
            .collect();
        // A proxy that counts no requests of its own may have passed it on.
        let is_entry = callers.iter().all(|caller| {
            self.system.services[*caller].kind() == "proxy"
                && !self.has_surge(*caller)
                && self
                    .system
                    .callers(*caller)
                    .all(|above| !self.has_surge(above))
        });
        finding.kind == FindingKind::Surge && is_first && is_entry && self.timing(finding) == 1.0
    }

    pub(super) fn is_from_outside(&self, id: usize, finding: &HealthFinding) -> bool {
        finding.kind == FindingKind::Surge && self.entry == Some(id)
    }

    /// Whether its own requests are slow, and nothing that it calls is unhealthy.
    fn is_slow_itself(&self, id: usize) -> bool {
        let is_slow = |finding: &HealthFinding| {
            finding.kind == FindingKind::Slow && finding.viewpoint == Viewpoint::Own
        };
        self.findings(id).any(is_slow) && self.unhealthy.get(&id).is_none_or(Vec::is_empty)
    }

    /// Busy processors or disks are a reason only where the service, or two on the machine, are slow for no other.
    fn slows_something(&self, id: usize) -> bool {
        let is_on_it = |other: &&usize| {
            self.is_slow_itself(**other)
                && self
                    .system
                    .machines(**other)
                    .iter()
                    .any(|(machine, _)| *machine == id)
        };
        self.is_slow_itself(id) || self.during.keys().filter(is_on_it).count() >= 2
    }

    /// What a finding counts for, and whether it is a reason of the service's own.
    pub(super) fn strength(&self, id: usize, finding: &HealthFinding) -> (f64, bool) {
        match (finding.kind, finding.role) {
            _ if self.is_from_outside(id, finding) => (SURGE, true),
            // Calls that fail are evidence on the callee. If that is not known, the caller is all there is to name.
            _ if finding.viewpoint == Viewpoint::Of(None) => (HINT, false),
            _ if !finding.is_about_itself() => {
                (if finding.is_trouble() { HINT } else { 0.0 }, false)
            }
            (FindingKind::Surge | FindingKind::Drop, _) => (HINT / 2.0, false),
            (FindingKind::Removed, _) => (if self.episode.is_felt { UNREADY } else { HINT }, false),
            (FindingKind::Down, _) => (DOWN, true),
            (FindingKind::Unobserved, _) if self.episode.is_felt => (HINT / 2.0, false),
            (FindingKind::Unobserved, _) | (_, Role::Risk) if !self.episode.is_felt => {
                (OWN_REASON, true)
            }
            (FindingKind::Unready, Role::Cause) => (
                if finding.is_total {
                    OWN_REASON
                } else {
                    UNREADY
                },
                true,
            ),
            (_, Role::Cause) if finding.is_trouble() => (OWN_REASON, true),
            (_, Role::Cause) if self.slows_something(id) => (OWN_SYMPTOM, true),
            // A probe passes through whatever stands behind its target.
            (FindingKind::Unready, _)
                if self
                    .during
                    .keys()
                    .any(|other| *other != id && self.findings(*other).any(is_felt)) =>
            {
                (HINT, false)
            }
            (FindingKind::Unready, _) => (UNREADY, true),
            // A full pool or a queue, with nothing unhealthy behind it.
            (FindingKind::Check, Role::Symptom) if finding.is_trouble() => (
                OWN_SYMPTOM,
                self.unhealthy.get(&id).is_none_or(Vec::is_empty),
            ),
            (_, Role::Symptom) if finding.is_trouble() => {
                (SYMPTOM + weight_of_symptom(finding), false)
            }
            (_, Role::Symptom) => (HINT / 2.0, false),
            _ => (HINT, false),
        }
    }
}
