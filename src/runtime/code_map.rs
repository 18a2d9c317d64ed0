//! Finds generated code by any address in it. Its place is reused once it has been freed.

use super::cache::{Cache, Decoded, GRACE};
use super::{Clock, Memory};
use crate::model::Time;
use std::{collections::BTreeMap, ops::Range, rc::Rc, sync::Arc};

const MAX_PLACES: usize = 1 << 16;

pub trait Placed: Decoded {
    fn range(&self) -> &Range<u64>;
}

#[derive(Clone, Copy)]
struct Place {
    end: u64,
    header: u64,
    /// An earlier sample may be of other code.
    since: Time,
    used: Time,
}

pub struct CodeMap<T> {
    code: Cache<T>,
    /// By their starts. None overlap.
    places: BTreeMap<u64, Place>,
}

impl<T: Placed> CodeMap<T> {
    pub fn new(memory: &Arc<dyn Memory>) -> Self {
        Self { code: Cache::new(memory), places: BTreeMap::new() }
    }

    /// `find` gives the header of the code that is at the address now. `decode` is as in [`Cache::get`].
    pub fn get(
        &mut self,
        address: u64,
        clock: Clock,
        find: impl FnOnce() -> Option<u64>,
        mut decode: impl FnMut(&(dyn Memory + 'static), u64) -> Option<T>,
    ) -> Option<Rc<T>> {
        let mut under = |header, clock| {
            self.code
                .get(header, clock, |memory| decode(memory, header))
                .filter(|code| code.range().contains(&address))
        };
        if let Some((&start, place)) =
            self.places.range_mut(..=address).next_back().filter(|(_, place)| address < place.end)
        {
            let earlier = std::mem::replace(&mut place.used, clock.sampled);
            (clock.sampled >= place.since).then_some(())?;
            match under(place.header, clock) {
                Some(code) if *code.range() == (start..place.end) => return Some(code),
                _ => place.used = earlier,
            }
        }
        let header = find()?;
        let code = under(header, clock.now())?;
        let Range { start, end } = *code.range();
        let mut since = Time::default();
        while let Some((&old, &place)) =
            self.places.range(..end).next_back().filter(|(_, place)| place.end > start)
        {
            self.places.remove(&old);
            // The rest of its place keeps its history, for whatever code is found there next.
            self.places.extend((old < start).then_some((old, Place { end: start, ..place })));
            self.places.extend((end < place.end).then_some((end, place)));
            since =
                since.max(if clock.sampled.since(place.used) <= GRACE { clock.present } else { place.since });
        }
        if self.places.len() >= MAX_PLACES {
            self.places.clear();
        }
        self.places.insert(start, Place { end, header, since, used: clock.sampled });
        Some(code).filter(|_| clock.sampled >= since)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    impl Decoded for Range<u64> {}

    impl Placed for Range<u64> {
        fn range(&self) -> &Range<u64> {
            self
        }
    }

    /// From the code that is there now, an address and the clock in milliseconds, to the start of the code.
    fn lookup() -> impl FnMut(Range<u64>, u64, u64, u64) -> Option<u64> {
        let mut map = CodeMap::new(&(Arc::new(Vec::new()) as Arc<dyn Memory>));
        move |now, address, sampled, present| {
            let clock = Clock { sampled: Time(1000 * sampled), present: Time(1000 * present) };
            map.get(address, clock, || Some(now.start), |_, _| Some(now.clone())).map(|code| code.start)
        }
    }

    #[test]
    fn code_that_shares_a_freed_place_does_not_name_its_last_samples() {
        let mut at = lookup();
        assert_eq!(at(100..400, 150, 10, 100), Some(100));
        assert_eq!(at(50..120, 60, 110, 200), None);
        assert_eq!(at(380..500, 450, 111, 200), None);
        for (now, address) in [(130..200, 150), (300..370, 350)] {
            assert_eq!(at(now.clone(), address, 120, 200), None);
            assert_eq!(at(now.clone(), address, 210, 300), Some(now.start));
        }
    }

    #[test]
    fn code_that_covers_other_code_does_not_name_its_last_samples() {
        let mut at = lookup();
        assert_eq!(at(100..200, 150, 10, 100), Some(100));
        assert_eq!(at(50..180, 60, 110, 200), None);
        assert_eq!(at(50..180, 160, 120, 200), None);
        assert_eq!(at(50..180, 160, 210, 300), Some(50));
        assert_eq!(at(0..70, 10, 5000, 5100), Some(0), "the other ran long ago");
    }
}
