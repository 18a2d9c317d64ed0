//! Finds the function that a user means by a name.

use super::{Data, ImageNames, Label, Labeller, Naming, name};
use crate::model::*;
use crate::profile::Cost;
use std::fmt;

/// The functions of one name in the images of one name. Nothing that a user can type would part them.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Symbol {
    pub name: Text,
    pub image: Text,
    /// The path and identity of just one of those images, and `image` is then its distinct name.
    binary: Option<(Text, u64)>,
}

impl Symbol {
    fn of(label: &Label) -> Self {
        Self { name: label.name.clone(), image: label.image.clone(), binary: None }
    }

    fn in_own_binary(label: &Label, images: &ImageNames) -> Self {
        let binary = Some((label.path.clone(), label.identity));
        Self { name: label.name.clone(), image: images.of_label(label).clone(), binary }
    }

    pub fn shortened(&self, columns: usize) -> Self {
        Self { name: name::shorten(&self.name, columns).into(), ..self.clone() }
    }

    pub(super) fn names(&self, label: &Label) -> bool {
        self.name == label.name
            && match &self.binary {
                Some((path, identity)) => (path, *identity) == (&label.path, label.identity),
                None => self.image == label.image,
            }
    }

    /// How loosely the text names it, if at all. 0 is exactly.
    fn distance(&self, text: &str) -> Option<usize> {
        let text = text.strip_suffix(&*self.image).and_then(|rest| rest.strip_suffix('@')).unwrap_or(text);
        if text == &*self.name {
            return Some(0);
        }
        // It may have been copied from a table.
        let (is_shortened, end) = (text.contains('…'), text.trim_start_matches('…'));
        let text = if is_shortened { name::without_arguments(end) } else { text.to_owned() };
        let bare = name::without_arguments(&self.name);
        let ends = |form: &str| {
            form.strip_suffix(&text)
                .is_some_and(|path| path.is_empty() || path.ends_with([':', '.', '/', ' ']))
        };
        let matches = [
            bare == text && !is_shortened,
            ends(&self.name) || ends(&bare) || name::without_trait(&bare).is_some_and(|form| ends(&form)),
            name::own(&self.name) == text,
        ];
        matches.iter().position(|&is_match| is_match).map(|at| at + 1)
    }
}

impl fmt::Display for Symbol {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}{}", self.name, if self.image.is_empty() { "" } else { "@" }, self.image)
    }
}

/// Each has its candidates, the costliest first.
pub enum Mismatch {
    Several(Vec<Symbol>),
    /// The names that contain the text's own name, or else all.
    None(Vec<Symbol>),
}

/// The functions in the sampled stacks, the costliest first. `text` may name one of several binaries.
fn symbols(data: Data, naming: Naming, text: &str) -> Vec<Symbol> {
    let (tables, mut labeller) = (data.tables(), Labeller::new(data.tables(), naming));
    let mut by_stack = vec![Cost::default(); tables.stacks.len()];
    data.cells().for_each(|(cell, cost)| by_stack[cell.stack.index()] += cost);
    let mut by_label = HashMap::<_, Cost>::default();
    for (id, frame) in tables.stacks.iter().rev() {
        let cost = by_stack[id.index()];
        frame.caller.into_iter().for_each(|caller| by_stack[caller.index()] += cost);
        if cost.samples > 0 && labeller.is_shown(frame.location) {
            labeller.frames(frame.location).iter().for_each(|&id| *by_label.entry(id).or_default() += cost);
        }
    }
    let (images, wanted) = (ImageNames::of(tables), text.rsplit_once('@').map(|(_, image)| image));
    let symbol = |label: &Label| match images.of_label(label) {
        distinct if *distinct != label.image && wanted == Some(distinct) => {
            Symbol::in_own_binary(label, &images)
        }
        _ => Symbol::of(label),
    };
    let ranked = |(id, cost)| (std::cmp::Reverse(cost), symbol(&labeller.labels()[id]));
    let mut ranked: Vec<_> = by_label.into_iter().map(ranked).collect();
    ranked.sort();
    indexmap::IndexSet::<_>::from_iter(ranked.into_iter().map(|(_, symbol)| symbol)).into_iter().collect()
}

/// The text may lack the name's arguments and path, and may end in `@IMAGE`.
pub fn find(data: Data, naming: Naming, text: &str) -> Result<Symbol, Mismatch> {
    let all = symbols(data, naming, text);
    let distances: Vec<_> = all.iter().map(|symbol| symbol.distance(text)).collect();
    let Some(&least) = distances.iter().flatten().min() else {
        let text = name::own(text.split('@').next().unwrap_or(text)).to_lowercase();
        let (alike, others): (Vec<_>, _) =
            all.into_iter().partition(|symbol| symbol.name.to_lowercase().contains(&text));
        return Err(Mismatch::None(if alike.is_empty() { others } else { alike }));
    };
    let nearest = all.into_iter().zip(distances).filter(|(_, distance)| *distance == Some(least));
    let nearest: Vec<_> = nearest.map(|(symbol, _)| symbol).collect();
    <[_; 1]>::try_from(nearest).map(|[only]| only).map_err(Mismatch::Several)
}
