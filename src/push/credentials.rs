//! What the server wants to know of who we are. No message here holds a value.

use crate::failure::{Context, Result, Status};
use crate::model::Text;
use base64::prelude::{BASE64_STANDARD, Engine};
use std::{fs::File, io::Read, path::Path};

const PREFIX: &str = "PMCTOP_PUSH_";
const KEYS: [&str; 4] = ["USER", "PASSWORD", "TOKEN", "TENANT"];
const MAX_FILE_BYTES: u64 = 64 << 10;

/// By the place of their key. Without `Debug`, so that they cannot be printed by mistake.
#[derive(Default)]
pub struct Credentials([Option<String>; KEYS.len()]);

impl Credentials {
    /// Those of the file, if one is named, and else those of the environment.
    pub fn load(file: Option<&Path>) -> Result<Self> {
        let Some(path) = file else {
            let value =
                |key| Some(std::env::var_os(format!("{PREFIX}{key}"))?.to_string_lossy().into_owned());
            return Self::checked(KEYS.map(value)).map_err(|problem| Status::Usage.because(problem));
        };
        let (name, mut text) = (Text::of_path(path), String::new());
        File::open(path)
            .and_then(|file| file.take(MAX_FILE_BYTES).read_to_string(&mut text))
            .or_fail(Status::NoInput, format_args!("cannot read {name}"))?;
        Self::parse(&text).map_err(|problem| Status::BadData.because(format!("{name}: {problem}")))
    }

    /// Lines of `KEY=VALUE`, as a shell or systemd would take them.
    pub fn parse(text: &str) -> Result<Self, String> {
        let mut values = Self::default().0;
        let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim).zip(1..);
        for (line, number) in lines.filter(|(line, _)| !line.is_empty() && !line.starts_with('#')) {
            let (key, value) = line.trim_start_matches("export ").split_once('=').unwrap_or_default();
            let key = key.trim().to_ascii_uppercase();
            let Some(at) = KEYS.iter().position(|known| key.strip_prefix(PREFIX).unwrap_or(&key) == *known)
            else {
                return Err(format!(
                    "line {number} is not {PREFIX}KEY=VALUE, with one of {}",
                    KEYS.join(", ")
                ));
            };
            let unquoted = |quote| value.trim().strip_prefix(quote)?.strip_suffix(quote);
            values[at] = Some(unquoted('"').or(unquoted('\'')).unwrap_or(value).to_owned());
        }
        Self::checked(values)
    }

    fn checked(values: [Option<String>; KEYS.len()]) -> Result<Self, String> {
        let values = values.map(|value| Some(value?.trim().to_owned()).filter(|value| !value.is_empty()));
        let [user, password, token, tenant] = &values;
        let is_odd =
            |value: &Option<String>| value.iter().any(|text| !text.bytes().all(|c| c.is_ascii_graphic()));
        let problem = match (user, password, token) {
            (Some(_), None, _) | (None, Some(_), _) => "USER and PMCTOP_PUSH_PASSWORD go together",
            (Some(_), _, Some(_)) => "TOKEN takes the place of a user and password: give one or the other",
            _ if is_odd(token) => "TOKEN has a space, or a character that is not ASCII",
            _ if is_odd(tenant) => "TENANT has a space, or a character that is not ASCII",
            _ => return Ok(Self(values)),
        };
        Err(format!("{PREFIX}{problem}"))
    }

    fn basic(&self) -> Option<String> {
        let [user, password, ..] = &self.0;
        Some(BASE64_STANDARD.encode(format!("{}:{}", user.as_ref()?, password.as_ref()?)))
    }

    pub fn headers(&self) -> Vec<(&'static str, String)> {
        let [.., token, tenant] = &self.0;
        let bearer = token.as_ref().map(|token| format!("Bearer {token}"));
        let authorization = self.basic().map(|basic| format!("Basic {basic}")).or(bearer);
        let headers = [("Authorization", authorization), ("X-Scope-OrgID", tenant.clone())];
        headers.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
    }

    /// A server or a proxy may quote what it was sent.
    pub fn redact(&self, text: &str) -> String {
        let [_, password, token, _] = self.0.clone();
        [self.basic(), password, token]
            .iter()
            .flatten()
            .fold(text.to_owned(), |text, secret| text.replace(secret, "***"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_is_read_as_people_write_it() {
        let text =
            "\u{feff}# RFC 7617\r\n\r\nexport PMCTOP_PUSH_USER=Aladdin\r\n password = \"open sesame\" \r\n";
        let headers = Credentials::parse(text).unwrap().headers();
        assert_eq!(headers, [("Authorization", "Basic QWxhZGRpbjpvcGVuIHNlc2FtZQ==".to_owned())]);
    }

    #[test]
    fn a_mistake_is_named_without_its_text() {
        for text in
            ["s3cret", "s3cret=x", "PASSWORD=s3cret", "TOKEN=s3cret x", "USER=a\nPASSWORD=b\nTOKEN=s3cret"]
        {
            let problem = Credentials::parse(text).err().unwrap();
            assert!(problem.contains(PREFIX) && !problem.contains("s3cret"), "{problem}");
        }
    }
}
