//! Runs rows, in order, through the attempts of their keys.
//!
//! Every row starts an attempt, and an attempt forks where several variables could take a row. Of the attempts
//! with one start, the first to be complete wins. It is put out once no attempt with an earlier start is left.
//!
//! Keys advance in step, a row each, so that a definition is evaluated for all of them in one batch. A
//! definition that fails does not fit, and its values are a dead letter.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use logmill_sql::plan::{Definition, Pattern};

use super::attempt::{Attempt, Supposed};
use super::partition::{Partition, Partitions, deadline_ms};
use super::readings::Readings;
use crate::encoding::RowDecoder;
use crate::fault::Fault;
use crate::operator::{BATCH_BYTES, BATCH_ROWS, Change, Context, Emitter, Rows, Verdict, evaluate_condition};
use crate::state::wire::Reader;

/// For one key. Beyond it, the attempts that started last are dropped, and a dead letter says so.
const ATTEMPTS_MAX: usize = 10_000;

pub(super) struct Matcher {
    plan: Arc<Pattern>,
    schema: SchemaRef,
    pub(super) partitions: Partitions,
    /// For each variable that has a condition.
    questions: Vec<Option<Questions>>,
    /// Whether the row fits, for each open variable of each attempt of each key.
    answers: Vec<Result<bool, Box<Failure>>>,
    measures: Readings,
    emitter: Emitter,
    row: Vec<u8>,
}

/// The values that one condition is yet to be evaluated on.
struct Questions {
    readings: Readings,
    rows: RowDecoder,
    /// Each row's place among the answers.
    places: Vec<usize>,
}

/// It is reported only if the answer matters.
struct Failure {
    values: Rows,
    cause: String,
}

impl Matcher {
    pub(super) fn new(plan: Arc<Pattern>, schema: SchemaRef) -> Result<Self, Fault> {
        let questions = plan.variables.iter().map(|variable| {
            let Definition::Condition { readings, schema, .. } = &variable.definition else {
                return Ok(None);
            };
            let (readings, rows) =
                (Readings::new(readings, schema.fields())?, RowDecoder::new(schema.clone()));
            Ok(Some(Questions { readings, rows, places: Vec::new() }))
        });
        Ok(Self {
            partitions: Partitions::new(&plan),
            questions: questions.collect::<Result<_, Fault>>()?,
            answers: Vec::new(),
            measures: Readings::new(&plan.measures, &schema.fields()[plan.keys.len()..])?,
            emitter: Emitter::new(schema.clone(), false),
            row: Vec::new(),
            schema,
            plan,
        })
    }

    /// Matches the rows that have arrived in each partition, and stores what is left.
    pub(super) fn run(&mut self, mut partitions: Vec<Partition>, context: &mut Context) -> Result<(), Fault> {
        for arrival in 0.. {
            for done in partitions.extract_if(.., |partition| partition.arrived.len() == arrival) {
                self.partitions.save(&self.plan, done)?;
            }
            if partitions.is_empty() {
                break;
            }
            for partition in &mut partitions {
                let time_ms = partition.arrived[arrival].0;
                self.expire(partition, time_ms, context)?;
                partition.attempts.push(Attempt::new(
                    partition.number_of(arrival),
                    time_ms,
                    &self.plan.variables,
                ));
                self.ask(partition, arrival)?;
            }
            (0..self.questions.len()).try_for_each(|variable| self.answer(variable))?;
            let mut answers = std::mem::take(&mut self.answers);
            let mut unread = answers.drain(..);
            for partition in &mut partitions {
                self.step(partition, &mut unread, context)?;
                self.release(partition, partition.arrived[arrival].0, context)?;
            }
            drop(unread);
            self.answers = answers;
        }
        self.emitter.finish(context)
    }

    /// Ends the attempts of all keys that are out of time.
    pub(super) fn expire_all(&mut self, now_ms: i64, context: &mut Context) -> Result<(), Fault> {
        while let Some(mut partition) = self.partitions.overdue(&self.plan, now_ms)? {
            self.expire(&mut partition, now_ms, context)?;
            self.partitions.save(&self.plan, partition)?;
        }
        self.emitter.finish(context)
    }

    fn expire(&mut self, partition: &mut Partition, now_ms: i64, context: &mut Context) -> Result<(), Fault> {
        while let Some(deadline_ms) =
            deadline_ms(&self.plan, &partition.attempts).filter(|at_ms| *at_ms <= now_ms)
        {
            let start_ms = partition.attempts[0].start_ms;
            partition.attempts.retain(|attempt| attempt.is_complete || attempt.start_ms > start_ms);
            self.release(partition, deadline_ms, context)?;
        }
        Ok(())
    }

