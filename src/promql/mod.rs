//! Parses PromQL within limits, and finds what a query reads. The back end, not this, decides what is valid.

pub mod events;
pub mod explain;
pub mod flow;
pub mod functions;
pub mod query;
pub mod quote;
pub mod repair;
pub mod scoped;

use std::{sync::LazyLock, time::SystemTime};

use promql_parser::{
    label::MatchOp,
    parser,
    parser::{AtModifier, Expr, Offset, VectorSelector},
};

pub use self::query::{Query, Selector};
use crate::time::{Span, Time};

/// The parser, and dropping what it makes, recurse once for each level and each operator in a chain.
const DEEPEST: usize = 64;
const MOST_OPERATORS: usize = 256;
const LONGEST: usize = 128 << 10;
/// Marks a string as a regular expression while the parser takes it for a plain one.
const REGEX: char = '\u{f8ff}';

#[derive(Debug, thiserror::Error)]
pub enum ParseError {
    #[error("our parser reads at most {LONGEST} bytes, without the character U+F8FF")]
    TooLong,
    #[error("our parser reads at most {DEEPEST} levels of brackets and {MOST_OPERATORS} operators")]
    TooDeep,
    #[error("{0}")]
    Syntax(String),
}

/// A regular expression in the result holds its text alone: compiling it would cost memory that a caller controls,
/// and Rust's dialect is not Go's.
pub fn parse(query: &str) -> Result<Expr, ParseError> {
    let mut parsed = parser::parse(&prepare(query)?)
        .map_err(|problem| ParseError::Syntax(problem.replace(REGEX, "")))?;
    restore(&mut parsed);
    Ok(parsed)
}

/// Checks the limits, and turns each regex matcher into a marked plain one.
fn prepare(query: &str) -> Result<String, ParseError> {
    if query.len() > LONGEST || query.contains(REGEX) {
        return Err(ParseError::TooLong);
    }
    let mut text = String::with_capacity(query.len());
    let mut chars = query.chars().peekable();
    let (mut depth, mut operators, mut is_regex) = (0usize, 0, false);
    while let Some(c) = chars.next() {
        if c == '~' && text.ends_with(['=', '!']) {
            text.extend(text.ends_with('!').then_some('='));
            is_regex = true;
            continue;
        }
        // The parser would read escapes in a raw string.
        if c == '`' && chars.clone().any(|later| later == '`') {
            let raw: String = std::mem::take(&mut is_regex)
                .then_some(REGEX)
                .into_iter()
                .chain(chars.by_ref().take_while(|inner| *inner != '`'))
                .collect();
            text += &crate::promql::quote::string(&raw);
            continue;
        }
        text.push(c);
        match c {
            '"' | '\'' => {
                text.extend(std::mem::take(&mut is_regex).then_some(REGEX));
                while let Some(inner) = chars.next() {
                    text.push(inner);
                    match inner {
                        '\\' => text.extend(chars.next()),
                        _ if inner == c => break,
                        _ => {}
                    }
                }
            }
            '#' => text.extend(std::iter::from_fn(|| chars.next_if(|c| *c != '\n'))),
            '(' | '{' | '[' => depth += 1,
            ')' | '}' | ']' => depth = depth.saturating_sub(1),
            '+' | '-' | '*' | '/' | '%' | '^' | '<' | '>' => operators += 1,
            '=' if chars.peek() == Some(&'=') => operators += 1,
            '!' if chars.peek() == Some(&'=') && !in_braces(&text) => operators += 1,
            ':' if text
                .trim_end_matches(|c: char| c.is_alphanumeric() || ": .".contains(c))
                .ends_with('[') =>
            {
                operators += 1
            }
            _ if c.is_alphabetic() || c == '_' => {
                let from = text.len() - c.len_utf8();
                text.extend(std::iter::from_fn(|| {
                    chars.next_if(|c| c.is_alphanumeric() || *c == '_')
                }));
                let is_word = |word: &&str| text[from..].eq_ignore_ascii_case(word);
                operators += usize::from(["and", "or", "unless", "atan2"].iter().any(is_word));
            }
            _ => {}
        }
        if depth > DEEPEST || operators > MOST_OPERATORS {
            return Err(ParseError::TooDeep);
        }
    }
    Ok(text)
}

fn in_braces(before: &str) -> bool {
    before
        .trim_end_matches(|c: char| c.is_alphanumeric() || c.is_whitespace() || "_!".contains(c))
        .ends_with(['{', ','])
}

static UNUSED: LazyLock<regex::Regex> =
    LazyLock::new(|| regex::Regex::new("").expect("it is empty"));

/// The operator `=~`, for a matcher that holds the pattern as text alone.
pub fn uncompiled_regex() -> MatchOp {
    MatchOp::Re(UNUSED.clone())
}

