//! Links through `frames.c`, in libraries that came with the program or are loaded for one call.

use std::ffi::{CStr, CString, c_void};
use std::fs;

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
    for (build, flags) in FLAGS.into_iter().enumerate() {
        // All plugins ask for one address. An emulator would otherwise never use it again.
        for (family, place) in
            [("preloaded", None), ("plugin", Some("-Wl,-Ttext-segment=0x3000000000"))]
        {
            let mut cc = crate::support::c_compiler();
            cc.args(["-shared", "-fPIC", "-g", &format!("-DOWN_NAME=only_in_build_{build}")]);
            // On Arm, half of the builds sign their return addresses.
            let is_signed = cfg!(target_arch = "aarch64") && build % 3 == 0;
            cc.args(flags).args(place).args(is_signed.then_some("-mbranch-protection=standard"));
            cc.arg(&source).arg("-o").arg(workload.path(&format!("{family}{build}.so")));
            assert!(cc.status().expect("a C compiler named cc is needed").success());
        }
    }
    let preloaded =
        Vec::from_iter((0..BUILDS).map(|build| format!("./preloaded{build}.so"))).join(":");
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
