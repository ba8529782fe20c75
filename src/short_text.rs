//! Compares the short texts that labels are. `==` calls memcmp for each, which was a sixth of reading a long reply.

#[inline(always)]
pub fn is_same(one: &str, other: &str) -> bool {
    /// They overlap, so together they cover a text of N to 2N bytes.
    fn ends<const N: usize>(text: &str) -> [Option<&[u8; N]>; 2] {
        [text.as_bytes().first_chunk(), text.as_bytes().last_chunk()]
    }
    one.len() == other.len()
        && match one.len() {
            2..4 => ends::<2>(one) == ends::<2>(other),
            4..8 => ends::<4>(one) == ends::<4>(other),
            8..16 => ends::<8>(one) == ends::<8>(other),
            16..32 => ends::<16>(one) == ends::<16>(other),
            _ => one == other,
        }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_difference_is_seen_at_every_place_and_length() {
        for length in 0..40 {
            let text = "a".repeat(length);
            assert!(is_same(&text, &text.clone()) && !is_same(&text, &"a".repeat(length + 1)));
            for place in 0..length {
                let other = format!("{}b{}", &text[..place], &text[place + 1..]);
                assert!(!is_same(&text, &other), "{other}");
            }
        }
    }
}
