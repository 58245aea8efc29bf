use std::collections::BTreeMap;

use logmill_protocol::batch::Codec;

use super::definition::{Definition, VALUE_BYTES_MAX};
use super::topic::{self, Edit};
use super::*;

fn node(pairs: &[(&str, &str)]) -> Settings {
    let mut settings = Settings::default();
    pairs.iter().for_each(|(name, value)| settings.set(name, value).unwrap());
    settings
}

fn overrides(pairs: &[(&str, &str)]) -> Overrides {
    pairs.iter().map(|&(name, value)| (name.into(), value.into())).collect()
}

fn refusal(name: &str, value: &str) -> String {
    topic::check(&overrides(&[(name, value)])).unwrap_err().to_string()
}

#[test]
fn the_manual_has_every_row_of_the_tables() {
    let line = |Definition { name, values, default, doc }: &Definition, more: &str| {
        let default = default
            .as_ref()
            .filter(|text| !text.is_empty())
            .map_or("none".into(), |text| format!("`{text}`"));
        format!("| `{name}` | {default} | {values} | {doc} |{more}")
    };
    let of_node = node::own_definitions().into_iter().chain(node::echoed_definitions());
    let mut expected = Vec::from_iter(of_node.map(|each| line(&each, "")));
    for has_effect in [true, false] {
        let rows =
            topic::ROWS.values().filter(|row| row.definition.doc.starts_with("No effect") != has_effect);
        expected.extend(rows.map(|row| {
            let names = Vec::from_iter(row.node_names().map(|name| format!("`{name}`")));
            line(&row.definition, &format!(" {} |", names.join(", ")))
        }));
    }
    let manual = include_str!("../../../docs/settings.md");
    let listed = Vec::from_iter(manual.lines().filter(|line| line.starts_with("| `")));
    assert!(listed == expected, "the rows of docs/settings.md should be:\n{}", expected.join("\n"));
}

#[test]
fn every_default_and_bound_is_accepted_and_fits_its_field() {
    let edges = |definition: &Definition| {
        let bounds = match definition.values {
            Values::Int(min, max) => vec![min.to_string(), max.to_string()],
            Values::Long(min, max) => vec![min.to_string(), max.to_string()],
            _ => Vec::new(),
        };
        bounds.into_iter().chain(definition.default.clone())
    };
    for Described { definition, .. } in Settings::default().describe() {
        for value in edges(definition) {
            let settings = node(&[(definition.name, &value)]);
            TopicConfig::resolve(&Overrides::new(), &settings);
            assert_eq!(settings.given[definition.name], value);
        }
    }
    for row in topic::ROWS.values() {
        for value in edges(&row.definition) {
            let given = overrides(&[(row.definition.name, &value)]);
            TopicConfig::resolve(&given, &Settings::default());
            assert_eq!(topic::check(&given), Ok(given));
        }
    }
}

#[test]
fn a_mistyped_name_is_refused_with_the_nearest_one() {
    let set = |name| Settings::default().set(name, "1").unwrap_err().to_string();
    assert_eq!(
        set("num.partition"),
        "there is no node setting 'num.partition'; the nearest is 'num.partitions'"
    );
    assert!(set("CACHE_BYTES").ends_with("the nearest is 'cache.bytes'"));
    assert_eq!(set("retention.ms"), "'retention.ms' is a topic's setting; a node's is 'log.retention.ms'");
    assert!(refusal("retension.ms", "1").ends_with("'retension.ms'; the nearest is 'retention.ms'"));
    assert!(refusal("log.retention.hours", "1").ends_with("a topic's is 'retention.ms'"));
}

