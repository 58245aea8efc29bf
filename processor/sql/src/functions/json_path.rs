//! SQL/JSON paths: `[lax|strict] $` followed by `.name`, `['name']`, `[index]`, `[from:to]`, `[*]`, `.*` and
//! `..name`. A document is taken apart only along the path, and a number keeps its text.

use std::collections::BTreeMap;
use std::fmt::{self, Write};

use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::error::excerpt;
use crate::limits::MAX_JSON_NESTING;

pub(super) struct Path {
    /// In strict mode, the default, finding nothing is an error.
    pub is_lax: bool,
    steps: Vec<Step>,
}

/// A negative index counts from the end.
enum Step {
    Member(String),
    Index(i64),
    Slice(i64, i64),
    All,
    /// A member at any depth.
    Descendant(String),
}

/// The text of one valid value, with no white space around it.
#[derive(Clone, Copy)]
pub(super) struct Json<'a>(&'a str);

/// What a path leads to.
pub(super) enum Found<'a> {
    One(Json<'a>),
    /// It stands for an array.
    Many(Vec<Json<'a>>),
}

impl Path {
    pub fn parse(text: &str) -> Result<Self, String> {
        Self::read(text)
            .ok_or_else(|| format!("'{}' is not a JSON path such as '$.items[0].name'", excerpt(text)))
    }

    fn read(text: &str) -> Option<Self> {
        let (mode, mut rest) = text.trim().split_once('$')?;
        let is_lax = match mode.trim().to_ascii_lowercase().as_str() {
            "lax" => true,
            "strict" | "" => false,
            _ => return None,
        };
        let mut steps = Vec::new();
        while !rest.is_empty() {
            let step;
            (step, rest) = match rest.strip_prefix(".[").or(rest.strip_prefix('[')) {
                Some(inside) => bracketed(inside)?,
                None => {
                    let member = rest.strip_prefix('.')?;
                    let (is_deep, member) =
                        member.strip_prefix('.').map_or((false, member), |name| (true, name));
                    match member.split_at(member.find(['.', '[']).unwrap_or(member.len())) {
                        ("*", after) if !is_deep => (Step::All, after),
                        (name, _) if name.is_empty() || name.contains(['(', '*']) => return None,
                        (name, after) if is_deep => (Step::Descendant(name.to_owned()), after),
                        (name, after) => (Step::Member(name.to_owned()), after),
                    }
                }
            };
            steps.push(step);
        }
        // Each scan can multiply what is found by the document's depth.
        (steps.iter().filter(|step| matches!(step, Step::Descendant(_))).count() <= 1)
            .then_some(Self { is_lax, steps })
    }

    /// A JSON `null` counts as nothing.
    pub fn find<'a>(&self, document: Json<'a>) -> Option<Found<'a>> {
        let (mut found, mut is_many) = (vec![document], false);
        for step in &self.steps {
            if found.is_empty() && !is_many {
                return None;
            }
            is_many |= !matches!(step, Step::Member(_) | Step::Index(_));
            std::mem::take(&mut found).into_iter().for_each(|value| step.apply(value, &mut found));
        }
        if is_many {
            Some(Found::Many(found))
        } else {
            found.pop().filter(|value| !value.is_null()).map(Found::One)
        }
    }
}

/// The step that follows a `[`, and the text after its `]`.
fn bracketed(text: &str) -> Option<(Step, &str)> {
    if text.starts_with(['\'', '"']) {
        let (name, after) = text[1..].split_once(&text[..1])?;
        return Some((Step::Member(name.to_owned()), after.strip_prefix(']')?));
    }
    let (inside, after) = text.split_once(']')?;
    let bound =
        |text: &str, default| if text.trim().is_empty() { Some(default) } else { text.trim().parse().ok() };
    let step = match inside.split_once(':') {
        Some((from, to)) => Step::Slice(bound(from, 0)?, bound(to, i64::MAX)?),
        None if inside.trim() == "*" => Step::All,
        None => Step::Index(inside.trim().parse().ok()?),
    };
    Some((step, after))
}

