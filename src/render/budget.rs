//! Measures results, and finds how much of one fits.

use std::borrow::Cow;

use serde::Serialize;
use serde_json::Value;

use super::Reply;

/// Entries and bytes that a result may use.
#[derive(Clone, Copy, Debug)]
pub struct Room {
    pub bytes: usize,
    /// The most entries to show, if the caller or the operator set a number.
    pub cap: Option<usize>,
    /// The caller asked for everything: the result is whole or the call fails.
    pub lifted: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Budget {
    pub room: Room,
    /// Bytes set aside for the back end's warnings.
    pub reserved: usize,
    pub toon: bool,
}

impl Budget {
    /// The reply, if it fits both as JSON and as the text that the model reads.
    pub fn admit<T: Serialize>(&self, output: &T) -> Option<Reply<T>> {
        let reply = Reply::new(output).lifted(self.room.lifted);
        fits(reply.value(), self.room.bytes.saturating_sub(self.reserved), self.toon).then_some(reply)
    }

    /// The reply with the most entries, up to `most`, that fits. It has at least one if there are any, so that
    /// paging always advances; [`shrink`] deals with an entry that is too large alone.
    pub fn fill<T: Serialize>(&self, most: usize, build: impl Fn(usize) -> T) -> Reply<T> {
        // No entry is under four bytes, and one try at the whole settles the usual case.
        if most <= self.room.bytes / 4
            && let Some(reply) = self.admit(&build(most))
        {
            return reply;
        }
        let (mut good, mut bad) = (most.min(1), most.min(self.room.bytes / 4 + 1));
        while good + 1 < bad {
            let middle = (good * 4).min(good.midpoint(bad));
            *(if self.admit(&build(middle)).is_some() { &mut good } else { &mut bad }) = middle;
        }
        Reply::new(&build(good)).lifted(self.room.lifted)
    }
}

pub fn json_size(value: &impl Serialize) -> usize {
    measure(value, <[u8]>::len)
}

/// The size of a value's JSON once that is put in a JSON string, as Lambda does with a reply's body.
pub fn size_as_string(value: &impl Serialize) -> usize {
    measure(value, |bytes| bytes.len() + bytes.iter().filter(|byte| matches!(byte, b'"' | b'\\')).count())
}

fn measure(value: &impl Serialize, weigh: impl Fn(&[u8]) -> usize) -> usize {
    struct Count<F>(usize, F);
    impl<F: Fn(&[u8]) -> usize> std::io::Write for Count<F> {
        fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
            self.0 += self.1(bytes);
            Ok(bytes.len())
        }
        fn flush(&mut self) -> std::io::Result<()> {
            Ok(())
        }
    }
    let mut count = Count(0, weigh);
    serde_json::to_writer(&mut count, value).map_or(usize::MAX, |()| count.0)
}

pub fn text(value: &Value, toon: bool) -> String {
    // TOON has a limit on nesting, past which JSON says the same.
    toon.then(|| toon_format::encode_default(value).ok()).flatten().unwrap_or_else(|| value.to_string())
}

pub fn fits(value: &Value, bytes: usize, toon: bool) -> bool {
    json_size(value) <= bytes && (!toon || text(value, true).len() <= bytes)
}

/// The last resort, for one entry that is larger than the budget: cuts long strings, lists and label sets.
pub fn shrink(value: &mut Value, bytes: usize, toon: bool) -> bool {
    fn cut(value: &mut Value, longest: usize, most: usize) {
        match value {
            Value::String(text) if text.len() > longest => *text = clip(text, longest).into_owned(),
            Value::Array(items) => {
                items.truncate(most);
                items.iter_mut().for_each(|item| cut(item, longest, most));
            }
            Value::Object(fields) => {
                // No struct of ours has this many fields, so only free-form maps lose any.
                let mut kept = 0..most.max(24);
                fields.retain(|name, _| name.len() <= longest && kept.next().is_some());
                fields.values_mut().for_each(|field| cut(field, longest, most));
            }
            _ => {}
        }
    }
    let note = value["note"].as_str().map(|note| format!(" {note}")).unwrap_or_default();
    value["truncated"] = true.into();
    value["note"] = format!("Long texts and lists were cut to fit.{note}").into();
    [(4096, 256), (1024, 64), (400, 16), (200, 6), (100, 2), (40, 1)].into_iter().any(|(longest, most)| {
        cut(value, longest, most);
        fits(value, bytes, toon)
    })
}

/// At most `longest` bytes of a text, ending in an ellipsis if any was left out.
pub fn clip(text: &str, longest: usize) -> Cow<'_, str> {
    if text.len() <= longest {
        return text.into();
    }
    format!("{}…", &text[..text.floor_char_boundary(longest.saturating_sub('…'.len_utf8()))]).into()
}
