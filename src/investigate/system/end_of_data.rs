//! Metrics that stop, as when remote write breaks. A finding that lasts until then has not ended.

use super::{
    System,
    flows::{Ends, RequestFlow},
    service::{FindingKind, ServiceInstance, Viewpoint},
};
use crate::time::Time;

impl System<'_> {
    fn scraped(&self) -> impl Iterator<Item = &ServiceInstance> {
        let all = self.services.iter().flat_map(|one| one.instances.values());
        all.filter(|instance| instance.last_scrape.is_some())
    }

    /// Whether all scrapes have stopped, which says nothing of any one service.
    pub fn have_scrapes_ended(&self) -> bool {
        self.scraped().next().is_some() && self.scraped().all(|instance| !instance.is_current)
    }

    pub fn has_no_data_at_end(&self) -> bool {
        let is_current =
            |flow: &RequestFlow| flow.whole.total.last().is_some_and(|count| !count.is_nan());
        self.scraped().all(|instance| !instance.is_current) && !self.flows.iter().any(is_current)
    }

    /// When a service's metrics stop, if they do before the range ends.
    fn end_of_metrics(&self, id: usize) -> Option<Time> {
        let mut instances = self.services[id].instances.values();
        if let Some(last) = instances.clone().filter_map(|one| one.last_scrape).max() {
            return instances.all(|one| !one.is_current).then_some(last);
        }
        // They are pushed.
        let grid = self.frame.grid;
        let earlier = self.frame.columns(grid.step).earlier;
        let flows = self.flows.iter();
        let last_step = |flow: &RequestFlow| {
            flow.whole.total[earlier..]
                .iter()
                .rposition(|count| !count.is_nan())
        };
        let own = flows.filter(|flow| flow.ends == Ends::Server(id));
        let last = own.filter_map(last_step).max()?;
        (last + 1 < grid.points()).then(|| grid.time(last))
    }

    pub(super) fn find_ends_of_data(&mut self) {
        let ends = Vec::from_iter((0..self.services.len()).map(|id| self.end_of_metrics(id)));
        for (id, service) in self.services.iter_mut().enumerate() {
            // Other metrics may show that it passes the check again, such as those of another caller.
            let open = service
                .findings
                .iter_mut()
                .filter(|one| !service.passed.contains(&one.check));
            for finding in open {
                let observer = match finding.viewpoint {
                    Viewpoint::SeenBy(other) => other,
                    _ => id,
                };
                finding.data_until = ends[observer].filter(|last| {
                    let until = self.frame.until(&finding.stretch);
                    until.is_some_and(|until| *last <= until + self.frame.grid.step)
                });
            }
        }
        if let Some(last) = ends.into_iter().flatten().max()
            && self.has_no_data_at_end()
        {
            self.note_end_of_data(last);
        }
    }

    /// All metrics stop at this time, so nothing shows whether the ongoing findings went on.
    pub fn note_end_of_data(&mut self, last: Time) {
        self.data_until = Some(last);
        let findings = self.services.iter_mut().flat_map(|one| &mut one.findings);
        findings
            .filter(|finding| finding.stretch.is_ongoing && finding.kind != FindingKind::Removed)
            .for_each(|finding| finding.data_until = Some(last));
    }
}
