//! Command lines in few columns. What a process shares with its namesakes is left out first.

use crate::ui::format;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound::{Excluded, Unbounded};

/// A word is not worth showing in fewer columns.
const MIN_PIECE: usize = 6;

/// The command lines of the processes of one name.
pub struct Namesakes<'a> {
    name: &'a str,
    lines: usize,
    /// In lower case.
    search: String,
    /// By word, how many lines have it.
    counts: BTreeMap<&'a str, usize>,
}

impl<'a> Namesakes<'a> {
    pub fn new(name: &'a str, lines: impl Iterator<Item = &'a str>, search: &str) -> Self {
        let (lines, mut counts) = (BTreeSet::from_iter(lines), BTreeMap::new());
        for word in lines.iter().flat_map(|line| BTreeSet::from_iter(line.split_whitespace())) {
            *counts.entry(word).or_default() += 1;
        }
        Self { name, lines: lines.len(), search: search.to_lowercase(), counts }
    }

    /// A word that is searched for is the rarest of all.
    fn count(&self, word: &str) -> usize {
        let is_sought = self.search.split_whitespace().any(|part| word.to_lowercase().contains(part));
        self.counts.get(word).copied().filter(|_| !is_sought).unwrap_or(0)
    }

    /// The name, and as much of one of the lines as fits.
    pub fn label(&self, line: &str, columns: usize) -> String {
        let mut words = Vec::from_iter(line.split_whitespace());
        let program = words.first().copied().unwrap_or_default();
        let base = program.rsplit('/').next().unwrap_or_default();
        let is_program = base.starts_with(self.name);
        // Its directory may be just what differs.
        let head = match is_program && (base == program || self.counts.get(program) == Some(&self.lines)) {
            true => {
                words.drain(..words.len().min(1));
                base.to_owned()
            }
            false => format!("{}:", self.name),
        };
        let whole = [&[&*head], &words[..]].concat().join(" ");
        let is_rare = |at: usize| words.get(at).is_some_and(|word| self.count(word) < self.lines);
        if format::width(&whole) <= columns || !(0..words.len()).any(is_rare) {
            return format::cut(&whole, columns);
        }
        // The rarest words, then the flags before them, then the rest from the start.
        let mut ranked = Vec::from_iter(0..words.len());
        ranked.sort_by_key(|&at| (self.count(words[at]), !(is_rare(at + 1) && words[at].starts_with('-'))));
        let mut shown = BTreeMap::new();
        for at in ranked {
            shown.insert(at, String::new());
            let room = columns.saturating_sub(format::width(&join(&head, &shown, words.len())));
            if format::width(words[at]) <= room {
                shown.insert(at, words[at].to_owned());
                continue;
            }
            match is_rare(at) && room >= MIN_PIECE {
                true => shown.insert(at, self.piece(words[at], room)),
                false => shown.remove(&at),
            };
            break;
        }
        format::cut(&join(&head, &shown, words.len()), columns)
    }

    /// The part of a long word in which it first differs from the most similar one.
    fn piece(&self, word: &str, columns: usize) -> String {
        let before = self.counts.range::<str, _>((Unbounded, Excluded(word))).next_back();
        let after = self.counts.range::<str, _>((Excluded(word), Unbounded)).next();
        let shared = |other: &str| word.chars().zip(other.chars()).take_while(|(a, b)| a == b).count();
        let same = before.into_iter().chain(after).map(|(other, _)| shared(other)).max().unwrap_or(0);
        match same.saturating_sub(columns / 2).min((word.chars().count() + 1).saturating_sub(columns)) {
            0 => format::cut(word, columns),
            skipped => {
                format::cut(&String::from_iter(['…'].into_iter().chain(word.chars().skip(skipped))), columns)
            }
        }
    }
}

/// With an ellipsis for each run of the words that are left out.
fn join(head: &str, shown: &BTreeMap<usize, String>, words: usize) -> String {
    let (mut text, mut next) = (head.to_owned(), 0);
    for (&at, word) in shown {
        text += if at == next { " " } else { " … " };
        text += word;
        next = at + 1;
    }
    (text + if next < words { " …" } else { "" }).replace("… …", "…")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_narrow_label_has_the_part_that_differs() {
        for (name, lines, label) in [
            ("py", ["/bin/py a.py", "/bin/py b.py"], "py a.py"),
            ("py", ["/a/py x", "/b/py x"], "py: /a/py x"),
            ("job.sh", ["sh job.sh 1", "sh job.sh 2"], "job.sh: sh job.sh 1"),
            ("nginx", ["nginx: worker", "nginx: master"], "nginx: worker"),
            ("py", ["py -m server.main --id 7 -v", "py -m server.main --id 8 -v"], "py -m … --id 7 …"),
            (
                "cc",
                ["cc /very/long/path/to/src/lex.c", "cc /very/long/path/to/src/ast.c"],
                "cc …ath/to/src/lex.c",
            ),
            ("py", ["py one two three four five"; 2], "py one two three fo…"),
        ] {
            assert_eq!(Namesakes::new(name, lines.into_iter(), "").label(lines[0], 20), label);
        }
    }

    #[test]
    fn a_label_fits_any_width() {
        let lines = ["語 語語語語語語語語語語a b", "語 語語語語語語語語語語c", " ", "/"];
        let namesakes = Namesakes::new("", lines.into_iter(), "");
        for (line, columns) in lines.iter().flat_map(|line| (0..30).map(move |columns| (line, columns))) {
            assert!(format::width(&namesakes.label(line, columns)) <= columns);
        }
    }
}
