//! The documentation index: one read-only file that holds the pages and their tantivy index, used in place.

#[cfg(feature = "build")]
pub mod build;
mod directory;
mod excerpt;
mod file;
#[cfg(feature = "build")]
mod markdown;
mod search;
mod words;

pub use file::{Index, Page, Section};
pub use search::Hit;
pub use words::is_stop_word;

/// Why an index could not be built, opened or searched.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("not a docs index, or one that was cut short")]
    Damaged,
    #[error("the index has format {0}, which is newer than this program")]
    Format(u32),
    #[error(transparent)]
    Tantivy(#[from] tantivy::TantivyError),
    #[error(transparent)]
    Io(#[from] std::io::Error),
}
