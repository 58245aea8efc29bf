//! A graph on one of several workers, where it runs a stage at a time.

use logmill_sql::plan::JobPlan;

use super::combiner::Combiner;
use super::exchanged::Exchanged;
use super::{Entrance, FINAL_WATERMARK, Graph, NO_WATERMARK, Pace, Surroundings, node};
use crate::fault::Fault;
use crate::parallel::{Cargo, Consignment, Layout, Share};

impl Graph {
    pub(crate) fn split(
        &mut self,
        plan: &JobPlan,
        layout: &Layout,
        worker: usize,
        workers: usize,
    ) -> Result<(), Fault> {
        for (place, (node, step)) in self.nodes.iter_mut().zip(&layout.steps).enumerate() {
            (node.stage, node.is_elsewhere) =
                (step.stage, worker > 0 && matches!(step.share, Share::Whole(_)));
            if !step.is_exchanged {
                continue;
            }
            let combiner =
                step.is_combined.then(|| Combiner::new(&plan.nodes[place], place, workers)).transpose()?;
            let keys = if let Share::ByKey(keys) = &step.share { Some(keys.clone()) } else { None };
            let operator = std::mem::replace(&mut node.operator, Box::new(Entrance));
            node.operator = Box::new(Exchanged { operator, place, keys, workers, combiner });
        }
        Ok(())
    }

    /// Runs what came through an exchange as far as the next ones.
    pub(crate) fn receive(
        &mut self,
        place: usize,
        input: usize,
        cargo: Cargo,
        mut around: Surroundings,
    ) -> Result<(), Fault> {
        let mut pace = Pace::NONE;
        if let Cargo::Rows(Consignment { rows, watermarks, others }) = &cargo {
            pace.others = *others;
            if let Some((origins, watermarks)) = rows.origins.as_ref().zip(watermarks.as_ref()) {
                let (all, origins) = (&mut self.record_watermarks, origins.values());
                all.resize(all.len().max(origins.last().map_or(0, |&last| last as usize + 1)), NO_WATERMARK);
                origins
                    .iter()
                    .zip(watermarks.values())
                    .for_each(|(&origin, &own)| all[origin as usize] = own);
                pace.record_watermarks = all;
            }
        }
        let mut cargo = Some(cargo);
        node::call(&mut self.nodes[place..], input, pace, around.borrow(), &mut |operator, context| {
            operator.receive(cargo.take().expect("it is called once"), context)
        })?;
        self.keep_to_budget(around.output, around.budget)
    }

    /// Sends the next stage all that it must have before its watermarks move, or with `is_flush` all there is.
    pub(crate) fn end_stage(&mut self, is_flush: bool, mut around: Surroundings) -> Result<(), Fault> {
        self.call_each(around.borrow(), &mut |operator, context| operator.complete_changes(context))?;
        for place in 0..self.nodes.len() {
            let &[input] = &self.nodes[place].inputs[..] else { continue };
            if self.nodes[place].stage != self.stage + 1 {
                continue;
            }
            // Only after the sources does the lead get a word in before rows are received, to stop all combining.
            let may_wait = !is_flush && self.stage == 0;
            let watermark = if may_wait { self.nodes[input].output.watermark } else { FINAL_WATERMARK };
            node::call(
                &mut self.nodes[place..],
                0,
                Pace::NONE,
                around.borrow(),
                &mut |operator, context| operator.send_held(watermark, context),
            )?;
        }
        Ok(())
    }

    pub(crate) fn has_large_sums(&self) -> bool {
        self.nodes.iter().any(|node| node.operator.has_large_sums())
    }
}
