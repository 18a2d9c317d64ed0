//! The types that a log stores, and their conversion from and to the model.
//!
//! They are frozen: the order of fields and variants is the format (`docs/log-format.md`), and a
//! released reader takes an unknown variant for damage. New meaning goes into a new kind of record,
//! or into fields after a record's end, which may be absent.

use crate::model::{self, Id, Text};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

/// A model type, and the form in which it is stored.
pub trait Stored {
    type Wire: Serialize + DeserializeOwned;

    fn store(&self) -> Self::Wire;
    fn load(wire: Self::Wire) -> Self;
}

/// Types whose stored form is given by two expressions.
macro_rules! stored_as {
    ($($model:ty),+ => $wire:ty, |$value:ident| $store:expr, |$stored:ident| $load:expr) => {$(
        impl Stored for $model {
            type Wire = $wire;

            fn store(&self) -> $wire {
                let $value = self;
                $store
            }

            fn load($stored: $wire) -> Self {
                $load
            }
        }
    )+};
}

/// A stored struct with the fields of its namesake in the model. A field that the model gains is
/// a compile error here, and not a silent change of the format.
macro_rules! frozen_struct {
    ($name:ident { $($field:ident: $wire:ty),+ } $(, added later: $($added:ident),+)?) => {
        #[derive(Serialize, Deserialize)]
        pub struct $name {
            $($field: $wire),+
        }

        stored_as!(model::$name => $name,
            |value| $name { $($field: value.$field.store()),+ },
            |wire| Self { $($field: Stored::load(wire.$field)),+ $($(, $added: Default::default())+)? });
    };
}

/// Likewise for an enum. A variant has no field, one field without a name, or named fields.
macro_rules! frozen_enum {
    ($name:ident { $($variant:ident $(($only:ident: $of:ty))? $({ $($field:ident: $wire:ty),+ })?),+ }) => {
        #[derive(Serialize, Deserialize)]
        pub enum $name {
            $($variant $(($of))? $({ $($field: $wire),+ })?),+
        }

        stored_as!(model::$name => $name,
            |value| match value {$(
                Self::$variant $(($only))? $({ $($field),+ })? =>
                    $name::$variant $(($only.store()))? $({ $($field: $field.store()),+ })?
            ),+},
            |wire| match wire {$(
                $name::$variant $(($only))? $({ $($field),+ })? =>
                    Self::$variant $((Stored::load($only)))? $({ $($field: Stored::load($field)),+ })?
            ),+});
    };
}

stored_as!(bool, u32, u64, f64, Text => Self, |value| value.to_owned(), |wire| wire);
stored_as!(model::Pid, model::Tid, model::Cpu => i32, |id| id.0, |wire| Self(wire));
stored_as!(model::Address, model::FileOffset, model::LinkAddress => u64, |position| position.0, |wire| Self(wire));
stored_as!(model::Time, model::Lifetime => u64, |number| number.0, |wire| Self(wire));
stored_as!(model::BuildId => Vec<u8>, |id| id.0.clone(), |wire| Self(wire));
stored_as!(
    model::EventId, model::TextId, model::ImageId, model::FunctionId, model::LocationId, model::ProcessId,
    model::ThreadId => u32, |id| id.index() as u32, |wire| Self::at(wire as usize)
);

impl<T: Stored> Stored for Option<T> {
    type Wire = Option<T::Wire>;

    fn store(&self) -> Self::Wire {
        self.as_ref().map(T::store)
    }

    fn load(wire: Self::Wire) -> Self {
        wire.map(T::load)
    }
}

impl<T: Stored> Stored for Vec<T> {
    type Wire = Vec<T::Wire>;

    fn store(&self) -> Self::Wire {
        self.iter().map(T::store).collect()
    }

    fn load(wire: Self::Wire) -> Self {
        wire.into_iter().map(T::load).collect()
    }
}

frozen_struct!(Host {
    name: Text, system: Text, release: Text, architecture: Text, cpus: Vec<i32>, wall_clock: Option<u64>,
    recorder: Text
}, added later: sampler, labels, target);
frozen_struct!(Target { program: Text, arguments: Text, attached: Text });

frozen_struct!(Event { name: Text, requested: Text, unit: Unit, rate: Rate, system_wide: bool, cpus: Vec<i32> },
    added later: scale, topdown, is_multiplexed);
frozen_struct!(Scale { factor: f64, unit: Text });
frozen_struct!(TopdownGroup { core: Text, formula: Text, width: u32 });
frozen_enum!(Unit { Events, Nanoseconds, WaitingNanoseconds });
frozen_enum!(Rate { Unknown, Period(period: u64), Hertz(hertz: u64), Counted { cumulative: bool } });

