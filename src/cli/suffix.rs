//! Warns when the name of an output promises another format than the one that it gets by default.

use super::say;
use crate::model::Text;
use crate::output::TableFormat;
use std::path::Path;

const COMPRESSED: [&str; 5] = ["gz", "zst", "xz", "bz2", "zip"];
/// Suffixes of formats that people expect of a profiler, whether or not we write them.
const FORMATS: &str = "json jsonl ndjson csv tsv xlsx yaml yml xml html htm svg svgz png jpg jpeg pdf dot \
    pprof pb proto prof parquet folded collapsed callgrind speedscope cpuprofile jfr";

/// The default format of a subcommand, which is never compressed.
pub struct Written<'a> {
    pub name: &'a str,
    /// Those of `FORMATS` that are true of it.
    pub suffixes: &'a [&'a str],
    /// The values of `--format`.
    pub choices: &'a str,
}

pub fn warn_if_misleading(path: Option<&Path>, written: &Written) {
    let Some(path) = path else { return };
    let name = path.file_name().unwrap_or_default().to_string_lossy().trim().to_lowercase();
    let mut suffixes = name.split('.').skip(1).collect::<Vec<_>>();
    let promises_compression = suffixes.pop_if(|suffix| COMPRESSED.contains(suffix)).is_some();
    let promises_another = suffixes.last().is_some_and(|suffix| {
        FORMATS.split(' ').any(|known| known == *suffix) && !written.suffixes.contains(suffix)
    });
    if promises_another || promises_compression {
        say(format_args!(
            "{} gets {}{}, despite its name: --format chooses {}",
            Text::of_path(path),
            if promises_compression { "uncompressed " } else { "" },
            written.name,
            written.choices
        ));
    }
}

/// The format that was asked for, else text.
pub fn table_format(asked: Option<TableFormat>, path: Option<&Path>) -> TableFormat {
    asked.unwrap_or_else(|| {
        let text = Written { name: "text", suffixes: &[], choices: "text, json or csv" };
        warn_if_misleading(path, &text);
        TableFormat::Text
    })
}
