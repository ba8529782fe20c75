//! Results, fitted to a budget.

mod budget;
pub mod census;
pub mod chart;
pub mod list;
pub mod matrix;
mod notices;
mod number;
mod profile;
mod reply;
pub mod result;
mod top;
pub mod vector;

pub use budget::{Budget, Room, clip, size_as_string};
pub use notices::Notices;
pub use number::{Num, round};
pub use reply::{Rendered, Reply};

/// An enum's name as JSON writes it.
pub fn word(value: &impl serde::Serialize) -> String {
    serde_json::json!(value).as_str().unwrap_or_default().to_owned()
}
