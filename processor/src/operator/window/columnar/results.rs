//! The rows that come out of a window when it closes.

use std::sync::Arc;

use arrow::array::{ArrayRef, TimestampMillisecondArray};

use super::Columnar;
use super::groups::{FLAGS, Group, Groups, OVERFLOWED};
use crate::encoding::ColumnBuilder;
use crate::fault::Fault;
use crate::operator::{BATCH_BYTES, BATCH_ROWS, Context, Rows, Verdict, batch_of};
use crate::state::wire::Reader;
use crate::status::WindowDue;

impl Columnar {
    pub(super) fn emit(
        &self,
        window: WindowDue,
        groups: &Groups,
        context: &mut Context,
    ) -> Result<(), Fault> {
        let (mut chosen, mut bytes) = (Vec::new(), 0);
        for group in groups.all() {
            let words = &groups.words[group as usize..];
            if let Some(cause) = groups.overflow.as_ref().filter(|_| words[FLAGS] & OVERFLOWED != 0) {
                context.rejects.push(
                    &self.results(window, &[group], groups)?,
                    0,
                    Verdict::DeadLetter,
                    cause.clone(),
                );
                continue;
            }
            bytes += groups.with_key(group, <[u8]>::len);
            bytes +=
                self.accumulators.iter().map(|call| call.result_bytes(words, &groups.texts)).sum::<usize>();
            chosen.push(group);
            if chosen.len() == BATCH_ROWS || bytes >= BATCH_BYTES {
                context.emit(self.results(window, &chosen, groups)?)?;
                chosen.clear();
                bytes = 0;
            }
        }
        context.emit(self.results(window, &chosen, groups)?)
    }

    fn results(&self, window: WindowDue, chosen: &[Group], groups: &Groups) -> Result<Rows, Fault> {
        let (key_fields, other_fields) = self.schema.fields().split_at(self.plan.keys.len());
        let mut keys = Vec::from_iter(key_fields.iter().map(|field| ColumnBuilder::new(field.data_type())));
        for &group in chosen {
            groups.with_key(group, |key| {
                let mut key = Reader(key);
                keys.iter_mut().try_for_each(|column| column.decode(&mut key))
            })?;
        }
        let time_ms = self.plan.window.time_of(window.end_ms);
        let bounds =
            [window.start_ms, window.end_ms, time_ms].into_iter().zip(other_fields).map(|(time, field)| {
                let times = TimestampMillisecondArray::from_value(time, chosen.len());
                Ok(Arc::new(times.with_data_type(field.data_type().clone())) as ArrayRef)
            });
        let aggregates = self.accumulators.iter().map(|call| call.results(chosen, groups));
        let columns = keys.iter_mut().map(ColumnBuilder::finish).chain(bounds).chain(aggregates);
        let columns = columns.collect::<Result<_, _>>()?;
        Ok(Rows::results(batch_of(self.schema.clone(), columns, chosen.len())?))
    }
}
