//! Which of a baseline's processes is which of today's.

use super::{Member, Owner};
use crate::model::HashMap;

/// A row of the baseline.
pub(super) struct Earlier {
    pub owner: Owner,
    pub members: Vec<Member>,
    pub value: u64,
}

/// What each row had in the baseline, and the baseline's rows that are gone. Across recordings, namesakes
/// are paired by their command lines, and those that are left in order.
pub(super) fn pair(
    rows: &[(Owner, Vec<Member>)],
    earlier: Vec<Earlier>,
    same_recording: bool,
) -> (Vec<u64>, Vec<Earlier>) {
    let mut values = vec![None; rows.len()];
    let mut earlier = Vec::from_iter(earlier.into_iter().map(Some));
    for by_cmdline in [true, false] {
        let identity = |owner: &Owner, members: &[Member]| match same_recording {
            true => (owner.clone(), None),
            false => {
                let process = members.first().filter(|_| by_cmdline && owner.group.is_none());
                (Owner { tid: None, ..owner.namesakes() }, process.and_then(|it| it.details.cmdline.clone()))
            }
        };
        let mut unpaired = HashMap::<_, Vec<usize>>::default();
        for (at, row) in earlier.iter().enumerate().rev().filter_map(|(at, row)| Some((at, row.as_ref()?))) {
            unpaired.entry(identity(&row.owner, &row.members)).or_default().push(at);
        }
        if unpaired.is_empty() {
            break;
        }
        for ((owner, members), value) in rows.iter().zip(&mut values).filter(|(_, value)| value.is_none()) {
            let at = unpaired.get_mut(&identity(owner, members)).and_then(Vec::pop);
            *value = at.and_then(|at| earlier[at].take()).map(|row| row.value);
        }
    }
    (values.into_iter().map(|value| value.unwrap_or(0)).collect(), earlier.into_iter().flatten().collect())
}
