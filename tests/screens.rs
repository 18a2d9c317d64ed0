//! Every view, made by feeding a log and keys through the pipeline, the profile and the screen.

#[macro_use]
mod support;
use crossterm::event::{KeyCode, KeyEvent, KeyModifiers, MouseButton, MouseEvent, MouseEventKind};
use pmctop::log::LogReader;
use pmctop::model::{Host, Meta, NoticeKind, Record, Time};
use pmctop::profile::{Profile, Retention, Span};
use pmctop::query::{Answer, Engine};
use pmctop::ui::{self, Effect, Input, Run, Settings, State};
use proptest::prelude::*;
use ratatui::{buffer::Buffer, layout::Size, style::Color};
use std::time::Duration;
use support::story::{self, Story};

const NARROW: Size = Size::new(80, 24);
const WIDE: Size = Size::new(150, 30);
const RETENTION: Retention = Retention {
    interval: Duration::from_secs(1),
    history: Duration::from_secs(600),
    budget_bytes: 256 << 20,
};

fn load(log: &[u8], retention: Retention) -> Profile {
    let mut profile = Profile::new(retention);
    let absorb = |delivery: pmctop::pipeline::Delivery| {
        delivery.records.into_iter().for_each(|record| profile.absorb(record))
    };
    pmctop::pipeline::pump(&mut LogReader::new(log), Vec::new(), absorb).unwrap();
    profile
}

struct Screen {
    profile: Profile,
    state: State,
    engine: Engine,
}

impl Screen {
    fn of(profile: Profile, settings: Settings, size: Size) -> Self {
        let mut state = State::new(settings, Run::Live, size);
        state.learn_events(profile.about());
        Self { profile, state, engine: Engine::default() }
    }

    fn new(size: Size) -> Self {
        Self::of(load(&story::log(2), RETENTION), Settings::default(), size)
    }

    fn answer(&mut self) -> Answer {
        let query = self.state.query();
        let answer = self.engine.answer(&self.profile, None, &query);
        if let Some(Effect::LoadCode { image, start, size, recorded }) = self.state.settle(&answer) {
            let listing = pmctop::image::listing(None, None, &image, (start, size), recorded);
            self.state.update(Input::Code((image, start), listing), &answer);
            self.state.settle(&answer);
        }
        if query == self.state.query() { answer } else { self.answer() }
    }

    fn input(&mut self, input: Input) {
        let answer = self.answer();
        for effect in self.state.update(input, &answer) {
            match effect {
                Effect::Pin(pin, span) => self.profile.pin(pin, &span),
                Effect::Clear => self.profile.clear(),
                _ => {}
            }
        }
    }

    /// `⇱` and `⇲` stand for Home and End.
    fn press(&mut self, keys: &str) -> &mut Self {
        keys.chars().for_each(|key| self.input(Input::Key(key_event(key))));
        self
    }

    fn draw(&mut self) -> Buffer {
        let answer = self.answer();
        ui::draw(&self.state, &answer)
    }

    /// With `>` in the margin of each line that has the selection.
    fn text(&mut self) -> String {
        let buffer = self.draw();
        let line = |cells: &[ratatui::buffer::Cell]| {
            let is_selected = cells.iter().any(|cell| {
                cell.modifier.contains(ratatui::style::Modifier::REVERSED) && cell.fg == Color::Reset
            });
            format!(
                "{}{}",
                if is_selected { '>' } else { '|' },
                cells.iter().map(|cell| cell.symbol()).collect::<String>()
            )
            .trim_end()
            .to_owned()
                + "\n"
        };
        buffer.content.chunks(buffer.area.width.into()).map(line).collect()
    }

    fn selected(&mut self) -> String {
        self.text().lines().find(|line| line.starts_with('>')).unwrap().to_owned()
    }
}

