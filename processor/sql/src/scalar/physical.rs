//! Turns a [`Scalar`] into a DataFusion physical expression, and supplies the two kinds that DataFusion
//! lacks: a call of one of our kernels, and `AND`, `OR` and `COALESCE` that stop early row by row.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::{Arc, LazyLock};

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, Datum, RecordBatch, RecordBatchOptions, UInt32Array,
    new_empty_array,
};
use arrow::compute::kernels::zip::zip;
use arrow::compute::{and_kleene, is_null, or_kleene, take};
use arrow::datatypes::{DataType, Schema};
use datafusion_common::config::ConfigOptions;
use datafusion_common::{DataFusionError, Result, ScalarValue};
use datafusion_expr::ColumnarValue;
use datafusion_physical_expr::expressions::{
    BinaryExpr, CaseExpr, Column, IsNullExpr, LikeExpr, Literal, NotExpr, in_list,
};
use datafusion_physical_expr::{PhysicalExpr, ScalarFunctionExpr};

use super::{Form, Method, Node, Scalar};
use crate::Expression;
use crate::types::Type;

type Physical = Arc<dyn PhysicalExpr>;

/// Computes a column of `rows` values, of exactly the call's type. It is never given zero rows.
pub(crate) type Kernel = Arc<dyn Fn(&Arguments) -> Result<ArrayRef, String> + Send + Sync>;

pub(crate) struct Arguments {
    pub values: Vec<Argument>,
    pub rows: usize,
}

/// A column, or one value that stands for every row.
pub(crate) struct Argument {
    pub array: ArrayRef,
    pub is_constant: bool,
}

impl Datum for Argument {
    fn get(&self) -> (&dyn Array, bool) {
        (&self.array, self.is_constant)
    }
}

impl Argument {
    /// Where a row's value is in `array`.
    pub fn index(&self, row: usize) -> usize {
        if self.is_constant { 0 } else { row }
    }
}

impl Arguments {
    /// An argument with a value for each row.
    pub fn column(&self, position: usize) -> Result<ArrayRef, String> {
        let array = &self.values[position].array;
        if array.len() == self.rows {
            return Ok(array.clone());
        }
        take(array, &UInt32Array::from_value(0, self.rows), None).map_err(|error| error.to_string())
    }
}

impl Scalar {
    /// `position` says where each column is in `input`.
    pub fn compile(&self, input: &Schema, position: &dyn Fn(usize) -> usize) -> Expression {
        let physical = self.physical(input, position).expect("the binder has checked the types");
        Expression { physical, text: self.text_of(&|column| input.field(position(column)).name()).into() }
    }

    /// The value of an expression that reads no column, unless it fails.
    pub(super) fn compute(&self) -> Option<ScalarValue> {
        let options = RecordBatchOptions::new().with_row_count(Some(1));
        let row = RecordBatch::try_new_with_options(Arc::new(Schema::empty()), Vec::new(), &options).ok()?;
        let value =
            self.physical(&row.schema(), &|index| index).ok()?.evaluate(&row).ok()?.into_array(1).ok()?;
        ScalarValue::try_from_array(&value, 0).ok()
    }

    fn physical(&self, input: &Schema, position: &dyn Fn(usize) -> usize) -> Result<Physical> {
        static OPTIONS: LazyLock<Arc<ConfigOptions>> = LazyLock::new(Arc::default);
        let node = match &self.form {
            Form::Column(index) => {
                let index = position(*index);
                return Ok(Arc::new(Column::new(input.field(index).name(), index)));
            }
            Form::Literal(value) => return Ok(Arc::new(Literal::new(value.clone()))),
            Form::Call(node) => node,
        };
        let mut arguments = node
            .arguments
            .iter()
            .map(|argument| argument.physical(input, position))
            .collect::<Result<Vec<_>>>()?;
        Ok(match &node.method {
            Method::Compare(operator) => {
                Arc::new(BinaryExpr::new(arguments.remove(0), *operator, arguments.remove(0)))
            }
            Method::InList => in_list(arguments.remove(0), arguments, &false, input)?,
            Method::Like => Arc::new(LikeExpr::new(false, false, arguments.remove(0), arguments.remove(0))),
            Method::Not => Arc::new(NotExpr::new(arguments.remove(0))),
            Method::IsNull => Arc::new(IsNullExpr::new(arguments.remove(0))),
            Method::Case => {
                let otherwise = arguments.pop();
                let branches = arguments.chunks(2).map(|pair| (pair[0].clone(), pair[1].clone())).collect();
                Arc::new(CaseExpr::try_new(None, branches, otherwise)?)
            }
            Method::Function(function) => {
                let field = Arc::new(self.ty.field(&node.name));
                Arc::new(ScalarFunctionExpr::new(
                    &node.name,
                    function.clone(),
                    arguments,
                    field,
                    OPTIONS.clone(),
                ))
            }
            Method::Kernel(_) | Method::And | Method::Or | Method::Coalesce => {
                Arc::new(OwnCall { node: node.clone(), ty: self.ty.clone(), arguments })
            }
        })
    }
}

