//! Debian's own stripped programs under load: the share of whole stacks, and their agreement with gdb.

use crate::measure::{PYTHON, SAMPLERS, at_least, state};
use crate::support::{Running, Scratch, wait_until};
use pmctop::model::*;
use pmctop::procfs;
use pmctop::resolve::{LiveHost, Resolver};
use std::process::Stdio;

const STOPS: usize = 60;
/// In the order of their DWARF numbers.
const REGISTERS: &str = "$rax,$rdx,$rcx,$rbx,$rsi,$rdi,$rbp,$rsp,$r8,$r9,$r10,$r11,$r12,$r13,$r14,$r15";

struct Program {
    name: &'static str,
    /// Shell lines, in which `$PORT` is free on the loopback.
    server: &'static str,
    load: &'static str,
    /// Prints the process that does the work, once there is one. `$PID` is the server.
    worker: &'static str,
}

const PROGRAMS: [Program; 5] = [
    Program {
        name: "nginx",
        server: r#"seq 20000 >page.html; echo "daemon off; master_process off; pid pid; events {} http { access_log access;
            gzip on; server { listen 127.0.0.1:$PORT; root $PWD; } }" >conf; exec nginx -p $PWD -c conf -e errors"#,
        load: r#"exec $PYTHON -c "import http.client as h, itertools
for n in itertools.count():
    c = h.HTTPConnection('127.0.0.1', $PORT)
    for n in range(900): c.request('GET', '/page.html', headers={'Accept-Encoding': 'gzip' * (n % 40 == 0)}); c.getresponse().read()""#,
        worker: "echo $PID",
    },
    Program {
        name: "redis-server",
        server: "exec redis-server --bind 127.0.0.1 --port $PORT --save ''",
        load: "exec redis-benchmark -p $PORT -l -q -P 16 -r 100000 -n 50000",
        worker: "echo $PID",
    },
    Program {
        name: "PostgreSQL",
        server: r#"bin=$(ls -d /usr/lib/postgresql/*/bin | tail -n 1); user="setpriv --reuid postgres --regid postgres --clear-groups"
            $user $bin/initdb -N data && exec $user $bin/postgres -D data -h 127.0.0.1 -p $PORT -k $PWD -F"#,
        load: r#"export PGHOST=127.0.0.1 PGPORT=$PORT PGUSER=postgres; pgbench -i -s 2 && touch loaded && exec pgbench -T 900"#,
        worker: "test -e loaded && sleep 1 && pgrep -P $PID -f 'postgres postgres 127'",
    },
    Program {
        name: "openssl speed",
        server: "exec openssl speed -seconds 8 -bytes 8192 md5 sha1 sha256 sha512 aes-128-cbc aes-256-cbc rsa2048 \
            ecdsap256 ecdhx25519 ed25519",
        load: "",
        worker: "echo $PID",
    },
    Program {
        name: "a static musl program",
        server: "musl-gcc -w -O2 -static $WORKLOADS/frames.c -o frames && exec ./frames 900",
        load: "",
        worker: "grep -q frames /proc/$PID/comm && echo $PID",
    },
];

/// The addresses that pmctop finds in a stack, innermost first.
fn unwind(pid: Pid, registers: &[u64], ip: u64, bytes: Vec<u8>) -> Vec<u64> {
    let mut known = Registers::default();
    (0..).zip(registers).for_each(|(number, &value)| known.set(number, Some(value)));
    let dump = StackDump { bytes, ..StackDump::new(Architecture::X86_64, Address(ip), known, None) };
    let (task, frames, dump) = (Task { pid, tid: pid.main_thread() }, vec![Address(ip)], Some(dump.into()));
    let sample = RawSample {
        event: EventId::at(0),
        cpu: Cpu(0),
        task,
        period: 1,
        frames,
        kernel_frames: 0,
        cut: false,
        dump,
    };
    let mut resolver = Resolver::new(Box::new(LiveHost::new(std::time::Instant::now())), false);
    resolver.resolve(Raw { nanos: Nanos(0), kind: RawKind::Sample(sample) });
    let (mut catalog, mut placements, mut addresses) = (Catalog::default(), Vec::new(), Vec::new());
    for record in resolver.output().take() {
        match catalog.absorb(record) {
            Some(Fact::Placement(placement)) => placements.push(placement),
            Some(Fact::Sample(sample)) => {
                addresses.extend(catalog.tables.walk(sample.stack).filter_map(|id| {
                    let Location { image, offset, .. } = catalog.tables.locations[id];
                    let placed = placements.iter().find(|placed| placed.image == image)?;
                    Some(placed.start.plus(offset.bytes_from(placed.offset)).0)
                }))
            }
            _ => {}
        }
    }
    addresses
}

