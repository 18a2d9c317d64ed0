//! Answers queries, reusing the costly steps from one to the next.

use super::call_paths::CallPaths;
use super::focus::Focus;
use super::tree::Tree;
use super::*;
use std::sync::Arc;

/// The last value worked out, and what it was worked out from.
struct Memo<K, V>(Option<(K, V)>);

impl<K: PartialEq, V> Memo<K, V> {
    fn get(&mut self, key: K, work: impl FnOnce() -> V) -> &V {
        self.0.take_if(|(known, _)| *known != key);
        &self.0.get_or_insert_with(|| (key, work())).1
    }
}

impl<K, V> Default for Memo<K, V> {
    fn default() -> Self {
        Self(None)
    }
}

/// Samples, and a query in their profile's terms.
type Asked<'a> = (Data<'a>, &'a Query);
/// The event is that whose idle threads are left out.
type TallyKey = (u32, Span, Option<EventId>);
type TreeKey = (TallyKey, Pmc, Narrowing, Naming, bool);

/// The call paths for the naming in use, and for earlier ones as far as the budget has room.
#[derive(Default)]
struct PathCache {
    compactions: u32,
    kept: Vec<(Naming, Arc<CallPaths>)>,
}

impl PathCache {
    fn tree<'a>(&mut self, now: Asked<'a>, before: Option<Asked<'a>>) -> Tree {
        let (profile, naming) = (now.0.profile, now.1.naming);
        let are_ids_good =
            std::mem::replace(&mut self.compactions, profile.compactions()) == self.compactions;
        self.kept.retain(|(_, paths)| are_ids_good && !paths.is_outdated(profile.tables()));
        let mut spare = profile.spare_bytes();
        self.kept.retain(|(known, paths)| {
            let bytes = if *known == naming { 0 } else { paths.bytes() };
            spare.checked_sub(bytes).inspect(|&left| spare = left).is_some()
        });
        let at = self.kept.iter().position(|(known, _)| *known == naming).unwrap_or_else(|| {
            self.kept.push((naming, CallPaths::new(naming).into()));
            self.kept.len() - 1
        });
        Tree::of_cells(&mut self.kept[at].1, profile.tables(), cells(now), before.map(cells))
    }
}

/// Answers from one profile, as it was at the last refresh.
#[derive(Default)]
pub struct Engine {
    /// Of the profile, and of the other recording that is its baseline.
    path_caches: [PathCache; 2],
    /// With the number of idle threads.
    tally: Memo<TallyKey, (Tally, waits::IdleThreads)>,
    baseline: Memo<(u32, Option<EventId>), Tally>,
    tree: Memo<TreeKey, (Tree, Summary)>,
    inverted: Memo<(TreeKey, f64, Vec<PathId>), Tree>,
    /// The period in focus, by interval.
    focused: Memo<(u32, Focus), HashMap<u64, u64>>,
    image_names: Memo<(u32, usize), Arc<ImageNames>>,
}

impl Engine {
    pub fn refresh(&mut self) {
        *self = Self { path_caches: std::mem::take(&mut self.path_caches), ..Self::default() };
    }

