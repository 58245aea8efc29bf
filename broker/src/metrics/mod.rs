//! What a node tells Prometheus. [`Meters`] count as things happen, and the rest is read at each scrape.
//!
//! Names and labels are public, as `docs/monitoring.md` lists them.

mod meters;
mod scrape;

pub use meters::Seldom;
pub(crate) use meters::{Meters, Traffic};
use prometheus::core::{AtomicF64, Collector, GenericCounterVec};
use prometheus::proto::MetricFamily;
use prometheus::{GaugeVec, Opts, TextEncoder};

/// The metrics of one scrape.
#[derive(Default)]
pub struct Readings(Vec<MetricFamily>);

impl Readings {
    /// Each row has a value for each label. A name that ends in `_total` is a counter's, and any other a gauge's.
    pub fn add<'a, const N: usize>(
        &mut self,
        (name, help): (&str, &str),
        labels: [&str; N],
        rows: impl IntoIterator<Item = ([&'a str; N], f64)>,
    ) {
        const VALID: &str = "the names are valid";
        let (options, rows) = (Opts::new(name, help), rows.into_iter());
        if name.ends_with("_total") {
            let counters = GenericCounterVec::<AtomicF64>::new(options, &labels).expect(VALID);
            rows.for_each(|(values, count)| counters.with_label_values(&values).inc_by(count));
            self.collect(&counters);
        } else {
            let gauges = GaugeVec::new(options, &labels).expect(VALID);
            rows.for_each(|(values, amount)| gauges.with_label_values(&values).add(amount));
            self.collect(&gauges);
        }
    }

    pub fn add_one(&mut self, name_and_help: (&str, &str), value: f64) {
        self.add(name_and_help, [], [([], value)]);
    }

    fn collect(&mut self, collector: &dyn Collector) {
        self.0.extend(collector.collect().into_iter().filter(|family| !family.get_metric().is_empty()));
    }

    /// In Prometheus's text format.
    pub fn text(&self) -> String {
        TextEncoder::new().encode_to_string(&self.0).expect("every family has a name and a metric")
    }
}
