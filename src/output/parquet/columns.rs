//! The schema, and a row group's values in the levels that the format gives to nulls and lists.

use super::rows::{Row, RowGroup};
use crate::model::{Id, TextId};
use parquet::data_type::{ByteArray, ByteArrayType, DataType, Int64Type};
use parquet::errors::Result;
use parquet::file::writer::SerializedRowGroupWriter;
use parquet::schema::{parser::parse_message_type, types::Type};

/// The format's writer gets about so many values at a time.
const CHUNK: usize = 4096;

enum Column {
    Time,
    Text(fn(&Row) -> Option<TextId>),
    Number(fn(&Row) -> Option<i64>),
    Stack,
    Labels,
}

/// Engines differ in how they read unsigned numbers.
fn signed(number: u64) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

const COLUMNS: [(&str, Column); 23] = [
    ("time", Column::Time),
    ("host", Column::Text(|row| row.origin.host)),
    ("event", Column::Text(|row| Some(row.origin.event))),
    ("unit", Column::Text(|row| Some(row.origin.unit))),
    ("pid", Column::Number(|row| row.origin.pid.known().map(i64::from))),
    ("tid", Column::Number(|row| row.origin.tid.known().map(i64::from))),
    ("process", Column::Text(|row| Some(row.origin.process))),
    ("comm", Column::Text(|row| Some(row.origin.comm))),
    ("cgroup", Column::Text(|row| row.origin.cgroup)),
    ("container_id", Column::Text(|row| row.origin.container_id)),
    ("pod_uid", Column::Text(|row| row.origin.pod_uid)),
    ("systemd_unit", Column::Text(|row| row.origin.systemd_unit)),
    ("state", Column::Text(|row| Some(row.code.state))),
    ("reason", Column::Text(|row| row.code.reason)),
    ("function", Column::Text(|row| Some(row.code.function))),
    ("image", Column::Text(|row| row.code.image)),
    ("build_id", Column::Text(|row| row.code.build_id)),
    ("file", Column::Text(|row| row.code.file)),
    ("line", Column::Number(|row| row.code.line.map(i64::from))),
    ("stack", Column::Stack),
    ("samples", Column::Number(|row| Some(signed(row.cost.samples)))),
    ("period", Column::Number(|row| row.origin.has_period.then(|| signed(row.cost.period)))),
    ("labels", Column::Labels),
];

pub fn schema() -> Result<Type> {
    let field = |(name, column): &(&str, Column)| match column {
        Column::Time => format!("optional int64 {name} (TIMESTAMP(MICROS, true));"),
        Column::Text(_) => format!("optional binary {name} (STRING);"),
        Column::Number(_) => format!("optional int64 {name};"),
        Column::Stack => {
            format!(
                "required group {name} (LIST) {{ repeated group list {{ required binary element (STRING); }} }}"
            )
        }
        Column::Labels => format!(
            "required group {name} (MAP) {{
                repeated group key_value {{ required binary key (STRING); required binary value (STRING); }}
            }}"
        ),
    };
    parse_message_type(&format!("message samples {{ {} }}", COLUMNS.iter().map(field).collect::<String>()))
}

/// Writes the next column, from each row's values. A row without any has a null, or an empty list.
fn write_next<T: DataType>(
    out: &mut SerializedRowGroupWriter<Vec<u8>>,
    rows: impl Iterator<Item: IntoIterator<Item = T::T>>,
) -> Result<()> {
    let mut column = out.next_column()?.expect("the schema is made from the same table");
    let (mut values, mut definitions, mut repetitions) = (Vec::new(), Vec::new(), Vec::new());
    let mut rows = rows.peekable();
    while let Some(row) = rows.next() {
        let before = values.len();
        values.extend(row);
        let count = values.len() - before;
        definitions.extend(std::iter::repeat_n(i16::from(count > 0), count.max(1)));
        repetitions.extend((0..count.max(1)).map(|index| i16::from(index > 0)));
        if definitions.len() >= CHUNK || rows.peek().is_none() {
            column.typed::<T>().write_batch(&values, Some(&definitions), Some(&repetitions))?;
            values.clear();
            definitions.clear();
            repetitions.clear();
        }
    }
    column.close()
}

pub fn write(group: &RowGroup, mut writer: SerializedRowGroupWriter<Vec<u8>>) -> Result<()> {
    let texts = Vec::from_iter(group.texts.iter().map(|(_, text)| ByteArray::from(&**text)));
    let (text, out) = (|id: TextId| texts[id.index()].clone(), &mut writer);
    for (_, column) in &COLUMNS {
        let rows = group.rows();
        match column {
            Column::Time => write_next::<Int64Type>(out, rows.map(|row| Some(signed(row.time)))),
            Column::Number(of) => write_next::<Int64Type>(out, rows.map(|row| of(&row))),
            Column::Text(of) => write_next::<ByteArrayType>(out, rows.map(|row| of(&row).map(text))),
            Column::Stack => {
                write_next::<ByteArrayType>(out, rows.map(|row| row.code.stack.iter().copied().map(text)))
            }
            Column::Labels => {
                let labels = || group.rows().map(|row| row.origin.labels.iter());
                write_next::<ByteArrayType>(out, labels().map(|pairs| pairs.map(|pair| text(pair.0))))?;
                write_next::<ByteArrayType>(out, labels().map(|pairs| pairs.map(|pair| text(pair.1))))
            }
        }?;
    }
    writer.close().map(drop)
}
