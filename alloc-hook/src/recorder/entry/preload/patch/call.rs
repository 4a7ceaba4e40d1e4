//! One call of a patched entry: charging it, and running the allocator's own code.
//!
//! The thread is muted while that code runs, so a block counts once when one entry calls another.

use std::ffi::{CStr, c_int};
use std::mem::{MaybeUninit, offset_of};
use std::sync::atomic::Ordering::Relaxed;

use super::super::malloc;
use super::super::state::PRELOAD;
use crate::Kind;
use crate::ambient::Ambient;
use crate::format::allocators::{Gives, Shape};
use crate::recorder::accounting::ownership::Owner;
use crate::recorder::accounting::{self, is_counted};
use crate::recorder::entry::{blocks, external};
use crate::recorder::lifecycle;
use crate::recorder::runtime::{guard, mode};

/// What one entry jumps to. It lies within a jump's reach of it, and is never freed.
#[repr(C, align(64))]
pub struct Slot {
    pub shape: Shape,
    /// The address of `moved`.
    pub original: usize,
    pub enter: unsafe extern "C" fn(),
    pub way_in: [u8; 16],
    /// Code that does what the entry did before it was patched.
    pub moved: [u8; 88],
}

const _: () = assert!(offset_of!(Slot, original) + 16 == offset_of!(Slot, way_in));

/// It lies in the frame of [`enter`], which relies on this layout.
#[repr(C)]
struct Call {
    arguments: [usize; 6],
    result: usize,
    other_registers: [usize; 2],
    request: MaybeUninit<Request>,
}

#[derive(Clone, Copy)]
struct Request {
    size: usize,
    /// The block that is being resized, or for [`Gives::Code`] where the new one goes.
    pointer: usize,
    /// Whom that block is charged to, and its size.
    old: Option<(Owner, usize)>,
}

#[repr(u32)]
enum Next {
    /// Go to the allocator and leave no frame.
    Jump = 0,
    /// Call the allocator, and then [`after`].
    Call = 1,
    /// Only call [`after`].
    Refuse = 2,
}

/// No allocator grants this, and each refuses it in its own way.
const IMPOSSIBLE: usize = isize::MAX as usize;

extern "C" fn before(call: &mut Call, &Slot { shape, .. }: &Slot) -> Next {
    if guard::is_set() {
        PRELOAD.patch_was_reached.store(true, Relaxed);
        return Next::Jump;
    }
    let argument = |place: Option<u8>| call.arguments.get(usize::from(place?)).copied();
    let size = argument(shape.size).unwrap_or(0).saturating_mul(argument(shape.count).unwrap_or(1));
    let pointer = argument(shape.old).unwrap_or(0);
    // Before the allocator has it back, and can hand its address to another thread.
    let old = match shape.pool {
        _ if pointer == 0 || !is_counted() => None,
        None => accounting::take_foreign(pointer),
        Some(kind) => {
            blocks::release(kind, pointer);
            None
        }
    };
    let is_new = shape.gives != Gives::Nothing && !Ambient::is_muted();
    if is_new {
        lifecycle::resume();
    }
    if !is_new || !mode::get().is_recording() {
        old.inspect(|&(owner, size)| malloc::charge_free(owner, size));
        return Next::Jump;
    }
    let pointer = if shape.gives == Gives::Code { call.arguments[0] } else { pointer };
    call.request.write(Request { size, pointer, old });
    let growth = size.saturating_sub(old.map_or(0, |(_, size)| size));
    let can_fail = size != 0 && shape.gives != Gives::Size && shape.pool.is_none();
    let is_refused = can_fail && malloc::is_refused(size, growth);
    // What a DEVICE pool takes from the heap is no part of its blocks.
    Ambient::set_muted(shape.pool != Some(Kind::Device));
    match shape.size {
        _ if !is_refused => {}
        Some(place) if shape.gives != Gives::Block => {
            call.arguments[usize::from(place)] = IMPOSSIBLE
        }
        _ => {
            call.result = 0;
            return Next::Refuse;
        }
    }
    Next::Call
}

