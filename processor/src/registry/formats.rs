//! What the formats of jobs and queries need of the registry.

use logmill_sql::plan::{Format, JobPlan, Operator};

use super::schema::Parsed;
use super::{Kind, Refusal, Registry, Result, STORE_FAILED, Schema, refusal};
use crate::fault::Fault;
use crate::format::avro;

impl Registry {
    /// The inner error is the fault of the record that names the schema.
    pub(crate) fn avro(&self, id: u32) -> Result<Result<avro::Schema, String>, Fault> {
        match self.with(|store| store.parse(store.schema(id)?)) {
            Ok(Parsed::Avro(schema)) => Ok(Ok(schema)),
            Ok(Parsed::Protobuf(_)) => Ok(Err(format!("schema {id} is Protobuf"))),
            Err(Refusal { error_code: STORE_FAILED, message }) => Err(Fault::Transient(message)),
            Err(Refusal { message, .. }) => Ok(Err(message)),
        }
    }

    /// Fills in what a plan's formats need of the registry. With `registers`, the sinks' schemas are added to it.
    pub(crate) fn resolve(&self, plan: &JobPlan, registers: bool) -> Result<JobPlan, Fault> {
        let mut plan = plan.clone();
        for node in &mut plan.nodes {
            let (table, value, key, is_sink) = match &mut node.operator {
                Operator::Source(source) => (&source.table, &mut source.format, &mut source.key, false),
                Operator::Sink(sink) => (&sink.table, &mut sink.format, &mut sink.key, true),
                _ => continue,
            };
            for format in key.iter_mut().map(|key| &mut key.format).chain([value]) {
                self.fill(format, is_sink, registers).map_err(|Refusal { error_code, message }| {
                    let reason = format!("the schema of table {table}: {message}");
                    if error_code == STORE_FAILED { Fault::Transient(reason) } else { Fault::Fatal(reason) }
                })?;
            }
        }
        Ok(plan)
    }

    fn fill(&self, format: &mut Format, is_sink: bool, registers: bool) -> Result<()> {
        match format {
            Format::Avro(options) if let Some(subject) = &options.subject => {
                let schema =
                    Schema { kind: Kind::Avro, schema: options.schema.clone(), references: Vec::new() };
                options.id = self.change(|store| {
                    let new = is_sink.then(|| store.registration(subject, schema.clone())).transpose()?;
                    Ok(new.filter(|_| registers).map_or((0, Vec::new()), |(new, entries)| (new.id, entries)))
                })?;
            }
            Format::Protobuf(options) => {
                match self.with(|store| store.parse(&store.version(&options.subject, None, false)?.schema))? {
                    Parsed::Protobuf(file) => options.descriptors = file.parent_pool().encode_to_vec(),
                    Parsed::Avro(_) => {
                        return Err(refusal(42201, format!("subject {} is Avro", options.subject)));
                    }
                }
            }
            _ => {}
        }
        Ok(())
    }
}
