//! An expression as people read it: close to SQL, with the casts that the binder added.

use super::{Form, Scalar};
use crate::types::Type;

/// A longer text is cut.
const MAX_BYTES: usize = 500;

impl Scalar {
    pub(super) fn text_of<'a>(&self, column: &dyn Fn(usize) -> &'a str) -> String {
        let mut text = String::new();
        self.write(&mut text, column);
        if text.len() > MAX_BYTES {
            text.truncate(text.floor_char_boundary(MAX_BYTES));
            text.push_str("...");
        }
        text
    }

    fn is_infix(&self) -> bool {
        self.node().is_some_and(|node| {
            let is_word = matches!(node.name.as_str(), "AND" | "OR" | "LIKE" | "IS DISTINCT FROM");
            node.arguments.len() > 1 && (is_word || node.name.starts_with(|c: char| c.is_ascii_punctuation()))
        })
    }

    fn write<'a>(&self, out: &mut String, column: &dyn Fn(usize) -> &'a str) {
        let node = match &self.form {
            _ if out.len() > MAX_BYTES => return,
            Form::Column(index) => return out.push_str(column(*index)),
            Form::Literal(_) => {
                return match self.as_text() {
                    Some(text) => out.extend(["'", &text.replace('\'', "''"), "'"]),
                    None if self.ty.is_interval() => out.extend(["INTERVAL '", &self.signature(column), "'"]),
                    None => out.push_str(&self.signature(column)),
                };
            }
            Form::Call(node) => node,
        };
        if let ("FIELD", [row, name]) = (node.name.as_str(), &node.arguments[..]) {
            row.write(out, column);
            return out.extend([".", name.as_text().unwrap_or_default()]);
        }
        let is_infix = self.is_infix();
        if !is_infix {
            out.extend([node.name.as_str(), "("]);
        }
        for (index, argument) in node.arguments.iter().enumerate() {
            match (index, is_infix) {
                (0, _) => {}
                (_, true) => out.extend([" ", &node.name, " "]),
                (_, false) => out.push_str(", "),
            }
            if is_infix && argument.is_infix() {
                out.push('(');
                argument.write(out, column);
                out.push(')');
            } else {
                argument.write(out, column);
            }
        }
        if node.name.ends_with("CAST") && self.ty != Type::Null {
            out.extend([" AS ", &self.ty.to_string()]);
        }
        if !is_infix {
            out.push(')');
        }
    }
}
