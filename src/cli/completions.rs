//! `pmctop completions`: what is generated from the definitions of the flags.

use super::{destination::Output, values};
use crate::failure::Result;
use clap_complete::Shell;
use clap_mangen::Man;
use std::io::{self, Write};

#[derive(Clone, Copy, clap::ValueEnum)]
enum Kind {
    Bash,
    Fish,
    Zsh,
    /// The manual page
    Man,
}

#[derive(clap::Args)]
pub struct Args {
    /// The shell, or man
    #[arg(value_parser = values::word::<Kind>())]
    kind: Kind,
}

const DESCRIPTION: &str = r".SH DESCRIPTION
pmctop samples the machine, a command or running processes, and shows live where the time or any other event goes.
It finds callers from unwind tables, so programs need no frame pointers, and it can go back to an earlier moment.
It also counts events exactly, records logs that replay on any machine, and reads the recordings of perf, hwpmc and tprof.
.PP
Without a hardware PMU it samples the clock in place of cycles or instructions, and without privilege it samples your
own processes. It says so in both cases.
";

const ENDING: &str = r".SH EXIT STATUS
That of the command, or 128 plus its signal; 126 or 127 if it cannot run; 0 if q or \-l ended it.
Without a command: 0, or 64 for wrong usage, 65 bad data, 66 no input, 69 an unavailable event,
71 a system error, 73 an output that cannot be written, 77 no permission.
.SH SEE ALSO
.BR perf (1),
.BR perf_event_open (2),
.BR capabilities (7)
";

/// Events differ between machines, and the generator takes only fixed values. It is given this one,
/// which each shell's own call of `pmctop list` then replaces.
const ANY_EVENT: &str = "ANY_EVENT";

fn with_any_event(command: clap::Command) -> clap::Command {
    let takes_events = |arg: &clap::Arg| {
        arg.get_value_names().is_some_and(|names| ["EVENT", "EVENTS"].contains(&&*names[0]))
    };
    command
        .mut_args(|arg| if takes_events(&arg) { arg.value_parser([ANY_EVENT]) } else { arg })
        .mut_subcommands(with_any_event)
}

pub fn run(args: &Args, command: clap::Command) -> Result<()> {
    let names = "pmctop list --names 2>/dev/null";
    let (shell, fixed, listed) = match args.kind {
        Kind::Bash => (Shell::Bash, ANY_EVENT.to_owned(), format!("$({names})")),
        Kind::Fish => (Shell::Fish, format!(r"{ANY_EVENT}\t''"), format!("({names})")),
        Kind::Zsh => (Shell::Zsh, format!("({ANY_EVENT})"), format!("{{compadd -- $({names})}}")),
        Kind::Man => return Output::stdout()?.write_whole(|out| manual(command, out)),
    };
    // The generator panics if a write fails.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut with_any_event(command), "pmctop", &mut script);
    Output::stdout()?.write_whole(|out| {
        out.write_all(String::from_utf8_lossy(&script).replace(&fixed, &listed).as_bytes())
    })
}

/// One page, with a section for each subcommand.
fn manual(command: clap::Command, out: &mut dyn Write) -> io::Result<()> {
    let (summary, examples) = super::ABOUT.split_once("\n\nExamples:\n").expect("the help has examples");
    let mut command = command.about(summary).disable_help_subcommand(true);
    command.build();
    let page = Man::new(command.clone());
    page.render_title(out)?;
    page.render_name_section(out)?;
    let verbatim = |text: &str| format!(".nf\n{}\n.fi", text.replace('-', r"\-"));
    writeln!(out, ".SH SYNOPSIS\n{}", verbatim(&super::USAGE.replace("\n       ", "\n")))?;
    out.write_all(DESCRIPTION.as_bytes())?;
    writeln!(out, ".SH EXAMPLES\n{}", verbatim(examples))?;
    page.render_options_section(out)?;
    writeln!(out, ".SH KEYS")?;
    for binding in crate::ui::BINDINGS {
        writeln!(out, ".TP\n\\fB{}\\fR\n{}", binding.keys.replace('-', r"\-"), binding.help)?;
    }
    for subcommand in command.get_subcommands() {
        let (page, mut text) = (Man::new(subcommand.clone()), Vec::new());
        page.render_synopsis_section(&mut text)?;
        page.render_description_section(&mut text)?;
        page.render_options_section(&mut text)?;
        writeln!(out, ".SH PMCTOP {}", subcommand.get_name().to_uppercase())?;
        out.write_all(String::from_utf8_lossy(&text).replace(".SH ", ".SS ").as_bytes())?;
    }
    out.write_all(ENDING.as_bytes())
}
