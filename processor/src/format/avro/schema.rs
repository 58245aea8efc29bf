//! An Avro schema, as a list of nodes that refer to each other by position.

use std::collections::{BTreeMap, BTreeSet};

use arrow::datatypes::TimeUnit;
use serde_json::Value;

#[derive(Debug)]
pub(crate) struct Schema {
    pub(super) nodes: Vec<(Node, Option<Logical>)>,
    pub(super) root: usize,
    named: BTreeMap<String, usize>,
}

#[derive(Debug, PartialEq)]
pub(super) enum Node {
    Null,
    Boolean,
    Int,
    Long,
    Float,
    Double,
    Bytes,
    String,
    Array(usize),
    Map(usize),
    Union(Vec<usize>),
    Record(Names, Vec<Field>),
    Enum { names: Names, symbols: Vec<String>, has_default: bool },
    Fixed(Names, usize),
}

/// A name and then its aliases, each without a namespace.
pub(super) type Names = Vec<String>;

#[derive(Debug, PartialEq)]
pub(super) struct Field {
    pub(super) names: Names,
    pub(super) node: usize,
    pub(super) has_default: bool,
}

#[derive(Debug, Clone, Copy)]
pub(super) enum Logical {
    Decimal { scale: i8 },
    Date,
    Time { ticks_a_ms: i64 },
    Timestamp { unit: TimeUnit, is_instant: bool },
}

impl Schema {
    /// The last of `texts`. It may use the types that the others name.
    pub(crate) fn parse<'a>(texts: impl IntoIterator<Item = &'a str>) -> Result<Self, String> {
        let mut schema = Self { nodes: Vec::new(), root: 0, named: BTreeMap::new() };
        for text in texts {
            let json =
                serde_json::from_str(text).map_err(|error| format!("the schema is not JSON: {error}"))?;
            schema.root = schema.add(&json, "")?;
        }
        Ok(schema)
    }

    fn push(&mut self, node: Node, logical: Option<Logical>) -> usize {
        self.nodes.push((node, logical));
        self.nodes.len() - 1
    }

    fn add(&mut self, json: &Value, namespace: &str) -> Result<usize, String> {
        let kind = match (json, &json["type"]) {
            (Value::Array(branches), _) => return self.add_union(branches, namespace),
            (Value::String(kind), _) | (_, Value::String(kind)) => kind.as_str(),
            (_, inner @ (Value::Array(_) | Value::Object(_))) => return self.add(inner, namespace),
            _ => return Err("a schema is a name, an array, or an object with a type".to_owned()),
        };
        let node = match kind {
            "null" => Node::Null,
            "boolean" => Node::Boolean,
            "int" => Node::Int,
            "long" => Node::Long,
            "float" => Node::Float,
            "double" => Node::Double,
            "bytes" => Node::Bytes,
            "string" => Node::String,
            "array" => Node::Array(self.add(&json["items"], namespace)?),
            "map" => Node::Map(self.add(&json["values"], namespace)?),
            "record" | "error" | "enum" | "fixed" => return self.add_named(kind, json, namespace),
            name => {
                let found = self.named.get(&format!("{namespace}.{name}")).or(self.named.get(name));
                return found.copied().ok_or_else(|| format!("there is no type `{name}`"));
            }
        };
        let logical = logical(json, &node);
        Ok(self.push(node, logical))
    }

    fn add_union(&mut self, branches: &[Value], namespace: &str) -> Result<usize, String> {
        let branches =
            branches.iter().map(|branch| self.add(branch, namespace)).collect::<Result<Vec<_>, _>>()?;
        let mut seen = std::collections::HashSet::new();
        for &branch in &branches {
            let node = &self.nodes[branch].0;
            let is_named = matches!(node, Node::Record(..) | Node::Enum { .. } | Node::Fixed(..));
            if matches!(node, Node::Union(_))
                || !seen.insert((std::mem::discriminant(node), is_named.then_some(branch)))
            {
                return Err("a union holds no union, and no type twice".to_owned());
            }
        }
        Ok(self.push(Node::Union(branches), None))
    }

    fn add_named(&mut self, kind: &str, json: &Value, namespace: &str) -> Result<usize, String> {
        let names = names(json)?;
        let own = json["name"].as_str().and_then(|name| Some(name.rsplit_once('.')?.0));
        let namespace = own.or(json["namespace"].as_str()).unwrap_or(namespace);
        let full = if namespace.is_empty() { names[0].clone() } else { format!("{namespace}.{}", names[0]) };
        // Its fields may refer to it, so a named type stands in its place until they have been read.
        let place = self.push(Node::Record(Vec::new(), Vec::new()), None);
        if self.named.insert(full.clone(), place).is_some() {
            return Err(format!("the type `{full}` is defined twice"));
        }
        let list = |key: &str| json[key].as_array().ok_or_else(|| format!("`{full}` has no list of {key}"));
        let node = match kind {
            "fixed" => Node::Fixed(
                names,
                json["size"].as_u64().ok_or_else(|| format!("`{full}` has no size"))? as usize,
            ),
            "enum" => {
                let symbols =
                    list("symbols")?.iter().map(|symbol| name(symbol.as_str())).collect::<Result<_, _>>()?;
                Node::Enum { names, symbols, has_default: json.get("default").is_some() }
            }
            _ => {
                let (mut fields, mut seen) = (Vec::new(), BTreeSet::new());
                for field in list("fields")? {
                    let (names, node) = (self::names(field)?, self.add(&field["type"], namespace)?);
                    if !seen.insert(names[0].clone()) {
                        return Err(format!("`{full}` has two fields named `{}`", names[0]));
                    }
                    fields.push(Field { names, node, has_default: field.get("default").is_some() });
                }
                Node::Record(names, fields)
            }
        };
        let logical = logical(json, &node);
        self.nodes[place] = (node, logical);
        Ok(place)
    }
}

