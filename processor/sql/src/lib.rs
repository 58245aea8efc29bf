//! Plans Flink SQL into streaming jobs.
//!
//! `syntax` reads the text, `bind` turns its statements into a graph of typed relations and lowers that
//! to a [`JobPlan`], and `scalar` and `functions` give expressions Flink's meaning.

mod bind;
mod clock;
mod error;
mod expression;
mod functions;
mod limits;
pub mod plan;
mod scalar;
mod syntax;
mod types;

use std::collections::BTreeMap;

pub use error::SqlError;
pub use expression::{EvaluationError, Expression};
use logmill_wasm::Module;
pub use plan::JobPlan;
pub use syntax::script::{Piece, split};
use syntax::statement::Statement;

/// Enough for the deepest statement within the limits, in an unoptimised build. Little of it is touched.
const PLANNER_STACK_BYTES: usize = 256 << 20;

/// Gives the module that a `CREATE FUNCTION` names, or says why it cannot.
pub type Modules<'a> = &'a (dyn Fn(&str) -> Result<Module, String> + Sync);

/// Plans a job that has no functions of its own. `params` fill in each `${name}`.
pub fn plan(sql: &str, params: &BTreeMap<String, String>) -> Result<JobPlan, SqlError> {
    plan_with(sql, params, &|_| Err("it was not given".to_owned()))
}

/// As [`plan()`], for a job that may declare functions.
pub fn plan_with(
    sql: &str,
    params: &BTreeMap<String, String>,
    modules: Modules,
) -> Result<JobPlan, SqlError> {
    on_planner_thread(|| {
        let mut notices = Vec::new();
        let statements = syntax::parse(sql, params, &mut notices)?;
        bind::job(&statements, modules, notices)
    })
}

/// Plans the `SELECT` among some declarations. Without one it only checks them.
pub fn plan_query(sql: &str, params: &BTreeMap<String, String>) -> Result<Option<plan::QueryPlan>, SqlError> {
    on_planner_thread(|| bind::query(&syntax::parse(sql, params, &mut Vec::new())?))
}

/// What `read` gives for each file that a `CREATE FUNCTION` names.
pub fn read_modules<T: Send>(
    sql: &str,
    params: &BTreeMap<String, String>,
    read: impl Fn(&str) -> Result<T, String> + Sync,
) -> Result<BTreeMap<String, T>, SqlError> {
    on_planner_thread(|| {
        let mut files = BTreeMap::new();
        for statement in syntax::parse(sql, params, &mut Vec::new())? {
            if let Statement::CreateFunction(create) = statement
                && !files.contains_key(&create.file)
            {
                files
                    .insert(create.file.clone(), read(&create.file).map_err(|cause| create.refusal(&cause))?);
            }
        }
        Ok(files)
    })
}

fn on_planner_thread<T: Send>(work: impl FnOnce() -> Result<T, SqlError> + Send) -> Result<T, SqlError> {
    std::thread::scope(|scope| {
        let planner = std::thread::Builder::new().name("planner".into()).stack_size(PLANNER_STACK_BYTES);
        let failure = |cause: String| SqlError::new(error::START, cause);
        let planning = planner
            .spawn_scoped(scope, work)
            .map_err(|error| failure(format!("the planner cannot start: {error}")))?;
        planning.join().map_err(|_| failure("the planner failed, which is a fault in Logmill".into()))?
    })
}