fn restore(expr: &mut Expr) {
    if let Expr::VectorSelector(selector)
    | Expr::MatrixSelector(parser::MatrixSelector { vs: selector, .. }) = expr
    {
        let all = selector
            .matchers
            .matchers
            .iter_mut()
            .chain(selector.matchers.or_matchers.iter_mut().flatten());
        for matcher in all.filter(|matcher| matcher.value.starts_with(REGEX)) {
            matcher.value.remove(0);
            let op = if matcher.op == MatchOp::Equal {
                MatchOp::Re
            } else {
                MatchOp::NotRe
            };
            matcher.op = op(UNUSED.clone());
        }
    }
    children_mut(expr).into_iter().for_each(restore);
}

/// The crate's own visitor skips an aggregation's parameter, which may be a whole query.
macro_rules! children {
    ($name:ident, $iter:ident $(, $mut:tt)?) => {
        pub fn $name(expr: &$($mut)? Expr) -> Vec<&$($mut)? Expr> {
            let boxes = match expr {
                Expr::Aggregate(node) => node.param.$iter().chain([&$($mut)? node.expr]).collect(),
                Expr::Binary(node) => vec![&$($mut)? node.lhs, &$($mut)? node.rhs],
                Expr::Call(node) => node.args.args.$iter().collect(),
                Expr::Unary(parser::UnaryExpr { expr })
                | Expr::Paren(parser::ParenExpr { expr })
                | Expr::Subquery(parser::SubqueryExpr { expr, .. }) => vec![expr],
                _ => Vec::new(),
            };
            boxes.into_iter().map(|child| &$($mut)? **child).collect()
        }
    };
}
children!(children, iter);
children!(children_mut, iter_mut, mut);

/// A selector, and the times whose samples it reads, without the lookback.
pub struct Read<'a> {
    pub selector: &'a VectorSelector,
    pub window: Option<Span>,
    pub start: Time,
    pub end: Time,
}

/// Every selector of a query that is evaluated from `start` to `end`, from left to right.
pub fn reads(expr: &Expr, start: Time, end: Time) -> Vec<Read<'_>> {
    fn walk<'a>(
        expr: &'a Expr,
        whole: (Time, Time),
        times: (Time, Time),
        found: &mut Vec<Read<'a>>,
    ) {
        let shift = |at: &Option<AtModifier>, offset: &Option<Offset>, window: Span| {
            let fixed = at.as_ref().map(|at| match at {
                AtModifier::Start => whole.0,
                AtModifier::End => whole.1,
                AtModifier::At(time) => Time(
                    Span::from(
                        time.duration_since(SystemTime::UNIX_EPOCH)
                            .unwrap_or_default(),
                    )
                    .0,
                ),
            });
            let back = match offset {
                Some(Offset::Pos(by)) => Span::from(*by),
                Some(Offset::Neg(by)) => Span(-Span::from(*by).0),
                None => Span(0),
            };
            (
                fixed.unwrap_or(times.0) - back - window,
                fixed.unwrap_or(times.1) - back,
            )
        };
        let mut read = |selector: &'a VectorSelector, window: Option<Span>| {
            let (start, end) = shift(&selector.at, &selector.offset, window.unwrap_or_default());
            found.push(Read {
                selector,
                window,
                start,
                end,
            });
        };
        match expr {
            Expr::VectorSelector(selector) => read(selector, None),
            Expr::MatrixSelector(matrix) => read(&matrix.vs, Some(matrix.range.into())),
            Expr::Subquery(sub) => walk(
                &sub.expr,
                whole,
                shift(&sub.at, &sub.offset, sub.range.into()),
                found,
            ),
            _ => children(expr)
                .into_iter()
                .for_each(|child| walk(child, whole, times, found)),
        }
    }
    let mut found = Vec::new();
    walk(expr, (start, end), (start, end), &mut found);
    found
}

/// The longest sum of windows and subquery ranges that are nested in each other.
pub fn longest_window(expr: &Expr) -> Span {
    let own = match expr {
        Expr::MatrixSelector(matrix) => matrix.range.into(),
        Expr::Subquery(subquery) => subquery.range.into(),
        _ => Span(0),
    };
    Span(
        own.0.saturating_add(
            children(expr)
                .into_iter()
                .map(longest_window)
                .max()
                .unwrap_or_default()
                .0,
        ),
    )
}

/// The shortest window of the rates in a query, over which it spreads a sudden change. `irate` has none to speak of.
pub fn rate_window(expr: &Expr) -> Option<Span> {
    match expr {
        Expr::Call(call) if call.func.name == "irate" => Some(Span(0)),
        Expr::Call(call) if ["rate", "increase"].contains(&call.func.name) => {
            Some(longest_window(expr))
        }
        _ => children(expr).into_iter().filter_map(rate_window).min(),
    }
}

/// A selector as the series endpoints take it: without a window, an offset or a fixed time.
pub fn bare(selector: &VectorSelector) -> String {
    Selector::bare(selector).to_string()
}