fn key_event(key: char) -> KeyEvent {
    match key {
        '\r' => KeyCode::Enter.into(),
        '\t' => KeyCode::Tab.into(),
        '\x1b' => KeyCode::Esc.into(),
        '⇱' => KeyCode::Home.into(),
        '⇲' => KeyCode::End.into(),
        '⇞' => KeyCode::PageUp.into(),
        '⇟' => KeyCode::PageDown.into(),
        '\x01'..='\x1a' => KeyEvent::new(KeyCode::Char((key as u8 + 96).into()), KeyModifiers::CONTROL),
        _ => KeyCode::Char(key).into(),
    }
}

fn snapshot(name: &str, text: &str) {
    insta::with_settings!({ snapshot_path => "../snapshots", omit_expression => true }, { insta::assert_snapshot!(name, text) });
}

#[test]
fn every_view_narrow_and_wide() {
    for (view, keys) in [
        ("callgraph", "ca"),
        ("neighbours", "caj\r"),
        ("annotation", "caa"),
        ("calltree", "can"),
        ("processes", "cann"),
        ("threads", "cann\r"),
        ("flame", "caNN"),
        ("cpus", "caN"),
        ("help", "?"),
    ] {
        for size in [NARROW, WIDE] {
            snapshot(&format!("{view}_{}", size.width), &Screen::new(size).press(keys).text());
        }
    }
}

#[test]
fn what_the_keys_make_of_the_views() {
    for (name, keys) in [
        ("delta_unmerged_paused", "pppm "),
        ("side_by_side", "cae"),
        ("offsets", "caI"),
        ("inlined_by_total", "cais"),
        ("long_name_selected", "G-G--kk"),
        ("search", "ca/MEM\r"),
        ("one_process_without_kernel", "catK"),
        ("calltree_skipping_folded", "canfjjh"),
        ("calltree_inverted", "canv"),
        ("calltree_inverted_skipping", "canvf"),
        ("inlined_annotation", "caia"),
        ("flame_zoomed_search", "caNNjj\r/read\r"),
        ("spike_against_baseline", "⇱b]]]]}"),
        ("flame_against_baseline", "⇱b]]]NN"),
    ] {
        snapshot(name, &Screen::new(NARROW).press(keys).text());
    }
}

#[test]
fn many_cpus_are_shown_a_screenful_at_a_time() {
    snapshot(
        "cpus_256",
        &Screen::of(load(&story::log(256), RETENTION), Settings::default(), NARROW).press("Nll").text(),
    );
}

#[test]
fn plain_frames() {
    let scratch = support::Scratch::new();
    std::fs::write(scratch.path("story.log"), story::log(2)).unwrap();
    snapshot("plain_frames", &scratch.pmctop("-T -R story.log --from 3 --to 4").ok());
}

#[test]
fn no_key_but_z_loses_data() {
    let mut screen = Screen::new(NARROW);
    let before = screen.press("ca").text();
    assert_eq!(screen.press("nnnnnppmmcd  caAAIIiiKKff+-vvee[⇲bb\x1b").text(), before);
    assert!(screen.press("z").text().contains("Samples: 0 "));
}

#[test]
fn a_paused_screen_holds_while_sampling_goes_on_and_its_keys_work() {
    let mut screen = Screen::new(NARROW);
    let (delta, total) = (screen.press(" ").text(), screen.press("ca").text());
    screen.profile.advance(Time(15_000_000));
    screen.engine.refresh();
    assert_eq!((screen.press("cd").text(), screen.press("ca").text()), (delta, total));
    assert!(screen.press(" ").text().contains("accumulate 15.0s"));
}

#[test]
fn the_selection_is_the_top_row_until_it_is_moved_and_then_follows_its_function() {
    let mut screen = Screen::new(NARROW);
    assert!(screen.selected().contains("hash_block") && screen.press("⇱]]]").selected().contains("memcpy"));
    assert!(
        screen.press("jj").selected().contains("render") && screen.press("[").selected().contains("render")
    );
    assert!(
        screen.press("⇲").selected().contains("hash_block")
            && screen.press("⇱").selected().contains("hash_block")
    );
}