    /// The baseline is the pinned one, else the whole of `other`.
    pub fn answer(&mut self, profile: &Profile, other: Option<&Profile>, query: &Query) -> Answer {
        let is_of_waits = waits::is_asked(profile, query);
        let folded = (is_of_waits && query.folds_idle).then_some(query.pmc.event);
        let tally_key = (profile.generation(), query.span.clone(), folded);
        let (tally, idle_threads) =
            self.tally.get(tally_key.clone(), || tally_of(profile, &query.span, folded));
        let data = Data { profile, tally };
        let before = query.with_baseline.then(|| {
            let tally = self.baseline.get((profile.generation(), folded), || match other {
                Some(other) => {
                    tally_of(other, &Span::Total, folded.and_then(|event| counterpart(profile, event, other)))
                        .0
                }
                None => tally_of(profile, &Span::Pinned(Pin::Baseline), folded).0,
            });
            Data { profile: other.unwrap_or(profile), tally }
        });
        let asked_before = before.and_then(|before| for_baseline(profile, before, query));
        let before = before.zip(asked_before.as_ref());
        let key = (tally_key, query.pmc, query.narrowing.clone(), query.naming, query.with_baseline);
        let (tree, summary) = self.tree.get(key.clone(), || {
            let ([ours, theirs], now) = (&mut self.path_caches, (data, query));
            let tree = match before.filter(|_| other.is_some()) {
                Some(before) => ours.tree(now, None).overlaid(&theirs.tree(before, None)),
                None => ours.tree(now, before),
            };
            let summary = Summary::of(data, tree.census, query, before.map(|(data, _)| data));
            (tree, summary)
        });
        let shown = match query.inversion() {
            Some((least, opened)) => {
                self.inverted.get((key, least, opened.to_vec()), || tree.inverted(least, opened))
            }
            None => tree,
        };
        let body = match &query.question {
            Question::Functions { order, all_events } => {
                let mut functions = Functions::of(data, tree, query, *order, *all_events);
                if is_of_waits {
                    waits::name_callers(&mut functions, data, query);
                }
                Body::Functions(functions)
            }
            Question::Neighbours(label) => Body::Neighbours(Neighbours::of(data, tree, query, label)),
            Question::Annotation(label) => Body::Annotation(Annotation::of(data, query, label)),
            Question::Calltree { skip_links, toggled, .. } => {
                Body::Calltree(Calltree::of(shown, query, *skip_links, toggled))
            }
            Question::Processes { order, threads_of, list } => {
                Body::Processes(Processes::of(data, before, query, *order, threads_of.as_ref(), list))
            }
            Question::Flame { zoom, columns, .. } => Body::Flame(Flame::of(shown, query, *zoom, *columns)),
            Question::Cpus => Body::Cpus(Cpus::of(data, before, query)),
        };
        let focus = Focus::of(query);
        let is_sampled = profile.about().events.get(query.pmc.event.index()).is_some_and(Event::is_sampled);
        let focused = (focus.is_narrow() && is_sampled && query.bars > 0).then(|| {
            self.focused.get((profile.generation(), focus.clone()), || {
                let cells = focus.cells(profile, query);
                profile.slices(&(0..=u64::MAX)).map(|slice| (slice.index, cells.period(slice))).collect()
            })
        });
        let images = (profile.compactions(), profile.tables().images.len());
        Answer {
            spike: query
                .seen_spikes
                .as_ref()
                .and_then(|seen| spikes::next(profile, &focus.cells(profile, query), query, seen)),
            image_names: self.image_names.get(images, || ImageNames::of(profile.tables()).into()).clone(),
            about: profile.about().clone(),
            summary: summary.clone(),
            owner: query.owner_of.as_ref().and_then(|label| functions::owner(data, query, label)),
            timeline: Timeline::of(profile, query, focused),
            waiting: is_of_waits.then(|| Waiting::of(data, query, idle_threads.clone())),
            body,
        }
    }
}

fn tally_of(profile: &Profile, span: &Span, folded: Option<EventId>) -> (Tally, waits::IdleThreads) {
    let mut tally = profile.tally(span);
    let idle_threads = folded.map_or(Vec::new(), |event| waits::fold_idle(profile, &mut tally, event));
    (tally, idle_threads)
}

/// The event of another recording that measures the same.
fn counterpart(profile: &Profile, event: EventId, other: &Profile) -> Option<EventId> {
    let ours = profile.about().events.get(event.index())?;
    let is_it = |event: &Event| event.is_like(ours) && event.is_sampled() == ours.is_sampled();
    Some(other.about().events().find(|(_, event)| is_it(event))?.0)
}

fn cells<'a>((data, query): Asked<'a>) -> impl Iterator<Item = (CellId, StackId, Cost)> {
    data.selected(query).map(|(id, cell, cost)| (id, cell.stack, cost))
}

/// The query in the baseline's terms. Against nothing, every share would seem to be growth.
fn for_baseline(profile: &Profile, before: Data, query: &Query) -> Option<Query> {
    let mut query = query.clone();
    if !std::ptr::eq(profile, before.profile) {
        query.pmc.event = counterpart(profile, query.pmc.event, before.profile)?;
        query.narrowing.owner = query.narrowing.owner.as_ref().map(Owner::namesakes);
    }
    let (pmc, tally) = (query.pmc, before.tally);
    let is_sampled = tally.counters.by_pmc.keys().any(|&(event, cpu)| pmc.has(event, cpu));
    let is_counted =
        tally.counters.readings.iter().any(|(&(event, cpu, _), at)| pmc.has(event, cpu) && at.value > 0);
    (is_sampled || is_counted).then_some(query)
}
