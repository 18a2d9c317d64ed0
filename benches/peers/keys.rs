//! From a key to the screen, in live top with a large profile and a full history.

use crate::measure::{quantile, state};
use crate::support::{Scratch, pty::Pty, story::Story};
use pmctop::model::Time;
use std::collections::HashSet;

const SECONDS: u64 = 600;
const SAMPLES_A_SECOND: u64 = 2000;
const FUNCTIONS: u64 = 5000;
const HOT_FUNCTIONS: u64 = 30;
const ROUNDS: usize = 10;
/// Every view, accumulated and over ranges, and the keys that change what is added up.
const KEYS: &str = "\x01 j j j k s s s s s \r j \x1b + - K K i i I I A A / f \x1b t \x1b m p m n j l h v v f f n j n j l \r \x1b \
                    v v n j n \x04 [ [ ] } } } } { \x1b[H ] \x1b[F b \x01 n n N N b ! \x1b \x1b[F";

/// Always the same numbers.
struct Dice(u64);

impl Dice {
    fn below(&mut self, limit: u64) -> u64 {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 33) % limit
    }

    /// Small numbers come more often, as hot code does.
    fn skewed(&mut self, limit: u64) -> u64 {
        self.below(limit) * self.below(limit) / limit
    }
}

/// Stacks that differ in their functions. Each branches off an earlier one.
fn stacks(count: usize, dice: &mut Dice) -> Vec<String> {
    let mut stacks = vec!["_start main run serve dispatch handle".to_owned()];
    let mut known = HashSet::new();
    while stacks.len() < count {
        let mut stack = stacks[dice.below(stacks.len() as u64) as usize].clone();
        for _ in 0..=dice.below(2) {
            let among = if dice.below(3) == 0 { HOT_FUNCTIONS } else { FUNCTIONS };
            stack += &format!(" function_{}", dice.skewed(among));
        }
        stacks.extend(known.insert(stack.clone()).then_some(stack));
    }
    stacks
}

fn log(distinct: usize) -> Vec<u8> {
    let (mut story, mut dice) = (Story::new(2, &["cpu-clock"]), Dice(1));
    let (stacks, samples) = (stacks(distinct, &mut dice), SECONDS * SAMPLES_A_SECOND);
    for sample in 0..samples {
        let fresh = (sample * distinct as u64 / samples) as usize;
        let is_fresh = ((sample + 1) * distinct as u64 / samples) as usize > fresh;
        let stack = if is_fresh { fresh } else { dice.skewed(fresh as u64 + 1) as usize };
        let (time, cpu) = (Time(sample * 1_000_000 / SAMPLES_A_SECOND), dice.below(2) as i32);
        story.sample(time, 0, cpu, 100 * (1 + stack as i32 % 8), &stacks[stack], 1_000_000);
    }
    story.log(Time(SECONDS * 1_000_000))
}

fn milliseconds(distinct: usize) -> Vec<f64> {
    let scratch = Scratch::new();
    std::fs::write(scratch.path("large.log"), log(distinct)).unwrap();
    // A stream that stays open is shown as live.
    let mut top = Pty::run(&scratch, "(cat large.log; sleep 3600) | $PMCTOP --memory 2048 --accumulate -R -");
    top.sees(&format!("Samples: {} ", SECONDS * SAMPLES_A_SECOND));
    let keys = KEYS.split(' ').cycle().take(ROUNDS * KEYS.split(' ').count());
    keys.map(|key| top.time_to_answer(key).as_secs_f64() * 1e3).collect()
}

pub fn run() {
    let mut most = 16.0;
    for distinct in [100_000, 1_000_000] {
        let times = milliseconds(distinct);
        let at = |share| quantile(times.clone(), share);
        state(&format!("key to screen with {distinct} stacks, p99: ms"), at(0.99), Some(most));
        state("  median: ms", at(0.5), None);
        let median =
            |place| quantile(times.iter().copied().skip(place).step_by(times.len() / ROUNDS).collect(), 0.5);
        let medians = (0..times.len() / ROUNDS).map(median);
        state("  the slowest key's median: ms", medians.fold(0.0, f64::max), None);
        state("  slowest: ms", at(1.0), None);
        most = 10.0 * at(0.99);
    }
}
