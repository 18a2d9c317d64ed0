#![no_main]

// The library does not export this module, which needs only its `model`.
#[path = "../../../src/image/demangle/mod.rs"]
mod demangle;
use pmctop::model;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    demangle::demangle(bytes);
});