#[test]
fn filters_in_an_annotation_go_by_its_function() {
    let header = |keys: &str| Screen::new(WIDE).press(keys).text().lines().next().unwrap().to_owned();
    for filter in ['t', 'd'] {
        assert_eq!(header(&format!("caa{filter}")), header(&format!("ca{filter}")));
        assert_ne!(header(&format!("caa{filter}")), header("caa"));
    }
}

#[test]
fn the_mouse_chooses_rows_views_and_ranges() {
    let mut screen = Screen::new(NARROW);
    let mut mouse = |kind, column, row| {
        screen.input(Input::Mouse(MouseEvent { kind, column, row, modifiers: KeyModifiers::NONE }));
        (screen.text(), screen.selected())
    };
    let (down, drag) = (MouseEventKind::Down(MouseButton::Left), MouseEventKind::Drag(MouseButton::Left));
    assert!(mouse(down, 10, 5).1.contains("memcpy"));
    assert!(mouse(down, 52, 1).0.contains("3.0-4.0s") && mouse(drag, 58, 1).0.contains("3.0-6.0s"));
    assert!(mouse(down, 14, 2).0.contains("CALLTREE"));
}

#[test]
fn no_color_leaves_no_colour_in_any_view() {
    let is_coloured =
        |buffer: Buffer| buffer.content.iter().any(|cell| (cell.fg, cell.bg) != (Color::Reset, Color::Reset));
    for colour in [true, false] {
        let mut screen =
            Screen::of(load(&story::log(2), RETENTION), Settings { colour, ..Settings::default() }, NARROW);
        assert!((0..5).all(|_| is_coloured(screen.press("n").draw()) == colour));
    }
}

/// Ten minutes in which every second has a new process with stacks of its own, and a thread for each sample.
fn churn() -> Vec<u8> {
    let mut story = Story::new(1, &["cpu-clock"]);
    for second in 0..600 {
        for sample in 0..40 {
            let frames = if sample < 20 {
                "main steady".to_owned()
            } else {
                format!("main a{second} b{sample} passing")
            };
            story.sample(
                Time(second * 1_000_000 + sample),
                0,
                0,
                200 + (100 * second + sample) as i32,
                &frames,
                1000 + sample,
            );
        }
        story.exit(Time(second * 1_000_000 + 50), 200 + 100 * second as i32);
    }
    story.log(Time(600_000_000))
}

#[test]
fn history_and_memory_are_bounded_and_the_totals_stay_exact() {
    let log = churn();
    let total = |profile: &Profile| {
        profile.tally(&Span::Total).costs.iter().map(|&(_, cost)| cost).sum::<pmctop::profile::Cost>()
    };
    let table = |profile, keys| {
        Screen::of(profile, Settings { accumulate: true, ..Settings::default() }, WIDE).press(keys).text()
    };
    let whole = load(&log, RETENTION);
    let short = load(&log, Retention { history: Duration::from_secs(30), ..RETENTION });
    let tight = load(&log, Retention { budget_bytes: 1 << 19, ..RETENTION });
    assert_eq!([total(&short), total(&tight)], [total(&whole); 2]);
    assert_eq!((whole.oldest_interval(), short.oldest_interval()), (0, 570));
    assert!(short.tables().processes.len() < 200 && whole.tables().processes.len() == 600);
    assert!(whole.bytes() > 2 << 20 && tight.bytes() < 1 << 20, "{} and {}", whole.bytes(), tight.bytes());
    let last =
        |profile: &Profile| pmctop::pipeline::save_history(&profile.copy_history(&(599..=599))).unwrap();
    assert_eq!([last(&short), last(&tight)], [last(&whole), last(&whole)]);
    assert!(table(short, "nn").lines().any(|line| line.contains("- node") && line.contains("exited")));
    let steady = |table: &str| table.lines().find(|line| line.contains("steady")).unwrap()[1..].to_owned();
    let (tight, whole) = (table(tight, ""), table(whole, ""));
    assert!(tight.contains("[rare stacks]"));
    assert!(steady(&tight).split_whitespace().eq(steady(&whole).split_whitespace()), "{tight}{whole}");
}

