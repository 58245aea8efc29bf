//! Ways into a parsed expression. None recurses, so a long chain of operators is safe.

use sqlparser::ast::{
    AccessExpr, BinaryOperator, DuplicateTreatment, Expr, Function, FunctionArg, FunctionArgExpr,
    FunctionArguments, Ident, SelectItem, Subscript, WindowType,
};
use sqlparser::tokenizer::Location;

use super::simple_name;
use crate::error::{Result, refuse};

/// A call, with its name in upper case.
pub(crate) struct Invocation<'a> {
    pub name: String,
    pub at: Location,
    pub is_distinct: bool,
    pub function: &'a Function,
    arguments: &'a [FunctionArg],
}

impl<'a> Invocation<'a> {
    pub fn of(function: &'a Function) -> Result<Self> {
        let Ident { value, span, .. } = simple_name(&function.name)?;
        let (arguments, is_distinct) = match &function.args {
            FunctionArguments::List(list) => {
                (&list.args[..], list.duplicate_treatment == Some(DuplicateTreatment::Distinct))
            }
            _ => (&[][..], false),
        };
        Ok(Self { name: value.to_ascii_uppercase(), at: span.start, is_distinct, function, arguments })
    }

    /// The call that an expression is, if it is one.
    pub fn in_expr(expr: &'a Expr) -> Option<Self> {
        let Expr::Function(function) = expr else { return None };
        Self::of(function).ok()
    }

    /// Whether its only argument is `*`.
    pub fn has_star(&self) -> bool {
        matches!(self.arguments, [FunctionArg::Unnamed(FunctionArgExpr::Wildcard)])
    }

    pub fn positional(&self) -> Result<Vec<&'a Expr>> {
        let value = |argument: &'a FunctionArg| match argument {
            FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) => Ok(value),
            FunctionArg::Unnamed(_) => refuse(self.at, format!("{} does not take `*`", self.name)),
            _ => refuse(self.at, format!("{} does not take named arguments", self.name)),
        };
        self.arguments.iter().map(value).collect()
    }

    /// The argument for each of `params`, given by position or as `NAME => value`.
    pub fn by_name(&self, params: &[&str]) -> Result<Vec<Option<&'a Expr>>> {
        let mut values = vec![None; params.len()];
        for (index, argument) in self.arguments.iter().enumerate() {
            let (place, value) = match argument {
                FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) => (Some(index), Some(value)),
                FunctionArg::Named { name, arg: FunctionArgExpr::Expr(value), .. } => {
                    (params.iter().position(|param| name.value.eq_ignore_ascii_case(param)), Some(value))
                }
                _ => (None, None),
            };
            match place.and_then(|place| values.get_mut(place)) {
                Some(free @ None) => *free = value,
                _ => return refuse(self.at, format!("{} takes {}", self.name, params.join(", "))),
            }
        }
        Ok(values)
    }
}

/// The name of the field in `.name`.
pub(crate) fn field_name(access: &AccessExpr) -> Option<&Ident> {
    match access {
        AccessExpr::Dot(Expr::Identifier(name)) => Some(name),
        _ => None,
    }
}

/// `None` for a `*`.
pub(crate) fn item_expression(item: &SelectItem) -> Option<&Expr> {
    match item {
        SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. } => Some(expr),
        _ => None,
    }
}

/// The operands of `a AND b AND c`, or of a chain of another operator.
pub(crate) fn chain<'a>(mut expr: &'a Expr, operator: &BinaryOperator) -> Vec<&'a Expr> {
    let mut operands = Vec::new();
    while let Expr::BinaryOp { left, op, right } = expr
        && op == operator
    {
        operands.push(&**right);
        expr = left;
    }
    operands.push(expr);
    operands.reverse();
    operands
}

/// The outermost parts of expressions that pass a test, from left to right. Subqueries are not entered.
pub(crate) fn outermost<'a>(
    exprs: impl IntoIterator<Item = &'a Expr>,
    test: impl Fn(&Expr) -> bool,
) -> Vec<&'a Expr> {
    let (mut found, mut pending) = (Vec::new(), Vec::from_iter(exprs));
    while let Some(expr) = pending.pop() {
        if test(expr) { found.push(expr) } else { push_operands(expr, &mut pending) }
    }
    found.reverse();
    found
}

fn push_operands<'a>(expr: &'a Expr, out: &mut Vec<&'a Expr>) {
    match expr {
        Expr::Nested(inner)
        | Expr::UnaryOp { expr: inner, .. }
        | Expr::InSubquery { expr: inner, .. }
        | Expr::AnyOp { left: inner, .. }
        | Expr::AllOp { left: inner, .. }
        | Expr::IsJson { expr: inner, .. }
        | Expr::IsNull(inner)
        | Expr::IsNotNull(inner)
        | Expr::IsTrue(inner)
        | Expr::IsNotTrue(inner)
        | Expr::IsFalse(inner)
        | Expr::IsNotFalse(inner)
        | Expr::IsUnknown(inner)
        | Expr::IsNotUnknown(inner) => out.push(inner),
        Expr::BinaryOp { left, right, .. }
        | Expr::IsDistinctFrom(left, right)
        | Expr::IsNotDistinctFrom(left, right) => out.extend([&**left, right]),
        Expr::Between { expr, low, high, .. } => out.extend([&**expr, low, high]),
        Expr::Like { expr, pattern, escape_char, .. }
        | Expr::SimilarTo { expr, pattern, escape_char, .. } => {
            out.extend([&**expr, pattern].into_iter().chain(escape_char.as_deref()));
        }
        Expr::InList { expr, list, .. } => out.extend([&**expr].into_iter().chain(list)),
        Expr::Tuple(items) => out.extend(items),
        Expr::Case { operand, conditions, else_result, .. } => {
            out.extend(operand.as_deref());
            out.extend(conditions.iter().flat_map(|branch| [&branch.condition, &branch.result]));
            out.extend(else_result.as_deref());
        }
        Expr::CompoundFieldAccess { root, access_chain } => {
            out.push(root);
            out.extend(access_chain.iter().filter_map(|step| match step {
                AccessExpr::Subscript(Subscript::Index { index }) => Some(index),
                _ => None,
            }));
        }
        Expr::Function(function) => {
            out.extend(Invocation::in_expr(expr).and_then(|call| call.positional().ok()).unwrap_or_default());
            out.extend(function.filter.as_deref());
            if let Some(WindowType::WindowSpec(window)) = &function.over {
                out.extend(window.partition_by.iter().chain(window.order_by.iter().map(|order| &order.expr)));
            }
        }
        _ => {}
    }
}
