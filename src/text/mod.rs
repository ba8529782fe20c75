//! Words, names and numbers as results write them.

mod case_folding;
pub mod go_regex;
mod names;
mod number;
mod pattern;

use std::borrow::Cow;

pub use names::nearest;
pub use number::{Num, figure, figures, round};
pub use pattern::{Pattern, Patterns};

/// At most `longest` bytes of a text, ending in an ellipsis if any was left out.
pub fn clip(text: &str, longest: usize) -> Cow<'_, str> {
    if text.len() <= longest {
        return text.into();
    }
    format!(
        "{}…",
        &text[..text.floor_char_boundary(longest.saturating_sub('…'.len_utf8()))]
    )
    .into()
}

/// The sentences that there are, as one note.
pub fn sentences(all: impl IntoIterator<Item = Option<String>>) -> Option<String> {
    Some(all.into_iter().flatten().collect::<Vec<_>>().join(" ")).filter(|note| !note.is_empty())
}

/// Other people's text, without the line breaks and escape codes with which it could pass for ours in a terminal.
pub fn on_one_line(text: &str) -> String {
    text.replace(char::is_control, " ")
}

/// For text that another program decoded for us, such as a secret store's value, and that kept a file's mark.
pub fn without_byte_order_mark(text: &str) -> &str {
    text.trim_start_matches('\u{feff}')
}

/// An enum's name as JSON writes it.
pub fn word(value: &impl serde::Serialize) -> String {
    serde_json::json!(value)
        .as_str()
        .unwrap_or_default()
        .to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_clipped_text_is_whole_characters_within_its_limit() {
        let text = "aé😀".repeat(9);
        for longest in 3..text.len() {
            let clipped = clip(&text, longest);
            assert!(
                clipped.len() <= longest && text.starts_with(clipped.strip_suffix('…').unwrap())
            );
        }
    }

    #[test]
    fn a_typo_is_nearer_than_a_longer_name() {
        assert_eq!(
            nearest(
                "qeue_depth",
                ["queue_depth_max", "queue_depth", "up"].into_iter(),
                1
            ),
            ["queue_depth"]
        );
    }

    #[test]
    fn any_number_reads_back() {
        let mut chance = fastrand::Rng::with_seed(1);
        for value in (0..2000)
            .map(|_| f64::from_bits(chance.u64(..)))
            .filter(|value| !value.is_nan())
        {
            assert_eq!(Num(value).to_string().parse(), Ok(value));
        }
    }
}
