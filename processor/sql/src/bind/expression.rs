//! Binds a scalar expression: resolves its names, and hands each operator and call to `functions`.

use chrono_tz::Tz;
use datafusion_common::ScalarValue;
use datafusion_expr::Operator;
use sqlparser::ast::{AccessExpr, BinaryOperator, CaseWhen, Expr, Ident, Subscript, UnaryOperator, Value};

use super::scope::{Name, resolve};
use super::{aggregate, over};
use crate::error::{At, Result, excerpt, refuse};
use crate::functions::arithmetic::{Arithmetic, negate};
use crate::functions::{self, logic, nested, pattern};
use crate::limits::MAX_EXPRESSION_DEPTH;
use crate::scalar::{Bound, Call, Param, Scalar};
use crate::syntax::position;
use crate::syntax::tree::{Invocation, chain, field_name};
use crate::types::Type;

/// Is offered each part of an expression first, outermost first, and may bind it in its own way.
pub(super) type Special<'a> = &'a mut dyn FnMut(&Expr) -> Result<Option<Scalar>>;

pub(super) struct Expressions<'a> {
    names: &'a [Name],
    zone: Tz,
    special: Special<'a>,
    depth: usize,
}

/// Binds an expression that has nothing but names, operators and scalar functions.
pub(super) fn plain(expr: &Expr, names: &[Name], zone: Tz) -> Result<Scalar> {
    Expressions::new(names, zone, &mut |_| Ok(None)).bind(expr)
}

impl<'a> Expressions<'a> {
    pub fn new(names: &'a [Name], zone: Tz, special: Special<'a>) -> Self {
        Self { names, zone, special, depth: 0 }
    }

    pub fn bind(&mut self, expr: &Expr) -> Result<Scalar> {
        if self.depth > MAX_EXPRESSION_DEPTH {
            let message = format!("this expression is more than {MAX_EXPRESSION_DEPTH} operations deep");
            return refuse(position(expr), message);
        }
        if let Some(value) = (self.special)(expr)? {
            return Ok(value);
        }
        self.depth += 1;
        let value = self.operation(expr)?;
        self.depth -= 1;
        value.map_err(|message| crate::SqlError::new(position(expr), message))
    }

