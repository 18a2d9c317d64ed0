//! Finds the workload in the command line of `perf record`, which needs no `--` before it.

const SHORT_WITH_VALUE: &[u8] = b"CDFGcejkmoprtu";
const LONG_WITH_VALUE: &str = "affinity branch-filter call-graph cgroup clang-opt clang-path clockid control count \
    cpu delay event filter freq max-size mmap-flush mmap-pages num-thread-synthesize off-cpu-thresh output \
    pfm-events pid proc-map-timeout realtime setup-filter switch-max-files switch-output-event synth tid uid vmlinux";

fn takes_next_word(option: &[u8]) -> bool {
    match option {
        b"--switch-output" => false,
        // perf takes any start of a long option for it.
        [b'-', b'-', name @ ..] => LONG_WITH_VALUE.split(' ').any(|known| known.as_bytes().starts_with(name)),
        _ => {
            // The rest of the word is the value of -I, -S or -z, if they have one.
            let has_value = |letter| SHORT_WITH_VALUE.contains(letter) || b"ISz".contains(letter);
            let first = option.iter().position(has_value);
            first == Some(option.len() - 1) && SHORT_WITH_VALUE.contains(&option[option.len() - 1])
        }
    }
}

/// The recorder's own words, and the workload's. Other recorders' options are not known, so they need `--`.
pub fn split<'a>(words: &'a [&'a [u8]]) -> (&'a [&'a [u8]], &'a [&'a [u8]]) {
    let program = words.first().and_then(|path| path.rsplit(|&byte| byte == b'/').next());
    let is_perf = program.is_some_and(|name| name.starts_with(b"perf"));
    let (mut is_recording, mut at) = (false, 0);
    while let Some(&word) = words.get(at) {
        match word {
            b"--" => return (&words[..at], &words[at + 1..]),
            _ if !is_recording => is_recording = is_perf && word == b"record",
            [b'-', ..] => at += usize::from(takes_next_word(word)),
            _ => return words.split_at(at),
        }
        at += 1;
    }
    (words, &[])
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_workload_follows_the_options_and_their_values() {
        for (line, workload) in [
            ("/usr/bin/perf record -g -e cycles -o out ls -a -- x", "ls -a -- x"),
            ("perf record -gF 99 -F99 -Ir -z --call dwarf --freq=9 --switch-output make", "make"),
            ("perf sched record -- -odd 1", "-odd 1"),
            ("perf record -a -p 7", ""),
            ("perf record -o", ""),
            ("perf inject -i in out", ""),
            ("/bin/simpleperf record --duration 3 ls", ""),
            ("simpleperf record -- ls", "ls"),
        ] {
            let words = Vec::from_iter(line.split(' ').map(str::as_bytes));
            assert_eq!(super::split(&words).1.join(&b' '), workload.as_bytes(), "{line}");
        }
    }
}
