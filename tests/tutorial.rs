//! Follows `docs/tutorial.md` as an ordinary user would, reading the steps from the page itself.
//!
//! | In the page | The test |
//! | --- | --- |
//! | A block marked `sh` | Runs it. All the blocks run in one shell, on a pseudo-terminal |
//! | `<kbd>KEY</kbd>` | Presses the key |
//! | A block marked `text` | Waits until each of its lines is on the screen, apart from numbers and instructions |

#[macro_use]
mod support;
use std::fs;
use support::{pty::Pty, *};

const PAGE: &str = include_str!("../docs/tutorial.md");
const SAMPLE: &str = include_str!("../docs/tutorial/shop.c");

#[derive(Debug)]
enum Step {
    Run(&'static str),
    Press(&'static str),
    See(&'static str),
}

fn steps() -> Vec<Step> {
    let mut steps = Vec::new();
    for (index, part) in PAGE.split("```").enumerate() {
        match (index % 2, part.split_once('\n')) {
            (0, _) => steps.extend(part.split("<kbd>").skip(1).map(key_step)),
            (_, Some(("sh", commands))) => steps.push(Step::Run(commands)),
            (_, Some(("text", screen))) => steps.push(Step::See(screen)),
            _ => panic!("a block must be marked sh or text: {part}"),
        }
    }
    steps
}

/// `text` is what follows a `<kbd>`.
fn key_step(text: &'static str) -> Step {
    let (name, _) = text.split_once("</kbd>").unwrap();
    let key = match name {
        "Esc" => "\x1b",
        "Home" => "\x1b[H",
        _ if name.len() == 1 => name,
        _ => panic!("unknown key {name}"),
    };
    Step::Press(key)
}

/// The words of a line that are the same in every run: those without digits.
fn words(line: &str) -> impl Iterator<Item = &str> {
    line.split(|c: char| !c.is_alphanumeric() && c != '_')
        .filter(|word| !word.is_empty() && !word.contains(|c: char| c.is_ascii_digit()))
        .map(|word| if word == "core" { "cores" } else { word })
}

fn has_words(line: &str, expected: &str) -> bool {
    let mut found = words(line);
    words(expected).all(|word| found.any(|other| other == word))
}

/// Instructions depend on the compiler and the CPU.
fn is_instruction(line: &str) -> bool {
    line.contains("%r") || line.contains("0x")
}

/// The lines may come in any order, since rows are sorted by measured shares.
fn shows(screen: &str, expected: &str) -> bool {
    let is_shown = |expected| screen.lines().any(|line| has_words(line, expected));
    expected.lines().filter(|line| !is_instruction(line)).all(is_shown)
}

/// Before each block, the script waits for the test and clears the screen.
fn script(steps: &[Step]) -> String {
    let blocks = steps.iter().filter_map(|step| if let Step::Run(block) = step { Some(block) } else { None });
    let blocks = blocks.enumerate().map(|(number, block)| {
        format!("echo 'before block {number}'; read -r _; printf '\\033[2J\\033[H'\n{block}")
    });
    format!("set -e\n{}", String::from_iter(blocks))
}

/// Returns the screens that matched the page's.
fn follow(steps: &[Step], terminal: &mut Pty) -> Vec<String> {
    let (mut blocks, mut screens) = (0, Vec::new());
    for step in steps {
        match *step {
            Step::Run(_) => {
                terminal.sees(&format!("before block {blocks}"));
                terminal.press("\n");
                blocks += 1;
            }
            // Without the wait, Esc and a following `[` would be read as one escape sequence.
            Step::Press(key) => {
                let before = terminal.screen();
                terminal.press(key).until(&format!("an answer to {key:?}"), |screen| screen != before);
            }
            Step::See(expected) => screens.push(terminal.until(expected, |screen| shows(screen, expected))),
        }
    }
    assert_eq!(terminal.exit_status(), 0, "{}", terminal.screen());
    screens
}

/// A function's milliseconds before and after, in the output of `pmctop diff`.
fn costs(diff: &str, function: &str) -> (f64, f64) {
    let row =
        diff.lines().find(|row| row.ends_with(function)).unwrap_or_else(|| panic!("{function}: {diff}"));
    let column = |index| row.split_whitespace().nth(index).unwrap().parse().unwrap();
    (column(3), column(4))
}

#[test]
fn the_tutorial_s_commands_and_keys_show_what_it_says() {
    needs!("cc", "setpriv");
    let (scratch, steps) = (Scratch::new(), steps());
    fs::create_dir_all(scratch.path("docs/tutorial")).unwrap();
    fs::write(scratch.path("docs/tutorial/shop.c"), SAMPLE).unwrap();
    fs::write(scratch.path("tutorial.sh"), script(&steps)).unwrap();
    let user = scratch.as_a_user();
    let mut terminal =
        Pty::run(&scratch, &format!(r#"PATH="$PWD:$PATH" TMPDIR="$PWD" exec {user} sh tutorial.sh"#));
    let screens = follow(&steps, &mut terminal);

    for result in PAGE.lines().filter(|line| line.starts_with("median order") || line.contains("signature")) {
        let runs = screens.iter().filter(|screen| screen.contains(result)).count();
        assert_eq!(runs, 2, "both runs should print {result:?}: {screens:#?}");
    }
    let diff = screens.last().unwrap();
    for fixed in ["find_product", "insertion_sort"] {
        let (before, after) = costs(diff, fixed);
        assert!(after < before / 10.0, "{fixed} is not fixed:\n{diff}");
    }
    let (before, after) = costs(diff, "sign_receipt");
    assert!(after > before / 10.0, "sign_receipt should be unchanged:\n{diff}");
}
