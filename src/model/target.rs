//! What a recording was made of.

use super::Text;

/// All of it is empty where nothing was named, or the recording does not say.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Target {
    /// The program that was launched, as it was typed.
    pub program: Text,
    /// Its arguments, joined by spaces. They can hold secrets.
    pub arguments: Text,
    /// The processes and cgroups that were running already, in words.
    pub attached: Text,
}

impl Target {
    pub fn launched<'a>(mut words: impl Iterator<Item = &'a [u8]>) -> Self {
        let program = Text::new(words.next().unwrap_or_default());
        Self { program, arguments: Text::new(Vec::from_iter(words).join(&b' ')), attached: Text::default() }
    }
}
