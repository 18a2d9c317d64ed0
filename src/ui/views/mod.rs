//! One file for each view.

mod annotated;
mod callgraph;
mod calltree;
mod commands;
mod cpus;
mod event_columns;
mod flame;
mod neighbours;
mod processes;
mod source;
mod topdown_columns;

pub use annotated::Annotated;
pub use callgraph::Callgraph;
pub use calltree::Outline;
pub use cpus::{ByCpu, cpu_columns};
pub use flame::Flames;
pub use neighbours::Neighbourhood;
pub use processes::Tasks;
pub use source::Source;

use super::{change::ChangeColumns, format, state::State, style};
use crate::query::{Answer, Hidden, ImageNames, Label};
use ratatui::text::{Line, Span};

/// The IMAGE and FUNCTION columns.
#[derive(Clone, Copy)]
struct NameColumns<'a> {
    images: &'a ImageNames,
    image: usize,
    function: usize,
}

impl<'a> NameColumns<'a> {
    /// As wide as the names need, in steps so that they seldom move, and together within `room`.
    fn fit(answer: &'a Answer, labels: impl Iterator<Item = &'a Label>, room: usize) -> Self {
        let images = &*answer.image_names;
        let (image, function) = labels.fold((0, 0), |(image, function), label| {
            (
                format::width(images.of_label(label)).max(image),
                (format::width(&label.name) + 10 * usize::from(label.inlined)).max(function),
            )
        });
        let image = image.saturating_sub(10).next_multiple_of(4).min(room.saturating_sub(36) / 3) + 10;
        Self {
            images,
            image,
            function: function.next_multiple_of(8).max(16).min(room.saturating_sub(image + 2).max(8)),
        }
    }

    fn width(self) -> usize {
        self.image + self.function + 2
    }

    fn heading(self) -> String {
        format!(" {} {}", format::padded("IMAGE", self.image), format::padded("FUNCTION", self.function))
    }

    fn spans(self, label: &Label) -> [Span<'static>; 2] {
        let name = format::padded(&format::short(&format::label(label), self.function), self.function);
        [
            Span::styled(
                format!(" {} ", format::padded(self.images.of_label(label), self.image)),
                style::FAINT,
            ),
            Span::styled(name, style::name(label)),
        ]
    }

    fn detail(self, label: &Label) -> Option<String> {
        let is_ambiguous = *self.images.of_label(label) != label.image;
        (format::width(&format::label(label)) > self.function
            || format::width(&label.image) > self.image
            || is_ambiguous)
            .then(|| whole_name(label))
    }
}

fn whole_name(label: &Label) -> String {
    format!("{}  {}", format::label(label), label.path).trim_end().to_owned()
}

/// The row that says what the threshold hid, with its text `gap` columns after its share.
fn hidden_row(state: &State, hidden: Hidden, change: ChangeColumns, gap: usize) -> Vec<Line<'static>> {
    let (lead, what) = (change.blank(), format::hidden(hidden, state.settings.threshold));
    Vec::from_iter(
        (hidden.rows > 0)
            .then(|| Line::styled(format!("{lead}{:5.1}{:gap$}{what}", hidden.percent, ""), style::FAINT)),
    )
}
