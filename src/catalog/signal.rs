//! What a metric measures, by the words that people use in names. A name with none of them is still looked at.

use schemars::JsonSchema;
use serde::Serialize;

use super::MetricUnit;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Signal {
    Errors,
    Latency,

    Saturation,
    Cpu,
    Memory,
    Traffic,
    Other,
}

/// In order: the first signal that has a word of the name takes it. A word also stands for longer ones that it begins.
const WORDS: [(Signal, &str); 6] = [
    (
        Signal::Errors,
        "error errs fail fault exception timeout reject drop retrans 5xx success availability \
         panic",
    ),
    (
        Signal::Saturation,
        "throttl queue backlog pending lag wait pressure inflight pool connections threads fds \
         disk filesystem",
    ),
    (Signal::Latency, "latenc duration delay rtt responsetime"),
    (Signal::Cpu, "cpu load1"),
    (Signal::Memory, "mem heap rss"),
    (
        Signal::Traffic,
        "request calls receive transmit traffic rps qps throughput invocation",
    ),
];
/// What is left, and so is bad when it falls.
const REMAINDERS: &str = "success avail free idle remaining healthy";

#[derive(Clone, Copy, Debug)]
pub struct Meaning {
    pub signal: Signal,
    /// It is a share of this, where the name says so.
    pub whole: Option<f64>,
    pub falls_when_bad: bool,
    /// It is measured by a caller, and so tells of someone else.
    pub is_client_side: bool,
    /// It is of the typical request. A slow dependency more often moves only the tail.
    pub is_median: bool,
    /// It is about the requests that the owner serves: their number, errors or latency.
    pub is_about_requests: bool,
}

fn has(name: &str, words: &str) -> bool {
    let mut parts = name.split(|c: char| !c.is_alphanumeric());
    parts.any(|part| {
        words
            .split(' ')
            .any(|word| part.starts_with(word) || word.len() > 3 && part.ends_with(word))
    })
}

impl Meaning {
    pub fn of(name: &str) -> Self {
        // `MemAvailable` is two words.
        let name: String = name
            .chars()
            .flat_map(|c| {
                c.is_uppercase()
                    .then_some('_')
                    .into_iter()
                    .chain(c.to_lowercase())
            })
            .collect::<String>()
            + "_"
            + &name.to_lowercase();
        let is_timed = has(&name, "response") && has(&name, "time");
        let signal = WORDS
            .iter()
            .find(|(_, words)| has(&name, words))
            .map_or(Signal::Other, |(signal, _)| *signal);
        let is_client_side = has(&name, "client upstream outbound outgoing egress");
        Self {
            signal: if is_timed { Signal::Latency } else { signal },
            whole: MetricUnit::named_in(&name).and_then(MetricUnit::whole),
            falls_when_bad: has(&name, REMAINDERS),
            is_client_side,
            is_median: has(&name, "p50 median"),
            is_about_requests: has(&name, "request rps qps invocation")
                && !has(&name, "bytes size")
                && !is_client_side,
        }
    }

    /// Whether it is the number of requests that the owner serves.
    pub fn counts_requests(self) -> bool {
        self.signal == Signal::Traffic && self.is_about_requests
    }

    /// What a rise for the worse counts for. Traffic changes for many harmless reasons, and most often as a symptom.
    pub fn weight(self) -> f64 {
        let own = match self.signal {
            Signal::Errors | Signal::Latency | Signal::Saturation | Signal::Cpu => 1.0,
            Signal::Memory => 0.7,
            Signal::Traffic | Signal::Other => 0.4,
        };
        let own = if self.is_median { 1.5 * own } else { own };
        if self.is_client_side { own / 2.0 } else { own }
    }
}

impl Signal {
    /// Whether it is the owner's own, where latency and errors may be passed up from what the owner calls.
    pub fn is_resource(self) -> bool {
        matches!(self, Self::Saturation | Self::Cpu | Self::Memory)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_of_several_conventions_are_read() {
        for (name, signal, falls) in [
            ("http_request_duration_seconds", Signal::Latency, false),
            ("aws_TargetResponseTime", Signal::Latency, false),
            ("node_memory_MemAvailable_bytes", Signal::Memory, true),
            (
                "container_cpu_cfs_throttled_seconds_total",
                Signal::Saturation,
                false,
            ),
            ("api.availability", Signal::Errors, true),
            ("widgets", Signal::Other, false),
        ] {
            let meaning = Meaning::of(name);
            assert_eq!(
                (meaning.signal, meaning.falls_when_bad, meaning.whole),
                (signal, falls, None),
                "{name}"
            );
        }
    }
}
