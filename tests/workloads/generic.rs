//! As a program, a hot generic function. As an input, enough work for `rustc -O`.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::{fmt::Debug, hash::Hash, hint::black_box};

mod engine {
    #[inline(never)]
    pub fn churn<T: Copy>(value: T, turns: u64) {
        for _ in 0..turns {
            super::black_box(value);
        }
    }
}

fn tabulate<T: Clone + Debug + Hash + Ord>(items: Vec<T>) -> String {
    let mut counts = HashMap::new();
    items.iter().for_each(|item| *counts.entry(item.clone()).or_insert(0usize) += 1);
    let ordered: BTreeMap<_, _> = counts.into_iter().collect();
    let mut queue: VecDeque<_> = ordered.iter().filter(|(_, count)| **count > 0).collect();
    queue.make_contiguous().sort_by_key(|(item, count)| (**count, (*item).clone()));
    format!("{queue:?}")
}

macro_rules! tabulate {
    ($($value:expr),*) => { $(black_box(tabulate(vec![$value])); black_box(tabulate(vec![($value, Some($value))]));)* };
}

fn main() {
    tabulate!(1u8, 1u32, 1i64, 'a', "a", String::new(), vec![1u16], (1u8, "a"));
    engine::churn(1u8, 1_500_000_000);
    black_box(());
}
