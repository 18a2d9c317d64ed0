//! Every event by process, by group of processes, or by the threads of one process.

use super::pairing::{self, Earlier};
use super::share::{Hidden, Share, Weight};
use super::{Data, GroupBy, Member, Memory, Order, Owner, Query, Span, members, percent};
use crate::model::*;
use hdrhistogram::Histogram;

#[derive(Clone, Debug, PartialEq)]
pub enum ProcessList {
    All,
    Grouped(GroupBy),
    MembersOf(Owner),
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Amount {
    pub value: u64,
    /// Worked out from samples, or from a counter that did not run all the time.
    pub is_estimate: bool,
}

impl Amount {
    fn add(&mut self, value: u64, is_estimate: bool) {
        self.value = self.value.saturating_add(value);
        self.is_estimate |= is_estimate;
    }
}

#[derive(Clone, Debug)]
pub struct ProcessRow {
    pub owner: Owner,
    /// The processes that it has samples or counts of. A process of the baseline alone is as it was then.
    pub members: Vec<Member>,
    pub memory: Option<Memory>,
    pub has_exited: bool,
    /// By event.
    pub amounts: Vec<Amount>,
    /// In the selected event.
    pub share: Share,
    /// The median and 99th percentile of its amount in each interval of its life.
    pub per_interval: Option<[u64; 2]>,
    /// The same over its stays on a CPU, where those are counted.
    pub per_time_slice: Option<[u64; 2]>,
}

#[derive(Clone, Debug)]
pub struct Processes {
    pub rows: Vec<ProcessRow>,
    pub hidden: Hidden,
    /// By event: of the hidden rows, of no known task, and of everything.
    pub hidden_amounts: Vec<Amount>,
    pub unclaimed: Vec<Amount>,
    pub totals: Vec<Amount>,
    /// By event: whether it was counted but never had the hardware, so that its amounts are unknown.
    pub never_ran: Vec<bool>,
}

/// Sorts threads into rows.
struct Grouping<'a> {
    tables: &'a Tables,
    query: &'a Query,
    threads_of: Option<&'a Owner>,
    list: &'a ProcessList,
    owners: indexmap::IndexMap<Owner, (ThreadId, Text)>,
    row_of: HashMap<ThreadId, Option<usize>>,
}

impl<'a> Grouping<'a> {
    fn new(
        tables: &'a Tables,
        query: &'a Query,
        threads_of: Option<&'a Owner>,
        list: &'a ProcessList,
    ) -> Self {
        Self { tables, query, threads_of, list, owners: Default::default(), row_of: HashMap::default() }
    }

    fn row(&mut self, thread: ThreadId) -> Option<usize> {
        *self.row_of.entry(thread).or_insert_with(|| {
            let group = if let ProcessList::MembersOf(group) = self.list { Some(group) } else { None };
            let limits = [self.threads_of, group, self.query.narrowing.owner.as_ref()];
            limits.into_iter().flatten().all(|owner| owner.owns(thread, self.tables)).then_some(())?;
            let mut owner = match *self.list {
                ProcessList::Grouped(by) => Owner::of_group(self.tables.process_of(thread), by),
                _ => Owner::of_process(self.tables.process_of(thread)),
            };
            if self.threads_of.is_some() {
                let Thread { tid, name, .. } = &self.tables.threads[thread];
                (owner.tid, owner.name) = (Some(*tid), name.clone());
            }
            // The newest name is the one shown.
            let named = (thread, owner.name.clone());
            let entry = self.owners.entry(owner);
            let row = entry.index();
            entry.and_modify(|known| *known = named.clone().max(known.clone())).or_insert(named);
            Some(row)
        })
    }

