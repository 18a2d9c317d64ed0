//! Lost samples and throttling, as markers. They are of no thread, so they get a track of their own.
//! The kernel records them some time after they began, so a marker is a moment and not a span.

use crate::model::{Loss, LossKind};
use serde_json::{Value, json};

pub const TRACK: &str = "Losses";
/// The track's strings.
pub const NAMES: [&str; 2] = ["Lost samples", "Throttled"];

/// A position in `NAMES`.
pub fn name(loss: &Loss) -> usize {
    usize::from(matches!(loss.kind, LossKind::Throttled(_)))
}

pub fn data(loss: &Loss) -> Value {
    let amount = match loss.kind {
        LossKind::Lost(samples) => format!("{samples} samples"),
        LossKind::Throttled(nanos) => format!("{} ms", nanos as f64 / 1e6),
    };
    json!({"type": "Loss", "amount": amount, "cpu": loss.cpu.known()})
}

pub fn schema() -> Value {
    let label = "{marker.name}: {marker.data.amount}";
    json!([{
        "name": "Loss",
        "display": ["marker-chart", "marker-table", "timeline-overview"],
        "tooltipLabel": label,
        "tableLabel": label,
        "fields": [
            {"key": "amount", "label": "Amount", "format": "string"},
            {"key": "cpu", "label": "CPU", "format": "integer"},
        ],
    }])
}
