use super::scripted::{ScriptedKernel, request, split};
use super::*;
use crate::failure::Status;
use crate::pmc::Modes;

fn notices(plan: &Plan) -> Vec<&str> {
    plan.notices.iter().map(|notice| &*notice.text).collect()
}

#[test]
fn without_a_pmu_one_clock_stands_in_for_cycles_and_instructions_at_the_default_rate() {
    let mut request = request("-S cycles -S instructions");
    request.events[0].period = Some(50_000);
    let plan = ScriptedKernel::for_root().plan(&request).unwrap();
    let [clock] = &plan.events[..] else { panic!("{plan:?}") };
    assert_eq!((&*clock.name, clock.rate, clock.scope), ("cpu-clock", Rate::Hertz(997), Scope::System));
    assert_eq!(clock.requested, ["cycles", "instructions"]);
    let expected = "cycles needs a hardware PMU and this machine has none: sampling cpu-clock instead";
    assert_eq!(notices(&plan), [format!("{expected} (also for instructions)")]);
}

#[test]
fn a_user_without_a_pmu_gets_both_fallbacks_and_a_notice_of_each() {
    let plan = ScriptedKernel::for_a_user().plan(&request("-S instructions")).unwrap();
    let clock = &plan.events[0];
    assert_eq!((&*clock.name, clock.spec.modes, clock.scope), ("cpu-clock", Modes::User, Scope::Own));
    let [absent, denied] = notices(&plan)[..] else { panic!("{plan:?}") };
    assert!(
        absent.ends_with("sampling cpu-clock instead") && denied.contains("your own processes, in user mode")
    );
}

#[test]
fn nothing_stands_in_for_other_events_for_counts_or_under_strict() {
    let status = |kernel: ScriptedKernel, request| kernel.plan(&request).unwrap_err().status;
    let strict = |flags| Request { strict: true, ..request(flags) };
    assert_eq!(status(ScriptedKernel::for_root(), request("-S cache-misses")), Status::Unavailable);
    assert_eq!(status(ScriptedKernel::for_root(), request("-p cycles")), Status::Unavailable);
    assert_eq!(status(ScriptedKernel::for_root(), strict("-S cycles")), Status::Unavailable);
    assert_eq!(status(ScriptedKernel::for_a_user(), strict("-S cpu-clock")), Status::NoPermission);
    assert_eq!(status(ScriptedKernel::for_a_user(), request("-P context-switches")), Status::NoPermission);
}

#[test]
fn the_default_rate_is_lowered_on_a_large_machine_and_to_the_kernels_limit() {
    let rate = |change: fn(&mut Abilities)| {
        ScriptedKernel::for_root().with(change).plan(&request("-S cpu-clock")).unwrap().events[0].rate
    };
    assert_eq!(rate(|abilities| abilities.online = (0..256).map(Cpu).collect()), Rate::Hertz(125));
    assert_eq!(rate(|abilities| abilities.access.max_rate = 250), Rate::Hertz(250));
}

#[test]
fn counts_are_split_by_the_most_exact_method_that_is_allowed() {
    let method = |kernel: ScriptedKernel| {
        let plan = kernel.plan(&split(request("-d -p page-faults"))).unwrap();
        (plan.method, notices(&plan).iter().any(|notice| notice.contains("are estimates")))
    };
    assert_eq!(method(ScriptedKernel::for_root()), (Method::Inherited, false));
    assert_eq!(method(ScriptedKernel::for_a_user()), (Method::Inherited, false));
    assert_eq!(method(ScriptedKernel::for_root().before_6_12()), (Method::Filtered, false));
    assert_eq!(method(ScriptedKernel::for_a_user().before_6_12()), (Method::Sampled, true));
    let unsplit = ScriptedKernel::for_root().plan(&request("-d -p page-faults")).unwrap();
    assert_eq!((unsplit.method, unsplit.needs_rings()), (Method::Unsplit, false));
}

#[test]
fn too_many_threads_for_the_descriptors_are_picked_out_of_whole_cpus_with_privilege() {
    let filters = |kernel, target_threads| {
        ScriptedKernel { target_threads, ..kernel }.plan(&request("-P cpu-clock")).unwrap().filters_samples()
    };
    assert!(!filters(ScriptedKernel::for_root(), 200));
    assert!(filters(ScriptedKernel::for_root(), 300));
    assert!(!filters(ScriptedKernel::for_a_user(), 300));
}

#[test]
fn with_privilege_a_commands_descendants_are_picked_out_of_whole_cpus_unless_others_could_flood_them() {
    let launched = |flags| Request { command: Some(Pid(100)), targets: Vec::new(), ..request(flags) };
    let filters = |kernel: ScriptedKernel, request| kernel.plan(&request).unwrap().filters_samples();
    assert!(filters(ScriptedKernel::for_root(), launched("-d -P cycles")));
    assert!(filters(ScriptedKernel::for_root().before_6_12(), request("-d -P cycles")));
    assert!(!filters(ScriptedKernel::for_root(), request("-d -P cycles")));
    assert!(!filters(ScriptedKernel::for_a_user(), launched("-d -P cycles")));
    assert!(!filters(ScriptedKernel::for_root(), launched("-P cycles")));
    let mixed = ScriptedKernel::for_root().plan(&launched("-d -P cycles -P page-faults -p cs")).unwrap();
    assert_eq!(Vec::from_iter(mixed.events.iter().map(|event| event.is_filtered)), [true, false, false]);
}

#[test]
fn a_group_that_is_too_large_is_refused_at_its_last_member_that_fits() {
    let mut request = request("-p cycles -p instructions -p branches");
    request
        .events
        .iter_mut()
        .for_each(|event| event.counted = Some(Counted { group: Some(0), ..Counted::default() }));
    let failure = ScriptedKernel { counters: 2, ..ScriptedKernel::for_root() }.plan(&request).unwrap_err();
    assert!(failure.message.contains("only its first 2 events, up to instructions"), "{failure}");
}

#[test]
fn with_little_locked_memory_the_rings_fit_and_less_of_each_stack_is_copied() {
    let kernel = ScriptedKernel::for_a_user().with(|abilities| abilities.max_locked_bytes = Some(64 << 10));
    let sizes = kernel.plan(&request("-P cpu-clock")).unwrap().sizes;
    assert!(sizes.samples + sizes.tracking + 2 * 4096 <= (516 + 32) << 10, "{sizes:?}");
    assert!(sizes.stack_bytes == 16 << 10 && sizes.notice().is_some(), "{sizes:?}");
}
