//! A flame graph that needs no other file. It reads without its script, which adds zoom and search.
//! The root is at the top, or one deep stack would push all that matters off the first screen.

use super::{Began, Subject, name_or_image, target};
use crate::model::*;
use crate::query::{Cost, Label, Labeller, Trie, percent};
use std::io::{self, Write};

const SCRIPT: &str = include_str!("flame.js");
const STYLE: &str =
    "text { font: 12px monospace; fill: #111 } .note { fill: #555 } #title { font-size: 16px }
#frames svg, #reset { cursor: pointer } #frames rect { stroke: #fff; stroke-width: 0.5 }
#frames svg:hover rect { stroke: #000; stroke-width: 2 } .above { opacity: 0.5 } .match rect { fill: #d98cff }
#reset { fill: #0645ad } input { font: 12px monospace; width: 100%; box-sizing: border-box }";
const ROW: usize = 17;
/// In percent. Narrower frames would only make the file large.
const NARROWEST: f64 = 0.01;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Key {
    All,
    Thread(TextId),
    Function(LabelId),
}

fn escaped(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '&' => escaped.push_str("&amp;"),
            '<' => escaped.push_str("&lt;"),
            '>' => escaped.push_str("&gt;"),
            '"' => escaped.push_str("&quot;"),
            // XML has no way to write these two.
            '\u{fffe}' | '\u{ffff}' => escaped.extend(c.escape_unicode()),
            c => escaped.push(c),
        }
    }
    escaped
}

/// The hue says whose code it is, and the name varies it, the same way in every graph.
fn colour(label: Option<&Label>, name: &str) -> String {
    let (hue, saturation) = match label.map(|label| (label.kind, label.mode)) {
        _ if label.is_some_and(|label| label.state() == StateKind::Runnable) => (315, 70),
        _ if label.is_some_and(|label| label.state() == StateKind::Blocked) => (235, 70),
        None | Some((ImageKind::Marker | ImageKind::Unknown, _)) => (0, 0),
        Some((_, Mode::Kernel)) => (190, 65),
        Some((ImageKind::Native, _)) => (10, 90),
        Some((ImageKind::Jit | ImageKind::Interpreted, _)) => (90, 55),
    };
    let hash = crc32fast::hash(name.as_bytes());
    format!("hsl({},{saturation}%,{}%)", hue + hash % 35, 66 + (hash >> 8) % 12)
}

/// A narrow window cuts the end, so the count comes first.
fn heading(subject: Subject, total: Cost, with_arguments: bool) -> String {
    let count = match subject.main_event() {
        Some((_, event)) if total.samples > 0 => format!("{}: {} samples", event.name, total.samples),
        _ => "No samples".to_owned(),
    };
    let parts = [
        (" of ", target::describe(subject, with_arguments)),
        (" on ", subject.about().host.name.to_string()),
        (", ", Began::of(subject).text().unwrap_or_default()),
    ];
    parts.iter().filter(|(_, part)| !part.is_empty()).fold(count, |text, (link, part)| text + link + part)
}

pub fn write(subject: Subject, with_arguments: bool, out: &mut dyn Write) -> io::Result<()> {
    let (tables, main) = (subject.profile.tables(), subject.main_event());
    let mut labeller = Labeller::new(tables, subject.naming);
    let (mut threads, mut trie) = (Table::<TextId, Text>::default(), Trie::default());
    for (cell, cost) in
        subject.data().cells().filter(|(cell, _)| main.is_some_and(|(id, _)| id == cell.event))
    {
        let mut path = Vec::new();
        for location in labeller.shown(cell.stack) {
            path.extend(labeller.frames(location).iter().rev().copied().map(Key::Function));
        }
        path.extend([Key::Thread(threads.intern(tables.threads[cell.thread].name.clone())), Key::All]);
        trie.add(path.into_iter().rev(), cost);
    }
    let label = |key| if let Key::Function(id) = key { Some(&labeller.labels()[id]) } else { None };
    let name = |key| match key {
        Key::All => "all".into(),
        Key::Thread(name) => threads[name].clone(),
        Key::Function(id) => name_or_image(&labeller.labels()[id]),
    };
    let share = |period| percent(period, trie.total().period);
    let (drawn, narrow): (Vec<_>, Vec<_>) =
        trie.walk(|key, _| (name(key), label(key))).partition(|step| share(step.cost.period) >= NARROWEST);

    let mut notes = main.map_or(Vec::new(), |(id, _)| subject.notices(id));
    if !narrow.is_empty() {
        notes.push(format!("{} frames under {NARROWEST}% are neither drawn nor searched", narrow.len()));
    }
    let top = ROW * (notes.len() + 4);
    let bottom = top + ROW * drawn.iter().map(|step| step.depth + 1).max().unwrap_or(0);
    let title = escaped(&heading(subject, trie.total(), with_arguments));
    write!(
        out,
        r##"<?xml version="1.0" encoding="UTF-8"?>
<svg xmlns="http://www.w3.org/2000/svg" width="100%" height="{height}">
<title>{title}</title>
<style>{STYLE}</style>
<rect width="100%" height="100%" fill="#fff"/>
<svg width="73%" height="30"><text id="title" x="1.37%" y="22">{title}</text></svg>
<foreignObject x="74%" y="6" width="25%" height="26"><input xmlns="http://www.w3.org/1999/xhtml" id="search" placeholder="Search (/)"/></foreignObject>
<text id="reset" x="1%" y="44" display="none">Reset zoom (Esc)</text>
<text id="matched" x="99%" y="44" text-anchor="end"/>
<text id="details" x="1%" y="{details}">Click a frame to zoom</text>
"##,
        height = bottom + ROW,
        details = top - 7,
    )?;
    for (row, note) in notes.iter().enumerate() {
        writeln!(out, r#"<text class="note" x="1%" y="{}">{}</text>"#, 44 + ROW * (row + 1), escaped(note))?;
    }
    writeln!(out, r#"<svg id="frames" x="1%" width="98%">"#)?;
    for step in drawn {
        let (label, name, width) = (label(step.key), name(step.key), share(step.cost.period));
        let (fill, name) = (colour(label, &name), escaped(&name));
        let place = match label.filter(|label| !label.image.is_empty() && &*label.name != Label::UNKNOWN) {
            Some(label) => {
                format!(" {}in {}", if label.inlined { "inlined " } else { "" }, escaped(&label.image))
            }
            None => String::new(),
        };
        // An inner svg clips its text.
        writeln!(
            out,
            r#"<svg x="{:.5}%" y="{}" width="{width:.5}%" height="{ROW}"><title>{name} ({} samples, {width:.2}%){place}</title><rect width="100%" height="100%" fill="{fill}"/><text x="3" y="12">{name}</text></svg>"#,
            share(step.offset),
            top + ROW * step.depth,
            step.cost.samples,
        )?;
    }
    writeln!(out, "</svg>\n<script><![CDATA[\n{SCRIPT}]]></script>\n</svg>")
}
