//! Reading CUPTI's description of one driver call.
//!
//! CUPTI calls back on the thread that made the call, so its scope and stack are at hand. A
//! callback must not call CUDA itself, and this one does not.

use std::cell::Cell;
use std::ffi::{c_char, c_void};

use super::calls::CALLS;
use super::live::{self, Event};
use crate::format::entry_section;
use crate::recorder::runtime::{guard, mode};

/// `CUpti_CallbackFunc`, with the domain as the number that it is in C.
pub type Callback = unsafe extern "C" fn(*mut c_void, u32, u32, *const c_void);

/// `CUPTI_CB_DOMAIN_DRIVER_API`.
pub const DRIVER_DOMAIN: u32 = 1;

/// The start of `CUpti_CallbackData`.
#[repr(C)]
struct CallbackData {
    /// Zero as the call is entered, and one as it is left.
    side: u32,
    _name: *const c_char,
    parameters: *const c_void,
    /// Zero for success.
    result: *const u32,
}

thread_local! {
    /// Calls that have been entered and not left. One that the driver makes for another is not counted.
    static DEPTH: Cell<u32> = const { Cell::new(0) };
}

#[inline(never)]
#[unsafe(link_section = entry_section!())]
pub unsafe extern "C" fn on_call(_: *mut c_void, domain: u32, id: u32, data: *const c_void) {
    let Some(call) = CALLS.iter().find(|call| domain == DRIVER_DOMAIN && call.id == id) else {
        return;
    };
    // SAFETY: in this domain, CUPTI passes this type.
    let data = unsafe { &*data.cast::<CallbackData>() };
    let is_entry = data.side == 0;
    let before = DEPTH.get();
    DEPTH.set(if is_entry { before + 1 } else { before.saturating_sub(1) });
    let is_recorded = mode::get().is_recording() || mode::get().is_forwarding();
    if before > u32::from(!is_entry) || !is_recorded || guard::is_set() {
        return;
    }
    // SAFETY: the parameters are valid throughout a callback, and the result on exit.
    let event = unsafe { (call.read)(data.parameters, !is_entry && *data.result == 0) };
    // Memory is given back on entry: by the exit, another thread may have its address.
    if is_entry == matches!(event, Event::Free(..) | Event::Release(..) | Event::Unmap(..)) {
        live::apply(event);
    }
}
