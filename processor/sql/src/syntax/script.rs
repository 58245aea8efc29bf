//! Cuts what somebody types into statements, so that a shell can run each query in its turn.

use sqlparser::tokenizer::{Location, Token, Tokenizer};

use super::{Flink, is_word};

/// One statement, with the space and comments before it and with its semicolon.
#[derive(Debug, PartialEq, Eq)]
pub struct Piece<'a> {
    pub text: &'a str,
    pub is_query: bool,
    /// False for a last one that lacks its semicolon, or ends within a string or a comment.
    pub is_ended: bool,
}

/// Space and comments at the end make no piece.
pub fn split(sql: &str) -> Vec<Piece<'_>> {
    let mut tokens = Vec::new();
    let is_cut_short = Tokenizer::new(&Flink, sql).tokenize_with_location_into_buf(&mut tokens).is_err();
    let (mut chars, mut at) = (sql.char_indices(), Location::new(1, 1));
    let mut offset_of = |wanted: Location| {
        while at < wanted
            && let Some((_, passed)) = chars.next()
        {
            at = if passed == '\n' {
                Location::new(at.line + 1, 1)
            } else {
                Location::new(at.line, at.column + 1)
            };
        }
        chars.offset()
    };
    let (mut pieces, mut start, mut is_query) = (Vec::new(), 0, None);
    for each in tokens.iter().filter(|each| !matches!(each.token, Token::Whitespace(_))) {
        if each.token == Token::SemiColon {
            let end = offset_of(each.span.end);
            pieces.push(Piece {
                text: &sql[start..end],
                is_query: is_query.take() == Some(true),
                is_ended: true,
            });
            start = end;
        } else {
            is_query.get_or_insert(
                super::statement::QUERY_WORDS.iter().any(|word| is_word(&each.token, word))
                    || each.token == Token::LParen,
            );
        }
    }
    let last = Piece { text: &sql[start..], is_query: is_query == Some(true), is_ended: false };
    pieces.extend((is_cut_short || is_query.is_some()).then_some(last));
    pieces
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_a_semicolon_outside_strings_and_comments_ends_a_statement() {
        let cut = |sql| {
            Vec::from_iter(super::split(sql).iter().map(|each| (each.text, each.is_query, each.is_ended)))
        };
        assert_eq!(
            cut("SET 'é;' = '1';\r\n-- a;\nselect `;` /* ; */; -- end"),
            [("SET 'é;' = '1';", false, true), ("\r\n-- a;\nselect `;` /* ; */;", true, true)]
        );
        assert_eq!(cut("VALUES 1; SELECT 'a;"), [("VALUES 1;", true, true), (" SELECT 'a;", true, false)]);
    }
}