fn any_input() -> impl Strategy<Value = Input> {
    let keys: Vec<_> =
        "nnnNpPm cad+-fAIijjjkhlgG⇞⇟\r\r\x1b/tdKUsev[[]{}⇱⇲ba\twz?x関\x01\x04\x15".chars().collect();
    let kinds = vec![
        MouseEventKind::Down(MouseButton::Left),
        MouseEventKind::Drag(MouseButton::Left),
        MouseEventKind::ScrollDown,
    ];
    prop_oneof![
        20 => prop::sample::select(keys).prop_map(|key| Input::Key(key_event(key))),
        2 => (prop::sample::select(kinds), 0..100u16, 0..12u16).prop_map(|(kind, column, row)| Input::Mouse(MouseEvent { kind, column, row, modifiers: KeyModifiers::NONE })),
        2 => prop_oneof![(1..12u16, 1..6u16), (1..200u16, 1..50u16)].prop_map(|(width, height)| Input::Resize(Size::new(width, height))),
        1 => prop_oneof![Just(Input::Tick), Just(Input::Ended("over".into()))],
    ]
}

#[test]
fn random_keys_at_random_sizes_always_fill_the_window() {
    let logs = [
        story::log(2),
        story::log(40),
        Story::new(0, &[]).log(Time(0)),
        Story::new(1, &["cpu-clock"]).log(Time(u64::MAX)),
    ];
    proptest!(support::seeded(80), |(log in 0..logs.len(), inputs in prop::collection::vec(any_input(), 80))| {
        let (mut screen, mut size) = (Screen::of(load(&logs[log], RETENTION), Settings::default(), NARROW), NARROW);
        for input in inputs {
            size = if let Input::Resize(new) = input { new } else { size };
            screen.input(input);
            prop_assert_eq!(screen.draw().area.as_size(), size);
        }
    });
}

#[test]
fn a_baseline_without_the_event_shows_no_growth() {
    let mut story = Story::new(1, &["cycles", "page-faults"]);
    story.sample(Time(1), 0, 0, 101, "main work", 1);
    story.sample(Time(1_000_001), 1, 0, 101, "main work", 1);
    let profile = load(&story.log(Time(2_000_000)), RETENTION);
    let text = Screen::of(profile, Settings::default(), NARROW).press("⇱b]p").text();
    assert!(text.contains("the baseline has no page-faults") && !text.contains("+100"), "{text}");
}

#[test]
fn samples_without_weight_are_counted_and_the_empty_table_says_why() {
    let mut story = Story::new(1, &["cycles"]);
    story.sample(Time(1), 0, 0, 101, "main work", 0);
    let profile = load(&story.log(Time(1_000_000)), RETENTION);
    let text = Screen::of(profile, Settings::default(), NARROW).press("ca").text();
    assert!(text.contains("Samples: 1 ") && text.contains("each has a period of 0"), "{text}");
}

#[test]
fn a_search_reaches_into_the_parts_of_an_inverted_tree_that_were_not_shown() {
    let text = Screen::new(WIDE).press("canv+++++/vfs_read\r").text();
    assert!(text.contains("copy_to_user") && text.contains("└vfs_read"), "{text}");
}

#[test]
fn a_process_is_compared_with_its_namesake_in_another_recording() {
    let profile = |tid| {
        let mut story = Story::new(1, &["cycles"]);
        story.sample(Time(1), 0, 0, tid, "main work", 3);
        story.sample(Time(2), 0, 0, 101, "main other", 1);
        load(&story.log(Time(1_000_000)), RETENTION)
    };
    let (settings, before) = (Settings { baseline: true, ..Settings::default() }, profile(300));
    let mut screen = Screen::of(profile(200), settings, NARROW);
    for keys in ["nnt", "NN"] {
        let query = screen.press(keys).state.query();
        let answer = Engine::default().answer(&screen.profile, Some(&before), &query);
        let text = ui::plain_frame(&mut screen.state, &answer);
        assert!(text.contains("+0.0") && !text.contains("+100") && !text.contains("-100"), "{text}");
    }
}

