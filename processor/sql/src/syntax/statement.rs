//! The statements of a job, as written.

use sqlparser::ast::{Expr, Ident, Query};
use sqlparser::parser::Parser;
use sqlparser::tokenizer::{Location, Token};

use super::conflict::Conflict;
use super::{Parsed, Words, data_type, fail, function, is_word, like};
use crate::error::excerpt;
use crate::types::Type;

/// With a parenthesis, what a query starts with.
pub(super) const QUERY_WORDS: [&str; 3] = ["SELECT", "WITH", "VALUES"];

pub(crate) enum Statement {
    Set(Setting),
    CreateTable(Box<CreateTable>),
    /// `CREATE TABLE ... AS SELECT`
    CreateTableAs(Box<CreateTable>, Insert),
    CreateView(CreateView),
    CreateFunction(function::CreateFunction),
    Insert(Insert),
    /// A query by itself. Its table has no name, and marks where it starts.
    Select(Insert),
    /// The table that its name means where that stands in the next statement.
    Hint(Box<CreateTable>),
    /// A part of the next statement.
    Pattern(std::rc::Rc<super::pattern::Clause>),
}

/// A `'key' = 'value'`, of `SET` or of a table.
#[derive(Clone)]
pub(crate) struct Setting {
    pub key: String,
    pub value: String,
    pub key_at: Location,
    pub value_at: Location,
}

#[derive(Clone)]
pub(crate) struct CreateTable {
    pub name: Ident,
    pub if_not_exists: bool,
    pub columns: Vec<ColumnDefinition>,
    /// The event-time column and the watermark's expression.
    pub watermark: Option<(Ident, Expr)>,
    pub checks: Vec<CheckDefinition>,
    pub primary_key: Vec<Ident>,
    pub partitioned_by: Vec<Ident>,
    pub options: Vec<Setting>,
    /// The size of the statement, and of those that `LIKE` copied from.
    pub own_tokens: usize,
    pub copied_tokens: usize,
}

#[derive(Clone)]
pub(crate) struct ColumnDefinition {
    pub name: Ident,
    pub kind: ColumnKind,
    pub not_null: bool,
}

#[derive(Clone)]
pub(crate) enum ColumnKind {
    Physical(Type),
    Metadata { ty: Type, key: String, is_virtual: bool },
    Computed(Box<Expr>),
}

#[derive(Clone)]
pub(crate) struct CheckDefinition {
    pub condition: Expr,
    /// Its name, or else its text.
    pub label: String,
}

pub(crate) struct CreateView {
    pub name: Ident,
    pub if_not_exists: bool,
    pub columns: Vec<Ident>,
    pub query: Box<Query>,
}

#[derive(Clone)]
pub(crate) struct Insert {
    pub emit: Option<Box<super::emit::Emit>>,
    pub table: Ident,
    pub columns: Vec<Ident>,
    pub query: Box<Query>,
    pub conflict: Option<(Location, Conflict)>,
}

/// `None` for the brackets of a statement set: a job's `INSERT`s run together with or without them.
pub(super) fn parse(parser: &mut Parser, earlier: &[Statement]) -> Parsed<Option<Statement>> {
    let at = parser.here();
    parser.eat("EXECUTE");
    let is_bracket = parser.eat_one_of(&["STATEMENT SET BEGIN", "BEGIN STATEMENT SET", "END"]).is_some();
    let statement = if is_bracket && parser.peek_token_ref().token == Token::EOF {
        None
    } else if parser.eat("SET") {
        Some(Statement::Set(setting(parser)?))
    } else if parser.eat("INSERT INTO") {
        let table = object_name(parser)?;
        Some(Statement::Insert(insert(parser, table)?))
    } else if parser.eat("CREATE") {
        parser.eat("TEMPORARY");
        match parser.eat_one_of(&["TABLE", "VIEW", "FUNCTION", "SYSTEM FUNCTION"]) {
            Some("TABLE") => Some(create_table(parser, earlier)?),
            Some("VIEW") => Some(Statement::CreateView(create_view(parser)?)),
            Some(_) => Some(Statement::CreateFunction(function::parse(parser)?)),
            None => return refuse_statement(at, &format!("CREATE {}", parser.peek_token_ref())),
        }
    } else if QUERY_WORDS.iter().any(|word| parser.sees(word))
        || parser.peek_token_ref().token == Token::LParen
    {
        let (table, query) = (Ident::with_span(at.span_to(at), ""), parser.parse_query()?);
        Some(Statement::Select(Insert { table, columns: Vec::new(), query, conflict: None, emit: None }))
    } else if parser.eat("INSERT") {
        return if parser.sees("OVERWRITE") {
            refuse_statement(at, "INSERT OVERWRITE")
        } else {
            parser.wanted("INTO")
        };
    } else {
        return refuse_statement(at, &parser.peek_token_ref().to_string());
    };
    if parser.peek_token_ref().token != Token::EOF {
        return parser.wanted("`;` at the end of the statement");
    }
    Ok(statement)
}

