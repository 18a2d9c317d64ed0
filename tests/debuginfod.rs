//! Debug files from Debian's real `debuginfod`, and from a mock that stalls, fails and lies.

#[macro_use]
mod support;
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use support::pty::Pty;
use support::*;

const HOT: &str = ";main;enter;hot;";

/// With a stripped `./named`, whose debug file and unstripped self are in `served/`. Its source is gone.
fn stripped() -> Scratch {
    let scratch = Scratch::new();
    scratch
        .sh("mkdir served src && cp $WORKLOADS/named.c $WORKLOADS/work.h src && cc -O2 -g -pthread $PWD/src/named.c -o named \
             && objcopy --only-keep-debug named served/named.debug && strip named && cp named served")
        .ok();
    scratch
}

/// The start of a shell line.
fn client(urls: &str) -> String {
    format!(
        "unset http_proxy HTTP_PROXY https_proxy HTTPS_PROXY all_proxy ALL_PROXY; export DEBUGINFOD_URLS='{urls}' DEBUGINFOD_CACHE_PATH=$PWD/cache;"
    )
}

fn folded(scratch: &Scratch, start: &str, recording: &str) -> (Stacks, String) {
    let ran = scratch.sh(&format!("{start} $PMCTOP export --format folded {recording}"));
    let warnings = ran.err.clone();
    (Stacks::parse(&ran.ok()), warnings)
}

#[test]
fn the_real_server_gives_names_lines_and_binaries_and_the_cache_is_elfutils_own() {
    needs_root!("debuginfod", "debuginfod-find", "unshare", "ip", "perf", "objcopy");
    let scratch = stripped();
    scratch.record("./named 0.2").assert_none(";hot;");
    // The server listens on every address, so it gets a network with only the loopback.
    let script = r#"ip link set lo up
        debuginfod -F -d index -p 8002 -t0 -g0 served >log 2>&1 & server=$!; trap "kill $server" EXIT
        id=$(readelf -n named | awk '/Build ID/ { print $3 }')
        # A request that comes while it starts can hang it.
        until grep -q traversed log; do sleep 0.1; done; sleep 1
        until DEBUGINFOD_TIMEOUT=2 DEBUGINFOD_CACHE_PATH=$PWD/theirs debuginfod-find source $id $PWD/src/named.c >found 2>&1; do rm -rf theirs; sleep 0.1; done
        $PMCTOP -O live.log -P cpu-clock -- ./named 0.3
        ours=$(stat -c %i cache/$id/debuginfo); test "$(stat -c %i "$(debuginfod-find debuginfo $id)")" = $ours
        rm -r cache; $PMCTOP export --format folded run.log >late.folded
        DEBUGINFOD_URLS= perf record -N -q -e cpu-clock --call-graph dwarf -o perf.data ./named 0.2
        rm -r cache named; HOME=$PWD $PMCTOP export --format folded perf.data >perf.folded"#;
    let line = format!("{} {script}", client("127.0.0.1:8002/"));
    Ran::of(scratch.command("timeout").args(["60", "unshare", "-n", "sh", "-ec", &line])).ok();
    scratch.stacks("live.log").assert_share(";main;enter;hot;inlined_spin;", 90.0..);
    for name in ["late.folded", "perf.folded"] {
        Stacks::parse(&scratch.sh(&format!("cat {name}")).ok())
            .assert_share(";main;enter;hot;inlined_spin;", 90.0..);
    }
}

/// Answers each request in a thread of its own, and keeps their first lines and headers.
struct Mock {
    url: String,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Mock {
    fn start(answer: impl Fn(&str, &mut TcpStream) + Send + Sync + 'static) -> Self {
        let (listener, answer) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(answer));
        let mock =
            Self { url: format!("http://{}", listener.local_addr().unwrap()), requests: Arc::default() };
        let requests = mock.requests.clone();
        std::thread::spawn(move || {
            for mut stream in listener.incoming().map(Result::unwrap) {
                let lines =
                    BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
                let (request, answer) = (lines.collect::<Vec<_>>().join("\n"), answer.clone());
                requests.lock().unwrap().push(request.clone());
                std::thread::spawn(move || answer(&request, &mut stream));
            }
        });
        mock
    }

    fn with(status: u16, body: Vec<u8>) -> Self {
        Self::start(move |_, stream| reply(stream, status, &body))
    }

    fn requests(&self) -> Vec<String> {
        self.requests.lock().unwrap().clone()
    }
}

fn head(stream: &mut TcpStream, status: u16, bytes: usize) {
    _ = write!(stream, "HTTP/1.1 {status} X\r\nConnection: close\r\nContent-Length: {bytes}\r\n\r\n");
}

fn reply(stream: &mut TcpStream, status: u16, body: &[u8]) {
    head(stream, status, body.len());
    _ = stream.write_all(body);
}