    /// By row. A process that was renamed or moved is there once, as it was last.
    fn members(&self, data: Data) -> Vec<Vec<Member>> {
        let key = |(&thread, &row): (&ThreadId, &Option<usize>)| {
            let process = self.tables.threads[thread].process;
            Some((row?, self.tables.processes[process].lifetime, std::cmp::Reverse(process)))
        };
        let mut processes = Vec::from_iter(self.row_of.iter().filter_map(key));
        processes.sort_unstable();
        processes.dedup_by_key(|&mut (row, lifetime, process)| {
            (row, lifetime, (lifetime == Lifetime::NONE).then_some(process))
        });
        let mut members = vec![Vec::new(); self.owners.len()];
        processes.into_iter().for_each(|(row, _, process)| members[row].push(Member::of(process.0, data)));
        members
    }
}

/// Each owner's amount of every event.
fn amounts(data: Data, query: &Query, cpu: Option<Cpu>, grouping: &mut Grouping) -> Vec<Vec<Amount>> {
    let sampled =
        data.narrowed(query).map(|(cell, cost)| (cell.event, cell.cpu, cell.thread, cost.period, true));
    // A counter does not record which code its events arose in.
    let readings = data.tally.counters.readings.iter().filter(|_| !query.narrowing.is_by_code());
    let counted = readings.filter_map(|(&(event, cpu, thread), reading)| {
        Some((event, cpu, thread?, reading.scaled().unwrap_or(0), reading.is_estimate()))
    });
    let mut amounts: Vec<Vec<Amount>> = Vec::new();
    for (event, _, thread, value, is_estimate) in
        sampled.chain(counted).filter(|item| cpu.is_none_or(|cpu| cpu == item.1))
    {
        if let Some(row) = grouping.row(thread) {
            amounts.resize_with(grouping.owners.len(), || {
                vec![Amount::default(); data.profile.about().events.len()]
            });
            amounts[row][event.index()].add(value, is_estimate);
        }
    }
    amounts
}

/// What each event's counters gained in all.
fn wholes(data: Data, cpu: Option<Cpu>) -> impl Iterator<Item = Reading> {
    let mut wholes = vec![Reading::default(); data.profile.about().events.len()];
    for (&(event, on, thread), &reading) in &data.tally.counters.readings {
        if thread.is_none() && cpu.is_none_or(|cpu| cpu == on) {
            wholes[event.index()] += reading;
        }
    }
    wholes.into_iter()
}

