//! The status as Prometheus metrics.

use std::fmt;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, text};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;
use seedsort_core::sorting::{RejectReason, SortCounters};
use seedsort_core::units::to_f64;
use seedsort_supervisor::{AlarmKind, Status};
use strum::VariantArray;

const OPEN_METRICS_CONTENT_TYPE: &str =
    "application/openmetrics-text; version=1.0.0; charset=utf-8";
const PROMETHEUS_TEXT_CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

/// The samples that share a metric name.
struct MetricFamily {
    name: &'static str,
    help: &'static str,
    samples: Vec<Sample>,
}

struct Sample {
    /// Names and values. Empty for a scalar metric.
    labels: Vec<(&'static str, String)>,
    value: f64,
}

#[derive(Debug)]
struct StatusCollector {
    status: Status,
    age_s: f64,
}

/// Returns the content type and the body for a request whose `Accept` header is `accept`. `age_s`
/// is the age of `status`.
pub(crate) fn render_metrics(status: Status, age_s: f64, accept: &str) -> (&'static str, String) {
    let mut registry = Registry::with_prefix("seedsort");
    let mut rendered = String::new();
    let collector = StatusCollector { status, age_s };
    let counters = collector.build_counters();
    registry.register_collector(Box::new(collector));
    text::encode(&mut rendered, &registry).expect("writing to a String cannot fail");
    if accept.contains("application/openmetrics-text") {
        return (OPEN_METRICS_CONTENT_TYPE, rendered);
    }
    // The Prometheus text format differs only in the `_total` suffix on a counter's HELP and TYPE.
    for MetricFamily { name, .. } in counters {
        for keyword in ["HELP", "TYPE"] {
            let line_prefix = format!("# {keyword} seedsort_{name}");
            rendered =
                rendered.replacen(&format!("{line_prefix} "), &format!("{line_prefix}_total "), 1);
        }
    }
    (PROMETHEUS_TEXT_CONTENT_TYPE, rendered)
}

fn build_scalar_metric(
    name: &'static str,
    help: &'static str,
    value: impl Into<Option<f64>>,
) -> MetricFamily {
    let sample = value.into().map(|value| Sample { labels: Vec::new(), value });
    MetricFamily { name, help, samples: sample.into_iter().collect() }
}

/// Builds a sample for each pair of `counts`: a value of the label `label_name`, and its count.
fn build_samples<L: ToString>(
    label_name: &'static str,
    counts: impl IntoIterator<Item = (L, u64)>,
) -> Vec<Sample> {
    let build_sample = |(label_value, count): (L, u64)| Sample {
        labels: vec![(label_name, label_value.to_string())],
        value: to_f64(count),
    };
    counts.into_iter().map(build_sample).collect()
}

fn build_outcome_samples(counters: &SortCounters) -> Vec<Sample> {
    build_samples(
        "fate",
        [
            ("accepted", counters.accepted),
            ("rejected", counters.rejected),
            ("missed", counters.missed),
        ],
    )
}

impl StatusCollector {
    fn build_counters(&self) -> Vec<MetricFamily> {
        let Status { total, valve_cycles, .. } = &self.status;
        vec![
            MetricFamily {
                name: "kernels",
                help: "Kernels by outcome",
                samples: build_outcome_samples(total),
            },
            MetricFamily {
                name: "rejects",
                help: "Rejected and missed kernels by reason",
                samples: build_samples("reason", RejectReason::ALL.into_iter().zip(total.reasons)),
            },
            build_scalar_metric("lines", "Camera lines received", to_f64(total.lines)),
            build_scalar_metric("lines_lost", "Camera lines lost", to_f64(total.lines_lost)),
            build_scalar_metric("specks", "Objects too small to be kernels", to_f64(total.specks)),
            build_scalar_metric(
                "unsorted_meters",
                "Belt that may have passed unsorted",
                total.unsorted_mm / 1e3,
            ),
            MetricFamily {
                name: "valve_cycles",
                help: "Openings in all runs of this line",
                samples: build_samples("valve", valve_cycles.iter().copied().enumerate()),
            },
        ]
    }

