//! The functions behind `include/retry_coverage.h`. Programs hold these names and types, so they
//! never change.

use std::ffi::{CStr, c_char, c_int};
use std::ptr;

use super::c_entries::{self, Saved, current, enter};
use crate::Kind;
use crate::ambient::Ambient;
use crate::preloaded::{Ask, Place, Remedy, Reservation, ScopeOrigin, Source, Text};
use crate::recorder::entry::external;
use crate::recorder::probes::damage;
use crate::recorder::{accounting, lifecycle, registry};

/// `retry_coverage_place`.
#[repr(C)]
struct Constant {
    function: *const c_char,
    file: *const c_char,
    line: c_int,
}

/// # Safety
/// `text` is null, or ends in NUL and outlives the result.
unsafe fn text<'a>(text: *const c_char) -> Text<'a> {
    // SAFETY: the caller's promise.
    Text::new(if text.is_null() { c"" } else { unsafe { CStr::from_ptr(text) } }.to_bytes())
}

fn kind(number: c_int) -> Kind {
    if number == 0 { Kind::Host } else { Kind::Device }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn retry_coverage_1_enter_scope(saved: &mut Saved, place: *const Constant) {
    unsafe extern "C" fn describe(constant: usize) -> Place<'static> {
        // SAFETY: the header passes a static constant, which holds two string literals.
        unsafe {
            let Constant { function, file, line } = *ptr::with_exposed_provenance(constant);
            Place {
                name: text(function),
                file: text(file),
                line: line as u32,
                remedy: Remedy::Unknown,
            }
        }
    }
    let origin = ScopeOrigin { constant: place.expose_provenance(), describe };
    let outside = current();
    external::opening(origin);
    enter(saved, outside.inside(origin), true);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn retry_coverage_1_enter_label(saved: &mut Saved, name: *const c_char) {
    let outside = current();
    // SAFETY: the header asks for a string.
    let label = registry::intern(&unsafe { text(name) }.get());
    enter(saved, Ambient { label, ..outside }, false);
}

#[unsafe(no_mangle)]
extern "C" fn retry_coverage_1_enter_ignore(saved: &mut Saved) {
    enter(saved, Ambient { ignored: true, ..current() }, false);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn retry_coverage_1_leave(saved: *mut Saved) {
    // SAFETY: the header passes what one of the functions above has written.
    unsafe { c_entries::leave(saved) }
}

#[unsafe(no_mangle)]
extern "C" fn retry_coverage_1_in_scope() -> c_int {
    (current().depth > 0).into()
}

#[unsafe(no_mangle)]
extern "C" fn retry_coverage_1_check_alloc(number: c_int, bytes: usize) -> c_int {
    external::check(Ask::new(Source::Engine, kind(number), bytes)).is_ok().into()
}

#[unsafe(no_mangle)]
extern "C" fn retry_coverage_1_record_alloc(number: c_int, address: usize, bytes: usize) {
    external::record_alloc(kind(number), address, bytes);
}

#[unsafe(no_mangle)]
extern "C" fn retry_coverage_1_record_free(number: c_int, address: usize) {
    external::record_free(kind(number), address);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn retry_coverage_1_reservation(
    change: c_int,
    number: c_int,
    consumer: *const c_char,
    bytes: usize,
) {
    let change = match change {
        0 => Reservation::Reserve,
        1 => Reservation::Release,
        _ => Reservation::Set,
    };
    // SAFETY: the header asks for a string.
    accounting::reservation(change, kind(number), &unsafe { text(consumer) }.get(), bytes);
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn retry_coverage_1_mark_input(bytes: *mut u8, length: usize) {
    if length > 0 {
        lifecycle::resume();
        // SAFETY: the header asks for that many bytes, which may be written.
        damage::mark(unsafe { std::slice::from_raw_parts_mut(bytes, length) });
    }
}
