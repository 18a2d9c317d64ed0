//! The lines above the view: what is shown, how far it can be trusted, and the tabs.

use super::state::{Run, State, View};
use super::{format, notices, style};
use crate::model::{Mode, Time, Unit};
use crate::query::{Answer, Narrowing, Summary, percent};
use ratatui::style::Style;
use ratatui::text::{Line, Span};

const LAST_RANK: u8 = 8;

/// The parts claim room in order of rank. Rank 0 always stays.
struct Part {
    rank: u8,
    text: String,
    style: Style,
}

fn part(rank: u8, text: String, style: Style) -> Part {
    Part { rank, text, style }
}

pub fn status(state: &State, answer: &Answer) -> Line<'static> {
    let (mut left, mut right) = (subject(state, answer), circumstances(state, answer));

    let mut room = usize::from(state.size.width);
    for rank in 0..=LAST_RANK {
        let parts = left.iter().chain(&right).filter(|part| part.rank == rank);
        match room.checked_sub(parts.map(|part| format::width(&part.text)).sum()) {
            Some(rest) => room = rest,
            None if rank == 0 => room = 0,
            None => {
                [&mut left, &mut right].into_iter().for_each(|side| side.retain(|part| part.rank != rank))
            }
        }
    }
    let gap = if state.is_plain { 0 } else { room };
    let parts = left.into_iter().chain([part(0, " ".repeat(gap), style::PLAIN)]).chain(right);
    parts.map(|part| Span::styled(part.text, part.style)).collect()
}

fn subject(state: &State, answer: &Answer) -> Vec<Part> {
    let (summary, Some(event)) = (&answer.summary, state.event(answer)) else {
        return vec![part(0, "PMC: none".to_owned(), style::STRONG)];
    };
    let name = format::cut(&event.name, 39);
    let mut parts = vec![part(
        0,
        state.pmc.cpu.map_or(format!("PMC: [{name}]"), |cpu| format!("PMC: {name}.{cpu}")),
        style::STRONG,
    )];
    parts.extend(state.pmc.cpu.map(|cpu| part(5, format!(" (CPU {cpu})"), style::PLAIN)));
    if event.is_sampled() {
        parts.push(part(1, format!(" Samples: {}", summary.cost.samples), style::PLAIN));
        parts.push(part(
            4,
            format!(" ({:.1}%)", percent(summary.cost.samples, summary.all_samples)),
            style::PLAIN,
        ));
        let (rank, style) = if summary.unresolved == 0 { (7, style::PLAIN) } else { (3, style::NOTICE) };
        parts.push(part(rank, format!(", {} unresolved", summary.unresolved), style));
    } else {
        let mark = if summary.reading.is_estimate() { "~" } else { "" };
        let count = summary
            .reading
            .scaled()
            .map_or("never ran".to_owned(), |count| format!("{mark}{}", event.show(count)));
        parts.push(part(1, format!(" Count: {count}"), style::PLAIN));
    }
    parts
}

fn circumstances(state: &State, answer: &Answer) -> Vec<Part> {
    let (summary, clock) = (&answer.summary, &state.clock);
    let mut parts = Vec::new();
    let is_stopped_replay = state.run != Run::Live && clock.range.is_some() && !clock.playing;
    parts.extend(
        (state.is_paused() || is_stopped_replay)
            .then(|| part(0, "  paused".to_owned(), style::NOTICE.bold())),
    );
    parts
        .extend(notices::words(state, answer).iter().map(|word| part(0, format!("  {word}"), style::NOTICE)));
    let shares = [
        ("lost", summary.lost_percent()),
        ("throttled", summary.throttled_percent()),
        ("cut", summary.cut_percent()),
        ("folded", summary.folded_percent),
    ];
    for (what, share) in shares.into_iter().filter(|(_, share)| *share > 0.0) {
        let figure = if share < 0.05 { "<0.1".to_owned() } else { format!("{share:.1}") };
        parts.push(part(
            0,
            format!("  {what} {figure}%"),
            if share < 1.0 { style::NOTICE } else { style::ALARM },
        ));
    }
    let gap = summary.gap.as_secs_f64();
    parts.extend((gap > 0.0).then(|| part(0, format!("  gap {}", format::span(gap)), style::NOTICE)));
    let joined = percent(summary.quality.joined, summary.pmc_samples);
    parts.extend((joined >= 1.0).then(|| part(2, format!("  joined {joined:.0}%"), style::NOTICE)));
    if clock.range.is_some() {
        parts.push(part(0, "  delta".to_owned(), style::ACCENT));
        // Hours into a recording, the clock time below says when.
        let range = match [summary.from, summary.to].map(Time::seconds) {
            [from, to] if to >= format::HOUR && !state.is_plain => format!(" {}", format::span(to - from)),
            [from, to] => format!(" {from:.1}-{to:.1}s"),
        };
        parts.push(part(0, range, style::ACCENT));
    } else {
        parts.push(part(
            0,
            if clock.accumulate { "  accumulate" } else { "  delta" }.to_owned(),
            style::ACCENT,
        ));
        let seconds = summary.seconds();
        let length = if state.is_plain { format!("{seconds:.1}s") } else { format::span(seconds) };
        parts.push(part(2, format!(" {length}"), style::ACCENT));
    }
    if let Some(event) = state.event(answer).filter(|event| event.has_period() && summary.seconds() > 0.0) {
        let per_second =
            summary.reading.scaled().unwrap_or(0).max(summary.cost.period) as f64 / summary.seconds();
        let rate = match (event.unit, summary.cpus) {
            (Unit::Nanoseconds, 0) => format!("{:.2} cores", per_second / 1e9),
            (Unit::Nanoseconds, cpus) => {
                // A sample can stand for more time than a sliver of an interval has.
                let busy = (per_second / 1e9).min(cpus as f64);
                format!("{busy:.2} of {cpus} core{}", if cpus == 1 { "" } else { "s" })
            }
            (Unit::WaitingNanoseconds, _) => format!("{:.1} threads", per_second / 1e9),
            (Unit::Events, _) => {
                format!("{}{}", if event.is_sampled() { "~" } else { "" }, format::rate(per_second, event))
            }
        };
        parts.push(part(6, format!("  {rate}"), style::PLAIN));
    }
    parts.extend(
        state
            .health
            .cpu_percent
            .filter(|_| state.run == Run::Live)
            .map(|own| part(LAST_RANK, format!("  self {own:.1}%"), style::FAINT)),
    );
    // On a screen it stands under the timeline.
    parts.extend(
        state
            .is_plain
            .then(|| clock_range(state, answer, true))
            .flatten()
            .map(|range| part(1, format!("  {range}"), style::PLAIN)),
    );
    parts
}

