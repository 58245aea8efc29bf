//! Shows where a fault in SQL is: the file, the line, and a caret under the column.

use std::path::Path;

use logmill_admin::Refusal;
use unicode_width::UnicodeWidthStr;

use crate::api::Refused;
use crate::output;

/// Characters of a faulty line that are shown on each side of the fault.
const EXCERPT_REACH: usize = 100;

/// A fault in a job's file. Its excerpt is printed under the one line of the error.
#[derive(Debug, thiserror::Error)]
#[error("{place}: {message}")]
pub(crate) struct SqlFault {
    place: String,
    message: String,
    pub excerpt: Vec<String>,
}

/// Gives a fault that a node has found in SQL its excerpt. `own_line` turns a line that was sent into one of `sql`.
pub(crate) fn in_source(
    error: anyhow::Error,
    file: &Path,
    sql: &str,
    own_line: impl Fn(usize) -> Option<usize>,
) -> anyhow::Error {
    match error.downcast_ref() {
        Some(Refused(Refusal { error, line: Some(line), column: Some(column) }))
            if let Some(line @ 1..) = own_line(*line as usize) =>
        {
            locate(file, sql, (line, *column as usize), error).into()
        }
        _ => error,
    }
}

pub(super) fn fault_in(file: &Path, sql: &str, error: &logmill_sql::SqlError) -> SqlFault {
    locate(file, sql, (error.line as usize, error.column as usize), &error.message)
}

fn locate(file: &Path, sql: &str, (line, column): (usize, usize), message: &str) -> SqlFault {
    let excerpt = sql.lines().nth(line.saturating_sub(1)).map(|text| {
        let skipped = column.saturating_sub(1 + EXCERPT_REACH);
        let mut chars = text.chars().skip(skipped).map(|c| if c == '\t' { ' ' } else { c });
        let before: String = chars.by_ref().take(column.saturating_sub(1) - skipped).collect();
        let after: String = chars.take(EXCERPT_REACH).collect();
        let (margin, indent) =
            (" ".repeat(line.to_string().len()), " ".repeat(output::escape(&before).width()));
        vec![format!(" {line} | {before}{after}"), format!(" {margin} | {indent}^")]
    });
    SqlFault {
        place: format!("{}:{line}:{column}", file.display()),
        message: message.to_owned(),
        excerpt: excerpt.unwrap_or_default(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_caret_stands_under_the_fault() {
        let fault = locate(Path::new("a.sql"), "--\r\n\t'温é' oops\r\n", (2, 7), "no");
        assert_eq!(fault.to_string(), "a.sql:2:7: no");
        assert_eq!(fault.excerpt, [" 2 |  '温é' oops", "   |        ^"]);
    }

    #[test]
    fn a_long_line_is_cut_around_the_fault() {
        let sql = format!("{}X{}", "a".repeat(5000), "b".repeat(5000));
        let excerpt = locate(Path::new("a.sql"), &sql, (1, 5001), "no").excerpt;
        assert_eq!(excerpt[0].find('X'), excerpt[1].find('^'));
        assert_eq!(excerpt[0].len(), " 1 | ".len() + 2 * EXCERPT_REACH);
    }
}