impl Processes {
    pub(super) fn of(
        data: Data,
        before: Option<(Data, &Query)>,
        query: &Query,
        order: Order,
        threads_of: Option<&Owner>,
        list: &ProcessList,
    ) -> Self {
        let mut groups = Grouping::new(data.tables(), query, threads_of, list);
        let is_of_group = matches!(list, ProcessList::MembersOf(_));
        let amounts = amounts(data, query, query.pmc.cpu, &mut groups);
        let none = vec![Amount::default(); data.profile.about().events.len()];
        let mut result = Self {
            rows: Vec::new(),
            hidden: Hidden::default(),
            hidden_amounts: none.clone(),
            unclaimed: none.clone(),
            totals: none.clone(),
            never_ran: wholes(data, query.pmc.cpu).map(|whole| whole.scaled().is_none()).collect(),
        };
        amounts.iter().for_each(|row| add_all(&mut result.totals, row));
        if threads_of.is_none() && !is_of_group && query.narrowing == Default::default() {
            result.add_unclaimed(data, query.pmc.cpu);
        }
        // In another recording, only the name says that it is the same program.
        let same_recording = before.is_some_and(|(before, _)| std::ptr::eq(before.profile, data.profile));
        let as_then = |owner: &Owner| if same_recording { owner.clone() } else { owner.namesakes() };
        let has_baseline = before.is_some();
        let earlier = before.map(|(before, query)| {
            let threads_of = threads_of.map(as_then);
            let mut groups = Grouping::new(before.tables(), query, threads_of.as_ref(), list);
            let amounts = self::amounts(before, query, query.pmc.cpu, &mut groups);
            let values: Vec<_> = amounts.iter().map(|row| row[query.pmc.event.index()].value).collect();
            (groups.owners.keys().zip(values).zip(groups.members(before)))
                .map(|((owner, value), members)| Earlier { owner: as_then(owner), members, value })
                .collect::<Vec<_>>()
        });
        let event = query.pmc.event.index();
        let whole = Weight {
            period: result.totals.get(event).map_or(0, |total| total.value),
            before: earlier.iter().flatten().fold(0, |sum, row| sum.saturating_add(row.value)),
        };
        let share = |period, before| Share::new(Weight { period, before }, whole, has_baseline);
        let now: Vec<_> = (groups.owners.iter().zip(groups.members(data)))
            .map(|((owner, (_, name)), members)| (Owner { name: name.clone(), ..owner.clone() }, members))
            .collect();
        let (values_then, gone) = pairing::pair(&now, earlier.unwrap_or_default(), same_recording);
        let present =
            now.into_iter().zip(amounts).zip(values_then).map(|(((owner, members), amounts), then)| {
                let share = share(amounts[event].value, then);
                (owner, members, amounts, share)
            });
        let gone = gone.into_iter().map(|Earlier { owner, mut members, value }| {
            members.iter_mut().for_each(|member| member.memory = None);
            members.retain(|_| owner.group.is_none());
            (owner, members, none.clone(), share(0, value))
        });
        for (owner, members, amounts, share) in present.chain(gone) {
            let is_match = || {
                let number = owner.number().map_or(String::new(), |number| number.to_string());
                query.matches(&[&owner.name, &number])
                    || threads_of.is_none() && members.iter().any(|member| query.matches(&member.texts()))
            };
            let largest = amounts
                .iter()
                .zip(&result.totals)
                .map(|(part, whole)| percent(part.value, whole.value))
                .fold(share.size(), f64::max);
            // A group is opened to see its many small processes.
            if !query.is_search() && !is_of_group && largest < query.threshold {
                result.hidden.add(amounts[event].value, result.totals[event].value);
                add_all(&mut result.hidden_amounts, &amounts);
            } else if !query.is_search() || is_match() {
                let has_exited = match owner.group {
                    Some(_) => !members.is_empty() && members.iter().all(|member| member.has_exited),
                    None => data.profile.ended_at(owner.lifetime).is_some_and(|end| end <= data.tally.to),
                };
                result.rows.push(ProcessRow {
                    owner,
                    memory: members::memory(&members).filter(|_| threads_of.is_none()),
                    members,
                    has_exited,
                    amounts,
                    share,
                    per_interval: None,
                    per_time_slice: None,
                });
            }
        }
        result.rows.sort_by(|a, b| {
            let number =
                |row: &ProcessRow| (row.owner.pid, row.owner.tid, row.owner.lifetime, row.owner.name.clone());
            match order {
                Order::Name => a.owner.name.cmp(&b.owner.name),
                Order::Image => b.members.len().cmp(&a.members.len()),
                Order::Change => {
                    b.share.change.partial_cmp(&a.share.change).unwrap_or(std::cmp::Ordering::Equal)
                }
                Order::Own | Order::Total => b.share.percent.total_cmp(&a.share.percent),
            }
            .then_with(|| number(a).cmp(&number(b)))
        });
        if !query.narrowing.is_by_code() {
            result.add_percentiles(data, query, &mut groups);
        }
        result
    }

    /// What the whole counters gained beyond their threads.
    fn add_unclaimed(&mut self, data: Data, cpu: Option<Cpu>) {
        for ((unclaimed, total), whole) in
            self.unclaimed.iter_mut().zip(&mut self.totals).zip(wholes(data, cpu))
        {
            let rest = whole.scaled().unwrap_or(0).saturating_sub(total.value);
            unclaimed.add(rest, whole.is_estimate() || total.is_estimate);
            total.add(rest, whole.is_estimate());
        }
    }