/// The story, from 20:59:57 UTC, with notices of several kinds.
fn dated(size: Size, notices: &[(NoticeKind, &str)]) -> Screen {
    let mut profile = load(&story::log(2), RETENTION);
    let host = Host { wall_clock: Some(1_798_405_197_000_000), ..profile.about().host.clone() };
    profile.absorb(Record::Meta(Meta::Host(host.into())));
    notices.iter().for_each(|(kind, text)| profile.absorb(Record::Meta(kind.notice(*text).into())));
    Screen::of(profile, Settings::default(), size)
}

const NOTICES: [(NoticeKind, &str); 3] = [
    (
        NoticeKind::Names,
        "kernel functions have no names, as their addresses are hidden: use sudo, or see 'pmctop doctor'",
    ),
    (
        NoticeKind::Fallback,
        "instructions needs a hardware PMU and this machine has none: sampling cpu-clock instead",
    ),
    (NoticeKind::Coverage, "only your own processes are sampled"),
];

#[test]
fn the_screens_of_an_investigation_narrow_and_wide() {
    for size in [NARROW, WIDE] {
        for (name, keys) in [
            ("spike", ">"),
            ("strip_of_a_search", "ca/compact\r"),
            ("cpus_against_baseline", "⇱b>N"),
            ("processes_against_baseline", "⇱b>nn"),
            ("calls_annotated", "ca/main\ra"),
            ("why_cut", "ca/cut\r\r"),
        ] {
            snapshot(&format!("{name}_{}", size.width), &dated(size, &[]).press(keys).text());
        }
        for (name, keys) in [("notices_unread", ""), ("notices_listed", "!"), ("notices_read", "!\x1b")] {
            snapshot(&format!("{name}_{}", size.width), &dated(size, &NOTICES).press(keys).text());
        }
    }
}

#[test]
fn a_annotates_the_searched_row_in_every_view() {
    for view in ["", "n", "nnn", "nnnn"] {
        let text = Screen::new(NARROW).press(&format!("ca{view}jj/copy_to\ra")).text();
        assert!(text.contains("|copy_to_user  [kernel]  300 samples"), "{view}: {text}");
    }
}

#[test]
fn spikes_come_largest_first_and_a_dip_is_one_too() {
    let mut story = Story::new(2, &["cpu-clock"]);
    for millis in 0..60_000 {
        let frames = match millis / 1000 {
            10 if millis % 4 == 0 => "main small",
            30..33 if millis % 4 > 0 => "main large",
            50 if millis % 2 == 0 => continue,
            _ => "main usual",
        };
        story.sample(
            Time(millis * 1000),
            0,
            0,
            if frames == "main large" { 200 } else { 100 },
            frames,
            1_000_000,
        );
    }
    let mut screen = Screen::of(load(&story.log(Time(60_000_000)), RETENTION), Settings::default(), NARROW);
    for (key, range, message) in [
        (">", "30.0-33.0s", "spike at 30.0s: +0.75cpu in large of node 200"),
        (">", "50.0-51.0s", "dip at 50.0s: -0.50cpu in usual of demo 100"),
        (">", "10.0-11.0s", "spike at 10.0s: +0.25cpu in small of demo 100"),
        (">", "10.0-11.0s", "no other interval stands out"),
        ("<", "50.0-51.0s", "dip at 50.0s"),
        ("⇲/small\r>", "10.0-11.0s", "in small"),
    ] {
        let text = screen.press(key).text();
        assert!(text.contains(range) && text.contains(message), "{message}: {text}");
    }
}

#[test]
fn a_notice_goes_when_it_no_longer_holds() {
    let mut story = Story::new(2, &["cpu-clock"]);
    story.out.meta(NoticeKind::UnlistedCode.notice("JIT code has no names").into());
    for millis in 0..3000 {
        story.sample(
            Time(millis * 1000),
            0,
            0,
            100,
            if millis < 1000 { "[cut] [jit]:" } else { "main work" },
            1_000_000,
        );
    }
    let mut screen = Screen::of(load(&story.log(Time(3_000_000)), RETENTION), Settings::default(), WIDE);
    let shown = |text: String| {
        ["lack their outer callers", "JIT code has no names"].map(|notice| text.contains(notice))
    };
    assert_eq!([shown(screen.press("⇱").text()), shown(screen.press("]").text())], [[true; 2], [false; 2]]);
}