/// Stops the process, and gives pmctop's frames and gdb's for that moment.
fn both_stacks(scratch: &Scratch, pid: Pid) -> [Vec<u64>; 2] {
    let gdb = format!(
        "kill -STOP {pid}; DEBUGINFOD_URLS= gdb -nx -batch -iex 'set debug-file-directory /nonexistent' -p {pid} -ex 'set backtrace past-main' \
         -ex 'printf \"@{}\\n\",{REGISTERS}' -ex 'frame apply all -q printf \"@%lu\\n\",$pc'",
        "%lu ".repeat(16)
    );
    let printed = scratch.sh(&gdb).out;
    let words = printed.lines().filter_map(|line| line.strip_prefix('@')).flat_map(str::split_whitespace);
    let mut registers: Vec<u64> = words.map(|word| word.parse().unwrap()).collect();
    let (theirs, mut bytes) = (registers.split_off(16), vec![0; 1 << 20]);
    let copied = procfs::read_memory(pid.main_thread(), &[(registers[7], bytes.len())], &mut bytes).unwrap();
    bytes.truncate(copied);
    let ours = unwind(pid, &registers, theirs[0], bytes);
    scratch.sh(&format!("kill -CONT {pid}; sleep 0.3")).ok();
    [ours, theirs]
}

pub fn run() {
    for Program { name, server, load, worker } in PROGRAMS {
        let (scratch, port) = (
            Scratch::new(),
            std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port(),
        );
        let start = |line: &str| {
            let mut command = scratch.shell(line);
            Running::start(
                command
                    .env("PORT", port.to_string())
                    .env("PYTHON", PYTHON)
                    .stdout(Stdio::null())
                    .stderr(Stdio::null()),
            )
        };
        let server = start(server);
        wait_until("it listens", || {
            load.is_empty() || std::net::TcpStream::connect(("127.0.0.1", port)).is_ok()
        });
        let (_load, mut pid) = (start(&format!("sleep 1; {load}")), None);
        wait_until("it works", || {
            pid = scratch
                .sh(&format!("PID={}; sleep 1; {worker}", server.pid()))
                .out
                .trim()
                .parse()
                .ok()
                .map(Pid);
            pid.is_some()
        });
        let pid = pid.unwrap();
        for sampler in SAMPLERS {
            scratch.pmctop(&format!("--sampler {sampler} -O run.log -P cpu-clock -t {pid} -l 15")).ok();
            let stacks = scratch.stacks("run.log --no-inline");
            at_least(&format!("{sampler}: whole stacks of {name}: %"), 100.0 - stacks.share(";[cut];"), 99.0);
        }
        // gdb cannot unwind musl, which the tests check by its workload's structure.
        if !name.contains("musl") {
            let stacks = Vec::from_iter((0..STOPS).map(|_| both_stacks(&scratch, pid)));
            // In assembly with wrong tables, gdb runs into data.
            let is_whole = |stack: &[u64]| {
                stack.last().is_some_and(|&last| stacks.iter().any(|[ours, _]| ours.last() == Some(&last)))
            };
            let (compared, failed): (Vec<_>, Vec<_>) =
                stacks.iter().partition(|[_, theirs]| is_whole(theirs));
            let differing = compared.iter().filter(|[ours, theirs]| ours != theirs).count();
            state(&format!("  of {STOPS} stacks, gdb fails on"), failed.len() as f64, None);
            state("  of the others, gdb differs on", differing as f64, Some(0.0));
        }
    }
}
