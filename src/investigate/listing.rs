//! The names of the metrics and labels within a set of selectors.

use super::{prelude::*, reader::refusal_as_answer, selector_set::SelectorSet};
use crate::failure::Cause;

pub fn is_too_much(failure: &Failure) -> bool {
    match failure {
        Failure::Refused(refusal) => refusal.cause() == Cause::TooMuchData,
        Failure::Policy { reason, .. } => *reason == "too_many_series",
        _ => false,
    }
}

/// A list from the index. None if the selectors have more series than may be looked at in one request, or the back
/// end takes none without a metric's name.
async fn listed(reader: Reader<'_>, request: Request) -> Result<Option<Vec<String>>, Gap> {
    let needs_name = reader.source().backend.needs_metric_name;
    let cannot = |failure: &Failure| {
        is_too_much(failure)
            || needs_name && matches!(failure, Failure::Refused(refusal) if refusal.status < 500)
    };
    let read =
        reader.read(|api| async move { refusal_as_answer(api.names(request).await, cannot) });
    Ok(read.await.data()?.ok())
}

/// The metrics within the selectors, or else all of them.
pub async fn names(
    reader: Reader<'_>,
    selectors: &SelectorSet,
    start: Time,
    end: Time,
) -> Result<Vec<String>, Gap> {
    match values(reader, "__name__", selectors, start, end).await? {
        Some(names) => Ok(names),
        None => reader
            .metric_names(&Selection::default().between(start, end))
            .await
            .data(),
    }
}

/// None where they cannot be listed.
pub async fn labels(
    reader: Reader<'_>,
    selectors: &SelectorSet,
    start: Time,
    end: Time,
) -> Result<Option<Vec<String>>, Gap> {
    listed(
        reader,
        Request::label_names(&selectors.selection(start, end)),
    )
    .await
}

/// The values of one label, or None where they cannot be listed.
pub async fn values(
    reader: Reader<'_>,
    label: &str,
    selectors: &SelectorSet,
    start: Time,
    end: Time,
) -> Result<Option<Vec<String>>, Gap> {
    let request = Request::label_values(label, &selectors.selection(start, end));
    listed(reader, request).await
}
