//! Lifts the elements of one long array out of a JSON reply as its bytes arrive, so that it is never held whole.

use serde::{Deserialize, de::IgnoredAny};

/// A list's key, with the colon and any space around that.
const LONGEST_KEY: usize = 64;

/// Shows `each` the value that the text begins with, if it is whole, and gives its length.
pub fn decode<'a, T: Deserialize<'a>>(text: &'a str, each: impl FnOnce(T)) -> Option<usize> {
    let mut values = serde_json::Deserializer::from_str(text).into_iter();
    each(values.next()?.ok()?);
    Some(values.byte_offset())
}

/// The array whose objects are lifted out, and in `data` its strings too.
#[derive(Clone, Copy)]
pub enum List {
    /// `data.result`, the series of a query.
    Result,
    ActiveTargets,
    DroppedTargets,
    RuleGroups,
    /// `data.alerts`.
    Alerts,
    /// `alerts` of every rule of every group.
    AlertsOfRules,
    /// The whole reply, where it has no envelope.
    Root,
    /// `data` itself.
    Data,
}

/// Finds where elements start, and where those end that span chunks. All other bytes collect in the envelope.
pub struct Splitter {
    list: List,
    envelope: Vec<u8>,
    /// The end of what was taken from the envelope, in which the next list's key may begin.
    taken_tail: Vec<u8>,
    /// The lists that have begun.
    lists: usize,
    /// The start of an element that an earlier chunk left unfinished.
    partial: Vec<u8>,
    /// The length of the last element.
    usual: usize,
    depth: usize,
    in_list: bool,
    /// The list is the other one of targets, which some back ends send unasked. Its elements are dropped.
    is_unwanted: bool,
    in_element: bool,
    lifted: bool,
    in_string: bool,
    escaped: bool,
}

impl Splitter {
    pub fn new(list: List) -> Self {
        let (envelope, taken_tail, partial) = Default::default();
        let [in_list, in_element, lifted, in_string, escaped] = [false; 5];
        Self {
            list,
            envelope,
            taken_tail,
            lists: 0,
            partial,
            usual: 0,
            depth: 0,
            in_list,
            is_unwanted: false,
            in_element,
            lifted,
            in_string,
            escaped,
        }
    }

    /// The start of the element that the last chunk ended in.
    pub fn unfinished(&self) -> &[u8] {
        &self.partial
    }

    /// The bytes so far that are in no element.
    pub fn envelope(&self) -> &[u8] {
        &self.envelope
    }

    fn lift(
        &self,
        text: &str,
        each: &mut impl FnMut(&str, usize) -> Option<usize>,
    ) -> Option<usize> {
        if self.is_unwanted {
            decode(text, |_: IgnoredAny| ())
        } else {
            each(text, self.lists - 1)
        }
    }

    /// Reads an element that was not read straight from its chunk, perhaps for a label value that is not UTF-8.
    fn finish(
        &mut self,
        rest: &[u8],
        each: &mut impl FnMut(&str, usize) -> Option<usize>,
    ) -> Result<(), Vec<u8>> {
        self.in_element = false;
        self.partial.extend_from_slice(rest);
        let read = self.lift(&String::from_utf8_lossy(&self.partial), each);
        self.usual = read.ok_or_else(|| std::mem::take(&mut self.partial))?;
        self.partial.clear();
        Ok(())
    }

    /// The last bytes that are in no element.
    fn tail(&self) -> Vec<u8> {
        let last = |bytes: &[u8]| bytes[bytes.len().saturating_sub(LONGEST_KEY)..].to_vec();
        last(&[last(&self.taken_tail), last(&self.envelope)].concat())
    }

    /// The bytes in no element that have come since the last time, for another splitter to go through.
    pub fn take_envelope(&mut self) -> Vec<u8> {
        self.taken_tail = self.tail();
        std::mem::take(&mut self.envelope)
    }

    /// The reply without the elements that were lifted out.
    pub fn into_envelope(self) -> Vec<u8> {
        self.envelope
    }

