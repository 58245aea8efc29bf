//! What a setting is: a name, the values it takes and a default.
//!
//! Every value that is kept has passed [`Definition::check`], so it has one spelling and always parses.

use std::fmt;

use crate::security::PRINCIPAL_PREFIX;

/// The longest value of any setting. It fits the 16-bit strings of old protocol versions.
pub(super) const VALUE_BYTES_MAX: usize = i16::MAX as usize;

/// How much of a refused name or value an error repeats.
const QUOTED_CHARS_MAX: usize = 100;

/// A setting that was refused. The text names it and says what would be accepted.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct SettingError(pub(super) String);

impl SettingError {
    pub(super) fn unknown<'a>(scope: &str, name: &str, known: impl Iterator<Item = &'a str>) -> Self {
        let name = quotable(name);
        let typed = name.to_lowercase();
        let nearest = known.min_by_key(|each| strsim::damerau_levenshtein(each, &typed)).unwrap_or_default();
        Self(format!("there is no {scope} setting '{name}'; the nearest is '{nearest}'"))
    }
}

pub(super) fn quotable(text: &str) -> String {
    text.chars().take(QUOTED_CHARS_MAX).collect()
}

/// The values that a setting takes. Bounds are inclusive.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Values {
    Boolean,
    /// Only `false`, for the reason given: `true` asks for something that Logmill lacks.
    Off(&'static str),
    Int(i32, i32),
    Long(i64, i64),
    /// From 0 to 1.
    Ratio,
    OneOf(&'static [&'static str]),
    /// Separated by commas; possibly none.
    AnyOf(&'static [&'static str]),
    /// `*`, or `partition:node` pairs separated by commas.
    Replicas,
    Path,
    /// A name of the user's choice.
    Text,
    /// `User:NAME`, separated by semicolons.
    Principals,
    /// Its form is given here, and checked by what uses it.
    Form(&'static str),
}

impl Values {
    pub(super) const fn int_from(min: i32) -> Self {
        Self::Int(min, i32::MAX)
    }

    pub(super) const fn long_from(min: i64) -> Self {
        Self::Long(min, i64::MAX)
    }

    pub(super) fn is_list(self) -> bool {
        matches!(self, Self::AnyOf(_) | Self::Replicas)
    }

    /// The one spelling of `text`, if it is among these values.
    fn spell(self, text: &str) -> Option<String> {
        let whole = |min, max| text.parse::<i64>().ok().filter(|n| (min..=max).contains(n));
        let boolean = || text.to_ascii_lowercase().parse::<bool>().ok();
        let list = |allowed: &dyn Fn(&str) -> bool| {
            let items = list_items(text);
            items.iter().all(|item| allowed(item)).then(|| items.join(","))
        };
        match self {
            Self::Boolean => boolean().map(|on| on.to_string()),
            Self::Off(_) => boolean().filter(|on| !on).map(|on| on.to_string()),
            Self::Int(min, max) => whole(min.into(), max.into()).map(|n| n.to_string()),
            Self::Long(min, max) => whole(min, max).map(|n| n.to_string()),
            Self::Ratio => {
                text.parse::<f64>().ok().filter(|n| (0.0..=1.0).contains(n)).map(|n| format!("{n:?}"))
            }
            Self::OneOf(choices) => choices.contains(&text).then(|| text.to_owned()),
            Self::AnyOf(choices) => list(&|item| choices.contains(&item)),
            Self::Replicas if text == "*" => Some(text.to_owned()),
            Self::Replicas => list(&|item| {
                item.split_once(':')
                    .is_some_and(|(a, b)| a.parse::<u32>().is_ok() && b.parse::<u32>().is_ok())
            }),
            Self::Path | Self::Text | Self::Form(_) => (!text.is_empty()).then(|| text.to_owned()),
            Self::Principals => {
                // A name may hold commas, and a list in TOML arrives joined by them.
                let text = text.replace(", User:", ";User:").replace(",User:", ";User:");
                let all = Vec::from_iter(text.split(';').map(str::trim).filter(|each| !each.is_empty()));
                let is_user =
                    |each: &&str| each.strip_prefix(PRINCIPAL_PREFIX).is_some_and(|name| !name.is_empty());
                (!all.is_empty() && all.iter().all(is_user)).then(|| all.join(";"))
            }
        }
    }
}

/// The distinct items of a comma-separated list, in their order.
pub(super) fn list_items(text: &str) -> Vec<&str> {
    let mut seen = std::collections::BTreeSet::new();
    text.split(',').map(str::trim).filter(|item| !item.is_empty() && seen.insert(*item)).collect()
}

impl fmt::Display for Values {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Boolean => write!(f, "true or false"),
            Self::Off(reason) => write!(f, "false ({reason})"),
            Self::Int(min, max) if min == max => write!(f, "{min}"),
            Self::Int(min, i32::MAX) => write!(f, "a 32-bit integer from {min}"),
            Self::Int(min, max) => write!(f, "an integer from {min} to {max}"),
            Self::Long(i64::MIN, i64::MAX) => write!(f, "an integer"),
            Self::Long(min, i64::MAX) => write!(f, "an integer from {min}"),
            Self::Long(min, max) if max.count_ones() == 1 => {
                write!(f, "an integer from {min} to 2^{}", max.ilog2())
            }
            Self::Long(min, max) => write!(f, "an integer from {min} to {max}"),
            Self::Ratio => write!(f, "a number from 0 to 1"),
            Self::OneOf(choices) => write!(f, "one of {}", choices.join(", ")),
            Self::AnyOf(choices) => write!(f, "a list of {}", choices.join(", ")),
            Self::Replicas => write!(f, "* or a list of partition:node"),
            Self::Path => write!(f, "a path"),
            Self::Text => write!(f, "a name"),
            Self::Principals => write!(f, "User:NAME, separated by semicolons"),
            Self::Form(form) => f.write_str(form),
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Definition {
    pub name: &'static str,
    pub values: Values,
    pub default: Option<String>,
    pub doc: &'static str,
}

impl Definition {
    /// The spelling in which `value` is kept and echoed.
    pub(super) fn check(&self, value: &str) -> Result<String, SettingError> {
        let name = self.name;
        if value.len() > VALUE_BYTES_MAX {
            return Err(SettingError(format!("the value of {name} is over {VALUE_BYTES_MAX} bytes")));
        }
        self.values
            .spell(value.trim())
            .ok_or_else(|| SettingError(format!("{name} must be {}, not '{}'", self.values, quotable(value))))
    }
}

/// Where a value comes from, numbered as Kafka does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Source {
    Topic = 1,
    /// Altered for this node.
    Node = 2,
    /// Altered for every node.
    Cluster = 3,
    StartUp = 4,
    Default = 5,
    Group = 8,
}

/// One place that gives a setting a value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Synonym {
    pub name: &'static str,
    pub value: String,
    pub source: Source,
}

/// A setting as it stands.
#[derive(Clone, Debug)]
pub(crate) struct Described {
    pub definition: &'static Definition,
    pub value: Option<String>,
    pub source: Source,
    /// Strongest first.
    pub synonyms: Vec<Synonym>,
}
