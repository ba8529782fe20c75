//! The warnings and infos that the back end sent during a call. They are added to whatever the tool returns.

use serde_json::{Map, Value};

use super::{budget::json_size, clip};

#[derive(Default)]
pub struct Notices {
    warnings: Vec<String>,
    infos: Vec<String>,
}

const MAX_KEPT: usize = 1000;

impl Notices {
    pub fn add(&mut self, warnings: Vec<String>, infos: Vec<String>) {
        for (kept, new) in [(&mut self.warnings, warnings), (&mut self.infos, infos)] {
            for text in new {
                if kept.len() < MAX_KEPT && !kept.contains(&text) {
                    kept.push(text);
                }
            }
        }
    }

    /// The fields to add to a result. Each list takes about a sixth of the budget at most, then counts the rest.
    pub fn fields(&self, budget: usize) -> Map<String, Value> {
        let mut fields = Map::new();
        for (name, texts) in [("warnings", &self.warnings), ("infos", &self.infos)] {
            let mut shown = Vec::new();
            for (at, text) in texts.iter().enumerate() {
                let text = clip(text, budget / 8);
                if at > 0 && json_size(&shown) + text.len() > budget / 6 {
                    let exact = if texts.len() == MAX_KEPT { "at least " } else { "" };
                    shown.push(format!("and {exact}{} more", texts.len() - at).into());
                    break;
                }
                shown.push(text);
            }
            if !shown.is_empty() {
                fields.insert(name.into(), shown.into());
            }
        }
        fields
    }

    /// Bytes that [`Self::fields`] adds, in JSON or TOON.
    pub fn size(&self, budget: usize) -> usize {
        let fields = self.fields(budget);
        if fields.is_empty() { 0 } else { json_size(&fields) + 16 }
    }
}
