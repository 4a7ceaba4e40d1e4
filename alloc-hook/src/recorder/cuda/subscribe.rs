//! Loading the driver and CUPTI at run time, and subscribing.
//!
//! The types are cudarc's. Its own loader panics on a missing library and takes no path, and its
//! result enum lacks the values of later releases, so the three functions are looked up here.

#![allow(unsafe_code)]

use std::ffi::{OsString, c_void};
use std::ptr;

use cudarc::cupti::sys::{
    CUpti_CallbackDomain, CUpti_CallbackId, CUpti_SubscriberHandle, CUptiResult,
};
use libloading::Library;

use super::callback::{self, Callback};
use crate::recorder::os;

type Subscribe = unsafe extern "C" fn(*mut CUpti_SubscriberHandle, Callback, *mut c_void) -> u32;
type Enable = unsafe extern "C" fn(
    u32,
    CUpti_SubscriberHandle,
    CUpti_CallbackDomain,
    CUpti_CallbackId,
) -> u32;
type Unsubscribe = unsafe extern "C" fn(CUpti_SubscriberHandle) -> u32;

const SUCCESS: u32 = CUptiResult::CUPTI_SUCCESS as u32;
const TAKEN: u32 = CUptiResult::CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED as u32;

/// The first of these that loads, which then stays loaded. The error is the first one's.
fn load(names: &[OsString]) -> Result<&'static Library, String> {
    // SAFETY: the user asked for NVIDIA's libraries, and so for their initialisers.
    let attempts = names.iter().map(|name| unsafe { Library::new(name) });
    let mut first = None;
    for attempt in attempts {
        match attempt {
            Ok(library) => return Ok(Box::leak(Box::new(library))),
            Err(error) => {
                first.get_or_insert(std::error::Error::source(&error).unwrap_or(&error).to_string())
            }
        };
    }
    Err(first.unwrap_or_default())
}

pub(super) fn subscribe() -> Result<(), String> {
    load(&["libcuda.so.1".into()]).map_err(|error| {
        format!("there is no CUDA driver ({error}); run on a machine with an NVIDIA GPU")
    })?;
    let usual = || {
        [
            "libcupti.so",
            "libcupti.so.13",
            "libcupti.so.12",
            "/usr/local/cuda/extras/CUPTI/lib64/libcupti.so",
            "/usr/local/cuda/lib64/libcupti.so",
        ]
        .map(OsString::from)
        .into()
    };
    let names =
        os::with_env(c"RETRY_COVERAGE_CUPTI", |path| vec![path.to_owned()]).unwrap_or_else(usual);
    let no_cupti = |error| {
        format!(
            "CUPTI cannot be loaded ({error}); set RETRY_COVERAGE_CUPTI to the path of libcupti.so"
        )
    };
    let cupti = load(&names).map_err(no_cupti)?;
    // SAFETY: these are the signatures in `cupti_callbacks.h`, and the library stays loaded.
    let functions = unsafe {
        (
            cupti.get::<Subscribe>(c"cuptiSubscribe"),
            cupti.get::<Enable>(c"cuptiEnableCallback"),
            cupti.get::<Unsubscribe>(c"cuptiUnsubscribe"),
        )
    };
    let (Ok(subscribe), Ok(enable), Ok(unsubscribe)) = functions else {
        return Err(no_cupti("that library has no callback API".into()));
    };

    let mut subscriber = ptr::null_mut();
    // SAFETY: the handle is valid for writing, and the callback takes what CUPTI passes.
    match unsafe { subscribe(&mut subscriber, callback::on_call, ptr::null_mut()) } {
        SUCCESS => {}
        TAKEN => {
            return Err("CUPTI has another subscriber; run without the profiler or debugger".into());
        }
        code => {
            return Err(format!(
                "cuptiSubscribe failed with CUPTI error {code}; check that nvidia-smi works, and use the CUPTI that matches the driver"
            ));
        }
    }
    for (id, _) in callback::CALLS {
        // SAFETY: the handle is the one that CUPTI just gave.
        let code = unsafe {
            enable(1, subscriber, CUpti_CallbackDomain::CUPTI_CB_DOMAIN_DRIVER_API, id as u32)
        };
        if code != SUCCESS {
            // SAFETY: as above.
            unsafe { unsubscribe(subscriber) };
            return Err(format!(
                "CUPTI error {code} when enabling {id:?}; use the CUPTI of CUDA 12 or later"
            ));
        }
    }
    Ok(())
}
