//! Parquet: a row for each second, event, thread and stack, written one row group at a time.

mod columns;
mod rows;

use super::Batch;
use crate::query::{Labeller, Naming};
use parquet::basic::{Compression, ZstdLevel};
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;
use rows::RowGroup;
use std::io::{self, Write};

pub struct Writer<'a> {
    /// Its bytes are passed on after each row group, so that `out`'s errors keep their kind.
    file: SerializedFileWriter<Vec<u8>>,
    out: &'a mut dyn Write,
    group: RowGroup,
    naming: Naming,
}

impl<'a> Writer<'a> {
    pub fn new(naming: Naming, notices: &[String], out: &'a mut dyn Write) -> io::Result<Self> {
        // What is kept for each page would stay in memory until the footer.
        let properties = WriterProperties::builder()
            .set_compression(Compression::ZSTD(ZstdLevel::try_new(3)?))
            .set_statistics_enabled(EnabledStatistics::Chunk)
            .set_offset_index_disabled(true)
            .set_key_value_metadata(Some(vec![KeyValue::new("pmctop.notices".into(), notices.join("\n"))]));
        let file =
            SerializedFileWriter::new(Vec::new(), columns::schema()?.into(), properties.build().into())?;
        Ok(Self { file, out, group: RowGroup::default(), naming })
    }

    pub fn add(&mut self, batch: Batch) -> io::Result<()> {
        let (mut labeller, mut samples) = (Labeller::new(batch.tables, self.naming), batch.samples);
        while !samples.is_empty() {
            samples = self.group.fill(Batch { samples, ..batch }, &mut labeller);
            if self.group.is_full() {
                self.write_group()?;
            }
        }
        Ok(())
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.write_group()?;
        self.out.write_all(&self.file.into_inner()?)
    }

    fn write_group(&mut self) -> io::Result<()> {
        let group = std::mem::take(&mut self.group);
        if group.rows().next().is_some() {
            columns::write(&group, self.file.next_row_group()?)?;
        }
        self.file.flush()?;
        self.out.write_all(&std::mem::take(self.file.inner_mut()))
    }
}
