//! Aggregate calls, for every operator that aggregates.
//!
//! A call as written becomes [`Accumulated`] calls of the few types that operators handle, and an
//! expression over their results that has Flink's type.

mod typed;

use sqlparser::ast::{Expr, NullTreatment};

use super::calc::place;
use super::relation::Column;
use crate::error::{At, Result, refuse};
use crate::functions::logic;
use crate::plan::{Aggregate, AggregateFunction};
use crate::scalar::{Call, Scalar};
use crate::syntax::position;
use crate::syntax::tree::Invocation;
use crate::types::Type;
use typed::Typing;

/// Whether this name, in upper case, is an aggregate's.
pub(super) fn is_function(name: &str) -> bool {
    crate::functions::AGGREGATES.contains(&name)
}

/// Whether an expression is an aggregate of a `GROUP BY`, as opposed to one with `OVER`.
pub(super) fn is_call(expr: &Expr) -> bool {
    Invocation::in_expr(expr).is_some_and(|call| is_function(&call.name) && call.function.over.is_none())
}

/// A call that an operator computes.
#[derive(Clone, PartialEq)]
pub(super) struct Accumulated {
    pub function: AggregateFunction,
    /// Over the operator's input; `None` for `COUNT(*)`.
    pub argument: Option<Scalar>,
    pub is_distinct: bool,
    pub ty: Type,
}

/// The calls of one operator, each once.
#[derive(Default)]
pub(super) struct Aggregates {
    pub calls: Vec<Accumulated>,
}

impl Aggregates {
    /// Gives an expression in which column `n` is the result of `self.calls[n]`. `bind` binds an argument.
    pub fn bind(
        &mut self,
        call: &Invocation,
        bind: &mut dyn FnMut(&Expr) -> Result<Scalar>,
    ) -> Result<Scalar> {
        let name = call.name.as_str();
        let arguments = match name == "COUNT" && call.has_star() {
            true if call.is_distinct => return refuse(call.at, "COUNT(DISTINCT ...) takes columns, not `*`"),
            true => vec![Scalar::literal(Type::Boolean, true)],
            false => call.positional()?.into_iter().map(&mut *bind).collect::<Result<_>>()?,
        };
        let ignores_nulls = match (call.function.null_treatment, name) {
            (None, _) | (Some(NullTreatment::RespectNulls), "ARRAY_AGG" | "LAG") => false,
            (Some(NullTreatment::IgnoreNulls), "ARRAY_AGG" | "FIRST_VALUE" | "LAST_VALUE") => true,
            (Some(treatment), _) => return refuse(call.at, format!("{name} does not take {treatment}")),
        };
        let filter = call.function.filter.as_deref();
        let filter = filter.map(|filter| logic::condition("FILTER", &bind(filter)?).at(position(filter)));
        Typing { aggregates: self, is_distinct: call.is_distinct, ignores_nulls, filter: filter.transpose()? }
            .result(Call::new(name, arguments))
            .at(call.at)
    }

    /// The value of a group's only row. More rows are an error.
    pub fn single(&mut self, value: Scalar) -> Result<Scalar, String> {
        Typing { aggregates: self, is_distinct: false, ignores_nulls: false, filter: None }
            .result(Call::new("SINGLE_VALUE", [value]))
    }

    /// Gives the call's result, as [`Self::bind`] does.
    pub fn add(
        &mut self,
        function: AggregateFunction,
        argument: Option<Scalar>,
        is_distinct: bool,
        ty: Type,
    ) -> Scalar {
        let call = Accumulated { function, argument, is_distinct, ty: ty.clone() };
        let index = self.calls.iter().position(|known| *known == call).unwrap_or_else(|| {
            self.calls.push(call);
            self.calls.len() - 1
        });
        Scalar::column(index, ty)
    }

    pub fn arguments(&self) -> impl Iterator<Item = &Scalar> {
        self.calls.iter().filter_map(|call| call.argument.as_ref())
    }

    /// Each call as a plan has it, with the column of its result. The arguments, which are over `input`,
    /// are added to `prepared`: the projection that feeds the operator.
    pub fn plan(&self, input: &[Column], prepared: &mut Vec<(String, Scalar)>) -> Vec<(Aggregate, Column)> {
        let mut planned: Vec<(Aggregate, Column)> = Vec::new();
        for Accumulated { function, argument, is_distinct, ty } in &self.calls {
            let over = argument.as_ref().map_or("*".to_owned(), |value| Column::signature_of(value, input));
            let name = match function {
                AggregateFunction::Lag(offset) => format!("LAG({over}, {offset})"),
                _ => format!("{}({}{over})", function.name(), if *is_distinct { "DISTINCT " } else { "" }),
            };
            let mut signature = format!("{name} {ty}");
            // Two columns may be computed alike and still differ, as two of `RAND()` do.
            while planned.iter().any(|(known, _)| known.signature == signature) {
                signature.push('\'');
            }
            let argument = argument.as_ref().map(|value| place(prepared, &over, value));
            let column = Column::new(&name, ty.clone(), name.clone());
            planned.push((
                Aggregate { function: *function, argument, is_distinct: *is_distinct, signature },
                column,
            ));
        }
        planned
    }
}