    /// Over the whole intervals of the chosen range, or of the history up to the time shown.
    fn add_percentiles(&mut self, data: Data, query: &Query, groups: &mut Grouping) {
        const MAX_ROWS: usize = 256;
        let profile = data.profile;
        // Time slices also count in the interval that is still filling.
        let unfinished = profile.interval_at(data.tally.to);
        let last = profile.interval_at(Time(data.tally.to.0.saturating_sub(1)));
        let first = match &query.span {
            Span::Intervals(range) if range.start() < range.end() => *range.start(),
            _ => profile.oldest_interval(),
        };
        let histogram = || Histogram::<u32>::new(2).expect("two digits are within the limit");
        let shown = self
            .rows
            .iter()
            .take(MAX_ROWS)
            .enumerate()
            .filter_map(|(place, row)| Some((groups.owners.get_index_of(&row.owner)?, place)));
        let place_of: HashMap<_, _> = shown.collect();
        // For each row: both histograms, and the last interval in the first.
        let mut spreads = HashMap::<usize, (Histogram<u32>, Histogram<u32>, Option<u64>)>::default();
        // The intervals after one, up to another, that were recorded throughout.
        let recorded = |after: u64, last: u64| {
            let count =
                last.saturating_sub(after) - profile.intervals_with_gaps(&(after.saturating_add(1)..=last));
            count.try_into().unwrap_or(u32::MAX)
        };
        for slice in profile.slices(&(first..=last)).filter(|slice| !profile.has_gap(slice.index)) {
            let mut place = |event, cpu, thread| {
                place_of.get(&groups.row(thread).filter(|_| query.pmc.has(event, cpu))?).copied()
            };
            let sampled =
                slice.by_thread.iter().map(|(&(event, cpu, thread), cost)| (event, cpu, thread, cost.period));
            let counted = slice.counters.readings.iter().filter_map(|(&(event, cpu, thread), reading)| {
                Some((event, cpu, thread?, reading.scaled()?))
            });
            let mut sums = HashMap::<_, Amount>::default();
            for (event, cpu, thread, value) in sampled.chain(counted).filter(|_| slice.index < unfinished) {
                place(event, cpu, thread)
                    .into_iter()
                    .for_each(|place| sums.entry(place).or_default().add(value, false));
            }
            for (place, sum) in sums {
                let (intervals, _, seen) =
                    spreads.entry(place).or_insert_with(|| (histogram(), histogram(), None));
                let idle = seen.replace(slice.index).map_or(0, |seen| recorded(seen, slice.index - 1));
                _ = intervals.record_n(0, idle);
                _ = intervals.record(sum.value);
            }
            for fact in slice.others() {
                if let Fact::Count(count) = fact
                    && let (Occasion::TimeSlice, Some(thread)) = (count.occasion, count.thread)
                    && let Some(place) = place(count.event, count.cpu, thread)
                {
                    _ = spreads
                        .entry(place)
                        .or_insert_with(|| (histogram(), histogram(), None))
                        .1
                        .record(count.reading.scaled().unwrap_or(0));
                }
            }
        }
        for (place, (mut intervals, time_slices, seen)) in spreads {
            let row = &mut self.rows[place];
            let last = unfinished.saturating_sub(1);
            let end =
                profile.ended_at(row.owner.lifetime).map_or(last, |end| profile.interval_at(end).min(last));
            _ = intervals.record_n(0, seen.map_or(0, |seen| recorded(seen, end)));
            let percentiles = |of: &Histogram<u32>| {
                (!of.is_empty()).then(|| [0.5, 0.99].map(|at| of.median_equivalent(of.value_at_quantile(at))))
            };
            (row.per_interval, row.per_time_slice) = (percentiles(&intervals), percentiles(&time_slices));
        }
    }
}

fn add_all(sums: &mut [Amount], amounts: &[Amount]) {
    sums.iter_mut().zip(amounts).for_each(|(sum, amount)| sum.add(amount.value, amount.is_estimate));
}
