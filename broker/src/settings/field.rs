//! From a value that has been checked to the type of its field.

use std::path::PathBuf;

use super::definition::list_items;
use crate::security::{ClientAuth, PRINCIPAL_PREFIX};

const FITS: &str = "a row's values and default fit its field";

pub(super) trait Field {
    fn from_checked(text: Option<&str>) -> Self;
}

macro_rules! parsed_fields {
    ($($kind:ty),*) => {$(
        impl Field for $kind {
            fn from_checked(text: Option<&str>) -> Self {
                text.and_then(|text| text.parse().ok()).expect(FITS)
            }
        }
    )*};
}

parsed_fields!(bool, i32, u16, u64, String, PathBuf);

impl<T: Field> Field for Option<T> {
    fn from_checked(text: Option<&str>) -> Self {
        text.map(|text| T::from_checked(Some(text)))
    }
}

impl Field for Vec<String> {
    fn from_checked(text: Option<&str>) -> Self {
        list_items(text.unwrap_or_default()).into_iter().map(String::from).collect()
    }
}

impl Field for ClientAuth {
    fn from_checked(text: Option<&str>) -> Self {
        Self::ALL[Self::NAMES.iter().position(|name| Some(*name) == text).expect(FITS)]
    }
}

/// The users of a list of principals.
#[derive(Clone, Debug)]
pub(crate) struct Names(pub Vec<String>);

impl Field for Names {
    fn from_checked(text: Option<&str>) -> Self {
        let principals = text.into_iter().flat_map(|text| text.split(';'));
        Self(principals.map(|each| each.strip_prefix(PRINCIPAL_PREFIX).expect(FITS).to_owned()).collect())
    }
}
