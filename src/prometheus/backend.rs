//! The back ends, each declared as its difference from Prometheus.

/// A part of the API that a back end may lack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Api {
    /// Queries, series, labels and metadata, which all have.
    Core,
    Exemplars,
    Targets,
    TargetsMetadata,
    Rules,
    Alertmanagers,
    BuildInfo,
    Config,
    Flags,
    RuntimeInfo,
    Tsdb,
    WalReplay,
    Healthy,
    Ready,
    Lifecycle,
    Admin,
    Stores,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Backend {
    pub name: &'static str,
    lacks: &'static [Api],
    adds: &'static [Api],
}

pub const PROMETHEUS: Backend = Backend { name: "prometheus", lacks: &[], adds: &[] };

const THANOS: Backend = Backend {
    name: "thanos",
    lacks: &[Api::Alertmanagers, Api::Config, Api::Lifecycle, Api::WalReplay, Api::Admin, Api::TargetsMetadata],
    adds: &[Api::Stores],
};

const ALL: [&Backend; 2] = [&PROMETHEUS, &THANOS];

impl Backend {
    pub fn named(name: &str) -> Result<&'static Self, String> {
        let found = ALL.into_iter().find(|backend| backend.name.eq_ignore_ascii_case(name));
        found.ok_or_else(|| format!("{name:?} is not one of {}", ALL.map(|backend| backend.name).join(", ")))
    }

    pub fn has(&self, api: Api) -> bool {
        self.adds.contains(&api) || (api != Api::Stores && !self.lacks.contains(&api))
    }
}
