//! The fuzz target that `FUZZ_TARGET` names, under libFuzzer. With `FUZZ_SAMPLES` it first writes its samples there.

#![no_main]

use std::sync::LazyLock;

use logmill_tests::fuzz::{TARGETS, Target};

static TARGET: LazyLock<Target> = LazyLock::new(|| {
    let name = std::env::var("FUZZ_TARGET").unwrap_or_default();
    let found = TARGETS.into_iter().find(|target| target.name == name);
    found.unwrap_or_else(|| panic!("FUZZ_TARGET must be one of {:?}", TARGETS.map(|target| target.name)))
});

fn write_samples() {
    let Some(folder) = std::env::var_os("FUZZ_SAMPLES").map(std::path::PathBuf::from) else { return };
    for (number, sample) in (TARGET.samples)().into_iter().enumerate() {
        std::fs::write(folder.join(format!("sample-{number}")), sample).unwrap();
    }
}

libfuzzer_sys::fuzz_target!(init: write_samples(), |input: &[u8]| (TARGET.run)(input));