    /// `each` reads elements as [`decode`] does, and is told the number of their list, from 0. One that it cannot
    /// read though it is whole is the error.
    pub fn feed(
        &mut self,
        chunk: &[u8],
        mut each: impl FnMut(&str, usize) -> Option<usize>,
    ) -> Result<(), Vec<u8>> {
        let (key, list_depth): (&[u8], usize) = match self.list {
            List::Result => (b"\"result\"", 3),
            List::ActiveTargets => (b"\"activeTargets\"", 3),
            List::DroppedTargets => (b"\"droppedTargets\"", 3),
            List::RuleGroups => (b"\"groups\"", 3),
            List::Alerts => (b"\"alerts\"", 3),
            List::AlertsOfRules => (b"\"alerts\"", 7),
            List::Root => (b"", 1),
            List::Data => (b"\"data\"", 2),
        };
        let (mut start, mut next) = (0, 0);
        // Checked once from the first element to the last brace, since checking each string takes a tenth of the time.
        let mut whole: Option<(usize, &str)> = None;
        while let Some(&byte) = chunk.get(next) {
            let at = next;
            next += 1;
            if self.in_string {
                self.in_string = self.escaped || byte != b'"';
                self.escaped = !self.escaped && byte == b'\\';
                if !self.in_string && self.in_element && self.depth == list_depth {
                    self.finish(&chunk[start..=at], &mut each)?;
                    continue;
                }
            } else {
                match byte {
                    b'"' => {
                        self.in_string = true;
                        if self.in_list
                            && self.depth == list_depth
                            && matches!(self.list, List::Data)
                        {
                            (self.lifted, self.in_element, start) = (true, true, at);
                        }
                    }
                    b'{' | b'[' => {
                        self.depth += 1;
                        if self.in_list && self.depth == list_depth + 1 && byte == b'{' {
                            self.lifted = true;
                            // One that seems to end in this chunk is read just once, by its decoder.
                            let (from, text) = *whole.get_or_insert_with(|| {
                                let end = chunk.iter().rposition(|byte| *byte == b'}').unwrap_or(0);
                                (
                                    at,
                                    chunk
                                        .get(at..=end)
                                        .and_then(|part| str::from_utf8(part).ok())
                                        .unwrap_or_default(),
                                )
                            });
                            let rest = text
                                .get(at - from..)
                                .filter(|rest| rest.len() >= self.usual);
                            if let Some(length) = rest.and_then(|rest| self.lift(rest, &mut each)) {
                                (self.usual, self.depth, next) = (length, list_depth, at + length);
                                continue;
                            }
                            (self.in_element, start) = (true, at);
                        } else if self.depth == list_depth && byte == b'[' {
                            let tail = self.tail();
                            let before = tail.trim_ascii_end().strip_suffix(b":");
                            let is_named = |key: &[u8]| {
                                before.is_some_and(|before| before.trim_ascii_end().ends_with(key))
                            };
                            self.is_unwanted = !is_named(key)
                                && key.ends_with(b"Targets\"")
                                && is_named(b"Targets\"");
                            self.in_list = key.is_empty() || is_named(key) || self.is_unwanted;
                            self.lists += usize::from(self.in_list);
                        }
                    }
                    b'}' | b']' => {
                        self.depth = self.depth.saturating_sub(1);
                        self.in_list &= self.depth >= list_depth;
                        if self.in_element && self.depth == list_depth {
                            self.finish(&chunk[start..=at], &mut each)?;
                            continue;
                        }
                    }
                    _ => {}
                }
            }
            if !(self.in_element
                || self.in_list && self.lifted && (byte == b',' || byte.is_ascii_whitespace()))
            {
                self.envelope.push(byte);
            }
        }
        if self.in_element {
            self.partial.extend_from_slice(&chunk[start..]);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn split(list: List, text: &str, chunk: usize) -> (Vec<Value>, Value) {
        let mut splitter = Splitter::new(list);
        let mut elements = Vec::new();
        for chunk in text.as_bytes().chunks(chunk) {
            splitter
                .feed(chunk, |text, _| decode(text, |value| elements.push(value)))
                .unwrap();
        }
        (
            elements,
            serde_json::from_slice(&splitter.into_envelope()).unwrap(),
        )
    }

    #[test]
    fn lifts_the_same_elements_wherever_chunks_end() {
        let elements = json!([{"metric": {"a": "}]\"\\", "result": "é"}, "values": [[1, "2"]]}, {"result": [{}]}]);
        let reply = |result: &Value| json!({"data": {"result": result, "other": [{"a": 1}]}, "warnings": ["[{,"]});
        for text in [
            reply(&elements).to_string(),
            format!("{:#}", reply(&elements)),
        ] {
            for chunk in 1..text.len() {
                let (found, envelope) = split(List::Result, &text, chunk);
                assert_eq!(
                    (json!(found), envelope),
                    (elements.clone(), reply(&json!([])))
                );
            }
        }
    }

    #[test]
    fn lifts_strings_and_drops_the_other_targets_wherever_chunks_end() {
        let values = json!(["a", "", "\"]\\", "é"]);
        let targets =
            |active, dropped| json!({"data": {"activeTargets": active, "droppedTargets": dropped}});
        for chunk in 1..60 {
            let (found, envelope) = split(
                List::Data,
                &json!({"data": values, "infos": ["x"]}).to_string(),
                chunk,
            );
            assert_eq!(
                (json!(found), envelope),
                (values.clone(), json!({"data": [], "infos": ["x"]}))
            );
            let both = targets(json!([{"a": 1}, {}]), json!([{"b": 2}])).to_string();
            assert_eq!(
                split(List::DroppedTargets, &both, chunk),
                (vec![json!({"b": 2})], targets(json!([]), json!([])))
            );
        }
    }

    #[test]
    fn lifts_each_rules_alerts_with_the_number_of_their_list_wherever_chunks_end() {
        let reply = |first, last| json!({"data": {"groups": [{"rules": [{"alerts": first}, {}, {"alerts": []}]}, {"rules": [{"alerts": last}]}]}});
        let text = format!(
            "{:#}",
            reply(json!([{"a": 1}, {"alerts": [{}]}]), json!([{"b": 2}]))
        );
        for chunk in 1..text.len() {
            let (mut splitter, mut found, mut rest) =
                (Splitter::new(List::AlertsOfRules), Vec::new(), Vec::new());
            for chunk in text.as_bytes().chunks(chunk) {
                let lift =
                    |text: &str, list| decode(text, |alert: Value| found.push((list, alert)));
                splitter.feed(chunk, lift).unwrap();
                rest.extend(splitter.take_envelope());
            }
            assert_eq!(
                json!(found),
                json!([[0, {"a": 1}], [0, {"alerts": [{}]}], [2, {"b": 2}]])
            );
            assert_eq!(
                serde_json::from_slice::<Value>(&rest).unwrap(),
                reply(json!([]), json!([]))
            );
        }
    }

    #[test]
    fn leaves_a_scalar_in_the_envelope() {
        let reply = json!({"data": {"resultType": "scalar", "result": [1.5, "2"]}});
        assert_eq!(split(List::Result, &reply.to_string(), 7), (vec![], reply));
    }
}