/// The one metric that a selector names, if it does.
pub fn name(selector: &VectorSelector) -> Option<&str> {
    let exact = selector
        .matchers
        .matchers
        .iter()
        .find(|matcher| matcher.name == "__name__" && matcher.op == MatchOp::Equal);
    selector
        .name
        .as_deref()
        .or(exact.map(|matcher| matcher.value.as_str()))
}

/// The query with `new` wherever it has `old`.
pub fn replaced(query: &Expr, old: &Expr, new: &Expr) -> Expr {
    if query == old {
        return new.clone();
    }
    let mut query = query.clone();
    children_mut(&mut query)
        .into_iter()
        .for_each(|child| *child = replaced(child, old, new));
    query
}

/// The query with one metric in the place of another.
pub fn renamed(query: &Expr, old: &str, new: &str) -> Expr {
    let mut query = query.clone();
    if let Expr::VectorSelector(selector)
    | Expr::MatrixSelector(parser::MatrixSelector { vs: selector, .. }) = &mut query
    {
        let by_matcher = selector
            .matchers
            .matchers
            .iter_mut()
            .filter(|matcher| matcher.name == "__name__");
        let names = selector
            .name
            .iter_mut()
            .chain(by_matcher.map(|matcher| &mut matcher.value));
        names
            .filter(|name| *name == old)
            .for_each(|name| *name = new.into());
    }
    children_mut(&mut query)
        .into_iter()
        .for_each(|child| *child = renamed(child, old, new));
    query
}

/// The query with each range selector longer by `by`, which may be negative.
pub fn with_longer_windows(query: &Expr, by: Span) -> Expr {
    let mut query = query.clone();
    if let Expr::MatrixSelector(selector) = &mut query {
        selector.range = (Span::from(selector.range) + by).duration();
    }
    children_mut(&mut query)
        .into_iter()
        .for_each(|child| *child = with_longer_windows(child, by));
    query
}

/// The series that a condition is about: the query without its comparisons, `and` and `unless`.
pub fn unfiltered(expr: &Expr) -> Expr {
    if let Expr::Binary(node) = expr
        && !node.return_bool()
        && (node.op.is_comparison_operator()
            || ["and", "unless"].contains(&node.op.to_string().as_str()))
    {
        let is_scalar = node.lhs.value_type() == parser::value::ValueType::Scalar;
        return unfiltered(if is_scalar { &node.rhs } else { &node.lhs });
    }
    let mut expr = expr.clone();
    children_mut(&mut expr)
        .into_iter()
        .for_each(|child| *child = unfiltered(child));
    expr
}

/// The value of an expression of numbers alone, such as `5 * 60`.
pub fn constant(expr: &Expr) -> Option<f64> {
    match unwrapped(expr) {
        Expr::NumberLiteral(number) => Some(number.val),
        Expr::Unary(node) => constant(&node.expr).map(|value| -value),
        Expr::Binary(node) => {
            let (left, right) = (constant(&node.lhs)?, constant(&node.rhs)?);
            match node.op.to_string().as_str() {
                "+" => Some(left + right),
                "-" => Some(left - right),
                "*" => Some(left * right),
                "/" => Some(left / right),
                "^" => Some(left.powf(right)),
                _ => None,
            }
        }
        _ => None,
    }
}

/// A comparison's value, operator and threshold, with `1 < value` turned round.
pub fn value_first(node: &parser::BinaryExpr) -> (&Expr, String, &Expr) {
    let op = node.op.to_string();
    match node.lhs.value_type() {
        parser::value::ValueType::Scalar if op.contains('<') => {
            (&node.rhs, op.replace('<', ">"), &node.lhs)
        }
        parser::value::ValueType::Scalar => (&node.rhs, op.replace('>', "<"), &node.lhs),
        _ => (&node.lhs, op, &node.rhs),
    }
}

/// Whether some value from `low` to `high` passes a comparison with `threshold`.
pub fn can_pass((low, high): (f64, f64), op: &str, threshold: f64) -> bool {
    match op {
        ">" => high > threshold,
        ">=" => high >= threshold,
        "<" => low < threshold,
        "<=" => low <= threshold,
        "==" => (low..=high).contains(&threshold),
        _ => low != threshold || high != threshold,
    }
}

/// The expression and all that are inside it.
pub fn all_parts(expr: &Expr) -> Vec<&Expr> {
    [expr]
        .into_iter()
        .chain(children(expr).into_iter().flat_map(all_parts))
        .collect()
}

/// The words of a text that may be names of metrics, for where parsing fails or costs too much.
pub fn words(text: &str) -> impl Iterator<Item = &str> {
    let parts = text.split(|c: char| !c.is_alphanumeric() && !"_:.".contains(c));
    parts.filter(|word| !word.is_empty())
}

/// Without the parentheses around it.
pub fn unwrapped(expr: &Expr) -> &Expr {
    if let Expr::Paren(inner) = expr {
        unwrapped(&inner.expr)
    } else {
        expr
    }
}
