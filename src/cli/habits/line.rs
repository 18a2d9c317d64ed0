//! A command line as a list of flags, for rewriting it before it is parsed.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

#[derive(Clone)]
pub struct Flag {
    /// With its dashes.
    pub name: String,
    pub value: Option<OsString>,
}

pub struct Line {
    pub flags: Vec<Flag>,
    pub command: Vec<OsString>,
}

impl Flag {
    pub fn bare(name: &str) -> Self {
        Self { name: name.to_owned(), value: None }
    }

    pub fn with(name: &str, value: impl Into<OsString>) -> Self {
        Self { name: name.to_owned(), value: Some(value.into()) }
    }

    pub fn renamed(self, name: &str) -> Self {
        Self { name: name.to_owned(), ..self }
    }

    pub fn text(&self) -> &str {
        self.value.as_deref().and_then(OsStr::to_str).unwrap_or_default().trim()
    }
}

fn is_flag(word: &OsStr) -> bool {
    matches!(word.as_bytes(), [b'-', next, ..] if !next.is_ascii_digit())
}

/// The definition of a flag that is written with its dashes.
pub fn find<'a>(command: &'a clap::Command, name: &str) -> Option<&'a clap::Arg> {
    command.get_arguments().find(|flag| match name.strip_prefix("--") {
        Some(long) => {
            flag.get_long() == Some(long) || flag.get_all_aliases().is_some_and(|all| all.contains(&long))
        }
        None => flag.get_short().is_some_and(|short| name == format!("-{short}")),
    })
}

pub fn takes_value(flag: &clap::Arg) -> bool {
    flag.get_action().takes_values() && flag.get_num_args().is_none_or(|range| range.takes_values())
}

impl Line {
    /// Splits as the parser would: short flags may be joined, and the command ends the flags.
    pub fn split(words: &[OsString], takes_value: impl Fn(&str) -> bool) -> Self {
        let (mut words, mut flags) = (words.iter().peekable(), Vec::new());
        while let Some(word) = words.next_if(|word| is_flag(word)).filter(|word| *word != "--") {
            let (word, lossy) = (word.as_bytes(), |name: &[u8]| String::from_utf8_lossy(name).into_owned());
            let mut attached = None;
            if word.starts_with(b"--") {
                let mut parts = word.splitn(2, |&byte| byte == b'=');
                flags.push(Flag::bare(&lossy(parts.next().unwrap_or_default())));
                attached = parts.next();
            } else {
                for (at, &letter) in word.iter().enumerate().skip(1) {
                    let (name, rest) = (lossy(&[b'-', letter]), &word[at + 1..]);
                    flags.push(Flag::bare(&name));
                    if takes_value(&name) && !rest.is_empty() {
                        attached = Some(rest.strip_prefix(b"=").unwrap_or(rest));
                        break;
                    }
                }
            }
            if let Some(flag) = flags.last_mut() {
                let next = || words.next_if(|word| takes_value(&flag.name) && !is_flag(word)).cloned();
                flag.value = attached.map(|value| OsStr::from_bytes(value).to_owned()).or_else(next);
            }
        }
        Self { flags, command: words.cloned().collect() }
    }

    pub fn get(&self, names: &[&str]) -> Option<&Flag> {
        self.flags.iter().rfind(|flag| names.contains(&&*flag.name))
    }

    pub fn has(&self, names: &[&str]) -> bool {
        self.get(names).is_some()
    }

    pub fn words(self) -> Vec<OsString> {
        let mut words = Vec::new();
        for Flag { name, value } in self.flags {
            match value {
                Some(value) if name.starts_with("--") || is_flag(&value) => {
                    words.push([name.into(), value].join(OsStr::new("=")))
                }
                value => words.extend([name.into()].into_iter().chain(value)),
            }
        }
        words.extend((!self.command.is_empty()).then(|| "--".into()));
        words.extend(self.command);
        words
    }
}
