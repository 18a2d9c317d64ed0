//! The one table of keys. Both the handling of keys and the help are read off it.

use crossterm::event::{KeyCode, KeyCode::*, KeyEvent, KeyModifiers};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    View(isize),
    Pmc(isize),
    Merge,
    Pause,
    AskMode,
    Accumulate(bool),
    Threshold(isize),
    SkipLinks,
    Addresses,
    Offsets,
    Inline,
    Native,
    Move(Motion),
    Open,
    Back,
    Search,
    OnlyOwner,
    OnlyImage,
    HideKernel,
    HideUser,
    Sort,
    Group,
    AllEvents,
    Invert,
    IdleThreads,
    Step(i64),
    Narrower,
    Wider,
    Oldest,
    Now,
    NextSpike,
    PreviousSpike,
    Baseline,
    Annotate,
    Hotter(isize),
    Save,
    Clear,
    Redraw,
    Suspend,
    Notices,
    Help,
    Quit,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Motion {
    Rows(isize),
    Pages(isize),
    Sideways(isize),
    Top,
    Bottom,
}

#[derive(Clone, Copy, PartialEq)]
enum Key {
    Plain(KeyCode),
    Control(char),
}

pub struct Binding {
    pub keys: &'static str,
    pub help: &'static str,
    actions: &'static [(Key, Action)],
}

const fn key(letter: char) -> Key {
    Key::Plain(Char(letter))
}

const fn bind(keys: &'static str, help: &'static str, actions: &'static [(Key, Action)]) -> Binding {
    Binding { keys, help, actions }
}

use {Action as A, Key::Control, Key::Plain, Motion as M};

#[rustfmt::skip]
pub const BINDINGS: &[Binding] = &[
    bind("n N", "next, previous view", &[(key('n'), A::View(1)), (key('N'), A::View(-1))]),
    bind("p P", "next, previous PMC", &[(key('p'), A::Pmc(1)), (key('P'), A::Pmc(-1))]),
    bind("m", "merge the CPUs or not", &[(key('m'), A::Merge)]),
    bind("space", "pause; in replay, play", &[(key(' '), A::Pause)]),
    bind("c a, c d", "accumulate, delta (^A, ^D)", &[(key('c'), A::AskMode), (Control('a'), A::Accumulate(true)), (Control('d'), A::Accumulate(false))]),
    bind("+ -", "raise, lower the threshold", &[(key('+'), A::Threshold(1)), (key('='), A::Threshold(1)), (key('-'), A::Threshold(-1))]),
    bind("f", "calltree: skip links", &[(key('f'), A::SkipLinks)]),
    bind("A I i", "addresses, offsets, inlines", &[(key('A'), A::Addresses), (key('I'), A::Offsets), (key('i'), A::Inline)]),
    bind("x", "runtime or native frames", &[(key('x'), A::Native)]),
    bind("↑ ↓ k j", "move; PgUp PgDn g G too", &[
        (Plain(Up), A::Move(M::Rows(-1))), (key('k'), A::Move(M::Rows(-1))),
        (Plain(Down), A::Move(M::Rows(1))), (key('j'), A::Move(M::Rows(1))),
        (Plain(PageUp), A::Move(M::Pages(-1))), (Plain(PageDown), A::Move(M::Pages(1))),
        (key('g'), A::Move(M::Top)), (key('G'), A::Move(M::Bottom)),
    ]),
    bind("← → h l", "fold, unfold; move sideways", &[
        (Plain(Left), A::Move(M::Sideways(-1))), (key('h'), A::Move(M::Sideways(-1))),
        (Plain(Right), A::Move(M::Sideways(1))), (key('l'), A::Move(M::Sideways(1))),
    ]),
    bind("enter", "open, or zoom in", &[(Plain(Enter), A::Open), (Control('j'), A::Open)]),
    bind("esc", "back, or clear a filter", &[(Plain(Esc), A::Back), (Plain(Backspace), A::Back)]),
    bind("/", "search", &[(key('/'), A::Search)]),
    bind("t d", "only this process, image", &[(key('t'), A::OnlyOwner), (key('d'), A::OnlyImage)]),
    bind("K U", "hide kernel, user mode", &[(key('K'), A::HideKernel), (key('U'), A::HideUser)]),
    bind("s o", "next sort column, grouping", &[(key('s'), A::Sort), (key('o'), A::Group)]),
    bind("e", "all events side by side", &[(key('e'), A::AllEvents)]),
    bind("v", "invert calltree and flame", &[(key('v'), A::Invert)]),
    bind("W", "show or fold idle threads", &[(key('W'), A::IdleThreads)]),
    bind("[ ]", "one interval back, forward", &[(key('['), A::Step(-1)), (key(']'), A::Step(1))]),
    bind("{ }", "narrower, wider range", &[(key('{'), A::Narrower), (key('}'), A::Wider)]),
    bind("> <", "next, previous spike", &[(key('>'), A::NextSpike), (key('<'), A::PreviousSpike)]),
    bind("home end", "oldest interval, now", &[(Plain(Home), A::Oldest), (Plain(End), A::Now)]),
    bind("b", "set or clear the baseline", &[(key('b'), A::Baseline)]),
    bind("a, tab", "annotate; next hottest", &[(key('a'), A::Annotate), (Plain(Tab), A::Hotter(1)), (Plain(BackTab), A::Hotter(-1))]),
    bind("w", "save the history as a log", &[(key('w'), A::Save)]),
    bind("z", "clear all counts", &[(key('z'), A::Clear)]),
    bind("^L ^Z", "redraw, suspend", &[(Control('l'), A::Redraw), (Control('z'), A::Suspend)]),
    bind("!", "list and clear the notices", &[(key('!'), A::Notices)]),
    bind("?", "this help", &[(key('?'), A::Help), (Plain(F(1)), A::Help)]),
    bind("q ^C", "quit", &[(key('q'), A::Quit), (Control('c'), A::Quit)]),
];

pub fn is_control(event: KeyEvent) -> bool {
    event.modifiers.contains(KeyModifiers::CONTROL)
}

pub fn action(event: KeyEvent) -> Option<Action> {
    let pressed = match event.code {
        Char(letter) if is_control(event) => Control(letter),
        code => Plain(code),
    };
    BINDINGS
        .iter()
        .flat_map(|binding| binding.actions)
        .find(|(key, _)| *key == pressed)
        .map(|&(_, action)| action)
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_key_has_two_meanings() {
        let keys: Vec<_> = super::BINDINGS.iter().flat_map(|binding| binding.actions).collect();
        for (index, (key, action)) in keys.iter().enumerate() {
            assert!(keys[..index].iter().all(|(other, _)| other != key), "{action:?}");
        }
    }
}
