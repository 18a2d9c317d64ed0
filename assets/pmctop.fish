# Print an optspec for argparse to handle cmd's options that are independent of any subcommand.
function __fish_pmctop_global_optspecs
    string join \n S/sample-system= P/sample-process= s/count-system= p/count-process= wall topdown t/target= l/duration= n/period= c/cpu= d/descendants N/no-stacks C/cumulative E/exit-counts W/slice-counts freq= stacks= sampler= stack-bytes= U/user-stacks idle strict T/top w/interval= f/option= A/addresses I/offsets accumulate no-merge inline no-inline native history= memory= baseline= O/record= no-cmdline R/replay= o/output= columns G/callgraph= F/callgrind= cmdline g/gmon D/gmon-dir= e/wide-gmon M/gmon-map= m/sample-addresses= a/sample-frames= z/depth= i/thread= r/root= k/kernel-dir= v/verbose q/quiet L/list-events u/describe= event= pid= tid= comm= cgroup= container= state= reason= from= to= sysroot= kallsyms= event-name= h/help V/version
end

function __fish_pmctop_needs_command
    # Figure out if the current invocation already has a command.
    set -l cmd (commandline -opc)
    set -e cmd[1]
    argparse -s (__fish_pmctop_global_optspecs) -- $cmd 2>/dev/null
    or return
    if set -q argv[1]
        # Also print the command, so this can be used to figure out what it is.
        echo $argv[1]
        return 1
    end
    return 0
end

function __fish_pmctop_using_subcommand
    set -l cmd (__fish_pmctop_needs_command)
    test -z "$cmd"
    and return 1
    contains -- $cmd[1] $argv
end