    fn build_gauges(&self) -> Vec<MetricFamily> {
        let Self { status, age_s } = self;
        let recent = &status.recent;
        let lanes = || status.lot.lanes.0.iter().enumerate();

        let alarms = AlarmKind::VARIANTS.iter().map(|&name| (name, status.has_alarm(name).into()));
        vec![
            build_scalar_metric(
                "state",
                "The PackML state's number",
                f64::from(status.state as u8),
            ),
            build_scalar_metric(
                "feed_permit",
                "1 while seed may be fed",
                f64::from(status.feed_permit),
            ),
            build_scalar_metric(
                "product_ok",
                "1 while what leaves the nozzles is sorted",
                f64::from(status.product_ok),
            ),
            build_scalar_metric(
                "belt_speed_meters_per_second",
                "The belt's speed",
                status.belt_speed_mm_s / 1e3,
            ),
            build_scalar_metric(
                "sensitivity",
                "From 0 to 100",
                f64::from(status.sensitivity.value()),
            ),
            build_scalar_metric("reject_ratio", "The recent reject rate", recent.reject_rate),
            build_scalar_metric(
                "latency_margin_seconds",
                "Minimum margin of a classification to its deadline over the last 10 s",
                recent.margin_ms.map(|ms| ms / 1e3),
            ),
            build_scalar_metric(
                "status_age_seconds",
                "Time since the control thread last reported",
                *age_s,
            ),
            MetricFamily {
                name: "lot_info",
                help: "1, with this lot's name",
                samples: build_samples("lot", [(&status.lot.name, 1)]),
            },
            MetricFamily {
                name: "recipe_info",
                help: "1, with the recipe's name",
                samples: build_samples("recipe", [(&status.recipe.name, 1)]),
            },
            MetricFamily {
                name: "lot_kernels",
                help: "This lot's kernels by outcome",
                samples: build_outcome_samples(&status.lot.counters),
            },
            MetricFamily {
                name: "lot_lane_kernels",
                help: "This lot's kernels by lane",
                samples: build_samples(
                    "lane",
                    lanes().map(|(lane_index, lane)| (lane_index, lane.kernels)),
                ),
            },
            MetricFamily {
                name: "lot_lane_rejects",
                help: "This lot's rejects by lane",
                samples: build_samples(
                    "lane",
                    lanes().map(|(lane_index, lane)| (lane_index, lane.reject_count())),
                ),
            },
            MetricFamily {
                name: "alarm_active",
                help: "1 while the alarm is active, even if shelved",
                samples: build_samples("alarm", alarms),
            },
        ]
    }
}

impl Collector for StatusCollector {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        for MetricFamily { name, help, samples } in self.build_counters() {
            let mut family = encoder.encode_descriptor(name, help, None, MetricType::Counter)?;
            for Sample { labels, value } in samples {
                family
                    .encode_family(&labels)?
                    .encode_counter::<Vec<(&str, String)>, _, f64>(&value, None)?;
            }
        }
        for MetricFamily { name, help, samples } in self.build_gauges() {
            let mut family = encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
            for Sample { labels, value } in samples {
                family.encode_family(&labels)?.encode_gauge(&value)?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_prometheus_format_has_the_total_suffix_in_its_type_line() {
        let mut status = Status::default();
        status.total.missed = 3;
        for (accept, expected_content_type, expected_type_line) in [
            ("", PROMETHEUS_TEXT_CONTENT_TYPE, "# TYPE seedsort_kernels_total counter"),
            (
                OPEN_METRICS_CONTENT_TYPE,
                OPEN_METRICS_CONTENT_TYPE,
                "# TYPE seedsort_kernels counter",
            ),
        ] {
            let (content_type, text) = render_metrics(status.clone(), 0.0, accept);
            assert_eq!(content_type, expected_content_type);
            assert!(text.contains(expected_type_line), "{text}");
            assert!(text.contains("seedsort_kernels_total{fate=\"missed\"} 3"), "{text}");
        }
    }
}
