//! SQL that is too large or too deep is refused, and SQL just inside the limits is planned.

use crate::{plan, try_plan};

fn selecting(value: &str) -> String {
    format!("INSERT INTO results SELECT k, {value} FROM events")
}

#[test]
fn what_is_beyond_a_limit_is_refused() {
    let views: String =
        (0..300).map(|n| format!("CREATE VIEW v{} AS SELECT n + 1 AS n FROM v{n};", n + 1)).collect();
    let doubling = |value: &str| {
        let views = (0..40).map(|n| format!("CREATE VIEW v{} AS SELECT {value} AS n FROM v{n};", n + 1));
        format!("CREATE VIEW v0 AS SELECT n FROM events; {}", String::from_iter(views))
    };
    let limited = ("LATERAL (SELECT e.n FROM events e, ".repeat(30), " ORDER BY n LIMIT 1) x".repeat(30));
    for (statements, message) in [
        (doubling("ROW(n, n)"), "100000 parts"),
        (doubling("MAP[n, n]"), "100000 parts"),
        (format!("{}, {} events {}", selecting("1"), limited.0, limited.1), "more than 8 deep"),
        (" ".repeat(1 << 20), "the limit is 1048576"),
        (selecting(&format!("{}n{}", "(".repeat(101), ")".repeat(101))), "more than 100 deep"),
        (selecting(&format!("n{}", "+n".repeat(45_000))), "200 operations deep"),
        (selecting(&format!("n{}", "+n".repeat(50_000))), "100000 tokens"),
        (selecting(&format!("{}n", "- ".repeat(5_000))), "deep"),
        (format!("CREATE TABLE t (a {}INT{})", "ARRAY<".repeat(101), ">".repeat(101)), "more than 100 deep"),
        (format!("CREATE VIEW v0 AS SELECT n FROM events; {views}"), "200 steps deep"),
        (format!("CREATE VIEW v AS SELECT *{} FROM events", ",*".repeat(500)), "2000 columns"),
        (format!("{};", selecting("n")).repeat(101), "100 INSERTs"),
    ] {
        let error = try_plan(&statements).unwrap_err();
        assert!(error.message.contains(message), "{message}: {error}");
    }
}

#[test]
fn long_lists_and_chains_of_conditions_are_not_deep() {
    let tests: Vec<_> = (0..3000).map(|n| format!("n = {n}")).collect();
    let nested = format!("{}n{}", "ABS(".repeat(99), ")".repeat(99));
    let job = plan(&format!("{} WHERE {}", selecting(&nested), tests.join(" OR ")));
    let filters = job.nodes.iter().filter_map(|node| match &node.operator {
        logmill_sql::plan::Operator::Calc(calc) => calc.filter.as_ref(),
        _ => None,
    });
    assert_eq!(filters.map(|filter| format!("{:?}", filter).matches("op: Eq").count()).sum::<usize>(), 3000);
}

#[test]
fn a_view_that_is_read_twice_is_planned_once() {
    let view = |n| format!("CREATE VIEW v{} AS SELECT * FROM v{n} UNION ALL SELECT * FROM v{n};", n + 1);
    let views: String = (0..8).map(view).collect();
    let job =
        format!("CREATE VIEW v0 AS SELECT k, n FROM events; {views} INSERT INTO results SELECT * FROM v8");
    assert_eq!(plan(&job).nodes.iter().filter(|node| node.inputs.len() == 2).count(), 8);
}
