//! A plan whose rows go to whoever asked.

use serde::{Deserialize, Serialize};

use super::JobPlan;

/// Its one sink writes each row as a JSON object. If rows may be retracted, a record's key is the byte 1 for a
/// retraction and 0 for an insert.
#[derive(Debug, Clone)]
pub struct QueryPlan {
    pub plan: JobPlan,
    pub columns: Vec<QueryColumn>,
    pub is_updating: bool,
    /// The query ends with so many rows.
    pub rows_max: Option<u64>,
}

/// This is the JSON of the admin API.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct QueryColumn {
    pub name: String,
    #[serde(rename = "type")]
    pub sql_type: String,
}
