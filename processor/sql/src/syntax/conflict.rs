//! `ON CONFLICT`, which ends an `INSERT`. `sqlparser` would take it for the condition of a join.

use sqlparser::tokenizer::{Location, Token, TokenWithSpan};

use super::is_word;
use crate::error::{Result, refuse};

/// What to do when several of a query's rows have one key of the sink.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Conflict {
    /// The latest counts.
    Deduplicate,
    /// The earliest counts.
    Nothing,
    Error,
}

/// Takes the clause out of a statement.
pub(super) fn cut(tokens: &mut Vec<TokenWithSpan>) -> Result<Option<(Location, Conflict)>> {
    let is_start = |three: &[TokenWithSpan]| {
        let is_clause = is_word(&three[2].token, "DO") || three[2].token == Token::LParen;
        is_word(&three[0].token, "ON") && is_word(&three[1].token, "CONFLICT") && is_clause
    };
    let Some(start) = tokens.windows(3).position(is_start) else { return Ok(None) };
    let at = tokens[start].span.start;
    let is_at =
        |ahead: usize, word: &str| tokens.get(start + ahead).is_some_and(|next| is_word(&next.token, word));
    let choices =
        [("DEDUPLICATE", Conflict::Deduplicate), ("NOTHING", Conflict::Nothing), ("ERROR", Conflict::Error)];
    let is_last = start > 0 && (start + 4 == tokens.len() || is_at(4, "EMIT"));
    match choices.into_iter().find(|(word, _)| is_at(2, "DO") && is_at(3, word)) {
        Some((_, conflict)) if is_last => {
            tokens.drain(start..start + 4);
            Ok(Some((at, conflict)))
        }
        _ => refuse(at, "an INSERT may end with ON CONFLICT DO DEDUPLICATE, DO NOTHING or DO ERROR"),
    }
}
