//! A guest that calls whichever imports its input names, with whichever arguments.
//!
//! A call is a byte for the import and two for each argument. The input is also the start of the guest's memory,
//! so arguments can point at it.

use std::sync::LazyLock;

use logmill_protocol::batch::Payload;
use logmill_wasm::{Event, Guest, Host, Limits, Module, Request};

const INPUT_BYTES_MAX: usize = 4096;
const CALL_BYTES: usize = 21;
/// The module, the name, a letter for each parameter, and the result. `l` is 64 bits.
const IMPORTS: [(&str, &str, &str, &str); 20] = [
    ("redpanda_transform", "read_batch_header", "iiiiiiiiii", "i32"),
    ("redpanda_transform", "read_next_record", "iiiii", "i32"),
    ("redpanda_transform", "write_record", "ii", "i32"),
    ("redpanda_transform", "write_record_with_options", "iiii", "i32"),
    ("logmill", "write_record_by_key", "iiii", "i32"),
    ("logmill", "watermark", "", "i64"),
    ("logmill", "state_get", "iiiiii", "i32"),
    ("logmill", "state_seek", "iiiiii", "i32"),
    ("logmill", "state_put", "iiiiiil", ""),
    ("logmill", "state_remove", "iiii", ""),
    ("logmill", "timer_set", "iiiiil", ""),
    ("logmill", "timer_cancel", "iiiii", ""),
    ("wasi_snapshot_preview1", "args_get", "ii", "i32"),
    ("wasi_snapshot_preview1", "args_sizes_get", "ii", "i32"),
    ("wasi_snapshot_preview1", "environ_get", "ii", "i32"),
    ("wasi_snapshot_preview1", "environ_sizes_get", "ii", "i32"),
    ("wasi_snapshot_preview1", "clock_time_get", "ili", "i32"),
    ("wasi_snapshot_preview1", "fd_write", "iiii", "i32"),
    ("wasi_snapshot_preview1", "poll_oneoff", "iiii", "i32"),
    ("wasi_snapshot_preview1", "random_get", "ii", "i32"),
];

static GUEST: LazyLock<Module> = LazyLock::new(|| {
    let (mut imports, mut calls) = (String::new(), String::new());
    for (number, (module, name, parameters, result)) in IMPORTS.iter().enumerate() {
        let kinds = Vec::from_iter(parameters.chars().map(|kind| if kind == 'l' { "i64" } else { "i32" }));
        imports +=
            &format!(r#"(import "{module}" "{name}" (func (param {}) (result {result})))"#, kinds.join(" "));
        let load = |(kind, at)| format!("({kind}.load16_s offset={} (local.get $at))", 1 + 2 * at);
        let (arguments, rest) =
            (String::from_iter(kinds.iter().zip(0..).map(load)), if result.is_empty() { "" } else { "drop" });
        calls += &format!(
            "(if (i32.eq (i32.load8_u (local.get $at)) (i32.const {number})) (then (call {number} {arguments}) {rest}))"
        );
    }
    let (far, header) = ("(i32.const 30000)", "(i32.const 30000)".repeat(10));
    let text = format!(
        r#"(module {imports} (import "redpanda_transform" "check_abi_version_2" (func $version)) (memory (export "memory") 1)
           (func (export "_start") (local $at i32) (local $end i32) (call $version) (drop (call 0 {header}))
             (local.set $end (call 1 {far} {far} {far} (i32.const 0) (i32.const {INPUT_BYTES_MAX})))
             (loop {calls} (br_if 0 (i32.lt_s (local.tee $at (i32.add (local.get $at) (i32.const {CALL_BYTES}))) (local.get $end))))
             (loop (drop (call 0 {header})) (br 0))))"#
    );
    Module::compile(&wat::parse_str(text).unwrap(), Limits { memory_bytes: 1 << 20, event_ms: 3000 }).unwrap()
});

/// It gives the input as two events, and looks at all that it is handed.
struct Spectator<'a> {
    input: &'a [u8],
    advances: usize,
    calls: usize,
}

impl Host for Spectator<'_> {
    fn advance(&mut self) -> Result<bool, String> {
        self.advances += 1;
        Ok(self.advances <= 2)
    }

    fn event(&self) -> Option<Event<'_>> {
        (1..=2).contains(&self.advances).then_some(Event {
            payload: self.input,
            timestamp_ms: 1,
            offset: 2,
            timer: None,
        })
    }

    fn write(&mut self, record: Payload, _: Option<&[u8]>, _: bool) -> Result<(), String> {
        record.put(&mut Vec::new());
        Ok(())
    }

    fn ask(&mut self, _: Request) -> Result<Option<&[u8]>, String> {
        self.calls += 1;
        Ok(Some(self.input).filter(|_| self.calls % 2 == 1))
    }
}

fn run(input: &[u8]) -> usize {
    let mut host = Spectator { input: &input[..input.len().min(INPUT_BYTES_MAX)], advances: 0, calls: 0 };
    drop(Guest::new(&GUEST, &[("NAME".to_owned(), "value".to_owned())]).run(&mut host));
    host.calls
}

pub(super) fn call(input: &[u8]) {
    run(input);
}

pub(super) fn calls() -> Vec<Vec<u8>> {
    let sample = |number| [&[number][..], &[1, 0].repeat(10), &[255], b"\x02k\x02v\0"].concat();
    assert_eq!(run(&sample(6)), 1, "the guest reaches the host's state");
    (0..IMPORTS.len() as u8).map(sample).collect()
}
