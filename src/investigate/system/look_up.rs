//! Finds a service by what a person calls it.

use super::{
    System,
    service::MonitoredService,
    words::{listed, quoted},
};
use crate::{
    catalog::address::Address,
    failure::Failure,
    text::{nearest, sentences},
};

pub const NO_DATA: &str = "No targets or request metrics were found for this time range and these arguments. \
    health_overview says when the last sample was stored. For older data, give a time.";

impl System<'_> {
    /// The service that someone means, whatever its case, by another of its names, or with a small slip.
    pub fn find(&self, name: &str) -> Result<usize, Failure> {
        let wanted = name.trim().trim_matches(['"', '\'']).to_lowercase();
        let short = |service: &MonitoredService| {
            service
                .name
                .rsplit('/')
                .next()
                .unwrap_or_default()
                .to_lowercase()
        };
        let slips = (wanted.len() / 4).min(2);
        let is_near = |other: &str| {
            wanted.len() <= 200
                && strsim::osa_distance(&wanted.replace([' ', '_'], "-"), &other.replace('_', "-"))
                    <= slips
        };
        let is_instance = |service: &MonitoredService| {
            service
                .instances
                .keys()
                .any(|name| name.to_lowercase() == wanted || Address::read(name).host == wanted)
        };
        let tests: [&dyn Fn(&MonitoredService) -> bool; 7] = [
            &|service| service.name == name,
            &|service| service.name.to_lowercase() == wanted,
            &|service| short(service) == wanted || service.aliases.contains(&wanted),
            &|service| service.answers_to(&wanted) || service.contents.contains(&wanted),
            &|service| is_instance(service) && !service.watches_others(),
            &is_instance,
            &|service| {
                is_near(&short(service))
                    || service.exporters.iter().any(|one| {
                        one.kind.is_some()
                            && one
                                .aliases
                                .iter()
                                .chain([&one.name])
                                .any(|alias| is_near(alias))
                    })
            },
        ];
        let fitting = |test: &&dyn Fn(&MonitoredService) -> bool| {
            Some(Vec::from_iter(
                (0..self.services.len()).filter(|id| test(&self.services[*id])),
            ))
            .filter(|ids| !ids.is_empty())
        };
        let names = || self.services.iter().map(|service| service.name.as_str());
        let message = match tests.iter().find_map(fitting).as_deref() {
            Some([only]) => return Ok(*only),
            Some(several) => format!(
                "{} may mean {}.",
                quoted(name),
                listed(several.iter().map(|id| quoted(&self.services[*id].name)))
            ),
            None if self.services.is_empty() => {
                return Err(Failure::NotFound {
                    message: format!(
                        "No service had metrics from {} to {}.",
                        self.frame.grid.start, self.frame.grid.end
                    ),
                    next: NO_DATA.into(),
                });
            }
            None => {
                let close = listed(nearest(name, names(), 3).into_iter().map(quoted));
                let hint = (!close.is_empty()).then(|| format!("The nearest: {close}."));
                let what = format!(
                    "None of the {} services that had metrics from {} to {} is called {}.",
                    self.services.len(),
                    self.frame.grid.start,
                    self.frame.grid.end,
                    quoted(name)
                );
                sentences([Some(what), hint]).unwrap_or_default()
            }
        };
        Err(Failure::NotFound {
            message,
            next: "Take a name from list_services.".into(),
        })
    }
}