frozen_struct!(Image {
    kind: ImageKind, mode: Mode, path: Text, build_id: Option<Vec<u8>>, identity: u64, segments: Vec<CodeRange>
});
frozen_enum!(ImageKind { Native, Jit, Unknown, Marker, Interpreted });
frozen_enum!(Mode { User, Kernel });
frozen_struct!(CodeRange { offset: u64, address: u64, size: u64 });

frozen_struct!(Function { image: u32, start: u64, size: u64, name: Option<Text> });
frozen_struct!(Location { image: u32, offset: u64, is_return: bool, version: u32 }, added later: is_replaced);
frozen_struct!(SourceLine { function: Option<u32>, file: Option<u32>, line: u32 });
frozen_struct!(Process { lifetime: u64, pid: i32, name: Text, cgroup: Option<Text> });
stored_as!((model::Pid, Text) => (i32, Text), |pair| (pair.0.store(), pair.1.store()), |wire| (model::Pid(wire.0), wire.1));
frozen_struct!(Details { parent: Option<(i32, Text)>, cmdline: Option<Text> });
frozen_struct!(Resident { time: u64, bytes: u64 });
frozen_struct!(Thread { process: u32, tid: i32, name: Text });

/// Most of a sample is stored as its difference from the one before.
#[derive(Serialize, Deserialize)]
pub struct Sample {
    pub wait: u64,
    pub event: u32,
    pub cpu: i32,
    pub thread: u32,
    pub stack_age: u32,
    pub period_change: i64,
    pub joined: u16,
}

frozen_struct!(Count { time: u64, event: u32, cpu: i32, thread: Option<u32>, occasion: Occasion, reading: Reading });
frozen_enum!(Occasion { Interval, TimeSlice, Exit });

#[derive(Serialize, Deserialize)]
pub struct Reading {
    value: u64,
    enabled: u64,
    running: u64,
}

/// Follows a count that is incomplete, or makes up for one, with its true times. Since version 1.1.
#[derive(Serialize, Deserialize)]
pub struct Incompleteness {
    enabled: u64,
    running: u64,
    parts: i64,
}

impl Stored for model::Reading {
    type Wire = Reading;

    /// Version 1.0 marks a count as an estimate only if it ran for less time than it was enabled.
    /// So each incomplete part lacks a nanosecond, of a time that is too long for that to scale it.
    fn store(&self) -> Reading {
        const LEAST_RUNNING: u64 = 1_000_000;
        let padding = if self.incomplete > 0 && self.enabled == 0 { LEAST_RUNNING } else { 0 };
        let padded = |time: u64, nanos: i64| time.saturating_add(padding).saturating_add_signed(nanos.max(0));
        Reading {
            value: self.value,
            enabled: padded(self.enabled, self.incomplete),
            running: padded(self.running, self.incomplete.saturating_neg()),
        }
    }

    fn load(wire: Reading) -> Self {
        Self::new(wire.value, wire.enabled, wire.running)
    }
}

impl Incompleteness {
    pub fn of(&model::Reading { enabled, running, incomplete, .. }: &model::Reading) -> Option<Self> {
        (incomplete != 0).then_some(Self { enabled, running, parts: incomplete })
    }

    pub fn apply(self, reading: &mut model::Reading) {
        (reading.enabled, reading.running, reading.incomplete) = (self.enabled, self.running, self.parts);
    }
}

frozen_struct!(Loss { time: u64, event: u32, cpu: i32, kind: LossKind });
frozen_enum!(LossKind { Lost(samples: u64), Throttled(nanos: u64) });

frozen_struct!(Change { time: u64, lifetime: u64, pid: i32, kind: ChangeKind });
frozen_enum!(ChangeKind {
    Found { name: Text },
    Forked { parent: i32 },
    Executed { name: Text, previous: Option<u64> },
    Exited,
    ThreadStarted { tid: i32, name: Text },
    ThreadRenamed { tid: i32, name: Text },
    ThreadExited { tid: i32 },
    Mapped { start: u64, end: u64, offset: u64, path: Text },
    Unmapped { start: u64, end: u64 },
    Marked { value: u64 }
});

frozen_struct!(Placement { lifetime: u64, image: u32, start: u64, end: u64, offset: u64 });

/// By the number that is stored after a notice's text. New kinds go at the end.
const NOTICE_KINDS: [model::NoticeKind; 11] = {
    use model::NoticeKind::*;
    [Other, Fallback, Coverage, Hotplug, Counts, Names, Damage, Format, Unseen, Waiting, UnlistedCode]
};

stored_as!(model::NoticeKind => u32,
    |kind| NOTICE_KINDS.iter().position(|known| known == kind).unwrap_or(0) as u32,
    |wire| NOTICE_KINDS.get(wire as usize).copied().unwrap_or(Self::Other));