/// To the second, or to a tenth where intervals are shorter.
pub fn clock_time(state: &State, answer: &Answer, time: Time) -> Option<String> {
    let local = answer.about.host.local_time(time, &state.settings.time_zone)?;
    Some(local.strftime(if answer.timeline.interval.as_secs() == 0 { "%T%.1f" } else { "%T" }).to_string())
}

/// When the time shown began and ended, if the recording says. A replay, or a long run, may be of another day.
fn clock_range(state: &State, answer: &Answer, with_date: bool) -> Option<String> {
    let Summary { from, to, .. } = answer.summary;
    let date = |time| Some(answer.about.host.local_time(time, &state.settings.time_zone)?.date());
    let (first, last) = (date(from)?, date(to)?);
    let is_dated = with_date && (state.run == Run::Replay || Some(first) != date(answer.timeline.now));
    let dated = |date, is_wanted: bool| if is_wanted { format!("{date} ") } else { String::new() };
    let (from, to) = (clock_time(state, answer, from)?, clock_time(state, answer, to)?);
    Some(format!("{}{from}-{}{to}", dated(first, is_dated), dated(last, is_dated && last != first)))
}

/// A notice about the shown time, if it has too few samples for true shares.
pub fn few_samples_notice(state: &State, answer: &Answer) -> Option<String> {
    let event = state.event(answer)?;
    if state.settings.baseline && answer.summary.baseline.is_none() {
        return Some(format!("the baseline has no {}, so no change can be shown", event.name));
    }
    event.few_samples_notice(answer.summary.pmc_samples)
}

pub fn tab_at(column: u16) -> Option<View> {
    let mut end = 0;
    View::ALL.into_iter().find(|view| {
        end += view.name().len() + 2;
        usize::from(column) < end
    })
}

/// The views, everything that narrows what they show, and the clock time. The views have the last claim on room.
pub fn tabs(state: &State, answer: &Answer) -> Line<'static> {
    let Narrowing { owner, image, hidden } = &state.narrowing;
    let chips = [
        owner.as_ref().map(|owner| match owner.number() {
            Some(number) => format!("only {} {number}", owner.name),
            None => format!("only {}", owner.name),
        }),
        image.as_ref().map(|image| format!("only {}", format::cut(image, 20))),
        hidden.map(|mode| if mode == Mode::Kernel { "no kernel" } else { "no user" }.to_owned()),
        (!state.search.is_empty()).then(|| format!("/{}", format::cut(&state.search, 20))),
        (state.inverted && matches!(state.view, View::Calltree | View::Flame)).then(|| "inverted".to_owned()),
        state.settings.baseline.then(|| "baseline".to_owned()),
    ];
    let chips: String = chips.into_iter().flatten().map(|chip| format!(" [{chip}]")).collect();
    let room = usize::from(state.size.width).saturating_sub(format::width(&chips));
    let all_tabs: usize = View::ALL.iter().map(|view| view.name().len() + 2).sum();
    let dated = clock_range(state, answer, true).filter(|range| all_tabs + range.len() < room);
    let clock = dated
        .or_else(|| clock_range(state, answer, false))
        .map_or(String::new(), |range| format!(" {range}"));
    let room = room.saturating_sub(clock.len());
    let all_fit = all_tabs <= room;
    let tab = |view: View| {
        Span::styled(
            format!(" {} ", view.name()),
            if view == state.view { style::ACCENT.reversed().bold() } else { style::FAINT },
        )
    };
    let mut line: Line =
        View::ALL.into_iter().filter(|&view| all_fit || view == state.view).map(tab).collect();
    line.push_span(" ".repeat(room.saturating_sub(line.width())));
    line.push_span(Span::styled(chips, style::NOTICE));
    line.push_span(clock);
    line
}
