//! A stream with only the facts that a filter keeps.

use super::{Delivery, Stream};
use crate::failure::{Result, Status};
use crate::model::*;
use crate::query::Filter;
use std::ops::Range;

pub struct Filtered {
    inner: Box<dyn Stream>,
    filter: Filter,
    catalog: Catalog,
    /// The start of the range, until it has been reached.
    begins: Option<Time>,
    /// A time of which everything is left out, until it has been reached.
    gap: Option<Range<Time>>,
    /// Whether the end of the range has been passed.
    is_over: bool,
    has_had_data: bool,
    /// Until a notice has said that the samples have no CPU.
    needs_cpus: bool,
    /// The first container or unit that each `--container` has fitted, by its place in the list.
    fitted: HashMap<usize, Text>,
}

impl Filtered {
    pub fn wrap(inner: Box<dyn Stream>, filter: Filter) -> Box<dyn Stream> {
        if filter == Filter::default() {
            return inner;
        }
        let begins = filter.from.filter(|_| !filter.exclude);
        let is_by_time =
            filter == Filter { from: filter.from, to: filter.to, exclude: true, ..Filter::default() };
        let gap = is_by_time.then(|| filter.from.unwrap_or(Time(0))..filter.to.unwrap_or(Time(u64::MAX)));
        Box::new(Self {
            inner,
            gap,
            needs_cpus: !filter.cpus.is_empty(),
            filter,
            catalog: Catalog::default(),
            begins,
            is_over: false,
            has_had_data: false,
            fitted: HashMap::default(),
        })
    }

    /// A misspelt event would else look like one without samples.
    fn check_events(&self) -> Result<()> {
        let events = &self.catalog.about.events;
        let Some(unknown) =
            self.filter.events.iter().find(|name| !events.iter().any(|event| Filter::is_called(event, name)))
        else {
            return Ok(());
        };
        let known = events.iter().map(|event| &*event.name).collect::<Vec<_>>().join(", ");
        Err(Status::Usage
            .because(format!("the recording has no event '{}': it has {known}", Text::new(unknown))))
    }

    /// A short id would else silently add up two containers.
    fn check_containers(&mut self, cgroup: &str, out: &mut Vec<Record>) {
        for (at, pattern) in self.filter.cgroups.containers.iter().enumerate() {
            let Some(found) = pattern.find(cgroup) else { continue };
            let first = self.fitted.entry(at).or_insert_with(|| found.into());
            if **first != *found {
                let [one, other] = [&**first, found].map(|part| container_of(part).unwrap_or(part));
                let notice = format!("--container fits both {one} and {other}, and takes both");
                out.push(Record::Meta(NoticeKind::Coverage.notice(notice).into()));
            }
        }
    }

    /// A wait that goes on among many threads is recorded seldom, so its sample may reach into the range.
    fn part_in_range(&self, sample: &Sample) -> Option<Sample> {
        let event = self.catalog.about.event(sample.event);
        let (Unit::WaitingNanoseconds, Rate::Period(step @ 1..)) = (event.unit, event.rate) else {
            return None;
        };
        (!self.filter.exclude && sample.period > WAIT_WINDOW.0.saturating_add(step)).then_some(())?;
        let end = Nanos::from(sample.time);
        let from = (end - Nanos(sample.period)).max(self.filter.from.map_or(Nanos(0), Nanos::from));
        let to = end.min(self.filter.to.map_or(Nanos::MAX, Nanos::from));
        let period =
            Some((to - from).0.saturating_add(step / 2) / step * step).filter(|&period| period > 0)?;
        match self.filter.to.filter(|&to| sample.time >= to) {
            Some(to) => Some(Sample {
                time: Time(to.0.saturating_sub(1)),
                period,
                ended: EndedWaits::default(),
                ..*sample
            }),
            None => self.filter.from.map(|_| Sample { period, ..*sample }),
        }
    }

    fn pass(&mut self, mut record: Record, out: &mut Vec<Record>) {
        if let Record::Fact(Fact::Sample(sample)) = &mut record {
            *sample = self.part_in_range(sample).unwrap_or(*sample);
        }
        if let Record::Define(Definition::Process(process)) = &record {
            process.cgroup.iter().for_each(|cgroup| self.check_containers(cgroup, out));
        }
        if let Record::Meta(Meta::Event(_, event)) = &record
            && event.unit == Unit::WaitingNanoseconds
            && [self.filter.from, self.filter.to]
                .into_iter()
                .flatten()
                .any(|time| !Nanos::from(time).0.is_multiple_of(WAIT_WINDOW.0))
        {
            let notice =
                "waiting time is recorded in steps of 0.1 s, so it is inexact in a range that splits a step";
            out.push(Record::Meta(NoticeKind::Format.notice(notice).into()));
        }
        let Some(fact) = self.catalog.absorb_briefly(record.clone()) else { return out.push(record) };
        let time = fact.time();
        if matches!(fact, Fact::Sample(Sample { cpu: Cpu::UNKNOWN, .. }))
            && std::mem::take(&mut self.needs_cpus)
        {
            let notice =
                "the samples do not say on which CPU they were taken: 'perf record --sample-cpu' adds that";
            out.push(Record::Meta(NoticeKind::Format.notice(notice).into()));
        }
        if let Some(from) = self.begins.take_if(|from| time >= Some(*from)) {
            out.push(Record::Fact(Fact::Began(from)));
        }
        if let Some(gap) = self.gap.take_if(|gap| time >= Some(gap.start)) {
            out.push(Record::Define(Definition::Gap(gap)));
        }
        match self.filter.to.filter(|to| !self.filter.exclude && time >= Some(*to)) {
            Some(to) if !std::mem::replace(&mut self.is_over, true) => {
                out.push(Record::Fact(Fact::Progress(to)))
            }
            None if self.filter.keeps(&fact, &self.catalog) => out.push(record),
            _ => {}
        }
    }
}

impl Stream for Filtered {
    fn next(&mut self) -> Result<Option<Delivery>> {
        let Some(mut delivery) = self.inner.next()? else { return self.check_events().map(|()| None) };
        let is_data = |record: &Record| matches!(record, Record::Fact(Fact::Sample(_) | Fact::Count(_)));
        let is_first = !self.has_had_data && delivery.records.iter().any(is_data);
        for record in std::mem::take(&mut delivery.records) {
            self.pass(record, &mut delivery.records);
        }
        // Events are emitted before their data, so a live stream need not end to show a mistake. But
        // the counters of a tprof file are known only from its samples.
        self.has_had_data |= is_first;
        if is_first && &*self.catalog.about.host.system != NETBSD {
            self.check_events()?;
        }
        Ok(Some(delivery))
    }

    fn linger(&mut self) -> bool {
        self.inner.linger()
    }
}
