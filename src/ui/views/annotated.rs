//! One function's source lines and instructions, each with its share of the function's samples.

use crate::model::{HashMap, LinkAddress, Listing, SourceLine, Text};
use crate::query::Annotation;
use crate::ui::page::{Page, RowSubject};
use crate::ui::{format, state::State, style};
use ratatui::text::{Line, Span};
use std::collections::BTreeMap;
use std::ops::Range;

type Source = [SourceLine<Text>];

enum Entry<'a> {
    Source(&'a Source),
    Instruction { address: LinkAddress, text: &'a str, source: &'a Source, percent: f64 },
}

pub struct Annotated<'a> {
    state: &'a State,
    annotation: &'a Annotation,
    listing: Option<&'a Listing>,
    entries: Vec<Entry<'a>>,
    /// The compiler scatters a line's instructions, and each piece shows the sum of them all.
    line_shares: HashMap<&'a Source, f64>,
}

fn place(line: &SourceLine<Text>) -> String {
    let file = line.file.as_deref().map_or("??", |path| path.rsplit('/').next().unwrap_or(path));
    format!("{file}:{}", line.line)
}

pub(super) fn heading(
    state: &State,
    annotation: &Annotation,
    listing: Option<&Listing>,
    columns: String,
) -> Vec<Line<'static>> {
    let Annotation { label, samples, percent, code, is_of_calls, .. } = annotation;
    let width = usize::from(state.size.width);
    let place = if *is_of_calls && *samples > 0 { " in its calls" } else { "" };
    let summary = format!("  {}  {samples} samples{place}, {percent:.1}% of all", label.image);
    let name = format::short(&label.name, width.saturating_sub(format::width(&summary)).max(16));
    let notice = match (listing, code) {
        (Some(listing), _) => listing.notice.as_deref(),
        (None, Some(_)) => Some("reading the code…"),
        (None, None) => Some("this has no samples in this time, or is no known function"),
    };
    let notice = format::wrap(notice.unwrap_or_default(), width)
        .into_iter()
        .map(|line| Line::styled(line, style::NOTICE));
    let title = Line::from_iter([Span::styled(name, style::STRONG), Span::styled(summary, style::FAINT)]);
    [title].into_iter().chain(notice).chain([style::heading(columns)]).collect()
}

pub(super) fn share(percent: f64) -> Span<'static> {
    if percent > 0.0 { style::percent(percent, 5) } else { " ".repeat(5).into() }
}

impl<'a> Annotated<'a> {
    pub fn new(state: &'a State, annotation: &'a Annotation) -> Self {
        let listing = state.code.as_ref().and_then(|(_, listing)| listing.as_ref());
        let listed = listing.iter().flat_map(|listing| &listing.instructions);
        let mut code: BTreeMap<LinkAddress, (&str, &Source, f64)> =
            listed.map(|listed| (listed.address, (&*listed.text, &*listed.lines, 0.0))).collect();
        for (&address, hit) in &annotation.hits {
            // A call is known by its last byte.
            let holder = code
                .range(..=address)
                .next_back()
                .filter(|(_, (text, ..))| annotation.is_of_calls && !text.is_empty());
            let (_, source, percent) = code.entry(holder.map_or(address, |(&start, _)| start)).or_default();
            *percent += hit.percent;
            *source = if source.is_empty() { &hit.lines } else { source };
        }
        let (mut entries, mut line_shares, mut last) = (Vec::new(), HashMap::default(), &[][..]);
        for (address, (text, source, percent)) in code {
            if source.first().is_some_and(|line| line.line > 0)
                && std::mem::replace(&mut last, source) != source
            {
                entries.push(Entry::Source(source));
            }
            *line_shares.entry(source).or_default() += percent;
            entries.push(Entry::Instruction { address, text, source, percent });
        }
        Self { state, annotation, listing, entries, line_shares }
    }

    fn text_of(&self, source: &Source) -> Option<&str> {
        let line = source.first()?;
        Some(self.listing?.source.get(&(line.file.clone()?, line.line))?)
    }

    fn inlining(source: &Source) -> String {
        let call = |pair: &Source| {
            format!(
                "{} inlined at {}",
                pair[0].function.as_deref().map_or("code".into(), |name| format::short(name, 40)),
                place(&pair[1])
            )
        };
        source.windows(2).map(|pair| format!("  ← {}", call(pair))).collect()
    }
}

impl Page for Annotated<'_> {
    fn heading(&self) -> Vec<Line<'static>> {
        heading(self.state, self.annotation, self.listing, "%LINE %INSN SOURCE AND INSTRUCTIONS".to_owned())
    }

    fn lines(&self) -> usize {
        self.entries.len()
    }

    fn draw(&self, lines: Range<usize>, selected: Option<usize>) -> Vec<Line<'static>> {
        let line = |index: usize| match self.entries[index] {
            Entry::Source(source) => Line::from_iter([
                share(self.line_shares[source]),
                Span::styled(format!("       {}  ", place(&source[0])), style::ACCENT),
                Span::styled(self.text_of(source).unwrap_or_default().to_owned(), style::STRONG),
                Span::styled(Self::inlining(source), style::FAINT),
            ]),
            Entry::Instruction { address, text, percent, .. } => {
                let text =
                    Span::styled(text.to_owned(), if percent > 0.0 { style::PLAIN } else { style::FAINT });
                style::row(
                    vec![
                        " ".repeat(6).into(),
                        share(percent),
                        Span::styled(format!("   {address:6x}  "), style::FAINT),
                        text,
                    ],
                    selected == Some(index),
                )
            }
        };
        lines.map(line).collect()
    }

    fn subject(&self, row: usize) -> Option<RowSubject> {
        if let Entry::Instruction { address, .. } = self.entries.get(row)? {
            Some(RowSubject::Instruction(*address))
        } else {
            None
        }
    }

    fn detail(&self, row: usize) -> Option<String> {
        let Entry::Instruction { source, .. } = self.entries.get(row)? else { return None };
        let line = source.first()?;
        Some(format!(
            "{}:{}  {}{}",
            line.file.as_ref()?,
            line.line,
            self.text_of(source).unwrap_or_default(),
            Self::inlining(source)
        ))
    }

    fn hints(&self) -> &'static str {
        "tab next hottest  esc back  space pause  c mode  p PMC  [ rewind"
    }

    fn hottest(&self) -> Vec<usize> {
        let percent = |row: usize| {
            if let Entry::Instruction { percent, .. } = self.entries[row] { percent } else { 0.0 }
        };
        let mut ranked: Vec<_> = (0..self.entries.len()).filter(|&row| percent(row) > 0.0).collect();
        ranked.sort_by(|&a, &b| percent(b).total_cmp(&percent(a)));
        ranked
    }

    fn first_choice(&self) -> Option<usize> {
        self.hottest()
            .first()
            .copied()
            .or_else(|| (0..self.entries.len()).find(|&row| self.subject(row).is_some()))
    }
}
