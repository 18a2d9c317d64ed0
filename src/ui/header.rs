//! The lines above the view: what is shown, how far it can be trusted, and the tabs.

use super::state::{Run, State, View};
use super::{format, style};
use crate::model::{Mode, Notice, Unit};
use crate::query::{Answer, Narrowing, percent};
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
        let count = summary.reading.scaled().map_or("never ran".to_owned(), |count| format!("{mark}{count}"));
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
    let joined = percent(summary.quality.joined, summary.pmc_samples);
    parts.extend((joined >= 1.0).then(|| part(2, format!("  joined {joined:.0}%"), style::NOTICE)));
    if clock.range.is_some() {
        parts.push(part(0, "  delta".to_owned(), style::ACCENT));
        parts.push(part(
            0,
            format!(" {:.1}-{:.1}s", summary.from.seconds(), summary.to.seconds()),
            style::ACCENT,
        ));
    } else {
        parts.push(part(
            0,
            if clock.accumulate { "  accumulate" } else { "  delta" }.to_owned(),
            style::ACCENT,
        ));
        parts.push(part(2, format!(" {:.1}s", summary.seconds()), style::ACCENT));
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
            (unit, _) => {
                format!("{}{}", if event.is_sampled() { "~" } else { "" }, format::rate(per_second, unit))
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
    parts
}

pub fn cut_notice(state: &State, answer: &Answer) -> Option<String> {
    let (summary, host) = (&answer.summary, &answer.about.host);
    // With idle threads folded, the first moments have few samples, and those of starting threads are cut.
    let is_enough = answer.waiting.is_none() || summary.cuts.samples() >= 20;
    let are_many = is_enough && summary.cut_percent() >= 5.0 && host.recorder.starts_with("pmctop");
    summary.cuts.notice(host).filter(|_| are_many).or_else(|| state.cut_notice.clone())
}

pub fn changing_notices(state: &State, answer: &Answer) -> Vec<Notice> {
    if state.run == Run::Live && state.is_paused() {
        return state.notices_before_pause.clone();
    }
    answer.about.notices.iter().filter(|notice| notice.kind.is_replaced()).cloned().collect()
}

pub fn notices(state: &State, answer: &Answer) -> Vec<String> {
    let advice = [
        (
            answer.summary.folded_percent >= 5.0,
            "functions folded into [rare stacks] are missing from the totals: raise --memory",
        ),
        (
            state.run == Run::Replay && answer.timeline.is_shortened,
            "only the end of this recording can be stepped through: raise --memory, or use --from and --to",
        ),
    ];
    let advice = advice.into_iter().filter(|(applies, _)| *applies).map(|(_, text)| text.to_owned());
    // A small window has room for few, and the changing ones bear most on the numbers.
    let others = answer.about.notices.iter().filter(|notice| !notice.kind.is_replaced());
    changing_notices(state, answer)
        .iter()
        .chain(others)
        .map(|notice| notice.to_string())
        .chain(cut_notice(state, answer))
        .chain(advice)
        .collect()
}

/// A notice about the shown time, if it has too few samples for true shares.
pub fn few_samples_notice(state: &State, answer: &Answer) -> Option<String> {
    let event = state.event(answer)?;
    if state.settings.baseline && !answer.summary.is_compared {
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

/// The views, and everything that narrows what they show. The latter has the first claim on room.
pub fn tabs(state: &State) -> Line<'static> {
    let Narrowing { owner, image, hidden } = &state.narrowing;
    let chips = [
        owner
            .as_ref()
            .map(|owner| format!("only {} {}", owner.name, owner.tid.map_or(owner.pid.0, |tid| tid.0))),
        image.as_ref().map(|image| format!("only {}", format::cut(image, 20))),
        hidden.map(|mode| if mode == Mode::Kernel { "no kernel" } else { "no user" }.to_owned()),
        (!state.search.is_empty()).then(|| format!("/{}", format::cut(&state.search, 20))),
        (state.inverted && matches!(state.view, View::Calltree | View::Flame)).then(|| "inverted".to_owned()),
        state.settings.baseline.then(|| "baseline".to_owned()),
    ];
    let chips: String = chips.into_iter().flatten().map(|chip| format!(" [{chip}]")).collect();
    let room = usize::from(state.size.width).saturating_sub(format::width(&chips));
    let all_fit = View::ALL.iter().map(|view| view.name().len() + 2).sum::<usize>() <= room;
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
    line
}
