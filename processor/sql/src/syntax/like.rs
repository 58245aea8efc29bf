//! `CREATE TABLE ... LIKE other (options)`, which is resolved as it is read: the binder sees a whole table.

use std::collections::BTreeSet;

use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use super::statement::{ColumnKind, CreateTable, Statement};
use super::{Parsed, Words, fail};
use crate::error::suggestion;
use crate::limits::MAX_COPIED_TOKENS;
use Strategy::{Excluding, Including, Overwriting};

const FEATURES: [&str; 7] =
    ["CONSTRAINTS", "GENERATED", "METADATA", "OPTIONS", "WATERMARKS", "PARTITIONS", "DISTRIBUTION"];

/// What to do with a feature of the other table.
#[derive(Clone, Copy, PartialEq)]
enum Strategy {
    Including,
    Excluding,
    /// As `Including`, but where both tables have a part, the new table's counts.
    Overwriting,
}

/// Parses what follows `LIKE`, and adds to `table` what it takes from the other. Unless the options say
/// otherwise, that is everything, and the new table's options overwrite the other's.
pub(super) fn merge(parser: &mut Parser, table: &mut CreateTable, earlier: &[Statement]) -> Parsed<()> {
    let name = parser.name()?;
    let tables = earlier.iter().filter_map(|statement| match statement {
        Statement::CreateTable(table) => Some(table),
        _ => None,
    });
    let Some(base) = tables.clone().find(|other| other.name.value == name.value) else {
        let hint = suggestion(&name.value, tables.map(|other| other.name.value.as_str()));
        return fail(
            name.span.start,
            format!("there is no table `{}` with a list of columns{hint}", name.value),
        );
    };
    table.copied_tokens = base.own_tokens + base.copied_tokens;
    if tables.map(|other| other.copied_tokens).sum::<usize>() + table.copied_tokens > MAX_COPIED_TOKENS {
        return fail(name.span.start, format!("LIKE may copy {MAX_COPIED_TOKENS} tokens in a job at most"));
    }
    let [constraints, generated, metadata, options, watermarks, partitions, _] = strategies(parser)?;
    let clash = |what: String, feature: &str| {
        fail(name.span.start, format!("`{}` also has {what}; add (OVERWRITING {feature})", name.value))
    };

    let mut columns = Vec::new();
    for column in &base.columns {
        let (strategy, feature) = match column.kind {
            ColumnKind::Physical(_) => (Including, ""),
            ColumnKind::Metadata { .. } => (metadata, "METADATA"),
            ColumnKind::Computed(_) => (generated, "GENERATED"),
        };
        match (strategy, table.columns.iter().position(|own| own.name.value == column.name.value)) {
            (Excluding, _) => {}
            (Overwriting, Some(own)) => columns.push(table.columns.remove(own)),
            (_, Some(_)) if !feature.is_empty() => return clash(format!("`{}`", column.name.value), feature),
            _ => columns.push(column.clone()),
        }
    }
    table.columns.splice(0..0, columns);
    match (watermarks, &base.watermark, &table.watermark) {
        (Including, Some(_), Some(_)) => return clash("a WATERMARK".to_owned(), "WATERMARKS"),
        (Excluding, ..) | (_, _, Some(_)) => {}
        _ => table.watermark.clone_from(&base.watermark),
    }
    if constraints != Excluding {
        table.checks.extend(base.checks.iter().cloned());
        if table.primary_key.is_empty() {
            table.primary_key.clone_from(&base.primary_key);
        }
    }
    if partitions != Excluding && table.partitioned_by.is_empty() {
        table.partitioned_by.clone_from(&base.partitioned_by);
    }
    let own: BTreeSet<_> = table.options.iter().map(|option| option.key.clone()).collect();
    for option in base.options.iter().filter(|_| options != Excluding) {
        if !own.contains(&option.key) {
            table.options.push(option.clone());
        } else if options == Including {
            return clash(format!("'{}'", option.key), "OPTIONS");
        }
    }
    Ok(())
}

/// What to do with each of [`FEATURES`].
fn strategies(parser: &mut Parser) -> Parsed<[Strategy; 7]> {
    let mut chosen = FEATURES.map(|feature| if feature == "OPTIONS" { Overwriting } else { Including });
    if !parser.consume_token(&Token::LParen) {
        return Ok(chosen);
    }
    while !parser.consume_token(&Token::RParen) {
        let strategy = match parser.eat_one_of(&["INCLUDING", "EXCLUDING", "OVERWRITING"]) {
            Some("INCLUDING") => Including,
            Some("EXCLUDING") => Excluding,
            Some(_) => Overwriting,
            None => return parser.wanted("INCLUDING, EXCLUDING, OVERWRITING or `)`"),
        };
        match FEATURES.iter().position(|feature| parser.eat(feature)) {
            Some(feature) => chosen[feature] = strategy,
            None if parser.eat("ALL") => chosen.fill(strategy),
            None => return parser.wanted(&format!("ALL or one of {}", FEATURES.join(", "))),
        }
    }
    Ok(chosen)
}
