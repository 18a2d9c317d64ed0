//! One event's stacks as Pyroscope takes them: under its names for types, and without sample labels,
//! each of which it would make a series.

use super::{Builder, proto, signed, unit};
use crate::model::*;
use crate::query::{Cost, Naming};
use prost::Message;
use std::time::Duration;

/// The server cuts a deeper stack at the leaf, which would charge its time to a caller.
pub const MAX_DEPTH: usize = 1000;

/// A server takes any type with `cpu` in its name for CPU time, and refuses one with `-`.
fn type_name(event: &Event) -> String {
    match event.unit {
        Unit::Nanoseconds => "cpu".to_owned(),
        Unit::WaitingNanoseconds if event.name.starts_with("wall") => "wall".to_owned(),
        Unit::WaitingNanoseconds => "waiting".to_owned(),
        Unit::Events => {
            let name = event.name.to_lowercase().replace("cpu", "core");
            name.replace(|c: char| !c.is_ascii_alphanumeric(), "_")
        }
    }
}

pub struct Upload<'a> {
    pub tables: &'a Tables,
    pub event: &'a Event,
    /// Microseconds since the Unix epoch.
    pub began: u64,
    pub duration: Duration,
}

impl Builder<'_> {
    fn cut_marker(&mut self) -> u64 {
        let (function_id, id) =
            (self.profile.function.len() as u64 + 1, self.profile.location.len() as u64 + 1);
        let name = self.string(Image::CUT);
        self.profile.function.push(proto::Function { id: function_id, name, filename: 0 });
        let line = vec![proto::Line { function_id, line: 0 }];
        self.profile.location.push(proto::Location { id, line, ..Default::default() });
        id
    }
}

impl Upload<'_> {
    /// Not compressed. A stack keeps its innermost `depth` frames, inlined ones included.
    pub fn encode(&self, rows: &[(StackId, Cost)], depth: usize) -> Vec<u8> {
        let mut builder = Builder::new(self.tables, Naming { inline: true, ..Naming::default() });
        builder.names_every_location = true;
        let (name, unit) = (type_name(self.event), unit(self.event));
        builder.profile.sample_type =
            vec![builder.value_type("samples", "count"), builder.value_type(&name, unit)];
        builder.profile.period_type = Some(builder.value_type(&name, unit));
        let total: Cost = rows.iter().map(|&(_, cost)| cost).sum();
        builder.profile.period = signed(total.period.checked_div(total.samples).unwrap_or(0));
        builder.profile.time_nanos = signed(self.began.saturating_mul(1000));
        builder.profile.duration_nanos = self.duration.as_nanos().try_into().unwrap_or(i64::MAX);
        let mut cut = None;
        for &(stack, cost) in rows {
            let (mut location_id, mut frames) = (Vec::new(), 0);
            for location in self.tables.shown(stack, false) {
                frames += builder.labeller.frames(location).len();
                if frames >= depth {
                    location_id.push(*cut.get_or_insert_with(|| builder.cut_marker()));
                    break;
                }
                location_id.push(builder.location(location));
            }
            let value = [cost.samples, cost.period].map(signed).into();
            builder.profile.sample.push(proto::Sample { location_id, value, label: Vec::new() });
        }
        builder.finish().encode_to_vec()
    }
}