impl Step {
    fn apply<'a>(&self, value: Json<'a>, found: &mut Vec<Json<'a>>) {
        let place = |index: i64, items: &[Json]| if index < 0 { items.len() as i64 + index } else { index };
        match self {
            Self::Member(name) => found.extend(value.member(name)),
            Self::Index(index) => {
                let items = value.items();
                found.extend(usize::try_from(place(*index, &items)).ok().and_then(|index| items.get(index)));
            }
            Self::Slice(from, to) => {
                let items = value.items();
                let [from, to] = [from, to].map(|bound| place(*bound, &items).max(0) as usize);
                found.extend(items.into_iter().take(to).skip(from));
            }
            Self::All => found.extend(value.children()),
            Self::Descendant(name) => {
                found.extend(value.member(name));
                value.children().into_iter().for_each(|child| self.apply(child, found));
            }
        }
    }
}

impl<'a> Json<'a> {
    pub fn parse(text: &'a str) -> Result<Self, String> {
        let raw = serde_json::from_str::<&RawValue>(text)
            .map_err(|_| format!("'{}' is not JSON", excerpt(text)))?;
        if nests_too_deep(raw.get()) {
            return Err(format!("the JSON nests deeper than {MAX_JSON_NESTING} levels"));
        }
        Ok(Self(raw.get()))
    }

    pub fn is_null(self) -> bool {
        self.0 == "null"
    }

    pub fn is_array(self) -> bool {
        self.0.starts_with('[')
    }

    pub fn is_object(self) -> bool {
        self.0.starts_with('{')
    }

    pub fn is_scalar(self) -> bool {
        !self.is_array() && !self.is_object()
    }

    /// Empty unless it is an array.
    pub fn items(self) -> Vec<Self> {
        let items = self.is_array().then(|| serde_json::from_str::<Vec<&RawValue>>(self.0).ok()).flatten();
        items.into_iter().flatten().map(|item| Self(item.get())).collect()
    }

    /// Empty unless it is an object.
    fn members(self) -> Vec<(String, Self)> {
        let members = self
            .is_object()
            .then(|| serde_json::Deserializer::from_str(self.0).deserialize_map(Members).ok());
        members.flatten().unwrap_or_default()
    }

    /// If a name is there twice, the last one counts.
    fn member(self, name: &str) -> Option<Self> {
        self.members().into_iter().rfind(|(known, _)| known == name).map(|(_, value)| value)
    }

    fn children(self) -> Vec<Self> {
        self.members().into_iter().map(|(_, value)| value).chain(self.items()).collect()
    }

    /// A string's content, or else the value as JSON.
    pub fn write_unquoted(self, out: &mut String) {
        match self.0.starts_with('"').then(|| serde_json::from_str::<String>(self.0)) {
            Some(Ok(text)) => out.push_str(&text),
            _ => self.write(out),
        }
    }

    /// With no white space, and each object's members in the order of their names.
    pub fn write(self, out: &mut String) {
        if self.is_array() {
            write_array(&self.items(), out);
        } else if self.is_object() {
            out.push('{');
            for (count, (name, value)) in BTreeMap::from_iter(self.members()).into_iter().enumerate() {
                let _ = write!(out, "{}{}:", if count == 0 { "" } else { "," }, Value::from(name));
                value.write(out);
            }
            out.push('}');
        } else if let Some(Ok(text)) = self.0.contains('\\').then(|| serde_json::from_str::<Value>(self.0)) {
            let _ = write!(out, "{text}");
        } else {
            out.push_str(self.0);
        }
    }
}

pub(super) fn write_array(items: &[Json], out: &mut String) {
    out.push('[');
    for (count, item) in items.iter().enumerate() {
        out.extend((count > 0).then_some(','));
        item.write(out);
    }
    out.push(']');
}

fn nests_too_deep(json: &str) -> bool {
    let (mut depth, mut in_string, mut bytes) = (0, false, json.bytes());
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => drop(bytes.next()),
            b'"' => in_string = !in_string,
            b'[' | b'{' if !in_string && depth == MAX_JSON_NESTING => return true,
            b'[' | b'{' if !in_string => depth += 1,
            b']' | b'}' if !in_string => depth -= 1,
            _ => {}
        }
    }
    false
}

struct Members;

impl<'a> Visitor<'a> for Members {
    type Value = Vec<(String, Json<'a>)>;

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut object: A) -> Result<Self::Value, A::Error> {
        let entries = std::iter::from_fn(|| object.next_entry::<String, &RawValue>().transpose());
        entries.map(|entry| entry.map(|(name, value)| (name, Json(value.get())))).collect()
    }
}
