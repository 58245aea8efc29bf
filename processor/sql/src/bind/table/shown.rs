//! The end of a query whose rows are shown, and written nowhere.

use std::collections::HashSet;

use super::{changes, sink};
use crate::bind::calc;
use crate::bind::relation::Relation;
use crate::functions::cast;
use crate::plan::{self, Format, JsonOptions, RawOptions, RecordKey};
use crate::scalar::Scalar;
use crate::types::{self, Type};

/// Each column under a name of its own, and of a type that JSON can hold.
pub(in crate::bind) fn columns(rows: &Relation) -> Result<Vec<(String, Scalar)>, String> {
    let (mut columns, mut taken) = (Vec::new(), HashSet::<String>::new());
    for (name, value) in rows.named_columns() {
        let mut names = [name.clone()].into_iter().chain((0..).map(|count| format!("{name}{count}")));
        let free = names.find(|name| !taken.contains(name)).expect("they have no end");
        taken.insert(free.clone());
        let is_unfit = |ty: &Type| *ty == Type::Null || ty.is_interval();
        let value = if is_unfit(&value.ty) { cast(&value, &Type::String)? } else { value };
        if value.ty.contains(&is_unfit) {
            return Err(format!("`{free}` is {}, which cannot be shown; use CAST", value.ty));
        }
        columns.push((free, value));
    }
    Ok(columns)
}

/// See [`plan::QueryPlan`] for its records.
pub(in crate::bind) fn sink(rows: &Relation) -> Result<Relation, String> {
    let (width, flagged) =
        (rows.columns.len(), if rows.is_updating { changes::records(rows)? } else { rows.clone() });
    let schema = |columns: &[crate::bind::relation::Column]| {
        types::schema(columns.iter().map(|column| (column.name.as_str(), &column.ty)))
    };
    let flag = || RecordKey {
        format: Format::Raw(RawOptions::default()),
        schema: schema(&flagged.columns[width..]),
    };
    let plan = plan::Sink {
        table: "query".to_owned(),
        topic: String::new(),
        external: None,
        format: Format::Json(JsonOptions { decimal_as_plain_number: true, ..JsonOptions::default() }),
        value_schema: schema(&rows.columns),
        key: rows.is_updating.then(flag),
        is_upsert: false,
        metadata: Vec::new(),
    };
    sink::over(&calc::project(&flagged, flagged.named_columns())?, plan)
}
