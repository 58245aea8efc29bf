//! The columns that can hold the records of an Avro schema.

use arrow::datatypes::TimeUnit;

use super::schema::{Field, Logical, Node, Schema};
use crate::query::row_type;

/// A schema may refer to itself, or to one record very many times. So the fields after this many are left out.
const FIELDS_MAX: usize = 1000;
const DEPTH_MAX: usize = 8;

impl Schema {
    /// Each with its SQL type. A field that no type fits, such as a union of several, is left out.
    pub(crate) fn columns(&self) -> Vec<(String, String)> {
        let Node::Record(_, fields) = &self.nodes[self.root].0 else { return Vec::new() };
        let mut left = FIELDS_MAX;
        self.typed(fields, 0, &mut left)
    }

    fn typed(&self, fields: &[Field], depth: usize, left: &mut usize) -> Vec<(String, String)> {
        let typed = |field: &Field| {
            *left = left.checked_sub(1)?;
            Some((field.names[0].clone(), self.sql_type(field.node, depth + 1, left)?))
        };
        fields.iter().filter_map(typed).collect()
    }

    fn sql_type(&self, node: usize, depth: usize, left: &mut usize) -> Option<String> {
        Some(match &self.nodes[node] {
            _ if depth > DEPTH_MAX => return None,
            (_, Some(Logical::Decimal { scale })) => format!("DECIMAL(38, {scale})"),
            (_, Some(Logical::Date)) => "DATE".to_owned(),
            (_, Some(Logical::Time { .. })) => "TIME(3)".to_owned(),
            (_, Some(Logical::Timestamp { unit, is_instant })) => {
                let (zone, digits) = (
                    if *is_instant { "_LTZ" } else { "" },
                    if *unit == TimeUnit::Millisecond { 3 } else { 6 },
                );
                format!("TIMESTAMP{zone}({digits})")
            }
            (Node::Null, _) => return None,
            (Node::Boolean, _) => "BOOLEAN".to_owned(),
            (Node::Int, _) => "INT".to_owned(),
            (Node::Long, _) => "BIGINT".to_owned(),
            (Node::Float, _) => "FLOAT".to_owned(),
            (Node::Double, _) => "DOUBLE".to_owned(),
            (Node::Bytes | Node::Fixed(..), _) => "BYTES".to_owned(),
            (Node::String | Node::Enum { .. }, _) => "STRING".to_owned(),
            (Node::Array(item), _) => format!("ARRAY<{}>", self.sql_type(*item, depth + 1, left)?),
            (Node::Map(value), _) => format!("MAP<STRING, {}>", self.sql_type(*value, depth + 1, left)?),
            (Node::Union(branches), _) => {
                let [only] =
                    Vec::from_iter(branches.iter().filter(|it| self.nodes[**it].0 != Node::Null))[..]
                else {
                    return None;
                };
                self.sql_type(*only, depth, left)?
            }
            (Node::Record(_, fields), _) => {
                let fields = Some(self.typed(fields, depth, left)).filter(|fields| !fields.is_empty())?;
                row_type(fields.iter().map(|(name, ty)| (&name[..], ty.clone())))
            }
        })
    }
}