fn refuse_statement<T>(at: Location, start: &str) -> Parsed<T> {
    let start = excerpt(start);
    fail(
        at,
        format!(
            "{start} is not supported; a job has SET, CREATE TABLE, CREATE VIEW, CREATE FUNCTION and INSERT INTO"
        ),
    )
}

fn setting(parser: &mut Parser) -> Parsed<Setting> {
    let (key_at, key) = (parser.here(), parser.string()?);
    parser.expect_token(&Token::Eq)?;
    let (value_at, value) = (parser.here(), parser.string()?);
    Ok(Setting { key, value, key_at, value_at })
}

fn object_name(parser: &mut Parser) -> Parsed<Ident> {
    let name = parser.name()?;
    if parser.peek_token_ref().token == Token::Period {
        return fail(name.span.start, "catalogs and databases are not supported; use a plain name");
    }
    Ok(name)
}

fn parenthesised<T>(parser: &mut Parser, mut item: impl FnMut(&mut Parser) -> Parsed<T>) -> Parsed<Vec<T>> {
    parser.expect_token(&Token::LParen)?;
    let items = parser.parse_comma_separated(|parser| item(parser))?;
    if !parser.consume_token(&Token::RParen) {
        return parser.wanted("`,` or `)`");
    }
    Ok(items)
}

/// A list of names, unless the parenthesis opens a query.
fn column_names(parser: &mut Parser) -> Parsed<Vec<Ident>> {
    let [first, second] = parser.peek_tokens();
    if first != Token::LParen
        || second == Token::LParen
        || is_word(&second, "SELECT")
        || is_word(&second, "WITH")
    {
        return Ok(Vec::new());
    }
    parenthesised(parser, |parser| parser.name())
}

fn skip_comment(parser: &mut Parser) -> Parsed<()> {
    if parser.eat("COMMENT") {
        parser.string()?;
    }
    Ok(())
}

fn insert(parser: &mut Parser, table: Ident) -> Parsed<Insert> {
    if parser.sees("PARTITION") {
        return fail(parser.here(), "INSERT ... PARTITION is not supported");
    }
    Ok(Insert {
        table,
        columns: column_names(parser)?,
        query: parser.parse_query()?,
        conflict: None,
        emit: None,
    })
}

fn create_view(parser: &mut Parser) -> Parsed<CreateView> {
    let if_not_exists = parser.eat("IF NOT EXISTS");
    let (name, columns) = (object_name(parser)?, column_names(parser)?);
    skip_comment(parser)?;
    parser.require("AS")?;
    Ok(CreateView { name, if_not_exists, columns, query: parser.parse_query()? })
}

