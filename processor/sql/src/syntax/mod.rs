//! Reads a job's text into statements, keeping the position of everything that can be wrong.
//!
//! `sqlparser` supplies tokens, operators and the shape of a query. Flink's DDL, types and call syntax
//! are ours.

mod call;
pub(crate) mod conflict;
pub(crate) mod data_type;
mod dialect;
pub(crate) mod emit;
pub(crate) mod function;
mod hint;
mod like;
pub(crate) mod pattern;
mod positions;
pub(crate) mod script;
pub(crate) mod statement;
mod tokens;
pub(crate) mod tree;
mod words;

use std::collections::BTreeMap;

use sqlparser::ast::{Ident, ObjectName};
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Location, Token, TokenWithSpan};

use crate::error::{Result, SqlError, excerpt, refuse};
use crate::limits::MAX_EXPRESSION_DEPTH;
use dialect::Flink;
pub(crate) use positions::{body_position, item_position, name_position, position, query_position};
use statement::Statement;
use words::{Words, fail, is_word};

type Parsed<T> = Result<T, ParserError>;

pub(crate) fn parse(
    sql: &str,
    params: &BTreeMap<String, String>,
    notices: &mut Vec<String>,
) -> Result<Vec<Statement>> {
    let mut statements = Vec::new();
    for mut tokens in tokens::statements(sql, params, notices)? {
        let is_hint = hint::cut(&mut tokens);
        let (conflict, clause) = (conflict::cut(&mut tokens)?, emit::cut(&mut tokens));
        statements.extend(
            pattern::extract(&mut tokens)?.into_iter().map(|clause| Statement::Pattern(clause.into())),
        );
        let mut statement = statement::parse(&mut parser(&tokens), &statements)
            .map_err(|error| locate(subquery_error(&tokens).unwrap_or(error), &tokens))?;
        match (&mut statement, conflict, clause.first()) {
            (Some(Statement::Insert(insert) | Statement::CreateTableAs(_, insert)), _, first)
            | (Some(Statement::Select(insert)), None, first) => {
                let emit = first.map(|_| emit::parse(&mut parser(&clause)).map(Box::new)).transpose();
                (insert.conflict, insert.emit) = (conflict, emit.map_err(|error| locate(error, &clause))?);
            }
            (_, Some((at, _)), _) => return refuse(at, "only an INSERT takes ON CONFLICT"),
            (_, _, Some(first)) => return refuse(first.span.start, "EMIT can only end an INSERT"),
            _ => {}
        }
        statements.extend(if is_hint { statement.map(hint::finish) } else { statement });
    }
    Ok(statements)
}

fn parser(tokens: &[TokenWithSpan]) -> Parser<'static> {
    Parser::new(&Flink)
        .with_recursion_limit(2 * MAX_EXPRESSION_DEPTH)
        .with_tokens_with_locations(tokens.to_vec())
}

/// When a subquery is wrong, `sqlparser` tries another reading and reports that one's error. This finds
/// the innermost subquery's own.
fn subquery_error(tokens: &[TokenWithSpan]) -> Option<ParserError> {
    let mut opened = Vec::new();
    for (end, token) in tokens.iter().enumerate() {
        match token.token {
            Token::LParen => opened.push(end + 1),
            Token::RParen => {
                let inside = &tokens[opened.pop()?..=end];
                if is_word(&inside[0].token, "SELECT") {
                    let mut parser = parser(inside);
                    if let Err(error) = parser.parse_query().and_then(|_| parser.expect_token(&Token::RParen))
                    {
                        return Some(error);
                    }
                }
            }
            _ => {}
        }
    }
    None
}

/// `sqlparser` puts an error's position at the end of its text, and gives none at the end of the input.
fn locate(error: ParserError, tokens: &[TokenWithSpan]) -> SqlError {
    let (ParserError::ParserError(text) | ParserError::TokenizerError(text)) = error else {
        let message = format!("this statement is nested more than {MAX_EXPRESSION_DEPTH} deep");
        return SqlError::new(tokens[0].span.start, message);
    };
    let located = text.rsplit_once(" at Line: ").and_then(|(message, position)| {
        let (line, column) = position.split_once(", Column: ")?;
        Some((message, Location::new(line.parse().ok()?, column.parse().ok()?)))
    });
    let (message, at) = located.unwrap_or((&text, tokens[tokens.len() - 1].span.end));
    let message = match message.strip_prefix("Expected: ").and_then(|rest| rest.split_once(", found: ")) {
        Some((wanted, "EOF")) => format!("expected {wanted}, found the end of the statement"),
        Some((wanted, found)) => format!("expected {wanted}, found {}", excerpt(found)),
        None => message.to_owned(),
    };
    SqlError::new(at, message)
}

/// A name with no catalog or database before it.
pub(crate) fn simple_name(name: &ObjectName) -> Result<&Ident> {
    match name.0.first().and_then(|part| part.as_ident()) {
        Some(ident) if name.0.len() == 1 => Ok(ident),
        _ => refuse(name_position(name), "catalogs and databases are not supported; use a plain name"),
    }
}
