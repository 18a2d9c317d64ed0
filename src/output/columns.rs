//! pmcstat's counting columns: a row for each interval.

use crate::model::*;
use std::io::{self, Write};
use std::time::Duration;

/// The digits of a 64-bit counter.
const MIN_WIDTH: usize = 20;
const ROWS_PER_HEADER: usize = 256;

/// A system-wide event has a column for each CPU.
type Column = (EventId, Option<Cpu>);

pub struct Columns {
    catalog: Catalog,
    interval: u64,
    rows_per_header: usize,
    totals: HashMap<Column, Reading>,
    printed: HashMap<Column, Reading>,
    /// The time of the last reading that is in no row yet, and the intervals that have their row.
    read_at: Option<Time>,
    intervals: u64,
    header: String,
    rows_since_header: usize,
}

/// The event as it was typed, without its qualifiers.
fn title(event: &Event, cpu: Option<Cpu>) -> String {
    let typed = &*event.requested;
    let name = if typed.contains('/') { typed } else { typed.split([',', ' ']).next().unwrap_or(typed) };
    match cpu {
        Some(cpu) => format!("s/{:02}/{name}", cpu.0),
        None => format!("{}/{name}", if event.system_wide { 's' } else { 'p' }),
    }
}

fn cell(reading: Reading, event: &Event) -> String {
    let mark = if reading.is_estimate() { "~" } else { "" };
    reading.scaled().map_or("never-ran".to_owned(), |count| format!("{mark}{}", event.show(count)))
}

impl Columns {
    /// `height` is that of the terminal, if the rows go to one.
    pub fn new(interval: Duration, height: Option<u16>) -> Self {
        Self {
            catalog: Catalog::default(),
            interval: Time::from(interval).0.max(1),
            rows_per_header: height
                .filter(|&rows| rows > 1)
                .map_or(ROWS_PER_HEADER, |rows| usize::from(rows) - 1),
            totals: HashMap::default(),
            printed: HashMap::default(),
            read_at: None,
            intervals: 0,
            header: String::new(),
            rows_since_header: 0,
        }
    }

    /// Takes a record, or `None` at the end.
    pub fn write(&mut self, record: Option<&Record>, out: &mut dyn Write) -> io::Result<()> {
        let Some(record) = record else { return self.read_at.map_or(Ok(()), |_| self.row(out)) };
        let Some(fact) = self.catalog.absorb_briefly(record.clone()) else { return Ok(()) };
        // The reading that ends an interval is stamped a microsecond before its end.
        let ended = |time: Time| time.0.saturating_add(1) / self.interval;
        if let Some(read_at) = self.read_at.filter(|&at| fact.time() > Some(at) && ended(at) > self.intervals)
        {
            self.intervals = ended(read_at);
            self.row(out)?;
        }
        if let Fact::Count(count) = fact
            && (count.occasion, count.thread) == (Occasion::Interval, None)
        {
            let event = self.catalog.about.event(count.event);
            let cpu = (event.system_wide && !event.cpus.is_empty()).then_some(count.cpu);
            *self.totals.entry((count.event, cpu)).or_default() += count.reading;
            self.read_at = Some(count.time);
        }
        Ok(())
    }

    fn row(&mut self, out: &mut dyn Write) -> io::Result<()> {
        let (mut header, mut row) = ("# ".to_owned(), "  ".to_owned());
        for (id, event) in self.catalog.about.events() {
            let Rate::Counted { cumulative } = event.rate else { continue };
            let cpus: Vec<_> =
                event.cpus.iter().filter(|_| event.system_wide).map(|&cpu| Some(cpu)).collect();
            // An event that a filter has left out has no reading at all, which is not 0.
            for cpu in if cpus.is_empty() { vec![None] } else { cpus } {
                let Some(total) = self.totals.get(&(id, cpu)) else { continue };
                let before =
                    self.printed.get(&(id, cpu)).filter(|_| !cumulative).copied().unwrap_or_default();
                let title = title(event, cpu);
                let width = title.chars().count().max(MIN_WIDTH);
                header += &format!("{title:>width$} ");
                row += &format!("{:>width$} ", cell(total.since(&before), event));
            }
        }
        if header != self.header || self.rows_since_header >= self.rows_per_header {
            writeln!(out, "{header}")?;
            (self.header, self.rows_since_header) = (header, 0);
        }
        (self.printed, self.read_at) = (self.totals.clone(), None);
        self.rows_since_header += 1;
        writeln!(out, "{row}")
    }
}
