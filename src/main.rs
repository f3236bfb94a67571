//! The `seedsort` command.

mod cli;

use std::process::ExitCode;

/// Training allocates and frees large buffers continually. The system allocator returns them to the
/// kernel, which then zeroes them again for each allocation.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    // Microsoft's builds of ONNX Runtime send telemetry unless this is set when they are loaded.
    // The stack size of rten's own threads can be set only through the environment.
    // SAFETY: no other thread exists yet, so nothing can be reading the environment.
    #[expect(unsafe_code)]
    unsafe {
        std::env::set_var("ORT_DISABLE_TELEMETRY", "1");
        std::env::set_var("RUST_MIN_STACK", seedsort_inference::stack::STACK_BYTES.to_string());
    }
    seedsort_server::panics::install_hook();
    seedsort_inference::probe::run_main(cli::main)
}
