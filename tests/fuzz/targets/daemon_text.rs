#![no_main]

#[path = "../../fuzzing/bodies.rs"]
mod bodies;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    bodies::daemon_text(bytes);
});
