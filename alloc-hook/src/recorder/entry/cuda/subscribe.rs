//! Loading the driver and CUPTI at run time, and subscribing.

use std::ffi::{OsStr, OsString, c_void};
use std::ptr;

use libloading::Library;

use super::callback::{self, Callback, DRIVER_DOMAIN};
use super::calls::{CALLS, Call};
use crate::recorder::runtime::variables;

type Subscriber = *mut c_void;
type Subscribe = unsafe extern "C" fn(*mut Subscriber, Callback, *mut c_void) -> u32;
/// Takes whether to enable, the subscriber, a domain and a call's number.
type Enable = unsafe extern "C" fn(u32, Subscriber, u32, u32) -> u32;
type Unsubscribe = unsafe extern "C" fn(Subscriber) -> u32;

const SUCCESS: u32 = 0;
/// `CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED`.
const TAKEN: u32 = 39;

const USUAL_CUPTIS: [&str; 5] = [
    "libcupti.so",
    "libcupti.so.13",
    "libcupti.so.12",
    "/usr/local/cuda/extras/CUPTI/lib64/libcupti.so",
    "/usr/local/cuda/lib64/libcupti.so",
];

/// Why one CUPTI is of no use.
enum Failure {
    Missing(String),
    Unfit(String),
    Taken,
}

/// The library then stays loaded.
fn load(name: &OsStr) -> Result<&'static Library, String> {
    // SAFETY: the user asked for NVIDIA's libraries, and so for their initialisers.
    match unsafe { Library::new(name) } {
        Ok(library) => Ok(Box::leak(Box::new(library))),
        Err(error) => Err(std::error::Error::source(&error).unwrap_or(&error).to_string()),
    }
}

/// Tries each CUPTI in turn, since one that is newer than the driver loads and then fails.
pub fn subscribe() -> Result<(), String> {
    load("libcuda.so.1".as_ref()).map_err(|error| {
        format!("there is no CUDA driver ({error}); run on a machine with an NVIDIA GPU")
    })?;
    let names = variables::with(c"RETRY_COVERAGE_CUPTI", |path| vec![path.to_owned()])
        .unwrap_or_else(|| USUAL_CUPTIS.map(OsString::from).into());
    let (mut missing, mut unfit) = (None, None);
    for name in names {
        match load(&name).map_err(Failure::Missing).and_then(subscribe_to) {
            Ok(()) => return Ok(()),
            Err(Failure::Missing(error)) => _ = missing.get_or_insert(error),
            Err(Failure::Unfit(message)) => _ = unfit.get_or_insert(message),
            Err(Failure::Taken) => {
                return Err(
                    "CUPTI has another subscriber; run without the profiler or debugger".into()
                );
            }
        }
    }
    Err(unfit.unwrap_or_else(|| {
        let error = missing.unwrap_or_default();
        format!(
            "CUPTI cannot be loaded ({error}); set RETRY_COVERAGE_CUPTI to the path of libcupti.so"
        )
    }))
}

fn subscribe_to(cupti: &'static Library) -> Result<(), Failure> {
    // SAFETY: these are the signatures in `cupti_callbacks.h`, and the library stays loaded.
    let functions = unsafe {
        (
            cupti.get::<Subscribe>(c"cuptiSubscribe"),
            cupti.get::<Enable>(c"cuptiEnableCallback"),
            cupti.get::<Unsubscribe>(c"cuptiUnsubscribe"),
        )
    };
    let (Ok(subscribe), Ok(enable), Ok(unsubscribe)) = functions else {
        return Err(Failure::Missing("that library has no callback API".into()));
    };

    let mut subscriber = ptr::null_mut();
    // SAFETY: the handle is valid for writing, and the callback takes what CUPTI passes.
    match unsafe { subscribe(&mut subscriber, callback::on_call, ptr::null_mut()) } {
        SUCCESS => {}
        TAKEN => return Err(Failure::Taken),
        code => {
            return Err(Failure::Unfit(format!(
                "cuptiSubscribe failed with CUPTI error {code}; check that nvidia-smi works, and use the CUPTI that matches the driver"
            )));
        }
    }
    for Call { name, id, .. } in CALLS {
        // SAFETY: the handle is the one that CUPTI just gave.
        let code = unsafe { enable(1, subscriber, DRIVER_DOMAIN, id) };
        if code != SUCCESS {
            // SAFETY: as above.
            unsafe { unsubscribe(subscriber) };
            return Err(Failure::Unfit(format!(
                "CUPTI error {code} when enabling {name}; use the CUPTI of CUDA 12 or later"
            )));
        }
    }
    Ok(())
}
