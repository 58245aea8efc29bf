//! The shape of a plan: what is read, what is shared, and what names the state.

use logmill_sql::JobPlan;
use logmill_sql::plan::{Bound, Metadata, Operator, Startup};

use crate::{plan, source};

fn fields_read(plan: &JobPlan) -> Vec<&str> {
    source(plan).value_schema.fields().iter().map(|field| field.name().as_str()).collect()
}

/// The id and every signature of the plan's window.
fn state_names(plan: &JobPlan) -> Vec<String> {
    let window = plan.nodes.iter().find_map(|node| match &node.operator {
        Operator::WindowAggregate(window) => Some((node.id.to_string(), window)),
        _ => None,
    });
    let (id, window) = window.unwrap();
    let keys = window.keys.iter().map(|key| key.signature.clone());
    let calls = window.aggregates.iter().map(|call| call.signature.clone());
    [id, window.time_signature.clone()].into_iter().chain(keys).chain(calls).collect()
}

#[test]
fn only_the_fields_that_a_sink_depends_on_are_read() {
    let job =
        plan("CREATE VIEW v AS SELECT *, n / 0 AS bad FROM events; INSERT INTO results (k) SELECT k FROM v");
    assert_eq!(fields_read(&job), ["k", "ts"]);
}

#[test]
fn a_constraint_keeps_its_field_read() {
    let job = plan(
        "CREATE TABLE t (o BIGINT METADATA FROM 'offset', p INT METADATA FROM 'partition', a INT NOT NULL, b INT, \
         c INT, d AS c + o) WITH ('connector' = 'kafka', 'topic' = 't', 'format' = 'json');
         INSERT INTO results (n) SELECT d FROM t",
    );
    assert_eq!(fields_read(&job), ["a", "c"]);
    assert_eq!(source(&job).metadata, [Metadata::Offset]);
}

#[test]
fn several_inserts_share_one_read() {
    let job = plan(
        "EXECUTE STATEMENT SET BEGIN
         INSERT INTO results (k) SELECT k FROM events; INSERT INTO results (n) SELECT n FROM events; END;",
    );
    let ids = job.nodes.iter().map(|node| node.id.0.as_str()).filter(|id| !id.starts_with("calc"));
    assert_eq!(ids.collect::<Vec<_>>(), ["source:events", "sink:results", "sink:results#2"]);
    assert_eq!(fields_read(&job), ["k", "n", "ts"]);
}

#[test]
fn state_is_named_alike_whatever_the_aliases_views_and_filters() {
    let direct = plan(
        "INSERT INTO results SELECT UPPER(k), SUM(n + 1)
         FROM TABLE(TUMBLE(TABLE events, DESCRIPTOR(ts), INTERVAL '1' MINUTE))
         GROUP BY UPPER(k), n, window_start, window_end",
    );
    let edited = plan(
        "CREATE VIEW v (t, m, loud, next) AS SELECT ts, n, UPPER(k), n + 1 FROM events WHERE n > 0;
         INSERT INTO results SELECT loud, SUM(next)
         FROM (SELECT * FROM TABLE(TUMBLE(DATA => TABLE v, SIZE => INTERVAL '60' SECOND, TIMECOL => DESCRIPTOR(t))))
         WHERE m < 9 GROUP BY window_end, window_start, m, loud",
    );
    let expected =
        ["window:results", "ts", "UPPER(k) STRING", "n INT", "SUM(CAST(+(n, 1) AS BIGINT)) BIGINT"];
    assert_eq!(state_names(&direct), expected);
    assert_eq!(state_names(&edited), expected);
}

#[test]
fn options_say_where_reading_starts_and_ends() {
    let job = plan(
        "SET 'pipeline.object-reuse' = 'true';
         CREATE TABLE t (k STRING) WITH ('connector' = 'kafka', 'topic' = 't', 'value.format' = 'JSON',
           'properties.bootstrap.servers' = 'elsewhere:9092', 'scan.startup.mode' = 'specific-offsets',
           'scan.startup.specific-offsets' = 'partition:0,offset:42; partition:3,offset:7',
           'scan.bounded.mode' = 'timestamp', 'scan.bounded.timestamp-millis' = '1000');
         INSERT INTO results (k) SELECT * FROM t",
    );
    assert_eq!(source(&job).startup, Startup::Offsets([(0, 42), (3, 7)].into()));
    assert_eq!(source(&job).bound, Some(Bound::Timestamp(1000)));
    assert!(job.notices[0].contains("pipeline.object-reuse") && job.notices[1].contains("this cluster"));
}

#[test]
fn parallelism_is_a_range_of_workers_or_a_refusal() {
    for (settings, expected) in [
        (&[][..], Ok((1, 1))),
        (&[("default", "4")], Ok((4, 4))),
        (&[("default", "-1")], Ok((1, 1))),
        (&[("max", "8")], Ok((1, 8))),
        (&[("default", "2"), ("max", "500")], Ok((2, 64))),
        (&[("default", "0")], Err("'parallelism.default': it must be a whole number from 1 to 64")),
        (&[("default", "many")], Err("'parallelism.default': it must be a whole number from 1 to 64")),
        (&[("default", "4"), ("max", "2")], Err("'parallelism.max': it must be a whole number from 4 to 64")),
    ] {
        let set = settings.iter().map(|(key, value)| format!("SET 'parallelism.{key}' = '{value}';"));
        let asked = plan(&(String::from_iter(set) + "INSERT INTO results (k) VALUES ('a')")).parallelism;
        let refusal = asked.refusal.as_ref().map(|refusal| refusal.message.as_str());
        assert_eq!(refusal.map_or(Ok((asked.least, asked.most)), Err), expected, "{settings:?}");
    }
}
