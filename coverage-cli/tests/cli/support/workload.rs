//! Real recorded data: this test binary again, asked to run only the calling test.

use std::ffi::OsString;
use std::{env, process, thread};

use retry_coverage::{Kind, record_alloc, record_free};

use super::{Cmd, Sandbox};

const IS_CHILD: &str = "WORKLOAD_CHILD";

/// In the child, runs `body` and exits. In the test, returns the means to start that child.
///
/// Call it once, first thing, on the test's own thread. It can then be run many times.
pub fn workload(body: impl FnOnce()) -> Workload {
    if env::var_os(IS_CHILD).is_some() {
        body();
        process::exit(0);
    }
    let (program, test) = (env::current_exe().unwrap(), thread::current().name().unwrap().into());
    Workload([program.into(), test, "--exact".into(), "--nocapture".into()])
}

pub struct Workload([OsString; 4]);

impl Workload {
    /// The child alone, with `RETRY_COVERAGE_OUT=out.csv`.
    pub fn recorded(&self, sandbox: &Sandbox) -> Cmd {
        let child = sandbox.command(&self.0[0]).args(&self.0[1..]);
        child.env(IS_CHILD, "1").env("RETRY_COVERAGE_OUT", "out.csv")
    }

    /// The child's command line, put after a command such as `sandbox.cli("run --")`.
    pub fn under(&self, command: Cmd) -> Cmd {
        command.args(&self.0).env(IS_CHILD, "1")
    }
}

/// One DEVICE allocation, freed at once, whose site is this function.
#[inline(never)]
pub fn device_alloc(bytes: usize) {
    record_alloc(Kind::Device, 0x1000, bytes);
    record_free(Kind::Device, 0x1000);
}