complete -c pmctop -n "__fish_pmctop_needs_command" -s S -l sample-system -d 'Sample an event on the whole machine' -r -f -a "(pmctop list --names 2>/dev/null)"
complete -c pmctop -n "__fish_pmctop_needs_command" -s P -l sample-process -d 'Sample an event in the command or the -t targets' -r -f -a "(pmctop list --names 2>/dev/null)"
complete -c pmctop -n "__fish_pmctop_needs_command" -s s -l count-system -d 'Count an event on each CPU of the whole machine' -r -f -a "(pmctop list --names 2>/dev/null)"
complete -c pmctop -n "__fish_pmctop_needs_command" -s p -l count-process -d 'Count an event in the command or the -t targets' -r -f -a "(pmctop list --names 2>/dev/null)"
complete -c pmctop -n "__fish_pmctop_needs_command" -s t -l target -d 'Attach to a running process, or to all whose name matches' -r
complete -c pmctop -n "__fish_pmctop_needs_command" -s l -l duration -d 'Stop after this long: seconds, or as 500ms, 5m, 1h, 2d' -r
complete -c pmctop -n "__fish_pmctop_needs_command" -s n -l period -d 'Take a sample every COUNT events (nanoseconds for a clock), such as 5000 or 1M' -r
complete -c pmctop -n "__fish_pmctop_needs_command" -s c -l cpu -d 'Measure only these CPUs, such as 0,2 or 0-3; * is all. With -R, a filter' -r
complete -c pmctop -n "__fish_pmctop_needs_command" -l freq -d 'Samples a second on each CPU [default: 997, less on large machines]' -r
complete -c pmctop -n "__fish_pmctop_needs_command" -l stacks -d 'How callers are found' -r -f -a "auto\t'By unwind tables, then by frame pointers'
fp\t'By frame pointers alone, which is cheaper'
none\t'Not at all'"
complete -c pmctop -n "__fish_pmctop_needs_command" -l sampler -d 'What copies the stacks' -r -f -a "auto\t'BPF where it loads, unless --stack-bytes is given; else perf'
perf\t'The kernel copies a fixed size of each stack'
bpf\t'A BPF program copies all of each stack that is in use'"
complete -c pmctop -n "__fish_pmctop_needs_command" -l stack-bytes -d 'Bytes of stack that the perf sampler copies with each sample, up to 65528 [default: 32768]' -r
complete -c pmctop -n "__fish_pmctop_needs_command" -s w -l interval -d 'The interval [default: 1 in top, 5 for counting columns]' -r
complete -c pmctop -n "__fish_pmctop_needs_command" -s f -l option -d 'threshold=PERCENT (0.5) hides smaller rows; skiplink=1 shortens the calltree' -r
complete -c pmctop -n "__fish_pmctop_needs_command" -l history -d 'How far top can rewind [default: 600; in a replay, all]' -r
complete -c pmctop -n "__fish_pmctop_needs_command" -l memory -d 'The memory that top\'s history and tables may take: MiB, or as 64M, 1G' -r
complete -c pmctop -n "__fish_pmctop_needs_command" -l baseline -d 'Show changes against this recording' -r -F
complete -c pmctop -n "__fish_pmctop_needs_command" -s O -l record -d 'Write the log to a file, to - or to HOST:PORT' -r -F
complete -c pmctop -n "__fish_pmctop_needs_command" -s R -l replay -d 'Read a recording from a file, from - or by listening on HOST:PORT' -r -F
complete -c pmctop -n "__fish_pmctop_needs_command" -s o -l output -d 'Where text goes: the dump, counts, plain frames' -r -F
complete -c pmctop -n "__fish_pmctop_needs_command" -s G -l callgraph -d 'Write each sampled function\'s tree of callers' -r -F
complete -c pmctop -n "__fish_pmctop_needs_command" -s F -l callgrind -d 'Write a file for KCachegrind or callgrind_annotate' -r -F
complete -c pmctop -n "__fish_pmctop_needs_command" -s D -l gmon-dir -d 'Put the gmon files under this directory' -r -F
complete -c pmctop -n "__fish_pmctop_needs_command" -s M -l gmon-map -d 'Write which gmon file belongs to which image' -r -F
complete -c pmctop -n "__fish_pmctop_needs_command" -s m -l sample-addresses -d 'Write each sample\'s address and function, for pmcannotate' -r -F
complete -c pmctop -n "__fish_pmctop_needs_command" -s a -l sample-frames -d 'Write each sample\'s frames, with files and lines' -r -F
complete -c pmctop -n "__fish_pmctop_needs_command" -s z -l depth -d 'The most frames of a stack in -G and -g' -r
complete -c pmctop -n "__fish_pmctop_needs_command" -s i -l thread -d 'Only the samples of these threads' -r
complete -c pmctop -n "__fish_pmctop_needs_command" -s r -l root -d 'The same as --sysroot' -r -F
complete -c pmctop -n "__fish_pmctop_needs_command" -s k -l kernel-dir -d 'Where another tool\'s recording has its kernel and modules' -r -F
complete -c pmctop -n "__fish_pmctop_needs_command" -s u -l describe -d 'Describe the events that have this in their name' -r
complete -c pmctop -n "__fish_pmctop_needs_command" -l event -d 'Only these events' -r
complete -c pmctop -n "__fish_pmctop_needs_command" -l pid -d 'Only these processes' -r
complete -c pmctop -n "__fish_pmctop_needs_command" -l tid -d 'Only these threads' -r
complete -c pmctop -n "__fish_pmctop_needs_command" -l comm -d 'Only the threads, or processes, of these names' -r
complete -c pmctop -n "__fish_pmctop_needs_command" -l cgroup -d 'Only the processes in this cgroup or below it; also the targets of a live run' -r
complete -c pmctop -n "__fish_pmctop_needs_command" -l container -d 'Likewise for a container, by the start of its id, or for a systemd unit' -r
complete -c pmctop -n "__fish_pmctop_needs_command" -l state -d 'Only the time in these states' -r -f -a "running\t''
runnable\t''
blocked\t''"
complete -c pmctop -n "__fish_pmctop_needs_command" -l reason -d 'Only the time blocked for these reasons' -r -f -a "lock\t''
timer\t''
network\t''
pipe\t''
poll\t''
disk\t''
child\t''
other\t''"
complete -c pmctop -n "__fish_pmctop_needs_command" -l from -d 'Only from this time: seconds since the recording began, -10m before its end, or a clock time as 21:00' -r
complete -c pmctop -n "__fish_pmctop_needs_command" -l to -d 'Only before this time' -r
complete -c pmctop -n "__fish_pmctop_needs_command" -l sysroot -d 'Look for binaries under this directory' -r -F
complete -c pmctop -n "__fish_pmctop_needs_command" -l kallsyms -d 'A copy of the recording machine\'s /proc/kallsyms' -r -F
complete -c pmctop -n "__fish_pmctop_needs_command" -l event-name -d 'Name an event that a hwpmc log knows by its code, as 0x6a=cycles' -r
complete -c pmctop -n "__fish_pmctop_needs_command" -l wall -d 'Also sample elapsed time, to show where threads wait'
complete -c pmctop -n "__fish_pmctop_needs_command" -l topdown -d 'Also count what the CPU\'s pipeline is spent on, for each process'
complete -c pmctop -n "__fish_pmctop_needs_command" -s d -l descendants -d 'Toggle: include the targets\' descendants'
complete -c pmctop -n "__fish_pmctop_needs_command" -s N -l no-stacks -d 'Toggle: leave out call stacks'
complete -c pmctop -n "__fish_pmctop_needs_command" -s C -l cumulative -d 'Toggle: print running totals, not each interval\'s count'
complete -c pmctop -n "__fish_pmctop_needs_command" -s E -l exit-counts -d 'Toggle: log each process\'s count when it exits'
complete -c pmctop -n "__fish_pmctop_needs_command" -s W -l slice-counts -d 'Toggle: log the count of each time slice'
complete -c pmctop -n "__fish_pmctop_needs_command" -s U -l user-stacks -d 'Accepted as in pmcstat: user frames always follow kernel frames'
complete -c pmctop -n "__fish_pmctop_needs_command" -l idle -d 'Sample idle time too'
complete -c pmctop -n "__fish_pmctop_needs_command" -l strict -d 'Fail, rather than fall back for want of a PMU or of privilege'
complete -c pmctop -n "__fish_pmctop_needs_command" -s T -l top -d 'Show top, even with an output; without a terminal, as plain frames'
complete -c pmctop -n "__fish_pmctop_needs_command" -s A -l addresses -d 'Split functions by address'
complete -c pmctop -n "__fish_pmctop_needs_command" -s I -l offsets -d 'Split functions by address, shown as name+offset'
complete -c pmctop -n "__fish_pmctop_needs_command" -l accumulate -d 'Start by adding up the whole run, not the last interval'
complete -c pmctop -n "__fish_pmctop_needs_command" -l no-merge -d 'Keep each CPU\'s copy of an event apart'
complete -c pmctop -n "__fish_pmctop_needs_command" -l inline -d 'Show inlined functions as frames of their own [default only in export]'
complete -c pmctop -n "__fish_pmctop_needs_command" -l no-inline -d 'Charge inlined code to the function that holds it'
complete -c pmctop -n "__fish_pmctop_needs_command" -l native -d 'Show an interpreter\'s own frames, not those of Python, Java or Node; when recording, read no runtime'
complete -c pmctop -n "__fish_pmctop_needs_command" -l no-cmdline -d 'Do not read the command lines of processes, which can hold secrets'
complete -c pmctop -n "__fish_pmctop_needs_command" -l columns -d 'Print the counting columns, also of a recording'
complete -c pmctop -n "__fish_pmctop_needs_command" -l cmdline -d 'Put the launched command\'s arguments, which can hold secrets, in the file of -F'
complete -c pmctop -n "__fish_pmctop_needs_command" -s g -l gmon -d 'Write EVENT/IMAGE.gmon files for gprof'
complete -c pmctop -n "__fish_pmctop_needs_command" -s e -l wide-gmon -d 'Use 64-bit gmon counters, which only FreeBSD\'s gprof reads'
complete -c pmctop -n "__fish_pmctop_needs_command" -s v -l verbose -d 'Print all conversion statistics, and with -g the map'
complete -c pmctop -n "__fish_pmctop_needs_command" -s q -l quiet -d 'Print no conversion statistics'
complete -c pmctop -n "__fish_pmctop_needs_command" -s L -l list-events -d 'Print the names of this machine\'s events'
complete -c pmctop -n "__fish_pmctop_needs_command" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c pmctop -n "__fish_pmctop_needs_command" -s V -l version -d 'Print version'
complete -c pmctop -n "__fish_pmctop_needs_command" -a "stat" -d 'Count events exactly, and derive metrics from them'
complete -c pmctop -n "__fish_pmctop_needs_command" -a "summary" -d 'Print a recording\'s top processes for each event'
complete -c pmctop -n "__fish_pmctop_needs_command" -a "analyze" -d 'Print a recording\'s samples address by address'
complete -c pmctop -n "__fish_pmctop_needs_command" -a "diff" -d 'Compare the functions of two recordings'
complete -c pmctop -n "__fish_pmctop_needs_command" -a "filter" -d 'Write a part of any recording as a pmctop log'
complete -c pmctop -n "__fish_pmctop_needs_command" -a "report" -d 'Print a recording\'s self cost by function, process or other keys'
complete -c pmctop -n "__fish_pmctop_needs_command" -a "export" -d 'Convert a recording for other viewers'
complete -c pmctop -n "__fish_pmctop_needs_command" -a "daemon" -d 'Record the whole machine into a folder, for weeks and within a budget'
complete -c pmctop -n "__fish_pmctop_needs_command" -a "list" -d 'Show the events that this machine has'
complete -c pmctop -n "__fish_pmctop_needs_command" -a "doctor" -d 'Say what works on this machine, and what would mend the rest'
complete -c pmctop -n "__fish_pmctop_needs_command" -a "completions" -d 'Print a shell\'s completion script, or the manual page'
complete -c pmctop -n "__fish_pmctop_needs_command" -a "record" -d 'Record a log, with the flags of perf record'
complete -c pmctop -n "__fish_pmctop_needs_command" -a "top" -d 'Show top, with the flags of perf top'
complete -c pmctop -n "__fish_pmctop_needs_command" -a "help" -d 'Print this message or the help of the given subcommand(s)'
complete -c pmctop -n "__fish_pmctop_using_subcommand stat" -s p -l pid -d 'Running processes' -r
complete -c pmctop -n "__fish_pmctop_using_subcommand stat" -s t -l tid -d 'Running threads' -r
complete -c pmctop -n "__fish_pmctop_using_subcommand stat" -l app -d 'The processes of the program with this name or path, which has 20 s to appear' -r
complete -c pmctop -n "__fish_pmctop_using_subcommand stat" -l chkms -d 'How often to look for the app: milliseconds, or with a unit' -r
complete -c pmctop -n "__fish_pmctop_using_subcommand stat" -s e -l event -d 'Events to count, each on its own [default: cycles, instructions, branches and their misses, task-clock, context-switches, page-faults]' -r -f -a "(pmctop list --names 2>/dev/null)"
complete -c pmctop -n "__fish_pmctop_using_subcommand stat" -s g -l group -d 'Events to count together, at the same times' -r -f -a "(pmctop list --names 2>/dev/null)"
complete -c pmctop -n "__fish_pmctop_using_subcommand stat" -s c -l cpu -d 'Count only on these CPUs, such as 0,2 or 0-3' -r
complete -c pmctop -n "__fish_pmctop_using_subcommand stat" -s d -l duration -d 'Stop after this long: seconds, or as 500ms, 5m, 1h; 0 is no limit' -r
complete -c pmctop -n "__fish_pmctop_using_subcommand stat" -s i -l interval-ms -d 'Report the running totals this often: milliseconds, or as 2s, 1m; 0 is never' -r
complete -c pmctop -n "__fish_pmctop_using_subcommand stat" -s r -l repeat -d 'Run this many times, and give the mean and the spread' -r
complete -c pmctop -n "__fish_pmctop_using_subcommand stat" -l control -d 'Count in the background, between a start and a stop' -r -f -a "prepare\t'Open the counters, in the background'
start\t'Start them'
stop\t'Stop them, and have the report written'"
complete -c pmctop -n "__fish_pmctop_using_subcommand stat" -l format -d 'The form of the table' -r -f -a "text\t''
json\t''
csv\t''"
complete -c pmctop -n "__fish_pmctop_using_subcommand stat" -s o -l output -d 'Write the report to a file' -r -F
complete -c pmctop -n "__fish_pmctop_using_subcommand stat" -s a -l all -d 'The whole machine. A command then only sets the length of the run'
complete -c pmctop -n "__fish_pmctop_using_subcommand stat" -l restart -d 'Wait up to 30 s for the app\'s present processes to end, and count the next'
complete -c pmctop -n "__fish_pmctop_using_subcommand stat" -l topdown -d 'Split the CPU\'s pipeline into retiring, front end, back end and bad speculation'
complete -c pmctop -n "__fish_pmctop_using_subcommand stat" -l no-inherit -d 'Leave out new threads and child processes'
complete -c pmctop -n "__fish_pmctop_using_subcommand stat" -l per-core -d 'A row for each CPU'
complete -c pmctop -n "__fish_pmctop_using_subcommand stat" -l per-thread -d 'A row for each thread'
complete -c pmctop -n "__fish_pmctop_using_subcommand stat" -l strict -d 'Fail, rather than leave out an event or the kernel\'s part of it'
complete -c pmctop -n "__fish_pmctop_using_subcommand stat" -l verbose -d 'Show each open counter\'s own reading too'
complete -c pmctop -n "__fish_pmctop_using_subcommand stat" -l dumpoptions -d 'Show the options as they were understood'
complete -c pmctop -n "__fish_pmctop_using_subcommand stat" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c pmctop -n "__fish_pmctop_using_subcommand summary" -s k -l topk -d 'How many rows to print for each event' -r
complete -c pmctop -n "__fish_pmctop_using_subcommand summary" -s o -l output -d 'Write to a file' -r -F
complete -c pmctop -n "__fish_pmctop_using_subcommand summary" -l cpu -d 'Only these CPUs' -r
complete -c pmctop -n "__fish_pmctop_using_subcommand summary" -l event -d 'Only these events' -r
complete -c pmctop -n "__fish_pmctop_using_subcommand summary" -l pid -d 'Only these processes' -r
complete -c pmctop -n "__fish_pmctop_using_subcommand summary" -l tid -d 'Only these threads' -r
complete -c pmctop -n "__fish_pmctop_using_subcommand summary" -l comm -d 'Only the threads, or processes, of these names' -r
complete -c pmctop -n "__fish_pmctop_using_subcommand summary" -l cgroup -d 'Only the processes in this cgroup or below it; also the targets of a live run' -r
complete -c pmctop -n "__fish_pmctop_using_subcommand summary" -l container -d 'Likewise for a container, by the start of its id, or for a systemd unit' -r
complete -c pmctop -n "__fish_pmctop_using_subcommand summary" -l state -d 'Only the time in these states' -r -f -a "running\t''
runnable\t''
blocked\t''"
complete -c pmctop -n "__fish_pmctop_using_subcommand summary" -l reason -d 'Only the time blocked for these reasons' -r -f -a "lock\t''
timer\t''
network\t''
pipe\t''
poll\t''
disk\t''
child\t''
other\t''"
complete -c pmctop -n "__fish_pmctop_using_subcommand summary" -l from -d 'Only from this time: seconds since the recording began, -10m before its end, or a clock time as 21:00' -r
complete -c pmctop -n "__fish_pmctop_using_subcommand summary" -l to -d 'Only before this time' -r
complete -c pmctop -n "__fish_pmctop_using_subcommand summary" -l sysroot -d 'Look for binaries under this directory' -r -F
complete -c pmctop -n "__fish_pmctop_using_subcommand summary" -l kallsyms -d 'A copy of the recording machine\'s /proc/kallsyms' -r -F
complete -c pmctop -n "__fish_pmctop_using_subcommand summary" -l event-name -d 'Name an event that a hwpmc log knows by its code, as 0x6a=cycles' -r
complete -c pmctop -n "__fish_pmctop_using_subcommand summary" -s f -l full -d 'Print every row, in samples rather than in events'
complete -c pmctop -n "__fish_pmctop_using_subcommand summary" -l threads -d 'Group by the names of threads, not of processes'
complete -c pmctop -n "__fish_pmctop_using_subcommand summary" -s h -l help -d 'Print help'
complete -c pmctop -n "__fish_pmctop_using_subcommand analyze" -s o -l output -d 'Write to a file' -r -F
complete -c pmctop -n "__fish_pmctop_using_subcommand analyze" -l cpu -d 'Only these CPUs' -r
complete -c pmctop -n "__fish_pmctop_using_subcommand analyze" -l event -d 'Only these events' -r
complete -c pmctop -n "__fish_pmctop_using_subcommand analyze" -l tid -d 'Only these threads' -r
complete -c pmctop -n "__fish_pmctop_using_subcommand analyze" -l comm -d 'Only the threads, or processes, of these names' -r
complete -c pmctop -n "__fish_pmctop_using_subcommand analyze" -l cgroup -d 'Only the processes in this cgroup or below it; also the targets of a live run' -r
complete -c pmctop -n "__fish_pmctop_using_subcommand analyze" -l container -d 'Likewise for a container, by the start of its id, or for a systemd unit' -r
complete -c pmctop -n "__fish_pmctop_using_subcommand analyze" -l state -d 'Only the time in these states' -r -f -a "running\t''
runnable\t''
blocked\t''"
complete -c pmctop -n "__fish_pmctop_using_subcommand analyze" -l reason -d 'Only the time blocked for these reasons' -r -f -a "lock\t''
timer\t''
network\t''
pipe\t''
poll\t''
disk\t''
child\t''
other\t''"
complete -c pmctop -n "__fish_pmctop_using_subcommand analyze" -l from -d 'Only from this time: seconds since the recording began, -10m before its end, or a clock time as 21:00' -r
complete -c pmctop -n "__fish_pmctop_using_subcommand analyze" -l to -d 'Only before this time' -r
complete -c pmctop -n "__fish_pmctop_using_subcommand analyze" -l sysroot -d 'Look for binaries under this directory' -r -F
complete -c pmctop -n "__fish_pmctop_using_subcommand analyze" -l kallsyms -d 'A copy of the recording machine\'s /proc/kallsyms' -r -F
complete -c pmctop -n "__fish_pmctop_using_subcommand analyze" -l event-name -d 'Name an event that a hwpmc log knows by its code, as 0x6a=cycles' -r
complete -c pmctop -n "__fish_pmctop_using_subcommand analyze" -s p -l pid -d 'Only these processes' -r
complete -c pmctop -n "__fish_pmctop_using_subcommand analyze" -s C -l merge-cpus -d 'Do not separate CPUs'
complete -c pmctop -n "__fish_pmctop_using_subcommand analyze" -s L -l merge-threads -d 'Do not separate threads'
complete -c pmctop -n "__fish_pmctop_using_subcommand analyze" -s P -l merge-processes -d 'Do not separate processes'
complete -c pmctop -n "__fish_pmctop_using_subcommand analyze" -s s -l per-symbol -d 'A row for each function, not for each address'
complete -c pmctop -n "__fish_pmctop_using_subcommand analyze" -s k -l kernel -d 'Only the samples in the kernel'
complete -c pmctop -n "__fish_pmctop_using_subcommand analyze" -s h -l help -d 'Print help'
complete -c pmctop -n "__fish_pmctop_using_subcommand diff" -l sort -d 'Which change orders the rows' -r -f -a "share\t'By the change in share'
cost\t'By the change in events or time'"
complete -c pmctop -n "__fish_pmctop_using_subcommand diff" -l format -d 'The form of the table [default: text]' -r -f -a "text\t''
json\t''
csv\t''"
complete -c pmctop -n "__fish_pmctop_using_subcommand diff" -l threshold -d 'In text, leave out the rows that are under this share in both' -r
complete -c pmctop -n "__fish_pmctop_using_subcommand diff" -s o -l output -d 'Write to a file' -r -F
complete -c pmctop -n "__fish_pmctop_using_subcommand diff" -l cpu -d 'Only these CPUs' -r
complete -c pmctop -n "__fish_pmctop_using_subcommand diff" -l event -d 'Only these events' -r
complete -c pmctop -n "__fish_pmctop_using_subcommand diff" -l pid -d 'Only these processes' -r
complete -c pmctop -n "__fish_pmctop_using_subcommand diff" -l tid -d 'Only these threads' -r
complete -c pmctop -n "__fish_pmctop_using_subcommand diff" -l comm -d 'Only the threads, or processes, of these names' -r
complete -c pmctop -n "__fish_pmctop_using_subcommand diff" -l cgroup -d 'Only the processes in this cgroup or below it; also the targets of a live run' -r
complete -c pmctop -n "__fish_pmctop_using_subcommand diff" -l container -d 'Likewise for a container, by the start of its id, or for a systemd unit' -r
complete -c pmctop -n "__fish_pmctop_using_subcommand diff" -l state -d 'Only the time in these states' -r -f -a "running\t''
runnable\t''
blocked\t''"
complete -c pmctop -n "__fish_pmctop_using_subcommand diff" -l reason -d 'Only the time blocked for these reasons' -r -f -a "lock\t''
timer\t''
network\t''
pipe\t''
poll\t''
disk\t''
child\t''
other\t''"
complete -c pmctop -n "__fish_pmctop_using_subcommand diff" -l from -d 'Only from this time: seconds since the recording began, -10m before its end, or a clock time as 21:00' -r
complete -c pmctop -n "__fish_pmctop_using_subcommand diff" -l to -d 'Only before this time' -r
complete -c pmctop -n "__fish_pmctop_using_subcommand diff" -l sysroot -d 'Look for binaries under this directory' -r -F
complete -c pmctop -n "__fish_pmctop_using_subcommand diff" -l kallsyms -d 'A copy of the recording machine\'s /proc/kallsyms' -r -F
complete -c pmctop -n "__fish_pmctop_using_subcommand diff" -l event-name -d 'Name an event that a hwpmc log knows by its code, as 0x6a=cycles' -r
complete -c pmctop -n "__fish_pmctop_using_subcommand diff" -l inclusive -d 'Compare the cost of each function and all that it calls'
complete -c pmctop -n "__fish_pmctop_using_subcommand diff" -l inline -d 'Show inlined functions as frames of their own [default only in export]'
complete -c pmctop -n "__fish_pmctop_using_subcommand diff" -l no-inline -d 'Charge inlined code to the function that holds it'
complete -c pmctop -n "__fish_pmctop_using_subcommand diff" -l native -d 'Show an interpreter\'s own frames, not those of Python, Java or Node; when recording, read no runtime'
complete -c pmctop -n "__fish_pmctop_using_subcommand diff" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c pmctop -n "__fish_pmctop_using_subcommand filter" -l cpu -d 'Only these CPUs' -r
complete -c pmctop -n "__fish_pmctop_using_subcommand filter" -l event -d 'Only these events' -r
complete -c pmctop -n "__fish_pmctop_using_subcommand filter" -l pid -d 'Only these processes' -r
complete -c pmctop -n "__fish_pmctop_using_subcommand filter" -l tid -d 'Only these threads' -r
complete -c pmctop -n "__fish_pmctop_using_subcommand filter" -l comm -d 'Only the threads, or processes, of these names' -r
complete -c pmctop -n "__fish_pmctop_using_subcommand filter" -l cgroup -d 'Only the processes in this cgroup or below it; also the targets of a live run' -r
complete -c pmctop -n "__fish_pmctop_using_subcommand filter" -l container -d 'Likewise for a container, by the start of its id, or for a systemd unit' -r
complete -c pmctop -n "__fish_pmctop_using_subcommand filter" -l state -d 'Only the time in these states' -r -f -a "running\t''
runnable\t''
blocked\t''"
complete -c pmctop -n "__fish_pmctop_using_subcommand filter" -l reason -d 'Only the time blocked for these reasons' -r -f -a "lock\t''
timer\t''
network\t''
pipe\t''
poll\t''
disk\t''
child\t''
other\t''"
complete -c pmctop -n "__fish_pmctop_using_subcommand filter" -l from -d 'Only from this time: seconds since the recording began, -10m before its end, or a clock time as 21:00' -r
complete -c pmctop -n "__fish_pmctop_using_subcommand filter" -l to -d 'Only before this time' -r
complete -c pmctop -n "__fish_pmctop_using_subcommand filter" -l sysroot -d 'Look for binaries under this directory' -r -F
complete -c pmctop -n "__fish_pmctop_using_subcommand filter" -l kallsyms -d 'A copy of the recording machine\'s /proc/kallsyms' -r -F
complete -c pmctop -n "__fish_pmctop_using_subcommand filter" -l event-name -d 'Name an event that a hwpmc log knows by its code, as 0x6a=cycles' -r
complete -c pmctop -n "__fish_pmctop_using_subcommand filter" -l exclude -d 'Keep just the samples that the filters would drop'
complete -c pmctop -n "__fish_pmctop_using_subcommand filter" -l no-cmdline -d 'Leave out the command lines of processes, which can hold secrets'
complete -c pmctop -n "__fish_pmctop_using_subcommand filter" -s h -l help -d 'Print help'
complete -c pmctop -n "__fish_pmctop_using_subcommand report" -l by -d 'What to group by' -r -f -a "symbol\t''
image\t''
comm\t''
pid\t''
tid\t''
cpu\t''
address\t''
line\t''
state\t''
reason\t''
path\t''
build\t''
cmdline\t''
cgroup\t''
container\t''"
complete -c pmctop -n "__fish_pmctop_using_subcommand report" -l callers -d 'List the callers of this function, which needs no path or template arguments' -r
complete -c pmctop -n "__fish_pmctop_using_subcommand report" -l callees -d 'List what this function calls' -r
complete -c pmctop -n "__fish_pmctop_using_subcommand report" -l format -d 'The form of the table [default: text]' -r -f -a "text\t''
json\t''
csv\t''"
complete -c pmctop -n "__fish_pmctop_using_subcommand report" -l threshold -d 'In text, sum up the rows under this share' -r
complete -c pmctop -n "__fish_pmctop_using_subcommand report" -s o -l output -d 'Write to a file' -r -F
complete -c pmctop -n "__fish_pmctop_using_subcommand report" -l cpu -d 'Only these CPUs' -r
complete -c pmctop -n "__fish_pmctop_using_subcommand report" -l event -d 'Only these events' -r
complete -c pmctop -n "__fish_pmctop_using_subcommand report" -l pid -d 'Only these processes' -r
complete -c pmctop -n "__fish_pmctop_using_subcommand report" -l tid -d 'Only these threads' -r
complete -c pmctop -n "__fish_pmctop_using_subcommand report" -l comm -d 'Only the threads, or processes, of these names' -r
complete -c pmctop -n "__fish_pmctop_using_subcommand report" -l cgroup -d 'Only the processes in this cgroup or below it; also the targets of a live run' -r
complete -c pmctop -n "__fish_pmctop_using_subcommand report" -l container -d 'Likewise for a container, by the start of its id, or for a systemd unit' -r
complete -c pmctop -n "__fish_pmctop_using_subcommand report" -l state -d 'Only the time in these states' -r -f -a "running\t''
runnable\t''
blocked\t''"
complete -c pmctop -n "__fish_pmctop_using_subcommand report" -l reason -d 'Only the time blocked for these reasons' -r -f -a "lock\t''
timer\t''
network\t''
pipe\t''
poll\t''
disk\t''
child\t''
other\t''"
complete -c pmctop -n "__fish_pmctop_using_subcommand report" -l from -d 'Only from this time: seconds since the recording began, -10m before its end, or a clock time as 21:00' -r
complete -c pmctop -n "__fish_pmctop_using_subcommand report" -l to -d 'Only before this time' -r
complete -c pmctop -n "__fish_pmctop_using_subcommand report" -l sysroot -d 'Look for binaries under this directory' -r -F
complete -c pmctop -n "__fish_pmctop_using_subcommand report" -l kallsyms -d 'A copy of the recording machine\'s /proc/kallsyms' -r -F
complete -c pmctop -n "__fish_pmctop_using_subcommand report" -l event-name -d 'Name an event that a hwpmc log knows by its code, as 0x6a=cycles' -r
complete -c pmctop -n "__fish_pmctop_using_subcommand report" -l inclusive -d 'Rank by the cost of a function and all that it calls'
complete -c pmctop -n "__fish_pmctop_using_subcommand report" -l inline -d 'Show inlined functions as frames of their own [default only in export]'
complete -c pmctop -n "__fish_pmctop_using_subcommand report" -l no-inline -d 'Charge inlined code to the function that holds it'
complete -c pmctop -n "__fish_pmctop_using_subcommand report" -l native -d 'Show an interpreter\'s own frames, not those of Python, Java or Node; when recording, read no runtime'
complete -c pmctop -n "__fish_pmctop_using_subcommand report" -s h -l help -d 'Print help'
complete -c pmctop -n "__fish_pmctop_using_subcommand export" -l format -d 'What to write [default: by the output\'s ending .svg, .pb.gz, .pprof, .json, .linux-perf.txt or .parquet; else folded]' -r -f -a "folded\t'One line for each stack, for flame graph tools'
pprof\t'Compressed protocol buffers, for go tool pprof, Pyroscope and Parca'
svg\t'A flame graph with zoom and search, for a browser'
firefox\t'JSON with a timeline, for the Firefox Profiler'
perf-script\t'Each sample as perf script prints it, for speedscope and FlameScope'
parquet\t'A table of samples, for DuckDB and ClickHouse'"
complete -c pmctop -n "__fish_pmctop_using_subcommand export" -l weight -d 'What a folded line counts [default: samples]' -r -f -a "samples\t''
period\t''"
complete -c pmctop -n "__fish_pmctop_using_subcommand export" -s o -l output -d 'Write to a file' -r -F
complete -c pmctop -n "__fish_pmctop_using_subcommand export" -l cpu -d 'Only these CPUs' -r
complete -c pmctop -n "__fish_pmctop_using_subcommand export" -l event -d 'Only these events' -r
complete -c pmctop -n "__fish_pmctop_using_subcommand export" -l pid -d 'Only these processes' -r
complete -c pmctop -n "__fish_pmctop_using_subcommand export" -l tid -d 'Only these threads' -r
complete -c pmctop -n "__fish_pmctop_using_subcommand export" -l comm -d 'Only the threads, or processes, of these names' -r
complete -c pmctop -n "__fish_pmctop_using_subcommand export" -l cgroup -d 'Only the processes in this cgroup or below it; also the targets of a live run' -r
complete -c pmctop -n "__fish_pmctop_using_subcommand export" -l container -d 'Likewise for a container, by the start of its id, or for a systemd unit' -r
complete -c pmctop -n "__fish_pmctop_using_subcommand export" -l state -d 'Only the time in these states' -r -f -a "running\t''
runnable\t''
blocked\t''"
complete -c pmctop -n "__fish_pmctop_using_subcommand export" -l reason -d 'Only the time blocked for these reasons' -r -f -a "lock\t''
timer\t''
network\t''
pipe\t''
poll\t''
disk\t''
child\t''
other\t''"
complete -c pmctop -n "__fish_pmctop_using_subcommand export" -l from -d 'Only from this time: seconds since the recording began, -10m before its end, or a clock time as 21:00' -r
complete -c pmctop -n "__fish_pmctop_using_subcommand export" -l to -d 'Only before this time' -r
complete -c pmctop -n "__fish_pmctop_using_subcommand export" -l sysroot -d 'Look for binaries under this directory' -r -F
complete -c pmctop -n "__fish_pmctop_using_subcommand export" -l kallsyms -d 'A copy of the recording machine\'s /proc/kallsyms' -r -F
complete -c pmctop -n "__fish_pmctop_using_subcommand export" -l event-name -d 'Name an event that a hwpmc log knows by its code, as 0x6a=cycles' -r
complete -c pmctop -n "__fish_pmctop_using_subcommand export" -l cmdline -d 'Put the launched command\'s arguments, which can hold secrets, in the title of svg or firefox'
complete -c pmctop -n "__fish_pmctop_using_subcommand export" -l inline -d 'Show inlined functions as frames of their own [default only in export]'
complete -c pmctop -n "__fish_pmctop_using_subcommand export" -l no-inline -d 'Charge inlined code to the function that holds it'
complete -c pmctop -n "__fish_pmctop_using_subcommand export" -l native -d 'Show an interpreter\'s own frames, not those of Python, Java or Node; when recording, read no runtime'
complete -c pmctop -n "__fish_pmctop_using_subcommand export" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c pmctop -n "__fish_pmctop_using_subcommand daemon" -l dir -d 'The folder to record into. Every reader takes it as one recording' -r -F
complete -c pmctop -n "__fish_pmctop_using_subcommand daemon" -l rotate -d 'Start a new log after this long. SIGHUP and SIGUSR2 start one at once' -r
complete -c pmctop -n "__fish_pmctop_using_subcommand daemon" -l keep -d 'Delete the logs that are older than this, such as 12h or 2w' -r
complete -c pmctop -n "__fish_pmctop_using_subcommand daemon" -l max-size -d 'Delete the oldest logs to stay within this: MiB, or as 500M, 1G' -r
complete -c pmctop -n "__fish_pmctop_using_subcommand daemon" -l label -d 'A label for the logs and for what is pushed; may be repeated' -r
complete -c pmctop -n "__fish_pmctop_using_subcommand daemon" -s l -l duration -d 'Stop after this long' -r
complete -c pmctop -n "__fish_pmctop_using_subcommand daemon" -l push -d 'Also send the profiles to this Pyroscope server' -r
complete -c pmctop -n "__fish_pmctop_using_subcommand daemon" -l push-credentials -d 'Read PMCTOP_PUSH_USER, _PASSWORD, _TOKEN and _TENANT from this file, not from the environment' -r -F
complete -c pmctop -n "__fish_pmctop_using_subcommand daemon" -s S -l sample-system -d 'Sample this event; may be repeated' -r -f -a "(pmctop list --names 2>/dev/null)"
complete -c pmctop -n "__fish_pmctop_using_subcommand daemon" -l freq -d 'Samples a second on each CPU' -r
complete -c pmctop -n "__fish_pmctop_using_subcommand daemon" -s c -l cpu -d 'Sample only these CPUs, such as 0,2 or 0-3' -r
complete -c pmctop -n "__fish_pmctop_using_subcommand daemon" -l stacks -d 'How callers are found' -r -f -a "auto\t'By unwind tables, then by frame pointers'
fp\t'By frame pointers alone, which is cheaper'
none\t'Not at all'"
complete -c pmctop -n "__fish_pmctop_using_subcommand daemon" -l sampler -d 'What copies the stacks' -r -f -a "auto\t'BPF where it loads, unless --stack-bytes is given; else perf'
perf\t'The kernel copies a fixed size of each stack'
bpf\t'A BPF program copies all of each stack that is in use'"
complete -c pmctop -n "__fish_pmctop_using_subcommand daemon" -l stack-bytes -d 'Bytes of stack that the perf sampler copies with each sample, up to 65528 [default: 32768]' -r
complete -c pmctop -n "__fish_pmctop_using_subcommand daemon" -l no-cmdline -d 'Do not read the command lines of processes, which can hold secrets'
complete -c pmctop -n "__fish_pmctop_using_subcommand daemon" -l wall -d 'Also sample elapsed time, to show where threads wait'
complete -c pmctop -n "__fish_pmctop_using_subcommand daemon" -l native -d 'Read no frames of Python, Java or Node'
complete -c pmctop -n "__fish_pmctop_using_subcommand daemon" -l idle -d 'Sample idle time too'
complete -c pmctop -n "__fish_pmctop_using_subcommand daemon" -l strict -d 'Fail, rather than fall back for want of a PMU or of privilege'
complete -c pmctop -n "__fish_pmctop_using_subcommand daemon" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c pmctop -n "__fish_pmctop_using_subcommand list" -l cpuid -d 'The vendor\'s events of another CPU, such as GenuineIntel-6-55-4, or Arm\'s MIDR as 0x410fd0c0' -r
complete -c pmctop -n "__fish_pmctop_using_subcommand list" -s a -l all -d 'Also the generic events that this machine lacks, and every tracepoint'
complete -c pmctop -n "__fish_pmctop_using_subcommand list" -l names -d 'Only the names, as completions need them'
complete -c pmctop -n "__fish_pmctop_using_subcommand list" -s h -l help -d 'Print help'
complete -c pmctop -n "__fish_pmctop_using_subcommand doctor" -l self-check -d 'Instead, check the PMU\'s counts and samples against a loop whose counts are known'
complete -c pmctop -n "__fish_pmctop_using_subcommand doctor" -s h -l help -d 'Print help'
complete -c pmctop -n "__fish_pmctop_using_subcommand completions" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c pmctop -n "__fish_pmctop_using_subcommand record" -s e -l event -d 'Sample these events [default: cycles]' -r -f -a "(pmctop list --names 2>/dev/null)"
complete -c pmctop -n "__fish_pmctop_using_subcommand record" -s F -l freq -d 'Samples a second on each CPU' -r
complete -c pmctop -n "__fish_pmctop_using_subcommand record" -s c -l period -d 'Take a sample every COUNT events' -r
complete -c pmctop -n "__fish_pmctop_using_subcommand record" -s C -l cpu -d 'Only these CPUs' -r
complete -c pmctop -n "__fish_pmctop_using_subcommand record" -s p -l pid -d 'Running processes' -r
complete -c pmctop -n "__fish_pmctop_using_subcommand record" -s t -l target -d 'A running process with all its threads, or all whose name matches' -r
complete -c pmctop -n "__fish_pmctop_using_subcommand record" -l call-graph -d 'How callers are found: fp, dwarf or dwarf,BYTES' -r
complete -c pmctop -n "__fish_pmctop_using_subcommand record" -s l -l duration -d 'Stop after this long' -r
complete -c pmctop -n "__fish_pmctop_using_subcommand record" -s o -l output -d 'Write the log here' -r
complete -c pmctop -n "__fish_pmctop_using_subcommand record" -s a -l all -d 'The whole machine. A command then only sets the length of the run'
complete -c pmctop -n "__fish_pmctop_using_subcommand record" -s g -l callers -d 'Accepted as in perf: call stacks are on anyway'
complete -c pmctop -n "__fish_pmctop_using_subcommand record" -s h -l help -d 'Print help'
complete -c pmctop -n "__fish_pmctop_using_subcommand top" -s e -l event -d 'Sample these events [default: cycles]' -r -f -a "(pmctop list --names 2>/dev/null)"
complete -c pmctop -n "__fish_pmctop_using_subcommand top" -s F -l freq -d 'Samples a second on each CPU' -r
complete -c pmctop -n "__fish_pmctop_using_subcommand top" -s c -l period -d 'Take a sample every COUNT events' -r
complete -c pmctop -n "__fish_pmctop_using_subcommand top" -s C -l cpu -d 'Only these CPUs' -r
complete -c pmctop -n "__fish_pmctop_using_subcommand top" -s p -l pid -d 'Running processes' -r
complete -c pmctop -n "__fish_pmctop_using_subcommand top" -s t -l target -d 'A running process with all its threads, or all whose name matches' -r
complete -c pmctop -n "__fish_pmctop_using_subcommand top" -l call-graph -d 'How callers are found: fp, dwarf or dwarf,BYTES' -r
complete -c pmctop -n "__fish_pmctop_using_subcommand top" -s l -l duration -d 'Stop after this long' -r
complete -c pmctop -n "__fish_pmctop_using_subcommand top" -s d -l interval -d 'Refresh this often' -r
complete -c pmctop -n "__fish_pmctop_using_subcommand top" -s a -l all -d 'The whole machine. A command then only sets the length of the run'
complete -c pmctop -n "__fish_pmctop_using_subcommand top" -s g -l callers -d 'Accepted as in perf: call stacks are on anyway'
complete -c pmctop -n "__fish_pmctop_using_subcommand top" -s h -l help -d 'Print help'
complete -c pmctop -n "__fish_pmctop_using_subcommand help; and not __fish_seen_subcommand_from stat summary analyze diff filter report export daemon list doctor completions record top help" -f -a "stat" -d 'Count events exactly, and derive metrics from them'
complete -c pmctop -n "__fish_pmctop_using_subcommand help; and not __fish_seen_subcommand_from stat summary analyze diff filter report export daemon list doctor completions record top help" -f -a "summary" -d 'Print a recording\'s top processes for each event'
complete -c pmctop -n "__fish_pmctop_using_subcommand help; and not __fish_seen_subcommand_from stat summary analyze diff filter report export daemon list doctor completions record top help" -f -a "analyze" -d 'Print a recording\'s samples address by address'
complete -c pmctop -n "__fish_pmctop_using_subcommand help; and not __fish_seen_subcommand_from stat summary analyze diff filter report export daemon list doctor completions record top help" -f -a "diff" -d 'Compare the functions of two recordings'
complete -c pmctop -n "__fish_pmctop_using_subcommand help; and not __fish_seen_subcommand_from stat summary analyze diff filter report export daemon list doctor completions record top help" -f -a "filter" -d 'Write a part of any recording as a pmctop log'
complete -c pmctop -n "__fish_pmctop_using_subcommand help; and not __fish_seen_subcommand_from stat summary analyze diff filter report export daemon list doctor completions record top help" -f -a "report" -d 'Print a recording\'s self cost by function, process or other keys'
complete -c pmctop -n "__fish_pmctop_using_subcommand help; and not __fish_seen_subcommand_from stat summary analyze diff filter report export daemon list doctor completions record top help" -f -a "export" -d 'Convert a recording for other viewers'
complete -c pmctop -n "__fish_pmctop_using_subcommand help; and not __fish_seen_subcommand_from stat summary analyze diff filter report export daemon list doctor completions record top help" -f -a "daemon" -d 'Record the whole machine into a folder, for weeks and within a budget'
complete -c pmctop -n "__fish_pmctop_using_subcommand help; and not __fish_seen_subcommand_from stat summary analyze diff filter report export daemon list doctor completions record top help" -f -a "list" -d 'Show the events that this machine has'
complete -c pmctop -n "__fish_pmctop_using_subcommand help; and not __fish_seen_subcommand_from stat summary analyze diff filter report export daemon list doctor completions record top help" -f -a "doctor" -d 'Say what works on this machine, and what would mend the rest'
complete -c pmctop -n "__fish_pmctop_using_subcommand help; and not __fish_seen_subcommand_from stat summary analyze diff filter report export daemon list doctor completions record top help" -f -a "completions" -d 'Print a shell\'s completion script, or the manual page'
complete -c pmctop -n "__fish_pmctop_using_subcommand help; and not __fish_seen_subcommand_from stat summary analyze diff filter report export daemon list doctor completions record top help" -f -a "record" -d 'Record a log, with the flags of perf record'
complete -c pmctop -n "__fish_pmctop_using_subcommand help; and not __fish_seen_subcommand_from stat summary analyze diff filter report export daemon list doctor completions record top help" -f -a "top" -d 'Show top, with the flags of perf top'
complete -c pmctop -n "__fish_pmctop_using_subcommand help; and not __fish_seen_subcommand_from stat summary analyze diff filter report export daemon list doctor completions record top help" -f -a "help" -d 'Print this message or the help of the given subcommand(s)'
