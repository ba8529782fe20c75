//! Who owns a series, learnt from the labels that each metric has, and who depends on whom.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    catalog::{
        labels::noun,
        owners::{
            DEPLOYED, MACHINES, deployed_rank, is_about_others, is_callee, is_caller, is_machine,
            is_pod, workload_of,
        },
    },
    series::{Labels, cause::OwnerId},
};

/// Pods, owners and edges that are remembered.
const MOST_KNOWN: usize = 50_000;

#[derive(Default)]
pub struct Owners {
    /// The labels that name each owner.
    pub labels: Vec<Labels>,
    /// By name, with the namespace where there is one.
    ids: BTreeMap<String, Vec<(Option<String>, OwnerId)>>,
    /// A pod's owner, as a label and its value.
    of_replica: BTreeMap<String, (String, String)>,
    pub calls: BTreeSet<(OwnerId, OwnerId)>,
    pub placements: BTreeSet<(OwnerId, OwnerId)>,
    seen_calls: BTreeSet<(String, String)>,
    seen_placements: BTreeSet<(String, String, String)>,
}

impl Owners {
    /// Takes what one series' labels say of pods, machines and calls.
    pub fn learn(&mut self, metric: &str, labels: &Labels) {
        let find = |test: &dyn Fn(&str) -> bool| labels.iter().find(|(label, _)| test(label));
        let own = labels
            .iter()
            .filter_map(|(label, value)| {
                Some((
                    deployed_rank(label).filter(|rank| DEPLOYED[*rank] != "container")?,
                    label,
                    value,
                ))
            })
            .min();
        let is_own = !is_about_others(metric);
        let pod = find(&is_pod).map(|(_, pod)| pod);
        if let Some(((_, label, value), pod)) = own
            .zip(pod)
            .filter(|_| is_own && self.of_replica.len() < MOST_KNOWN)
        {
            self.of_replica
                .entry(pod.clone())
                .or_insert_with(|| (label.clone(), value.clone()));
        }
        if let Some((pod, (label, node))) = pod
            .zip(find(&|label| noun(label) == "node"))
            .filter(|_| self.seen_placements.len() < MOST_KNOWN)
        {
            self.seen_placements
                .insert((pod.clone(), label.clone(), node.clone()));
        }
        let caller = find(&is_caller)
            .map(|(_, caller)| caller)
            .or(own.map(|own| own.2));
        let callee = find(&is_callee)
            .map(|(_, callee)| callee)
            .or(own.map(|own| own.2));
        if let Some((caller, callee)) = caller
            .zip(callee)
            .filter(|(caller, callee)| caller != callee && self.seen_calls.len() < MOST_KNOWN)
        {
            self.seen_calls.insert((caller.clone(), callee.clone()));
        }
    }

    /// The owner of a series, by one of its labels.
    pub fn id(&mut self, label: &str, labels: &Labels) -> Option<OwnerId> {
        let value = labels.get(label)?;
        let (label, name) = match self.of_replica.get(value) {
            Some(known) if is_pod(label) => known.clone(),
            _ if is_pod(label) => ("workload".into(), workload_of(value).into()),
            _ if is_callee(label) => (
                label.to_owned(),
                value
                    .strip_suffix(".svc.cluster.local")
                    .map_or(value.as_str(), |name| {
                        name.split('.').next().unwrap_or(name)
                    })
                    .into(),
            ),
            _ => (label.to_owned(), value.clone()),
        };
        let namespace = labels
            .iter()
            .find(|(label, _)| noun(label) == "namespace")
            .filter(|_| !is_machine(&label));
        // An exporter's address is its machine's name and a port.
        let key = if is_machine(&label) {
            name.rsplit_once(':')
                .map_or(name.as_str(), |(host, _)| host)
        } else {
            &name
        };
        let known = self.ids.entry(key.into()).or_default();
        let wanted = namespace.map(|(_, value)| value);
        let id = match known
            .iter_mut()
            .find(|(theirs, _)| theirs.is_none() || wanted.is_none() || theirs.as_ref() == wanted)
        {
            Some((theirs, id)) => {
                *theirs = theirs.take().or(wanted.cloned());
                *id
            }
            None => {
                known.push((wanted.cloned(), self.labels.len()));
                self.labels.push(Labels::new());
                self.labels.len() - 1
            }
        };
        // "workload" is our guess from a pod's name, and yields to any label that the data has.
        let rank = |label: &str| match label {
            "workload" | "peer" => DEPLOYED.len() + 1,
            _ => deployed_rank(label)
                .or(MACHINES.iter().position(|word| *word == noun(label)))
                .unwrap_or(DEPLOYED.len()),
        };
        let own = &mut self.labels[id];
        if own
            .keys()
            .filter(|old| noun(old) != "namespace")
            .all(|old| rank(&label) < rank(old))
        {
            own.retain(|old, _| noun(old) == "namespace");
            own.insert(label, name);
        }
        own.extend(namespace.map(|(label, value)| (label.clone(), value.clone())));
        Some(id)
    }

    /// Turns the calls and placements that were seen into edges between owners.
    pub fn connect(&mut self) {
        let id = |owners: &mut Self, label: &str, value: String| {
            owners.id(label, &Labels::from([(label.to_owned(), value)]))
        };
        for (caller, callee) in std::mem::take(&mut self.seen_calls) {
            let edge = id(self, "job", caller).zip(id(self, "peer", callee));
            self.calls
                .extend(edge.filter(|(caller, callee)| caller != callee));
        }
        for (pod, label, node) in std::mem::take(&mut self.seen_placements) {
            let edge = id(self, "pod", pod).zip(id(self, &label, node));
            self.placements.extend(edge);
        }
    }

    /// An owner as people say it.
    pub fn name(&self, id: OwnerId) -> String {
        let mut labels: Vec<_> = self.labels[id].iter().collect();
        labels.sort_by_key(|(label, _)| noun(label) == "namespace");
        labels
            .first()
            .map(
                |(label, value)| match (noun(label), crate::text::clip(value, 80)) {
                    ("job" | "service", name) => format!("{name:?}"),
                    (_, name) => format!("{label} {name:?}"),
                },
            )
            .unwrap_or_default()
    }
}
