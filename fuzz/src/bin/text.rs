#![no_main]

libfuzzer_sys::fuzz_target!(|input: &str| prometheus_mcp::fuzz::text(input));
