//! What is shipped beside the program.

#[macro_use]
mod support;
use support::*;

#[test]
fn the_manual_page_and_completions_are_those_of_today_s_flags() {
    let scratch = Scratch::new();
    for (kind, file) in
        [("man", "pmctop.1"), ("bash", "pmctop.bash"), ("zsh", "_pmctop"), ("fish", "pmctop.fish")]
    {
        let kept = std::fs::read_to_string(format!("{}/assets/{file}", env!("CARGO_MANIFEST_DIR"))).unwrap();
        assert!(kept.contains("stack"), "{file} lacks our flags");
        let made = scratch.pmctop(&format!("completions {kind}")).ok();
        assert!(made == kept, "it is out of date: cargo run -- completions {kind} >assets/{file}");
    }
}

#[test]
fn bash_completes_subcommands_flags_and_values() {
    require!(has("bash"), "bash is not installed");
    let scratch = Scratch::new();
    let complete = |before: &str, word: &str| {
        let script = format!(
            r#"source <("$PMCTOP" completions bash); COMP_WORDS=(pmctop {before} {word})
               COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1)); _pmctop pmctop {word} "${{COMP_WORDS[-2]}}"; echo "${{COMPREPLY[@]}}""#
        );
        Ran::of(scratch.command("bash").args(["-c", &script])).ok()
    };
    assert_eq!(complete("", "doc"), "doctor\n");
    assert_eq!(complete("", "--stack"), "--stacks --stack-bytes\n");
    assert_eq!(complete("export --format", "f"), "folded firefox\n");
}

#[test]
fn help_opens_with_examples() {
    let help = Scratch::new().pmctop("--help").ok();
    assert!(help.lines().take(5).any(|line| line.contains("pmctop -S instructions")), "{help}");
}
