//! Limits on a job's SQL and on the values that it computes. `docs/sql.md` lists them.

/// The SQL, and separately the text that parameters put into it.
pub(crate) const MAX_SQL_BYTES: usize = 1 << 20;
pub(crate) const MAX_STATEMENT_TOKENS: usize = 100_000;
/// In all the tables that `LIKE` copies from, each time that it does.
pub(crate) const MAX_COPIED_TOKENS: usize = 200_000;
/// Parentheses, brackets and types inside one another.
pub(crate) const MAX_NESTING: usize = 100;
/// Operators and calls inside one another. A chain of `AND`, `OR` or `||` is one level. Evaluation
/// recurses this deep on a job's thread.
pub(crate) const MAX_EXPRESSION_DEPTH: usize = 200;
/// Nodes in an expression, counting an operand each time that it is evaluated.
pub(crate) const MAX_EXPRESSION_NODES: usize = 200_000;
/// Views, subqueries, windows and `UNNEST`s between a source and a sink.
pub(crate) const MAX_QUERY_DEPTH: usize = 200;
/// Each is bound twice, and so is all that is in it.
pub(crate) const MAX_LIMITED_SUBQUERY_DEPTH: usize = 8;
/// The types in a row or a map that an expression makes. One made of two others could double with each view.
pub(crate) const MAX_TYPE_PARTS: usize = 100_000;
pub(crate) const MAX_COLUMNS: usize = 2_000;
pub(crate) const MAX_GROUPING_SETS: usize = 256;
/// Each has an instance of its module.
pub(crate) const MAX_FUNCTIONS: usize = 32;
pub(crate) const MAX_INSERTS: usize = 100;
pub(crate) const MAX_PATTERN_VARIABLES: usize = 100;
/// How many rows away `FIRST`, `LAST` and `PREV` reach.
pub(crate) const MAX_PATTERN_OFFSET: u64 = 10_000;
/// One string that a function makes.
pub(crate) const MAX_STRING_BYTES: usize = 16 << 20;
/// All the strings that a function makes for one batch. Arrow's offsets end at 2 GiB.
pub(crate) const MAX_BATCH_STRING_BYTES: usize = 256 << 20;
/// The elements of the arrays that a function takes, or makes, for one batch. Their bytes are limited as strings are.
pub(crate) const MAX_BATCH_ELEMENTS: usize = 1 << 24;
/// Arrays and objects inside one another, in a string that a JSON function reads.
pub(crate) const MAX_JSON_NESTING: usize = 128;
/// A window's size, slide, gap and offset, and the intervals of `EMIT`.
pub(crate) const MAX_WINDOW_DAYS: i64 = 100_000;
/// Of `HOP` and `CUMULATE`.
pub(crate) const MAX_WINDOWS_OF_A_ROW: i64 = 1_000_000;
