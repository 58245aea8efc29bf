//! Splits a job into the tokens of each statement, and fills in `${name}`.
//!
//! A parameter is filled in after its token has been cut, so its value stays within that one token.

use std::collections::{BTreeMap, BTreeSet};

use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::{Location, Token, TokenWithSpan, Tokenizer, Whitespace, Word};

use super::{Flink, hint, is_word};
use crate::error::{At, Result, START, SqlError, excerpt, refuse, suggestion};
use crate::limits::{MAX_NESTING, MAX_SQL_BYTES, MAX_STATEMENT_TOKENS};

/// No statement is empty, and none holds white space or comments.
pub(super) fn statements(
    sql: &str,
    params: &BTreeMap<String, String>,
    notices: &mut Vec<String>,
) -> Result<Vec<Vec<TokenWithSpan>>> {
    if sql.len() > MAX_SQL_BYTES {
        return refuse(START, format!("the SQL is {} bytes; the limit is {MAX_SQL_BYTES}", sql.len()));
    }
    let sql = sql.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
    let tokens = Tokenizer::new(&Flink, &sql)
        .tokenize_with_location()
        .map_err(|error| SqlError::new(error.location, error.message))?;

    let mut parameters = Parameters { values: params, used: BTreeSet::new(), bytes: 0 };
    let mut statements = vec![Vec::new()];
    for TokenWithSpan { token, span } in
        tokens.into_iter().flat_map(split_angle_brackets).flat_map(split_braces)
    {
        match token {
            Token::Whitespace(Whitespace::MultiLineComment(text)) if text.starts_with('+') => {
                let last = statements.len() - 1;
                let hint = hint::statement(&text[1..], span, statements[last].last())?.into_iter();
                let filled = hint.map(|each| {
                    Ok(TokenWithSpan { token: parameters.fill(each.token).at(span.start)?, ..each })
                });
                statements.insert(last, filled.collect::<Result<_>>()?);
            }
            Token::Whitespace(_) => {}
            Token::SemiColon => statements.push(Vec::new()),
            Token::DoubleQuotedString(_) => {
                return refuse(span.start, "write a string in 'single quotes' and a name in `backticks`");
            }
            token => {
                let last = statements.len() - 1;
                statements[last].push(TokenWithSpan { token: parameters.fill(token).at(span.start)?, span });
            }
        }
    }
    statements.retain(|tokens| !tokens.is_empty());
    statements.iter().try_for_each(|tokens| check(tokens))?;
    statements.iter_mut().for_each(enclose_window_functions);
    let unused = params.keys().filter(|name| !parameters.used.contains(name.as_str()));
    notices.extend(unused.map(|name| format!("the parameter `{name}` is not used")));
    Ok(statements)
}

/// Makes `FROM HOP(...)` into `FROM TABLE(HOP(...))`, so that both spellings are parsed alike.
fn enclose_window_functions(tokens: &mut Vec<TokenWithSpan>) {
    let (mut closes_twice, mut all) = (Vec::new(), Vec::<TokenWithSpan>::with_capacity(tokens.len()));
    for (index, each) in tokens.iter().enumerate() {
        let sees = |at: usize, words: &[&str]| {
            tokens.get(at).is_some_and(|seen| words.iter().any(|word| is_word(&seen.token, word)))
        };
        let beside = |token| TokenWithSpan { token, span: each.span };
        all.push(each.clone());
        match each.token {
            Token::LParen => {
                let is_bare = index >= 2
                    && sees(index - 1, &["TUMBLE", "HOP", "CUMULATE", "SESSION"])
                    && (sees(index - 2, &["FROM", "JOIN"])
                        || tokens[index - 2].token == Token::Comma && sees(index + 1, &["TABLE"]));
                if is_bare {
                    let name = all.len() - 2;
                    all.splice(name..name, [Token::make_keyword("TABLE"), Token::LParen].map(beside));
                }
                closes_twice.push(is_bare);
            }
            Token::RParen if closes_twice.pop() == Some(true) => all.push(each.clone()),
            _ => {}
        }
    }
    *tokens = all;
}

/// Flink has no `>>`: it closes two types.
pub(super) fn split_angle_brackets(mut token: TokenWithSpan) -> impl Iterator<Item = TokenWithSpan> {
    let count = if token.token == Token::ShiftRight { 2 } else { 1 };
    if count == 2 {
        token.token = Token::Gt;
    }
    std::iter::repeat_n(token, count)
}