#[test]
fn a_bad_value_is_refused_with_what_is_accepted() {
    assert_eq!(refusal("retention.ms", "soon"), "retention.ms must be an integer from -1, not 'soon'");
    assert_eq!(
        refusal("remote.storage.enable", "true"),
        "remote.storage.enable must be false (there is no tiered storage), not 'true'"
    );
    for (name, value) in [
        ("segment.bytes", "1048575"),
        ("segment.bytes", "2147483648"),
        ("min.cleanable.dirty.ratio", "NaN"),
        ("cleanup.policy", "compact,shred"),
        ("compression.type", "none"),
        ("leader.replication.throttled.replicas", "0:1,*"),
        ("cleanup.policy", &" ".repeat(VALUE_BYTES_MAX + 1)),
    ] {
        assert!(refusal(name, value).contains(name), "{name}={value}");
    }
    let crossed = overrides(&[("min.compaction.lag.ms", "9"), ("max.compaction.lag.ms", "8")]);
    assert!(topic::check(&crossed).is_err());

    let mut settings = node(&[("cache.bytes", "70000")]);
    assert!(settings.set("cache.bytes", "1").is_err());
    assert_eq!(settings.cache_bytes, Some(70_000));
}

#[test]
fn values_are_kept_in_one_spelling() {
    let given =
        [("preallocate", "TRUE"), ("retention.ms", " +07 "), ("cleanup.policy", "compact , delete,compact")];
    let kept = [("preallocate", "true"), ("retention.ms", "7"), ("cleanup.policy", "compact,delete")];
    assert_eq!(topic::check(&overrides(&given)), Ok(overrides(&kept)));
}

#[test]
fn a_topic_beats_the_node_and_a_finer_unit_beats_a_coarser() {
    let retention =
        |own: &[_], of_node: &[_]| TopicConfig::resolve(&overrides(own), &node(of_node)).retention_ms;
    let (hours, minutes, ms) =
        (("log.retention.hours", "2"), ("log.retention.minutes", "3"), ("log.retention.ms", "4"));
    assert_eq!(retention(&[], &[]), 604_800_000);
    assert_eq!(retention(&[], &[hours]), 7_200_000);
    assert_eq!(retention(&[], &[minutes, hours]), 180_000);
    assert_eq!(retention(&[], &[hours, ms, minutes]), 4);
    assert_eq!(retention(&[("retention.ms", "5")], &[ms]), 5);
    assert_eq!(retention(&[], &[("log.retention.hours", "-1")]), -1);
}

#[test]
fn words_become_typed_fields() {
    let given = [("cleanup.policy", "compact"), ("message.timestamp.type", "LogAppendTime")];
    let config = TopicConfig::resolve(&overrides(&given), &node(&[("compression.type", "zstd")]));
    assert_eq!((config.compact, config.delete, config.log_append_time), (true, false, true));
    assert_eq!(config.compression, Some(Codec::Zstd));
}

#[test]
fn synonyms_list_every_source_strongest_first() {
    let (own, settings) = (overrides(&[("max.message.bytes", "1")]), node(&[("message.max.bytes", "2")]));
    let setting =
        topic::describe(&own, &settings).find(|each| each.definition.name == "max.message.bytes").unwrap();
    assert_eq!(
        Vec::from_iter(setting.synonyms.iter().map(|each| (each.name, each.value.as_str(), each.source))),
        [
            ("max.message.bytes", "1", Source::Topic),
            ("message.max.bytes", "2", Source::StartUp),
            ("message.max.bytes", "1048588", Source::Default)
        ]
    );
}

#[test]
fn lists_are_edited_from_their_default() {
    let edit =
        |own: &[_], name: &str, edit| topic::edit(&overrides(own), &BTreeMap::from([(name.into(), edit)]));
    let policy = |value| Ok(overrides(&[("cleanup.policy", value)]));
    let both = [("cleanup.policy", "delete,compact")];
    assert_eq!(edit(&[], "cleanup.policy", Edit::Append("compact".into())), policy("delete,compact"));
    assert_eq!(edit(&both, "cleanup.policy", Edit::Append("delete".into())), policy("delete,compact"));
    assert_eq!(edit(&both, "cleanup.policy", Edit::Subtract("delete".into())), policy("compact"));
    assert_eq!(edit(&both, "cleanup.policy", Edit::Delete), Ok(Overrides::new()));
    assert!(edit(&[], "retention.ms", Edit::Append("1".into())).is_err());
}