#[test]
fn a_server_that_fails_stalls_or_lies_gives_a_notice_and_no_name() {
    needs!("objcopy");
    let scratch = stripped();
    scratch.record("./named 0.1");
    scratch.build("named", "other", "-O1");
    let [right, other] =
        ["served/named.debug", "other"].map(|name| std::fs::read(scratch.path(name)).unwrap());
    let begin_then = |pause| {
        let right = right.clone();
        Mock::start(move |_, stream| {
            head(stream, 200, right.len());
            _ = stream.write_all(&right[..2000]);
            std::thread::sleep(pause);
        })
    };
    let endless = Mock::start(|_, stream| {
        _ = write!(stream, "HTTP/1.1 200 OK\r\n\r\n");
        while stream.write_all(&[0; 4096]).is_ok() {}
    });
    for (mock, notice) in [
        (Mock::with(200, other), "sent a file that is not the debug file of named"),
        (Mock::with(200, b"<html>".to_vec()), "sent a file that is not"),
        (Mock::with(200, right[..5000].to_vec()), "sent a file that is not"),
        (Mock::with(200, std::fs::read(scratch.path("named")).unwrap()), "sent a file that is not"),
        (Mock::with(503, Vec::new()), "failed (HTTP status 503)"),
        (Mock::with(403, Vec::new()), "refused with HTTP status 403"),
        (Mock::start(|_, _| std::thread::sleep(PATIENCE)), "timed out"),
        (begin_then(PATIENCE), "timed out"),
        (begin_then(std::time::Duration::ZERO), "failed ("),
        (endless, "raise DEBUGINFOD_MAXSIZE"),
    ] {
        let url = mock.url.replace("//", "//user:secret@");
        let start = format!("{} DEBUGINFOD_TIMEOUT=1 DEBUGINFOD_MAXSIZE=3000000", client(&url));
        let (stacks, warnings) = folded(&scratch, &start, "run.log");
        stacks.assert_none(";hot;");
        assert!(warnings.contains(notice) && !warnings.contains("secret"), "{notice}: {warnings}");
        assert_eq!(scratch.sh("find cache -type f").ok(), "", "{notice}");
    }
    let (failing, good) = (Mock::with(500, Vec::new()), Mock::with(200, right));
    let start = format!(
        "echo 'X-Key: 7' >headers; {} DEBUGINFOD_HEADERS_FILE=headers",
        client(&format!(" {}  {}/ ", failing.url, good.url))
    );
    folded(&scratch, &start, "run.log").0.assert_share(HOT, 90.0..);
    assert!(good.requests()[0].to_lowercase().contains("x-key: 7"), "{:?}", good.requests());

    // A cached file of another build is no better than one just sent.
    scratch.sh("for file in cache/*/debuginfo; do cp -f other $file; done").ok();
    folded(&scratch, &client(&failing.url), "run.log").0.assert_none(";hot;");
}

#[test]
fn a_miss_is_remembered_for_a_while_and_nothing_is_asked_without_the_variable() {
    needs!("objcopy");
    let (scratch, mock) = (stripped(), Mock::with(404, Vec::new()));
    scratch.sh(&format!("{} $PMCTOP -O run.log -P cpu-clock -- ./named 0.1", client(""))).ok();
    assert!(!scratch.path("cache").exists());
    let asked = || {
        assert!(!folded(&scratch, &client(&mock.url), "run.log").1.contains("debuginfod at"));
        mock.requests().len()
    };
    let first = asked();
    assert!(first > 0 && asked() == first);
    scratch.sh("echo 0 >cache/cache_miss_s").ok();
    assert_eq!(asked(), 2 * first);
}

#[test]
fn top_goes_on_shows_progress_fills_in_the_names_and_fetches_the_source() {
    needs!("objcopy");
    let scratch = stripped();
    let [debug, source] =
        ["served/named.debug", "src/named.c"].map(|name| std::fs::read(scratch.path(name)).unwrap());
    let id = scratch.sh("rm -r src; readelf -n named | awk '/Build ID/ { printf $3 }'").ok();
    let (release, released) = crossbeam_channel::bounded::<()>(0);
    let mock = Mock::start(move |request, stream| match request.split(' ').nth(1).unwrap().split_once(&id) {
        Some((_, "/debuginfo")) => {
            head(stream, 200, debug.len());
            _ = released.recv();
            _ = stream.write_all(&debug);
        }
        Some((_, path)) if path.starts_with("/source/") && path.ends_with("/src/named.c") => {
            reply(stream, 200, &source)
        }
        _ => reply(stream, 404, b""),
    });
    let line = format!("{} exec $PMCTOP -P cpu-clock -- ./named 60", client(&mock.url));
    let mut top = Pty::run(&scratch, &line);
    top.sees("fetching the debug file of named");
    top.sees("named+0x");
    top.press("\r");
    top.sees("has no symbol for this code");
    top.press("\x1b");
    top.sees("CALLERS");
    drop(release);
    top.sees(" hot ");
    top.press("a");
    top.sees("SPIN(");
}
