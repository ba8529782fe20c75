//! What a running tool can reach.

use std::{sync::Arc, time::Duration};

use serde::Serialize;

use crate::{
    caller::Caller,
    docs::{Library, runbooks::Runbooks},
    grafana::DashboardSources,
    investigate::{Coverage, Reader},
    platform::{Clock, cpu_pool::CpuPool},
    prometheus::{ApiConfig, Scope, client::Client, source::Source},
    rate::Permits,
    recovery::rules::RulesByServer,
    render::{Budget, OutputConfig, Reply, Room, notices},
    telemetry::Meter,
    time::{Span, Time},
    traces::Traces,
};

/// What all calls share.
pub struct Services {
    pub clock: Arc<dyn Clock>,
    pub meter: Arc<dyn Meter>,
    pub api: ApiConfig,
    /// The first is the default.
    pub sources: Vec<Source>,
    /// For the calls that keep much memory, whatever their source.
    pub large: Permits,
    /// None where there is one thread, and nothing else to serve.
    pub cpu_pool: Option<Arc<dyn CpuPool>>,
    pub dashboards: DashboardSources,
    pub docs: Arc<Library>,
    pub runbooks: Runbooks,
    pub traces: Option<Traces>,
    pub adapter_rules: RulesByServer,
    pub output: OutputConfig,
    pub longest_silence: Span,
}

/// One call's [`Scope`], with the source that it asks and the services that it may use.
pub struct Context<'a> {
    scope: Scope<'a>,
    coverage: Coverage,
    pub services: &'a Services,
    pub source: &'a Source,
    /// When the person was asked about this call, if they were.
    pub asked_at: Option<Time>,
}

impl<'a> std::ops::Deref for Context<'a> {
    type Target = Scope<'a>;

    fn deref(&self) -> &Scope<'a> {
        &self.scope
    }
}

impl<'a> Context<'a> {
    pub fn new(
        services: &'a Services,
        caller: &'a Caller,
        source: &'a Source,
        timeout: Duration,
    ) -> Self {
        let scope = Scope::new(
            &*services.clock,
            &*services.meter,
            &services.api,
            caller,
            timeout,
            [&source.large, &services.large],
        );
        Self {
            scope,
            coverage: Coverage::new(services.output.budget),
            services,
            source,
            asked_at: None,
        }
    }

    /// What the relative times of a change count from, so that it is the change that the person saw.
    pub fn shown_at(&self) -> Time {
        self.asked_at.unwrap_or(self.now)
    }

    /// The only way to read from the source. `part` is what `failed_parts` calls its reads.
    pub fn reader(&self, part: &'static str) -> Reader<'_> {
        Reader::new(Client::new(&self.scope, self.source), &self.coverage, part)
    }

    /// Sends a change to the source, or to its Alertmanager. A read must go through [`Self::reader`].
    pub fn writer(&self) -> Client<'_> {
        Client::new(&self.scope, self.source)
    }

    /// What the pipeline adds to the result: the gaps, the warnings and the infos so far.
    pub fn added_fields(&self) -> serde_json::Map<String, serde_json::Value> {
        notices::fields(
            &self.notices(),
            &self.coverage.failed_parts(),
            self.services.output.budget,
        )
    }

    /// The room for a result under a caller's `truncation_limit`: above zero caps it, below zero lifts the budget.
    pub fn room(&self, limit: Option<i64>) -> Room {
        let output = &self.services.output;
        match limit.unwrap_or(0) {
            ..0 => Room {
                bytes: output.raw,
                cap: None,
                lifted: true,
            },
            0 => Room {
                bytes: output.budget,
                cap: output.truncation_limit,
                lifted: false,
            },
            cap => Room {
                bytes: output.budget,
                cap: Some(cap.try_into().unwrap_or(usize::MAX)),
                lifted: false,
            },
        }
    }

    /// The room less what the pipeline will add, so ask for it after the last request.
    pub fn budget(&self, limit: Option<i64>) -> Budget {
        let added = self.added_fields();
        Budget {
            room: self.room(limit),
            is_complete: !added.contains_key(notices::INCOMPLETE),
            reserved: notices::size(added),
            toon: self.services.output.toon,
        }
    }

    /// The reply with sentences as its text, if the caller asked for that.
    pub fn with_sentences<T: Serialize>(
        &self,
        reply: Reply<T>,
        write: impl FnOnce() -> String,
    ) -> Reply<T> {
        match self.caller.wants_sentences {
            true => reply.with_text(write()),
            false => reply,
        }
    }
}