/// Braces are part of a word for the sake of `${name}`. Those of a quantifier, as in `A{3}`, are not.
fn split_braces(whole: TokenWithSpan) -> Vec<TokenWithSpan> {
    let mut rest = match &whole.token {
        Token::Word(Word { value, quote_style: None, .. })
            if value.contains(['{', '}']) && !value.contains("${") =>
        {
            &value[..]
        }
        _ => return vec![whole],
    };
    let mut parts = Vec::new();
    while !rest.is_empty() {
        let part;
        (part, rest) = rest.split_at(rest.find(['{', '}']).map_or(rest.len(), |brace| brace.max(1)));
        let token = match part {
            "{" => Token::LBrace,
            "}" => Token::RBrace,
            _ if is_number(part) => Token::Number(part.into(), false),
            _ => Token::make_word(part, None),
        };
        parts.push(TokenWithSpan { token, span: whole.span });
    }
    parts
}

/// Refuses what is too large or too deep to parse, a parenthesis that stays open, and an `EMIT` inside one.
fn check(tokens: &[TokenWithSpan]) -> Result<()> {
    if let Some(excess) = tokens.get(MAX_STATEMENT_TOKENS) {
        return refuse(
            excess.span.start,
            format!("a statement may have {MAX_STATEMENT_TOKENS} tokens at most"),
        );
    }
    let mut opened: Vec<Location> = Vec::new();
    for (index, TokenWithSpan { token, span }) in tokens.iter().enumerate() {
        match token {
            Token::LParen | Token::LBracket if opened.len() == MAX_NESTING => {
                return refuse(span.start, format!("parentheses are nested more than {MAX_NESTING} deep"));
            }
            Token::LParen | Token::LBracket => opened.push(span.start),
            Token::RParen | Token::RBracket => drop(opened.pop()),
            _ => {}
        }
        let next = tokens.get(index + 1).map_or(&Token::EOF, |next| &next.token);
        let before = |words: &[&str]| words.iter().any(|word| is_word(next, word));
        if is_word(token, "EMIT") && before(&super::emit::PARTS) && !opened.is_empty() {
            return refuse(span.start, "EMIT can only end an INSERT; move it out of the parentheses");
        }
    }
    opened.pop().map_or(Ok(()), |at| refuse(at, "this parenthesis is never closed"))
}

struct Parameters<'a> {
    values: &'a BTreeMap<String, String>,
    used: BTreeSet<&'a str>,
    bytes: usize,
}

impl Parameters<'_> {
    fn fill(&mut self, token: Token) -> Result<Token, String> {
        Ok(match token {
            Token::SingleQuotedString(text) => Token::SingleQuotedString(self.replace(&text)?),
            Token::Word(word) if word.value.contains("${") => {
                let value = self.replace(&word.value)?;
                let is_bare = word.quote_style.is_none();
                let is_name = |c: char| c.is_alphanumeric() || c == '_';
                if is_bare && is_number(&value) {
                    Token::Number(value, false)
                } else if is_bare && ["true", "false"].contains(&value.to_lowercase().as_str()) {
                    Token::make_keyword(&value)
                } else if !value.is_empty() && (!is_bare || value.chars().all(is_name)) {
                    Token::Word(Word { value, quote_style: Some('`'), keyword: Keyword::NoKeyword })
                } else {
                    return Err(format!(
                        "outside quotes, {0} must give one number, name, TRUE or FALSE, not '{1}'; for text write '{0}'",
                        word.value,
                        excerpt(&value)
                    ));
                }
            }
            other => other,
        })
    }

    /// `$${` stands for `${` itself.
    fn replace(&mut self, mut text: &str) -> Result<String, String> {
        let mut filled = String::new();
        while let Some((before, after)) = text.split_once("${") {
            filled.push_str(before);
            if before.ends_with('$') {
                filled.push('{');
                text = after;
                continue;
            }
            let (name, rest) =
                after.split_once('}').ok_or("`${` has no closing `}`; write `$${` for the text")?;
            let Some((name, value)) = self.values.get_key_value(name) else {
                let (hint, name) = (suggestion(name, self.values.keys().map(String::as_str)), excerpt(name));
                return Err(format!("the parameter `{name}` has no value (give --param {name}=VALUE){hint}"));
            };
            self.bytes += value.len();
            if self.bytes > MAX_SQL_BYTES {
                return Err(format!("parameters add more than {MAX_SQL_BYTES} bytes to the SQL"));
            }
            self.used.insert(name);
            filled.push_str(value);
            text = rest;
        }
        Ok(filled + text)
    }
}

fn is_number(text: &str) -> bool {
    text.ends_with(|c: char| c.is_ascii_digit()) && text.parse::<f64>().is_ok()
}
