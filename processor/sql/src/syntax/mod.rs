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
pub(crate) mod script;
pub(crate) mod statement;
mod tokens;
pub(crate) mod tree;

use std::collections::BTreeMap;

use sqlparser::ast::{AccessExpr, Expr, Ident, ObjectName, Query, SelectItem, SetExpr};
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Location, Token, TokenWithSpan};

use crate::error::{Result, START, SqlError, excerpt, refuse};
use crate::limits::MAX_EXPRESSION_DEPTH;
use dialect::Flink;
use statement::Statement;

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

fn fail<T>(at: Location, message: impl std::fmt::Display) -> Parsed<T> {
    Err(ParserError::ParserError(format!("{message}{at}")))
}

fn is_word(token: &Token, wanted: &str) -> bool {
    matches!(token, Token::Word(word) if word.quote_style.is_none() && word.value.eq_ignore_ascii_case(wanted))
}

/// Matches words by their text, since `sqlparser` lacks many of Flink's keywords.
trait Words {
    fn here(&self) -> Location;
    /// Whether these space-separated words come next.
    fn sees(&self, words: &str) -> bool;
    fn eat(&mut self, words: &str) -> bool;
    fn eat_one_of(&mut self, choices: &[&'static str]) -> Option<&'static str>;
    fn require(&mut self, words: &str) -> Parsed<()>;
    fn name(&mut self) -> Parsed<Ident>;
    fn string(&mut self) -> Parsed<String>;
    fn wanted<T>(&self, what: &str) -> Parsed<T>;
}

impl Words for Parser<'_> {
    fn here(&self) -> Location {
        self.peek_token_ref().span.start
    }

    fn sees(&self, words: &str) -> bool {
        words.split(' ').enumerate().all(|(ahead, word)| is_word(&self.peek_nth_token_ref(ahead).token, word))
    }

    fn eat(&mut self, words: &str) -> bool {
        let seen = self.sees(words);
        if seen {
            words.split(' ').for_each(|_| self.advance_token());
        }
        seen
    }

    fn eat_one_of(&mut self, choices: &[&'static str]) -> Option<&'static str> {
        choices.iter().copied().find(|words| self.eat(words))
    }

    fn require(&mut self, words: &str) -> Parsed<()> {
        if self.eat(words) { Ok(()) } else { self.wanted(words) }
    }

    fn name(&mut self) -> Parsed<Ident> {
        match self.peek_token_ref().token {
            Token::Word(_) => self.parse_identifier(),
            _ => self.wanted("a name"),
        }
    }

    fn string(&mut self) -> Parsed<String> {
        let Token::SingleQuotedString(text) = self.peek_token().token else {
            return self.wanted("a string in single quotes");
        };
        self.advance_token();
        Ok(text)
    }

    fn wanted<T>(&self, what: &str) -> Parsed<T> {
        self.expected_ref(what, self.peek_token_ref())
    }
}

pub(crate) fn name_position(name: &ObjectName) -> Location {
    name.0.first().and_then(|part| part.as_ident()).map_or(START, |ident| ident.span.start)
}

/// A name with no catalog or database before it.
pub(crate) fn simple_name(name: &ObjectName) -> Result<&Ident> {
    match name.0.first().and_then(|part| part.as_ident()) {
        Some(ident) if name.0.len() == 1 => Ok(ident),
        _ => refuse(name_position(name), "catalogs and databases are not supported; use a plain name"),
    }
}

pub(crate) fn query_position(query: &Query) -> Location {
    query.with.as_ref().map_or_else(|| body_position(&query.body), |with| with.with_token.0.span.start)
}

/// Where a query's column is written, or else where the query is.
pub(crate) fn item_position(query: &Query, index: usize) -> Location {
    let items = query.body.as_select().map_or(&[][..], |select| &select.projection);
    let positions = items.iter().map_while(|item| match item {
        SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. } => Some(position(expr)),
        _ => None,
    });
    positions.into_iter().nth(index).unwrap_or_else(|| query_position(query))
}

pub(crate) fn body_position(mut body: &SetExpr) -> Location {
    loop {
        body = match body {
            SetExpr::Select(select) => return select.select_token.0.span.start,
            SetExpr::Query(query) => &query.body,
            SetExpr::SetOperation { left, .. } => left,
            SetExpr::Values(values) => {
                return values.rows.first().and_then(|row| row.first()).map_or(START, position);
            }
            _ => return START,
        }
    }
}

/// Where an expression's first name or literal is. Unlike `Spanned::span`, this does not recurse, so a
/// long chain of operators is safe.
pub(crate) fn position(mut expr: &Expr) -> Location {
    loop {
        expr = match expr {
            Expr::Identifier(ident) => return ident.span.start,
            Expr::CompoundIdentifier(parts) => return parts[0].span.start,
            Expr::Value(value) => return value.span.start,
            Expr::Function(function) => return name_position(&function.name),
            Expr::Case { case_token: token, .. } | Expr::Wildcard(token) => return token.0.span.start,
            Expr::Subquery(query) | Expr::Exists { subquery: query, .. } => return query_position(query),
            Expr::Tuple(items) if !items.is_empty() => &items[0],
            Expr::GroupingSets(sets) | Expr::Cube(sets) | Expr::Rollup(sets) => {
                match sets.iter().flatten().next() {
                    Some(first) => first,
                    None => return START,
                }
            }
            Expr::CompoundFieldAccess { root: inner, .. }
            | Expr::JsonAccess { value: inner, .. }
            | Expr::AtTimeZone { timestamp: inner, .. }
            | Expr::BinaryOp { left: inner, .. }
            | Expr::AnyOp { left: inner, .. }
            | Expr::AllOp { left: inner, .. }
            | Expr::UnaryOp { expr: inner, .. }
            | Expr::Cast { expr: inner, .. }
            | Expr::Collate { expr: inner, .. }
            | Expr::InList { expr: inner, .. }
            | Expr::InSubquery { expr: inner, .. }
            | Expr::InUnnest { expr: inner, .. }
            | Expr::Between { expr: inner, .. }
            | Expr::Like { expr: inner, .. }
            | Expr::ILike { expr: inner, .. }
            | Expr::RLike { expr: inner, .. }
            | Expr::SimilarTo { expr: inner, .. }
            | Expr::IsJson { expr: inner, .. }
            | Expr::IsNormalized { expr: inner, .. }
            | Expr::Nested(inner)
            | Expr::IsNull(inner)
            | Expr::IsNotNull(inner)
            | Expr::IsTrue(inner)
            | Expr::IsNotTrue(inner)
            | Expr::IsFalse(inner)
            | Expr::IsNotFalse(inner)
            | Expr::IsUnknown(inner)
            | Expr::IsNotUnknown(inner)
            | Expr::IsDistinctFrom(inner, _)
            | Expr::IsNotDistinctFrom(inner, _) => inner,
            _ => return START,
        }
    }
}

/// The name of the field in `.name`.
pub(crate) fn field_name(access: &AccessExpr) -> Option<&Ident> {
    match access {
        AccessExpr::Dot(Expr::Identifier(name)) => Some(name),
        _ => None,
    }
}