    fn ask(&mut self, partition: &Partition, arrival: usize) -> Result<(), Fault> {
        let (plan, number) = (self.plan.clone(), partition.number_of(arrival));
        for attempt in &partition.attempts {
            for variable in attempt.open_variables(&plan.variables) {
                let answer = match (&plan.variables[variable].definition, &mut self.questions[variable]) {
                    (Definition::Column(column), _) => {
                        let value = self.partitions.value(partition, number, *column)?;
                        Ok(Reader(value.unwrap_or_default()).integer()? == Some(1))
                    }
                    (Definition::Condition { schema, .. }, Some(Questions { readings, rows, places })) => {
                        let supposed = Supposed { attempt, taker: Some(variable) };
                        match readings.read(supposed, 0, (&mut self.partitions, partition), &mut self.row)? {
                            Some(cause) => {
                                Err(Box::new(Failure { values: Rows::single(schema, &[&self.row])?, cause }))
                            }
                            None => {
                                places.push(self.answers.len());
                                rows.push(&[&self.row])?;
                                Ok(false)
                            }
                        }
                    }
                    _ => Ok(true),
                };
                self.answers.push(answer);
                let rows = self.questions[variable].as_ref().map(|questions| &questions.rows);
                if rows.is_some_and(|rows| rows.len() >= BATCH_ROWS || rows.bytes() >= BATCH_BYTES) {
                    self.answer(variable)?;
                }
            }
        }
        Ok(())
    }

    fn answer(&mut self, variable: usize) -> Result<(), Fault> {
        if let (Definition::Condition { condition, .. }, Some(Questions { rows, places, .. })) =
            (&self.plan.variables[variable].definition, &mut self.questions[variable])
            && !places.is_empty()
        {
            let batch = rows.finish()?;
            evaluate_condition(condition, &batch, &mut |row, answer| {
                self.answers[places[row]] = answer.map_err(|cause| {
                    let values = Rows::results(batch.slice(row, 1));
                    Box::new(Failure { values, cause })
                });
            });
            places.clear();
        }
        Ok(())
    }

    /// Replaces each attempt with one for each variable that takes the row.
    fn step(
        &mut self,
        partition: &mut Partition,
        answers: &mut impl Iterator<Item = Result<bool, Box<Failure>>>,
        context: &mut Context,
    ) -> Result<(), Fault> {
        let (variables, mut takers) = (&self.plan.variables[..], Vec::new());
        let room = Vec::with_capacity(partition.attempts.len() + 1);
        for attempt in std::mem::replace(&mut partition.attempts, room) {
            let mut is_claimed = false;
            for (variable, answer) in attempt.open_variables(variables).zip(&mut *answers) {
                match answer {
                    _ if is_claimed => {}
                    Ok(false) => {}
                    Ok(true) => {
                        is_claimed = variables[variable].is_greedy;
                        takers.extend((!attempt.is_full(variable, variables)).then_some(variable));
                    }
                    Err(failure) => {
                        context.rejects.push(&failure.values, 0, Verdict::DeadLetter, failure.cause)
                    }
                }
            }
            if attempt.is_complete {
                partition.attempts.push(attempt);
                continue;
            }
            for (mut next, variable) in std::iter::repeat_n(attempt, takers.len()).zip(takers.drain(..)) {
                next.take(variable, variables);
                admit(&mut partition.attempts, next);
            }
        }
        if partition.attempts.len() > ATTEMPTS_MAX {
            partition.attempts.truncate(ATTEMPTS_MAX);
            let keys = self.schema.project(&Vec::from_iter(0..self.plan.keys.len()))?;
            let cause = format!(
                "this key has over {ATTEMPTS_MAX} partial matches, so the latest were dropped; \
                 add WITHIN, or narrow the pattern's first variable"
            );
            let key = Rows::single(&keys.into(), &[&partition.key])?;
            context.rejects.push(&key, 0, Verdict::DeadLetter, cause);
        }
        Ok(())
    }

    fn release(
        &mut self,
        partition: &mut Partition,
        now_ms: i64,
        context: &mut Context,
    ) -> Result<(), Fault> {
        while let Some(first) = partition.attempts.first().filter(|first| first.is_complete) {
            let failure = self.measures.read(
                first.as_it_is(),
                now_ms,
                (&mut self.partitions, partition),
                &mut self.row,
            )?;
            let parts = [&partition.key[..], &self.row];
            match failure {
                Some(cause) => {
                    context.rejects.push(&Rows::single(&self.schema, &parts)?, 0, Verdict::DeadLetter, cause)
                }
                None => self.emitter.push(&parts, Change::Insert, None, context)?,
            }
            let resumption = first.resumption(self.plan.skip);
            partition.attempts.retain(|attempt| attempt.start >= resumption);
        }
        Ok(())
    }
}

/// Adds an attempt after the others, unless one with its start is complete. If it is, it ends those.
fn admit(attempts: &mut Vec<Attempt>, next: Attempt) {
    if attempts.last().is_some_and(|last| last.start == next.start && last.is_complete) {
        return;
    }
    while next.is_complete && attempts.pop_if(|last| last.start == next.start).is_some() {}
    attempts.push(next);
}
