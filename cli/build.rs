//! Has the linker pack relocations where the C library can read them. That takes 4 MB off the binary, and off the
//! memory of each process.

/// The first glibc that knows `DT_RELR`.
const GLIBC_MIN: [u32; 2] = [2, 36];

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let is_native = std::env::var("HOST") == std::env::var("TARGET");
    if is_native && glibc_version().is_some_and(|version| version[..] >= GLIBC_MIN[..]) {
        println!("cargo::rustc-link-arg-bins=-Wl,-z,pack-relative-relocs");
    }
}

fn glibc_version() -> Option<Vec<u32>> {
    let printed = std::process::Command::new("getconf").arg("GNU_LIBC_VERSION").output().ok()?.stdout;
    let version = str::from_utf8(&printed).ok()?.trim().strip_prefix("glibc ")?;
    version.split('.').map(|part| part.parse().ok()).collect()
}
