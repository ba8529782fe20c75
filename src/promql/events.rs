//! Queries that count events, such as restarts, and how to ask them about a longer time.

use promql_parser::parser::Expr;

use super::{all_parts, children_mut, unwrapped, with_longer_windows};
use crate::time::Span;

/// Whether the query counts events in a window, so that a longer window can only give more.
pub fn counts_events(query: &Expr) -> bool {
    all_parts(query).into_iter().any(|part| {
        matches!(part, Expr::Call(call) if ["increase", "changes", "resets"].contains(&call.func.name))
    })
}

/// A count that is no lower than this one was at any time in the last `by`. Its windows are that much longer, and it
/// has no factor such as `(time() - start < bool 90)`, which holds for only a moment.
pub fn looking_further_back(count: &Expr, by: Span) -> Expr {
    with_longer_windows(&without_conditions(count), by)
}

fn without_conditions(count: &Expr) -> Expr {
    let is_condition = |part| matches!(unwrapped(part), Expr::Binary(node) if node.return_bool());
    if let Expr::Binary(node) = count
        && node.op.to_string() == "*"
        && is_condition(&node.rhs)
    {
        return without_conditions(&node.lhs);
    }
    let mut count = count.clone();
    for child in children_mut(&mut count) {
        *child = without_conditions(child);
    }
    count
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::promql::parse;

    #[test]
    fn a_count_covers_the_time_since_the_step_before() {
        let count = parse("max(changes(a[5m]) * (time() - a < bool 90)) * b").unwrap();
        assert!(counts_events(&count) && !counts_events(&parse("rate(a[5m])").unwrap()));
        assert_eq!(
            looking_further_back(&count, Span::minutes(4)).to_string(),
            "max(changes(a[9m])) * b"
        );
    }
}
