//! What our parsers add to `sqlparser`'s: keywords matched by their text, and errors that carry a position.

use sqlparser::ast::Ident;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Location, Token};

use super::Parsed;

/// An error in the form that [`super::locate`] reads the position from.
pub(super) fn fail<T>(at: Location, message: impl std::fmt::Display) -> Parsed<T> {
    Err(ParserError::ParserError(format!("{message}{at}")))
}

pub(super) fn is_word(token: &Token, wanted: &str) -> bool {
    matches!(token, Token::Word(word) if word.quote_style.is_none() && word.value.eq_ignore_ascii_case(wanted))
}

/// Matches words by their text, since `sqlparser` lacks many of Flink's keywords.
pub(super) trait Words {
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