    fn all<'e>(&mut self, exprs: impl IntoIterator<Item = &'e Expr>) -> Result<Vec<Scalar>> {
        exprs.into_iter().map(|expr| self.bind(expr)).collect()
    }

    /// The outer error is an operand's, and the inner one this operation's own.
    fn operation(&mut self, expr: &Expr) -> Result<Bound> {
        let negating = |negated: bool, value: Bound| if negated { logic::not(&value?) } else { value };
        Ok(match expr {
            Expr::Identifier(name) => Ok(self.path(&[name])?),
            Expr::CompoundIdentifier(parts) => Ok(self.path(&parts.iter().collect::<Vec<_>>())?),
            Expr::CompoundFieldAccess { root, access_chain } => Ok(self.access(root, access_chain)?),
            Expr::Value(value) => literal(&value.value),
            Expr::Nested(inner) => Ok(self.bind(inner)?),
            Expr::Tuple(items) => nested::row(self.all(items)?),
            Expr::Function(function) => self.call(&Invocation::of(function)?)?,
            Expr::BinaryOp { left, op, right } => self.binary(expr, left, op, right)?,
            Expr::UnaryOp { op, expr: operand } => match (op, &**operand) {
                // The smallest integer of a type has no positive counterpart.
                (UnaryOperator::Minus, Expr::Value(value)) if let Value::Number(digits, _) = &value.value => {
                    functions::number(&format!("-{digits}"))
                }
                (UnaryOperator::Minus, _) => negate(&self.bind(operand)?),
                (UnaryOperator::Plus, _) => {
                    let call = Call::new("+", [self.bind(operand)?]).takes(&[Param::Number]);
                    call.map(|mut call| call.arguments.remove(0))
                }
                (UnaryOperator::Not, _) => logic::not(&self.bind(operand)?),
                _ => Err(format!("the operator {op} is not supported")),
            },
            Expr::IsNull(value) | Expr::IsUnknown(value) => logic::is_null(&self.bind(value)?),
            Expr::IsNotNull(value) | Expr::IsNotUnknown(value) => {
                negating(true, logic::is_null(&self.bind(value)?))
            }
            Expr::IsTrue(value) => logic::is(&self.bind(value)?, true),
            Expr::IsFalse(value) => logic::is(&self.bind(value)?, false),
            Expr::IsNotTrue(value) => negating(true, logic::is(&self.bind(value)?, true)),
            Expr::IsNotFalse(value) => negating(true, logic::is(&self.bind(value)?, false)),
            Expr::IsDistinctFrom(left, right) | Expr::IsNotDistinctFrom(left, right) => {
                let differs = logic::compare(Operator::IsDistinctFrom, &self.bind(left)?, &self.bind(right)?);
                negating(matches!(expr, Expr::IsNotDistinctFrom(..)), differs)
            }
            Expr::IsJson { expr, kind, unique_keys: None, negated } => {
                let kind = kind.as_ref().map_or("VALUE".to_owned(), ToString::to_string);
                negating(*negated, functions::is_json(self.bind(expr)?, &kind))
            }
            Expr::InList { expr, list, negated } => {
                negating(*negated, logic::is_in(&self.bind(expr)?, &self.all(list)?))
            }
            Expr::Between { expr, negated, low, high }
                if let Some(call) = Invocation::in_expr(low).filter(|call| call.name == "SYMMETRIC")
                    && let [low] = call.positional()?[..] =>
            {
                let (value, a, b) = (&self.bind(expr)?, &self.bind(low)?, &self.bind(high)?);
                let either = [logic::between(value, a, b), logic::between(value, b, a)];
                negating(*negated, either.into_iter().collect::<Result<_, _>>().and_then(logic::or))
            }
            Expr::Between { expr, negated, low, high } => {
                negating(*negated, logic::between(&self.bind(expr)?, &self.bind(low)?, &self.bind(high)?))
            }
            Expr::Like { negated, any: false, expr, pattern, escape_char } => {
                let operands = self.all([&**expr, pattern].into_iter().chain(escape_char.as_deref()))?;
                negating(*negated, pattern::like(operands))
            }
            Expr::SimilarTo { negated, expr, pattern, escape_char } => {
                let operands = self.all([&**expr, pattern].into_iter().chain(escape_char.as_deref()))?;
                negating(*negated, pattern::similar(operands))
            }
            Expr::Case { operand, conditions, else_result, .. } => {
                self.case(operand.as_deref(), conditions, else_result.as_deref())?
            }
            Expr::Subquery(_) | Expr::Exists { .. } | Expr::InSubquery { .. } => {
                Err("a subquery can stand in SELECT, WHERE and HAVING, but not here; join it instead"
                    .to_owned())
            }
            Expr::Cast { .. } => Err("`::` is not supported; write CAST(value AS type)".to_owned()),
            Expr::ILike { .. } => Err("ILIKE is not supported; write LOWER(text) LIKE pattern".to_owned()),
            Expr::RLike { .. } => {
                Err("this operator is not supported; write REGEXP(text, pattern)".to_owned())
            }
            Expr::AtTimeZone { .. } => Err("AT TIME ZONE is not supported; use CONVERT_TZ".to_owned()),
            _ => Err("this kind of expression is not supported".to_owned()),
        })
    }

    fn path(&mut self, parts: &[&Ident]) -> Result<Scalar> {
        let (column, fields) = match resolve(self.names, parts) {
            Err(_) if matches!(parts, [name] if name.value.eq_ignore_ascii_case("PI")) => {
                return functions::call("PI", Vec::new(), self.zone).at(parts[0].span.start);
            }
            found => found?,
        };
        fields.iter().try_fold(column, |row, name| nested::field(&row, &name.value).at(name.span.start))
    }

    fn access(&mut self, root: &Expr, steps: &[AccessExpr]) -> Result<Scalar> {
        let (mut value, rest) = match root {
            Expr::Identifier(first) => {
                let parts: Vec<_> = [first].into_iter().chain(steps.iter().map_while(field_name)).collect();
                (self.path(&parts)?, &steps[parts.len() - 1..])
            }
            _ => (self.bind(root)?, steps),
        };
        for step in rest {
            value = match (step, field_name(step)) {
                (_, Some(name)) => nested::field(&value, &name.value).at(name.span.start)?,
                (AccessExpr::Subscript(Subscript::Index { index }), _) => {
                    nested::item(&value, &self.bind(index)?).at(position(index))?
                }
                _ => return refuse(position(root), "a value is followed by `.field` or `[index]` only"),
            };
        }
        Ok(value)
    }

    fn call(&mut self, call: &Invocation) -> Result<Bound> {
        let name = &call.name;
        if call.function.over.is_some() {
            return refuse(
                call.at,
                "OVER is allowed only in a SELECT list or QUALIFY, and not inside another OVER",
            );
        }
        if over::FUNCTIONS.contains(&name.as_str()) {
            return refuse(call.at, format!("{name} needs OVER (ORDER BY ...)"));
        }
        if aggregate::is_function(name) {
            return refuse(call.at, format!("the aggregate {name} is not allowed here"));
        }
        if call.is_distinct || call.function.filter.is_some() || call.function.null_treatment.is_some() {
            return refuse(
                call.at,
                format!("{name} is not an aggregate, so it takes no DISTINCT, FILTER or NULLS"),
            );
        }
        Ok(functions::call(name, self.all(call.positional()?)?, self.zone))
    }

    fn binary(&mut self, whole: &Expr, left: &Expr, op: &BinaryOperator, right: &Expr) -> Result<Bound> {
        use BinaryOperator::*;
        if matches!(op, And | Or) {
            let mut conditions = Vec::new();
            for operand in chain(whole, op) {
                conditions
                    .push(logic::condition(&op.to_string(), &self.bind(operand)?).at(position(operand))?);
            }
            return Ok(if *op == And { logic::and(conditions) } else { logic::or(conditions) });
        }
        if *op == StringConcat {
            return Ok(functions::concatenate(self.all(chain(whole, op))?));
        }
        let (left, right) = (&self.bind(left)?, &self.bind(right)?);
        Ok(match op {
            Plus => Arithmetic::Add.apply(left, right),
            Minus => Arithmetic::Subtract.apply(left, right),
            Multiply => Arithmetic::Multiply.apply(left, right),
            Divide => Arithmetic::Divide.apply(left, right),
            Modulo => Arithmetic::Remainder.apply(left, right),
            Eq => logic::compare(Operator::Eq, left, right),
            NotEq => logic::compare(Operator::NotEq, left, right),
            Lt => logic::compare(Operator::Lt, left, right),
            LtEq => logic::compare(Operator::LtEq, left, right),
            Gt => logic::compare(Operator::Gt, left, right),
            GtEq => logic::compare(Operator::GtEq, left, right),
            _ => Err(format!("the operator {op} is not supported")),
        })
    }

    fn case(
        &mut self,
        operand: Option<&Expr>,
        branches: &[CaseWhen],
        otherwise: Option<&Expr>,
    ) -> Result<Bound> {
        let operand = operand.map(|operand| self.bind(operand)).transpose()?;
        let mut parts = Vec::new();
        for CaseWhen { condition, result } in branches {
            let test = match (&operand, condition) {
                (Some(operand), Expr::Tuple(values)) => match &self.all(values)?[..] {
                    [value] => logic::compare(Operator::Eq, operand, value),
                    values => logic::is_in(operand, values),
                },
                _ => logic::condition("WHEN", &self.bind(condition)?),
            };
            parts.extend([test.at(position(condition))?, self.bind(result)?]);
        }
        parts.push(otherwise.map_or(Ok(Scalar::null(Type::Null)), |otherwise| self.bind(otherwise))?);
        Ok(logic::case(parts))
    }
}

fn literal(value: &Value) -> Bound {
    match value {
        Value::Null => Ok(Scalar::null(Type::Null)),
        Value::Boolean(value) => Ok(Scalar::literal(Type::Boolean, *value)),
        Value::Number(digits, _) => functions::number(digits),
        Value::SingleQuotedString(text) | Value::UnicodeStringLiteral(text) => Ok(Scalar::text(text)),
        Value::HexStringLiteral(digits) => {
            let bytes = functions::unhex(digits.as_bytes()).filter(|_| digits.len() % 2 == 0);
            let bytes = bytes.ok_or("a binary literal is pairs of hexadecimal digits")?;
            Ok(Scalar::literal(Type::Bytes, ScalarValue::Binary(Some(bytes))))
        }
        other => Err(format!("the literal {} is not supported", excerpt(&other.to_string()))),
    }
}