extern "C" fn after(call: &Call, &Slot { shape, .. }: &Slot) {
    Ambient::set_muted(false);
    // SAFETY: `before` has written it.
    let Request { mut size, pointer, old } = unsafe { call.request.assume_init() };
    let block = match shape.gives {
        Gives::Code if call.result as c_int != 0 => 0,
        // SAFETY: the allocator has just written there.
        Gives::Code => unsafe { *(pointer as *const usize) },
        Gives::Size if call.result < size => 0,
        Gives::Size => pointer,
        _ => call.result,
    };
    match shape.pool {
        Some(kind) if block == 0 => return blocks::add(kind, None, size),
        Some(kind) => return external::record_alloc(kind, block, size),
        None => {}
    }
    if shape.gives == Gives::Text && block != 0 {
        // SAFETY: it is the string that the allocator has just made.
        size = unsafe { CStr::from_ptr(block as *const _) }.count_bytes() + 1;
    }
    match old {
        Some((owner, old_size))
            if block == 0 && size != 0 && shape.gives != Gives::BlockOrFrees =>
        {
            accounting::keep_foreign(pointer, owner, old_size);
        }
        // The whole block passes to the stack that resized it.
        Some((owner, old_size)) => malloc::charge_free(owner, old_size),
        None => {}
    }
    // A block that cannot grow in place has not run out of memory.
    if block != 0 || size != 0 && shape.gives != Gives::Size {
        let growth = size.saturating_sub(old.map_or(0, |(_, size)| size));
        let owner = malloc::charge_request(size, growth, block != 0);
        owner.inspect(|&owner| accounting::keep_foreign(block, owner, size));
    }
}

/// The unwinder calls this as an exception leaves [`enter`].
extern "C" fn personality(_version: c_int, actions: c_int) -> c_int {
    const CLEANUP_PHASE: c_int = 2;
    const CONTINUE_UNWIND: c_int = 8;
    if actions & CLEANUP_PHASE != 0 {
        Ambient::set_muted(false);
    }
    CONTINUE_UNWIND
}

/// Where the frame has the vector registers and the [`Call`], above eight words of arguments.
const VECTORS: usize = 64;
const CALL: usize = VECTORS + 16 * 16;

/// Takes an entry's own arguments, with [`Slot::original`] pushed on top of its return address.
///
/// It keeps every register and aligns the stack itself. A compiler that has seen the entry's code
/// relies on whatever that leaves alone, and may call it with any alignment.
#[unsafe(naked)]
pub unsafe extern "C" fn enter() {
    macro_rules! each_register {
        ($general:literal, $vector:literal) => {
            concat!(
                ".set .Lat, {call}\n.irp register, rdi, rsi, rdx, rcx, r8, r9, rax, r10, r11\n",
                $general,
                "\n.set .Lat, .Lat + 8\n.endr\n.irp number, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15\n",
                $vector,
                "\n.endr",
            )
        };
    }
    macro_rules! save {
        () => {
            each_register!(
                "mov [rsp + .Lat], \\register",
                "movaps [rsp + {vectors} + 16 * \\number], xmm\\number"
            )
        };
    }
    macro_rules! restore {
        () => {
            each_register!(
                "mov \\register, [rsp + .Lat]",
                "movaps xmm\\number, [rsp + {vectors} + 16 * \\number]"
            )
        };
    }
    std::arch::naked_asm!(
        ".cfi_startproc",
        ".cfi_personality 0x1b, {personality}",
        ".cfi_def_cfa_offset 16",
        "push rbp",
        ".cfi_def_cfa_offset 24",
        ".cfi_offset rbp, -24",
        "mov rbp, rsp",
        ".cfi_def_cfa_register rbp",
        "sub rsp, {frame}",
        "and rsp, -16",
        save!(),
        "lea rdi, [rsp + {call}]",
        "mov rsi, [rbp + 8]",
        "sub rsi, {moved}",
        "call {before}",
        "cmp eax, {next_call}",
        "jb 3f",
        "ja 2f",
        ".irp word, 0,1,2,3,4,5,6,7",
        "mov rax, [rbp + 24 + 8 * \\word]",
        "mov [rsp + 8 * \\word], rax",
        ".endr",
        restore!(),
        "call [rbp + 8]",
        save!(),
        "2:",
        "lea rdi, [rsp + {call}]",
        "mov rsi, [rbp + 8]",
        "sub rsi, {moved}",
        "call {after}",
        "cmp eax, eax",
        // The carry flag says whether the allocator is still to run.
        "3:",
        restore!(),
        "mov rsp, rbp",
        "pop rbp",
        ".cfi_def_cfa rsp, 16",
        ".cfi_restore rbp",
        "lea rsp, [rsp + 8]",
        ".cfi_def_cfa_offset 8",
        "jb 4f",
        "ret",
        "4:",
        "jmp [rsp - 8]",
        ".cfi_endproc",
        personality = sym personality,
        before = sym before,
        after = sym after,
        next_call = const Next::Call as u32,
        vectors = const VECTORS,
        call = const CALL,
        frame = const CALL + size_of::<Call>(),
        moved = const offset_of!(Slot, moved),
    );
}
