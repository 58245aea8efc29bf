//! What follows `OVER`: partition, order and frame, with named windows looked up.

use sqlparser::ast::{
    Expr, Ident, NamedWindowDefinition, NamedWindowExpr, OrderByExpr, OrderBySort, WindowFrame,
    WindowFrameBound, WindowFrameUnits, WindowSpec, WindowType,
};
use sqlparser::tokenizer::Location;

use crate::bind::calc::place;
use crate::bind::rank::Sort;
use crate::bind::relation::Column;
use crate::bind::scope::Scope;
use crate::error::{Result, refuse, suggestion};
use crate::plan::Frame;
use crate::scalar::Scalar;
use crate::syntax::position;
use crate::types::Type;

/// An item of an `ORDER BY`.
#[derive(Clone, PartialEq)]
pub(in crate::bind) struct Ordered {
    pub value: Scalar,
    is_descending: bool,
    has_nulls_first: bool,
}

impl Ordered {
    /// Unless the item says otherwise, NULL is the least value.
    pub fn new(item: &OrderByExpr, value: Scalar) -> Result<Self> {
        let at = position(&item.expr);
        if item.with_fill.is_some() || matches!(item.options.sort, Some(OrderBySort::Using(_))) {
            return refuse(at, "an item of ORDER BY takes ASC or DESC, and NULLS FIRST or NULLS LAST");
        }
        if value.ty.contains(&|part| matches!(part, Type::Map(..))) {
            return refuse(at, format!("ORDER BY cannot order {}", value.ty));
        }
        let is_descending = item.options.sort == Some(OrderBySort::Desc);
        Ok(Self { value, is_descending, has_nulls_first: item.options.nulls_first.unwrap_or(!is_descending) })
    }

    /// Adds the value, which is over `input`, to a projection if need be.
    pub fn place(&self, input: &[Column], prepared: &mut Vec<(String, Scalar)>) -> Sort {
        let column = place(prepared, &Column::signature_of(&self.value, input), &self.value);
        Sort { column, is_descending: self.is_descending, has_nulls_first: self.has_nulls_first }
    }
}

#[derive(Clone, PartialEq)]
pub(super) struct OverWindow {
    pub partition: Vec<Scalar>,
    pub order: Vec<Ordered>,
    pub frame: Frame,
}

/// The expressions in a `WINDOW` clause.
pub(in crate::bind) fn expressions(named: &[NamedWindowDefinition]) -> impl Iterator<Item = &Expr> {
    let written = named.iter().filter_map(|NamedWindowDefinition(_, window)| match window {
        NamedWindowExpr::WindowSpec(spec) => Some(spec),
        NamedWindowExpr::NamedWindow(_) => None,
    });
    written.flat_map(|spec| spec.partition_by.iter().chain(spec.order_by.iter().map(|item| &item.expr)))
}

/// A window as written, then each that it builds on. A definition may name only earlier ones.
fn lineage<'a>(over: &'a WindowType, mut named: &'a [NamedWindowDefinition]) -> Result<Vec<&'a WindowSpec>> {
    let (mut specs, mut base): (_, Option<&Ident>) = match over {
        WindowType::WindowSpec(spec) => (vec![spec], spec.window_name.as_ref()),
        WindowType::NamedWindow(name) => (Vec::new(), Some(name)),
    };
    while let Some(name) = base {
        let Some(found) = named.iter().rposition(|definition| definition.0.value == name.value) else {
            let hint = suggestion(&name.value, named.iter().map(|definition| definition.0.value.as_str()));
            return refuse(name.span.start, format!("there is no WINDOW `{}`{hint}", name.value));
        };
        base = match &named[found].1 {
            NamedWindowExpr::NamedWindow(other) => Some(other),
            NamedWindowExpr::WindowSpec(spec) => {
                specs.push(spec);
                spec.window_name.as_ref()
            }
        };
        named = &named[..found];
    }
    Ok(specs)
}

impl OverWindow {
    pub fn bind(
        scope: &Scope,
        over: &WindowType,
        named: &[NamedWindowDefinition],
        at: Location,
    ) -> Result<Self> {
        let specs = lineage(over, named)?;
        let giving = |clause: &str, gives: fn(&WindowSpec) -> bool| {
            let mut found = specs.iter().filter(|spec| gives(spec));
            match (found.next(), found.next()) {
                (found, None) => Ok(found),
                _ => refuse(at, format!("the window that this one names already has {clause}")),
            }
        };
        let partition = giving("a PARTITION BY", |spec| !spec.partition_by.is_empty())?;
        let partition = partition.iter().flat_map(|spec| &spec.partition_by).map(|key| scope.bind(key));
        let Some(ordered) = giving("an ORDER BY", |spec| !spec.order_by.is_empty())? else {
            return refuse(
                at,
                "an OVER window needs an ORDER BY; for the total of a whole partition, use GROUP BY",
            );
        };
        let order = ordered.order_by.iter().map(|item| Ordered::new(item, scope.bind(&item.expr)?));
        let frame = giving("a frame", |spec| spec.window_frame.is_some())?
            .and_then(|spec| spec.window_frame.as_ref());
        Ok(Self {
            partition: partition.collect::<Result<_>>()?,
            order: order.collect::<Result<_>>()?,
            frame: frame.map_or(Ok(Frame::Range(None)), |frame| bind_frame(scope, frame, at))?,
        })
    }
}

fn bind_frame(scope: &Scope, frame: &WindowFrame, at: Location) -> Result<Frame> {
    let (is_rows, wanted) = match frame.units {
        WindowFrameUnits::Rows => (true, "a constant number of rows, such as 10"),
        WindowFrameUnits::Range => (false, "a constant interval of days, hours, minutes or seconds"),
        WindowFrameUnits::Groups => return refuse(at, "a frame is ROWS or RANGE"),
    };
    let reach = match (&frame.start_bound, frame.end_bound.as_ref().unwrap_or(&WindowFrameBound::CurrentRow))
    {
        (WindowFrameBound::Preceding(None), WindowFrameBound::CurrentRow) => None,
        (WindowFrameBound::CurrentRow, WindowFrameBound::CurrentRow) => Some(0),
        (WindowFrameBound::Preceding(Some(amount)), WindowFrameBound::CurrentRow) => {
            let value = scope.bind(amount)?;
            let is_apt = if is_rows { value.ty.is_integer() } else { value.ty == Type::DayTimeInterval };
            match value.as_integer() {
                Some(reach @ 0..) if is_apt => Some(reach),
                _ => return refuse(position(amount), format!("expected {wanted}, which is not negative")),
            }
        }
        _ => {
            return refuse(
                at,
                "a frame must end at the CURRENT ROW: write BETWEEN ... PRECEDING AND CURRENT ROW",
            );
        }
    };
    Ok(if is_rows { Frame::Rows(reach) } else { Frame::Range(reach) })
}