#[test]
fn functions_have_ipc_and_misses_with_a_mark_where_samples_are_few() {
    let mut story = Story::new(1, &["cycles", "inst_retired.any:pp", "mem_load_retired.l3_miss:pp"]);
    for (frames, samples) in [("main lookup", [600, 150, 300]), ("main parse", [400, 1200, 24])] {
        for (event, period) in [1_000_000, 1_000_000, 10_000].into_iter().enumerate() {
            (0..samples[event]).for_each(|_| story.sample(Time(4), event, 0, 101, frames, period));
        }
    }
    let log = story.log(Time(1_000_000));
    for size in [NARROW, WIDE] {
        let text = Screen::of(load(&log, RETENTION), Settings::default(), size).press("cae").text();
        assert!(text.contains("~0.25   ~20.00 ") && text.contains("~3.00    ~0.20?"), "{text}");
        snapshot(&format!("why_slow_{}", size.width), &text);
    }
}

#[test]
fn topdown_has_columns_for_each_kind_of_core() {
    use pmctop::model::*;
    let mut story = Story::new(2, &["cycles"]);
    story.sample(Time(4), 0, 0, 101, "main", 3_000_000);
    let cores: [(_, _, _, &[u64]); 2] = [
        ("cpu_core", "lion-cove", 0, &[100, 20, 10, 65, 5]),
        ("cpu_atom", "gracemont", 5, &[20, 25, 40, 20]),
    ];
    let counts = cores
        .iter()
        .enumerate()
        .flat_map(|(cpu, it)| it.3.iter().map(move |&count| (Cpu(cpu as i32), it, count)));
    for (index, (cpu, &(core, formula, width, _), count)) in counts.enumerate() {
        let (event, rate) = (EventId::at(index + 1), Rate::Counted { cumulative: false });
        let topdown = Some(TopdownGroup { core: core.into(), formula: formula.into(), width });
        story
            .out
            .meta(Meta::Event(event, Event { rate, topdown, cpus: vec![cpu], ..Event::default() }.into()));
        for thread in [Some(ThreadId::at(0)), None] {
            let (occasion, reading) = (Occasion::Interval, Reading::new(count, 9, 9));
            story
                .out
                .fact(Fact::Count(Count { time: Time(5), event, cpu, thread, occasion, reading }.into()));
        }
    }
    let log = story.log(Time(1_000_000));
    for size in [NARROW, WIDE] {
        let text = Screen::of(load(&log, RETENTION), Settings::default(), size).text();
        assert!(text.contains("   20   10   65    5   25   40   20   15"), "{text}");
        snapshot(&format!("topdown_{}", size.width), &text);
    }
}

#[test]
fn misses_of_one_kind_of_core_are_divided_by_its_own_instructions() {
    use pmctop::model::*;
    let mut story = Story::new(2, &["instructions", "branch-misses"]);
    let (name, rate, cpus) = ("mem_load_retired.l3_miss".into(), Rate::Hertz(997), vec![Cpu(0)]);
    story.out.meta(Meta::Event(
        EventId::at(2),
        Event { name, rate, system_wide: true, cpus, ..Event::default() }.into(),
    ));
    for (event, cpu, period) in [(0, 0, 1000), (0, 1, 3000), (1, 1, 8), (2, 0, 5)] {
        (0..30).for_each(|_| story.sample(Time(4), event, cpu, 101, "lookup", period));
    }
    let text = Screen::of(load(&story.log(Time(1_000_000)), RETENTION), Settings::default(), NARROW)
        .press("cae")
        .text();
    assert!(
        text.contains(" MPKI:branch-misses  MPKI:…ired.l3_miss ")
            && text.contains(" ~2.00               ~5.00 "),
        "{text}"
    );
}
