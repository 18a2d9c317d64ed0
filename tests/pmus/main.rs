//! Hardware events, on mocks of the PMUs that people have. The mocks test decisions and messages.
//! Their counts are those of a clock, unless a test scripts them.

#[macro_use]
#[path = "../support/mod.rs"]
mod support;

mod drivers;
mod machine;
mod topdown;
mod vendor;
