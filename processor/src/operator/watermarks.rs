//! The watermarks at an operator: one for each input, and its own.
//!
//! Its own is the least among the inputs that are not idle, or the greatest once all are idle, just as a
//! source's is among its partitions. It never falls, so an input that wakes finds closed what closed meanwhile.

use super::{FINAL_WATERMARK, NO_WATERMARK};

/// What an operator tells those after it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub(crate) struct Mark {
    pub(crate) watermark: i64,
    pub(crate) is_idle: bool,
}

impl Mark {
    pub(super) const NONE: Self = Self { watermark: NO_WATERMARK, is_idle: false };
}

pub(super) struct Watermarks {
    pub(super) inputs: Vec<Mark>,
    pub(super) table_input: Option<usize>,
    pub(super) own: Mark,
}

impl Watermarks {
    /// The inputs that can still move the operator's watermark.
    fn open_inputs(&self) -> impl Iterator<Item = (usize, Mark)> {
        let inputs = self.inputs.iter().copied().enumerate();
        inputs.filter(|(input, mark)| Some(*input) != self.table_input && mark.watermark != FINAL_WATERMARK)
    }

    /// The least watermark of the inputs that the operator waits for, apart from one.
    pub(super) fn least_but(&self, left_out: Option<usize>) -> Option<i64> {
        let awaited = self.open_inputs().filter(|(input, mark)| !mark.is_idle && Some(*input) != left_out);
        awaited.map(|(_, mark)| mark.watermark).min()
    }

    /// Moves the operator's own watermark after those of its inputs.
    pub(super) fn combine(&mut self) {
        let (least, greatest) =
            (self.least_but(None), self.open_inputs().map(|(_, mark)| mark.watermark).max());
        self.own.watermark = self.own.watermark.max(least.or(greatest).unwrap_or(FINAL_WATERMARK));
        self.own.is_idle = least.is_none() && greatest.is_some();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_idle_input_a_finished_one_and_a_table_hold_nothing_back() {
        let (active, idle) =
            (|watermark| Mark { watermark, is_idle: false }, |watermark| Mark { watermark, is_idle: true });
        for (inputs, table_input, expected) in [
            ([active(3), active(9)], None, active(3)),
            ([idle(3), active(9)], None, active(9)),
            ([idle(3), idle(9)], None, idle(9)),
            ([idle(3), active(FINAL_WATERMARK)], None, idle(3)),
            ([active(FINAL_WATERMARK); 2], None, active(FINAL_WATERMARK)),
            ([active(9), Mark::NONE], Some(1), active(9)),
            ([active(1), idle(9)], None, active(2)),
        ] {
            let mut watermarks = Watermarks { inputs: inputs.into(), table_input, own: active(2) };
            watermarks.combine();
            assert_eq!(watermarks.own, expected, "{inputs:?}");
        }
    }
}
