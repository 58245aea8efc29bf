//! `name /*+ OPTIONS('key' = 'value') */`, which changes a table's options for that one use.
//!
//! It becomes a statement of its own, before the one that it stands in: a table that is `LIKE` the named one.

use sqlparser::tokenizer::{Span, Token, TokenWithSpan, Tokenizer};

use super::statement::Statement;
use super::{Flink, is_word};
use crate::error::{Result, excerpt, refuse, unsupported};

/// Starts a hint's statement. No SQL gives this token.
const MARK: Token = Token::EOF;

/// `text` follows the plus sign of the comment at `span`, and `before` is the token before that comment.
pub(super) fn statement(
    text: &str,
    span: Span,
    before: Option<&TokenWithSpan>,
) -> Result<Vec<TokenWithSpan>> {
    let mut hint =
        Tokenizer::new(&Flink, text).tokenize().or_else(|error| refuse(span.start, error.message))?;
    hint.retain(|token| !matches!(token, Token::Whitespace(_)));
    let options = match hint.split_first() {
        Some((name, options)) if is_word(name, "OPTIONS") => options,
        _ => return unsupported(span.start, format!("the hint `{}`", excerpt(text.trim()))),
    };
    let Some(name) = before.filter(|name| matches!(name.token, Token::Word(_))) else {
        return refuse(span.start, "an OPTIONS hint follows a table's name");
    };
    let (here, word) = (|token| TokenWithSpan { token, span }, Token::make_keyword);
    let mut tokens =
        vec![here(MARK), here(word("CREATE")), here(word("TABLE")), name.clone(), here(word("WITH"))];
    tokens.extend(options.iter().cloned().map(here).chain([here(word("LIKE")), name.clone()]));
    Ok(tokens)
}

/// Takes the mark off a statement's tokens, and says whether there was one.
pub(super) fn cut(tokens: &mut Vec<TokenWithSpan>) -> bool {
    let is_marked = tokens[0].token == MARK;
    if is_marked {
        tokens.remove(0);
    }
    is_marked
}

pub(super) fn finish(parsed: Statement) -> Statement {
    match parsed {
        Statement::CreateTable(table) => Statement::Hint(table),
        other => other,
    }
}
