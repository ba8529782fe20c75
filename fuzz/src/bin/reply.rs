#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| prometheus_mcp::fuzz::reply(input));
