//! How far the server has got, kept in the folder so that a restart sends nothing twice.

use crate::folder::Folder;
use crate::model::Time;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;

pub const FILE_NAME: &str = "pmctop-pushed";

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Cursor {
    /// The start of a window, counted as the positions of logs are.
    pub position: Time,
    /// How many of its rows are done with.
    pub rows: usize,
}

impl Cursor {
    /// `None` if it is damaged, or is that of another server.
    pub fn parse(text: &str, url: &str) -> Option<Self> {
        let mut words = text.split(' ');
        let cursor = Self { position: Time(words.next()?.parse().ok()?), rows: words.next()?.parse().ok()? };
        text.starts_with(&cursor.line(url)).then_some(cursor)
    }

    /// Always of one length, so that it can be overwritten on a full disk.
    pub fn line(self, url: &str) -> String {
        let numbers = format!("{:020} {:020}", self.position.0, self.rows);
        format!("{numbers} {:08x}\n", crc32fast::hash(format!("{numbers} {url}").as_bytes()))
    }
}

pub struct CursorFile(File);

impl CursorFile {
    pub fn open(folder: &Folder) -> io::Result<Self> {
        folder.open_state(FILE_NAME).map(Self)
    }

    pub fn load(&self, url: &str) -> Option<Cursor> {
        Cursor::parse(
            &io::read_to_string((&self.0).take(Cursor::default().line(url).len() as u64)).ok()?,
            url,
        )
    }

    pub fn save(&self, cursor: Cursor, url: &str) -> io::Result<()> {
        self.0.write_all_at(cursor.line(url).as_bytes(), 0)
    }
}