#[derive(Debug)]
struct OwnCall {
    node: Arc<Node>,
    ty: Type,
    arguments: Vec<Physical>,
}

impl OwnCall {
    fn run(&self, kernel: &Kernel, batch: &RecordBatch) -> Result<ColumnarValue> {
        let mut values = Vec::with_capacity(self.arguments.len());
        for argument in &self.arguments {
            values.push(match argument.evaluate(batch)? {
                ColumnarValue::Array(array) => Argument { array, is_constant: false },
                ColumnarValue::Scalar(value) => Argument { array: value.to_array()?, is_constant: true },
            });
        }
        let is_constant = !values.is_empty() && values.iter().all(|value| value.is_constant);
        let rows = if is_constant { 1 } else { batch.num_rows() };
        let result = kernel(&Arguments { values, rows }).map_err(DataFusionError::Execution)?;
        debug_assert_eq!((result.data_type(), result.len()), (&self.ty.arrow(), rows), "{}", self.node.name);
        if is_constant {
            return ScalarValue::try_from_array(&result, 0).map(ColumnarValue::Scalar);
        }
        Ok(ColumnarValue::Array(result))
    }

    /// An operand that can fail sees only the rows that the operands before it left undecided.
    fn run_lazily(&self, batch: &RecordBatch) -> Result<ColumnarValue> {
        let rows = batch.num_rows();
        let mut result = self.arguments[0].evaluate(batch)?.into_array(rows)?;
        for (operand, scalar) in self.arguments.iter().zip(&self.node.arguments).skip(1) {
            let undecided = match self.node.method {
                Method::Coalesce => is_null(&result)?,
                Method::And => other_than(false, result.as_boolean()),
                _ => other_than(true, result.as_boolean()),
            };
            if undecided.true_count() == 0 {
                break;
            }
            let next = if scalar.can_fail() {
                operand.evaluate_selection(batch, &undecided)
            } else {
                operand.evaluate(batch)
            };
            let next = next?.into_array(rows)?;
            result = match self.node.method {
                Method::Coalesce => zip(&undecided, &next, &result)?,
                Method::And => Arc::new(and_kleene(result.as_boolean(), next.as_boolean())?),
                _ => Arc::new(or_kleene(result.as_boolean(), next.as_boolean())?),
            };
        }
        Ok(ColumnarValue::Array(result))
    }
}

/// Which values are NULL or the opposite of `value`.
fn other_than(value: bool, values: &BooleanArray) -> BooleanArray {
    let opposite = if value { !values.values() } else { values.values().clone() };
    values.nulls().map(|nulls| &opposite | &!nulls.inner()).unwrap_or(opposite).into()
}

impl PhysicalExpr for OwnCall {
    fn data_type(&self, _: &Schema) -> Result<DataType> {
        Ok(self.ty.arrow())
    }

    fn nullable(&self, _: &Schema) -> Result<bool> {
        Ok(true)
    }

    fn return_field(&self, _: &Schema) -> Result<arrow::datatypes::FieldRef> {
        Ok(Arc::new(self.ty.field(&self.node.name)))
    }

    fn evaluate(&self, batch: &RecordBatch) -> Result<ColumnarValue> {
        match &self.node.method {
            _ if batch.num_rows() == 0 => Ok(ColumnarValue::Array(new_empty_array(&self.ty.arrow()))),
            Method::Kernel(kernel) => self.run(kernel, batch),
            _ => self.run_lazily(batch),
        }
    }

    fn children(&self) -> Vec<&Physical> {
        self.arguments.iter().collect()
    }

    fn with_new_children(self: Arc<Self>, arguments: Vec<Physical>) -> Result<Physical> {
        Ok(Arc::new(Self { node: self.node.clone(), ty: self.ty.clone(), arguments }))
    }

    fn fmt_sql(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, out)
    }

    fn is_volatile_node(&self) -> bool {
        self.arguments.is_empty()
    }
}

impl fmt::Display for OwnCall {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}(", self.node.name)?;
        for (index, argument) in self.arguments.iter().enumerate() {
            write!(out, "{}{argument}", if index == 0 { "" } else { ", " })?;
        }
        out.write_str(")")
    }
}

impl PartialEq for OwnCall {
    fn eq(&self, other: &Self) -> bool {
        self.node.name == other.node.name && self.ty == other.ty && self.arguments == other.arguments
    }
}

impl Eq for OwnCall {}

impl Hash for OwnCall {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.node.name.hash(state);
        self.arguments.hash(state);
    }
}
