//! One `SELECT`: its clauses, applied to a [`Scope`] in the order in which SQL evaluates them.

use sqlparser::ast::{
    Distinct, Expr, Ident, Select, SelectItem, SelectItemQualifiedWildcardKind, WildcardAdditionalOptions,
};
use sqlparser::tokenizer::Location;

use super::relation::{Relation, check_width};
use super::scope::{Name, Scope, resolve};
use super::{Binder, aggregate, calc, current_watermark, group, over};
use crate::error::{At, Result, refuse, unsupported};
use crate::functions::nested;
use crate::scalar::Scalar;
use crate::syntax::name_position;
use crate::syntax::tree::{field_name, item_expression, outermost};
use crate::types::Type;

impl Binder {
    pub(super) fn select(&mut self, select: &Select) -> Result<Relation> {
        let scope = self.from(&select.from, select.select_token.0.span.start)?;
        self.select_from(scope, select)
    }

    /// The clauses after `FROM`.
    pub(super) fn select_from(&mut self, mut scope: Scope, select: &Select) -> Result<Relation> {
        let at = select.select_token.0.span.start;
        refuse_foreign_clauses(select, at)?;
        let calls = outermost(expressions(select).chain(&select.having), aggregate::is_call);
        let of_rows =
            outermost(select.selection.iter().chain(calls.iter().copied()), current_watermark::is_call);
        let is_of_join = select.from.len() > 1 || select.from.iter().any(|item| !item.joins.is_empty());
        current_watermark::lift(&mut scope, of_rows, is_of_join)?;
        self.restrict(&mut scope, "WHERE", select.selection.as_ref(), at)?;
        self.lift_subqueries(&mut scope, calls, at)?;
        group::apply(&mut scope, select, self.emit.as_ref().filter(|clause| clause.is_of(select)))?;
        self.restrict(&mut scope, "HAVING", select.having.as_ref(), at)?;
        self.lift_subqueries(&mut scope, expressions(select).chain(&select.qualify), at)?;
        let is_either = |expr: &Expr| current_watermark::is_call(expr) || aggregate::is_call(expr);
        current_watermark::lift(&mut scope, outermost(expressions(select), is_either), false)?;
        over::apply(&mut scope, select)?;
        self.qualify(&mut scope, select)?;
        let relation = calc::project(&scope.relation, items(&scope, select)?).at(at)?;
        match select.distinct {
            None | Some(Distinct::All) => Ok(relation),
            Some(Distinct::Distinct) => group::distinct(&relation).at(at),
            Some(Distinct::On(_)) => unsupported(at, "DISTINCT ON"),
        }
    }

    /// Its condition may use the names that the `SELECT` list gives.
    fn qualify(&mut self, scope: &mut Scope, select: &Select) -> Result<()> {
        let is_alias = |part: &Expr| matches!(part, Expr::Identifier(_)) || over::is_call(part);
        for part in outermost(&select.qualify, is_alias) {
            let aliased = select.projection.iter().find_map(|item| match (item, part) {
                (SelectItem::ExprWithAlias { expr, alias }, Expr::Identifier(name))
                    if alias.value == name.value =>
                {
                    Some(expr)
                }
                _ => None,
            });
            if let Some(aliased) = aliased.filter(|_| scope.bind(part).is_err()) {
                scope.lift(part, scope.bind(aliased)?);
            }
        }
        self.restrict(scope, "QUALIFY", select.qualify.as_ref(), select.select_token.0.span.start)
    }
}

/// `sqlparser` reads the clauses of many dialects.
fn refuse_foreign_clauses(select: &Select, at: Location) -> Result<()> {
    let clauses = [
        ("TOP", select.top.is_some()),
        ("EXCLUDE", select.exclude.is_some()),
        ("SELECT INTO", select.into.is_some()),
        ("LATERAL VIEW", !select.lateral_views.is_empty()),
        ("PREWHERE", select.prewhere.is_some()),
        ("CONNECT BY", !select.connect_by.is_empty()),
        ("CLUSTER BY", !select.cluster_by.is_empty()),
        ("DISTRIBUTE BY", !select.distribute_by.is_empty()),
        ("SORT BY", !select.sort_by.is_empty()),
        ("SELECT AS", select.value_table_mode.is_some()),
    ];
    clauses.into_iter().find(|(_, is_there)| *is_there).map_or(Ok(()), |(clause, _)| unsupported(at, clause))
}

/// The expressions in a `SELECT`'s list.
pub(super) fn expressions(select: &Select) -> impl Iterator<Item = &Expr> {
    select.projection.iter().filter_map(item_expression)
}

fn items(scope: &Scope, select: &Select) -> Result<Vec<(String, Scalar)>> {
    let (mut columns, at) = (Vec::new(), select.select_token.0.span.start);
    for item in &select.projection {
        match item {
            SelectItem::ExprWithAlias { expr, alias } => {
                columns.push((alias.value.clone(), scope.bind(expr)?))
            }
            SelectItem::UnnamedExpr(expr) => {
                let name = own_name(expr)
                    .map_or_else(|| format!("EXPR${}", columns.len()), |name| name.value.clone());
                columns.push((name, scope.bind(expr)?));
            }
            SelectItem::Wildcard(options) => columns.extend(star(scope, &[], options)?),
            SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(name), options) => {
                let parts: Option<Vec<_>> = name.0.iter().map(|part| part.as_ident()).collect();
                let Some(parts) = parts else {
                    return refuse(name_position(name), "expected a name before `.*`");
                };
                columns.extend(star(scope, &parts, options)?);
            }
            _ => return unsupported(at, "an item of this SELECT"),
        }
        check_width(columns.len()).at(at)?;
    }
    Ok(columns)
}

fn own_name(expr: &Expr) -> Option<&Ident> {
    match expr {
        Expr::Identifier(name) => Some(name),
        Expr::CompoundIdentifier(parts) => parts.last(),
        Expr::CompoundFieldAccess { access_chain, .. } => field_name(access_chain.last()?),
        Expr::Nested(inner) => own_name(inner),
        _ => None,
    }
}

/// `*`, `table.*` or `row.*`.
fn star(
    scope: &Scope,
    before: &[&Ident],
    options: &WildcardAdditionalOptions,
) -> Result<Vec<(String, Scalar)>> {
    let at = options.wildcard_token.0.span.start;
    if *options != WildcardAdditionalOptions::default() {
        return unsupported(at, "a modifier after `*`");
    }
    let is_chosen = |name: &&Name| match before {
        [] => !name.is_merged,
        [table] => name.qualifier.as_ref() == Some(&table.value),
        _ => false,
    };
    let mut columns: Vec<_> =
        scope.names.iter().filter(is_chosen).map(|name| (name.name.clone(), name.value.clone())).collect();
    if columns.is_empty() && !before.is_empty() {
        let (column, path) = resolve(&scope.names, before)?;
        let row = path.iter().try_fold(column, |row, name| nested::field(&row, &name.value)).at(at)?;
        let Type::Row(fields) = &row.ty else {
            return refuse(at, format!("`.*` needs a table or a row, not {}", row.ty));
        };
        for (index, (name, _)) in fields.iter().enumerate() {
            columns.push((name.clone(), nested::field_at(&row, index).at(at)?));
        }
    }
    columns.into_iter().map(|(name, value)| Ok((name, scope.over_groups(&value).at(at)?))).collect()
}
