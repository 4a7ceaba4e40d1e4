//! glibc 2.35's way to find the module at an address, which takes no lock.

use std::ffi::{c_char, c_int, c_void};
use std::ptr;

use object::NativeEndian;
use object::read::elf::FileHeader;

use crate::format::loading::ElfHeader;

/// `struct dl_find_object`, on the processors for which [`function`] looks.
#[repr(C)]
struct Found {
    flags: u64,
    start: *const u8,
    end: *const u8,
    link_map: *const LinkMap,
    rest: [u64; 8],
}

#[repr(C)]
struct LinkMap {
    bias: usize,
    name: *const c_char,
}

type Function = unsafe extern "C" fn(*const c_void, *mut Found) -> c_int;

/// The symbol is weak, so that a program still links and starts with an older glibc.
fn function() -> Option<Function> {
    #[allow(unused_mut)]
    let mut function = None::<Function>;
    #[cfg(all(
        target_env = "gnu",
        not(miri),
        any(target_arch = "x86_64", target_arch = "aarch64")
    ))]
    // SAFETY: this loads the symbol's address, which is null or that of a function of this type.
    unsafe {
        let address: usize;
        #[cfg(target_arch = "x86_64")]
        std::arch::asm!(".weak _dl_find_object", "mov {}, [rip + _dl_find_object@GOTPCREL]", out(reg) address);
        #[cfg(target_arch = "aarch64")]
        std::arch::asm!(".weak _dl_find_object", "adrp {0}, :got:_dl_find_object", "ldr {0}, [{0}, :got_lo12:_dl_find_object]", out(reg) address);
        function = function.or(std::mem::transmute::<usize, Option<Function>>(address));
    }
    function
}

pub fn exists() -> bool {
    function().is_some()
}

/// What `dl_iterate_phdr` would say of the module that holds an address.
///
/// # Safety
/// No other thread unloads that module meanwhile.
pub unsafe fn describe(address: usize) -> Option<libc::dl_phdr_info> {
    // SAFETY: all zeroes is valid for both structs. The module is mapped from its ELF header on, if it
    // starts with one, and `program_headers` checks that those lie in the first page.
    unsafe {
        let (mut found, mut info): (Found, libc::dl_phdr_info) = std::mem::zeroed();
        (function()?(ptr::without_provenance(address), &mut found) == 0).then_some(())?;
        let page = std::slice::from_raw_parts(
            found.start,
            4096.min(found.end.addr() - found.start.addr()),
        );
        let headers =
            ElfHeader::parse(page).ok()?.program_headers(NativeEndian::default(), page).ok()?;
        (info.dlpi_addr, info.dlpi_name) = ((*found.link_map).bias as _, (*found.link_map).name);
        (info.dlpi_phdr, info.dlpi_phnum) = (headers.as_ptr().cast(), headers.len() as _);
        Some(info)
    }
}
