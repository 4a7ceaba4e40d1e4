//! Links through `frames.c`, in libraries that came with the program or are loaded for one call.

use std::ffi::{CStr, CString, c_void};
use std::fs;
use std::process::Command;

use crate::chain::{Chain, resume};
use crate::support::Workload;

const FLAGS: [[&str; 2]; 4] = [
    ["-O0", "-fomit-frame-pointer"],
    ["-O0", "-fno-omit-frame-pointer"],
    ["-O2", "-fomit-frame-pointer"],
    ["-O2", "-fno-omit-frame-pointer"],
];
pub const BUILDS: usize = FLAGS.len();

/// Compiles each build into the child's folder twice: to be preloaded, and as a plugin.
pub fn provide(workload: &mut Workload) {
    let source = workload.path("frames.c");
    fs::write(&source, include_str!("frames.c")).unwrap();
    let preloaded = (0..BUILDS).map(|build| {
        let library = workload.path(&format!("preloaded{build}.so"));
        let mut cc = Command::new("cc");
        cc.args(["-shared", "-fPIC", "-g", &format!("-DOWN_NAME=only_in_build_{build}")]);
        cc.args(FLAGS[build]).arg(&source).arg("-o").arg(&library);
        assert!(cc.status().expect("a C compiler named cc is needed").success());
        fs::copy(&library, workload.path(&format!("plugin{build}.so"))).unwrap();
        format!("./preloaded{build}.so")
    });
    let preloaded = preloaded.collect::<Vec<_>>().join(":");
    workload.env("LD_PRELOAD", preloaded);
}

/// Opens a library, goes on through its `function`, and closes it. Returns where it was loaded.
pub fn call(family: &str, build: usize, function: &CStr, chain: &Chain) -> usize {
    type Shape = unsafe extern "C" fn(extern "C" fn(&Chain), &Chain, usize);
    let path = CString::new(format!("./{family}{build}.so")).unwrap();
    // SAFETY: the library is `frames.c`, whose functions have this type, and it stays open
    // through the call. All zeroes is a valid `Dl_info`.
    unsafe {
        let library = libc::dlopen(path.as_ptr(), libc::RTLD_NOW);
        assert!(!library.is_null(), "cannot load {path:?}");
        let (symbol, mut info) = (libc::dlsym(library, function.as_ptr()), std::mem::zeroed());
        assert_ne!(libc::dladdr(symbol, &mut info), 0, "no {function:?} in {path:?}");
        std::mem::transmute::<*mut c_void, Shape>(symbol)(resume, chain, chain.pick(512));
        assert_eq!(libc::dlclose(library), 0);
        info.dli_fbase.addr()
    }
}

pub fn preloaded(function: &CStr, chain: &Chain) {
    call("preloaded", chain.variant % BUILDS, function, chain);
}

pub fn plugin(function: &CStr, chain: &Chain) {
    call("plugin", chain.variant % BUILDS, function, chain);
}