fn create_table(parser: &mut Parser, earlier: &[Statement]) -> Parsed<Statement> {
    let mut table = CreateTable {
        if_not_exists: parser.eat("IF NOT EXISTS"),
        name: object_name(parser)?,
        columns: Vec::new(),
        watermark: None,
        checks: Vec::new(),
        primary_key: Vec::new(),
        partitioned_by: Vec::new(),
        options: Vec::new(),
        own_tokens: 0,
        copied_tokens: 0,
    };
    if parser.peek_token_ref().token == Token::LParen {
        parenthesised(parser, |parser| table_element(parser, &mut table))?;
    }
    skip_comment(parser)?;
    if parser.eat("PARTITIONED BY") {
        table.partitioned_by = parenthesised(parser, |parser| parser.name())?;
    }
    if parser.eat("WITH") {
        table.options = parenthesised(parser, setting)?;
    }
    let at = parser.here();
    table.own_tokens = parser.index();
    if parser.eat("LIKE") {
        like::merge(parser, &mut table, earlier)?;
    } else if parser.eat("AS") {
        let insert = insert(parser, table.name.clone())?;
        return Ok(Statement::CreateTableAs(Box::new(table), insert));
    }
    match parser.eat_one_of(&["PARTITIONED BY", "DISTRIBUTED"]) {
        Some("PARTITIONED BY") => fail(at, "PARTITIONED BY comes before WITH"),
        Some(clause) => fail(at, format!("CREATE TABLE ... {clause} is not supported")),
        None if table.columns.is_empty() => fail(table.name.span.start, "a table needs a list of columns"),
        None => Ok(Statement::CreateTable(Box::new(table))),
    }
}

fn table_element(parser: &mut Parser, table: &mut CreateTable) -> Parsed<()> {
    let at = parser.here();
    if parser.eat("WATERMARK FOR") {
        if table.watermark.is_some() {
            return fail(at, "a table has one WATERMARK at most");
        }
        let column = parser.name()?;
        parser.require("AS")?;
        table.watermark = Some((column, parser.parse_expr()?));
        return Ok(());
    }
    if constraint(parser, table, None)? {
        return Ok(());
    }
    let name = parser.name()?;
    let mut not_null = false;
    let kind = if parser.eat("AS") {
        ColumnKind::Computed(Box::new(parser.parse_expr()?))
    } else {
        let ty = data_type::parse(parser)?.ty;
        not_null = parser.eat_one_of(&["NOT NULL", "NULL"]) == Some("NOT NULL");
        if parser.eat("METADATA") {
            let key = if parser.eat("FROM") { parser.string()? } else { name.value.clone() };
            ColumnKind::Metadata { ty, key, is_virtual: parser.eat("VIRTUAL") }
        } else {
            ColumnKind::Physical(ty)
        }
    };
    while constraint(parser, table, Some(&name))? {}
    skip_comment(parser)?;
    table.columns.push(ColumnDefinition { name, kind, not_null });
    Ok(())
}

/// Parses a constraint if one comes next: the table's, or that of a `column`.
fn constraint(parser: &mut Parser, table: &mut CreateTable, column: Option<&Ident>) -> Parsed<bool> {
    let at = parser.here();
    let name = if parser.eat("CONSTRAINT") { Some(parser.name()?.value) } else { None };
    if parser.eat("PRIMARY KEY") {
        if !table.primary_key.is_empty() {
            return fail(at, "a table has one PRIMARY KEY at most");
        }
        table.primary_key = match column {
            Some(column) => vec![column.clone()],
            None => parenthesised(parser, |parser| parser.name())?,
        };
        parser.eat("NOT ENFORCED");
    } else if parser.sees("CHECK") && parser.peek_nth_token_ref(1).token == Token::LParen {
        parser.advance_token();
        let start = parser.index();
        parser.expect_token(&Token::LParen)?;
        let condition = parser.parse_expr()?;
        parser.expect_token(&Token::RParen)?;
        table
            .checks
            .push(CheckDefinition { condition, label: name.unwrap_or_else(|| text_since(parser, start)) });
    } else if name.is_some() {
        return parser.wanted("CHECK or PRIMARY KEY");
    } else {
        return Ok(false);
    }
    Ok(true)
}

/// The tokens from `start` on, with a space wherever the user left any.
fn text_since(parser: &Parser, start: usize) -> String {
    let mut text = String::new();
    for index in start..parser.index() {
        let token = parser.token_at(index);
        if index > start && parser.token_at(index - 1).span.end != token.span.start {
            text.push(' ');
        }
        text.push_str(&token.to_string());
    }
    excerpt(&text)
}