/// It needs no escape in JSON.
fn name(text: Option<&str>) -> Result<String, String> {
    let name = text.and_then(|text| text.rsplit('.').next()).unwrap_or_default();
    match name.starts_with(|first: char| !first.is_ascii_digit())
        && name.chars().all(|c| c.is_alphanumeric() || c == '_')
    {
        true => Ok(name.to_owned()),
        false => {
            Err(format!("{:?} is not a name of letters, digits and `_`", crate::format::error::excerpt(name)))
        }
    }
}

fn names(json: &Value) -> Result<Names, String> {
    let aliases =
        json["aliases"].as_array().into_iter().flatten().filter_map(|alias| name(alias.as_str()).ok());
    Ok([name(json["name"].as_str())?].into_iter().chain(aliases).collect())
}

/// As the specification asks, one that is unknown or does not suit its type counts for nothing.
fn logical(json: &Value, node: &Node) -> Option<Logical> {
    let name = json["logicalType"].as_str()?;
    Some(match (name.trim_start_matches("local-"), node) {
        ("decimal", Node::Bytes | Node::Fixed(..)) => {
            Logical::Decimal { scale: json["scale"].as_u64().unwrap_or(0).try_into().ok()? }
        }
        ("date", Node::Int) => Logical::Date,
        ("time-millis", Node::Int) => Logical::Time { ticks_a_ms: 1 },
        ("time-micros", Node::Long) => Logical::Time { ticks_a_ms: 1000 },
        (stamp, Node::Long) => {
            let unit = match stamp.strip_prefix("timestamp-")? {
                "millis" => TimeUnit::Millisecond,
                "micros" => TimeUnit::Microsecond,
                "nanos" => TimeUnit::Nanosecond,
                _ => return None,
            };
            Logical::Timestamp { unit, is_instant: stamp == name }
        }
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::Schema;

    #[test]
    fn a_union_tells_named_types_apart_by_name_and_others_by_kind() {
        let fixed = |name: &str| format!(r#"{{"type":"fixed","name":"{name}","size":1}}"#);
        for (branches, is_valid) in [
            (r#""null","Own""#.to_owned(), true),
            (r#""Own","Own""#.to_owned(), false),
            (r#""int","int""#.to_owned(), false),
            (format!("{},{}", fixed("A"), fixed("B")), true),
            (format!(r#"{},"A""#, fixed("A")), false),
        ] {
            let field = format!(r#"{{"name":"f","type":[{branches}]}}"#);
            let text = format!(r#"{{"type":"record","name":"Own","fields":[{field}]}}"#);
            assert_eq!(Schema::parse([text.as_str()]).is_ok(), is_valid, "{branches}");
        }
    }
}
