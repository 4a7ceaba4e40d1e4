//! One call of a patched entry: charging it, and running the allocator's own code.
//!
//! The thread is muted while that code runs, so a block counts once when one entry calls another.

use std::ffi::{CStr, c_int};
use std::mem::{MaybeUninit, offset_of};
use std::sync::atomic::Ordering::Relaxed;

use super::super::malloc;
use super::super::state::PRELOAD;
use super::pools::{self, Released};
use super::shims::Shims;
use crate::Kind;
use crate::ambient::Ambient;
use crate::format::allocators::{Gives, Shape};
use crate::recorder::accounting::ownership::Owner;
use crate::recorder::accounting::{self, is_counted};
use crate::recorder::lifecycle;
use crate::recorder::runtime::{guard, mode};

/// What one entry jumps to. It lies within a jump's reach of it, and is never freed.
#[repr(C, align(64))]
pub struct Slot {
    pub shape: Shape,
    /// If the entry is one of Rust's.
    pub shims: Option<&'static Shims>,
    /// The address of `moved`.
    pub original: usize,
    pub enter: unsafe extern "C" fn(),
    pub way_in: [u8; 16],
    /// Code that does what the entry did before it was patched.
    pub moved: [u8; 80],
}

const _: () = assert!(offset_of!(Slot, original) + 16 == offset_of!(Slot, way_in));

/// It lies in the frame of `enter`, which relies on this layout.
#[repr(C)]
pub struct Call {
    arguments: [usize; 6],
    pub result: usize,
    other_registers: [usize; if cfg!(target_arch = "aarch64") { 11 } else { 2 }],
    request: MaybeUninit<Request>,
}

#[derive(Clone, Copy)]
struct Request {
    size: usize,
    /// The block that is being resized.
    pointer: usize,
    /// Whom that block is charged to, and its size.
    old: Option<(Owner, usize)>,
    /// The same for a pool's.
    released: Option<Released>,
    group: Option<usize>,
    /// For [`Gives::Code`], where the new block goes.
    out: usize,
}

#[repr(u32)]
pub enum Next {
    /// Go to the allocator and leave no frame.
    Jump = 0,
    /// Call the allocator, and then [`after`].
    Call = 1,
    /// Only call [`after`].
    Refuse = 2,
}

/// No allocator grants this, and each refuses it in its own way.
const IMPOSSIBLE: usize = isize::MAX as usize;

pub extern "C" fn before(call: &mut Call, &Slot { shape, shims, .. }: &Slot) -> Next {
    if guard::is_set() {
        PRELOAD.patch_was_reached.store(true, Relaxed);
        return Next::Jump;
    }
    let argument = |place: Option<u8>| call.arguments.get(usize::from(place?)).copied();
    let size = argument(shape.size).unwrap_or(0).saturating_mul(argument(shape.count).unwrap_or(1));
    let pointer = argument(shape.old).unwrap_or(0);
    // Before the allocator has it back, and can hand its address to another thread.
    let (old, released) = match shape.pool {
        _ if pointer == 0 || !is_counted() => (None, None),
        None => (accounting::take_foreign(pointer), None),
        Some(kind) => (None, pools::release(kind, pointer)),
    };
    let group = argument(shape.group);
    if let (Some(kind), Some(group), Gives::Nothing) = (shape.pool, group, shape.gives) {
        pools::release_all(kind, group);
    }
    let is_new = shape.gives != Gives::Nothing
        && !Ambient::is_muted()
        && !shims.is_some_and(Shims::is_wrapper);
    if is_new {
        lifecycle::resume();
    }
    if !is_new || !mode::get().is_recording() || !shape.pool.is_none_or(pools::enter) {
        old.inspect(|&(owner, size)| malloc::charge_free(owner, size));
        return Next::Jump;
    }
    let out = if let Gives::Code(place) = shape.gives { argument(Some(place)) } else { None };
    call.request.write(Request { size, pointer, old, released, group, out: out.unwrap_or(0) });
    let growth = size.saturating_sub(old.map_or(0, |(_, size)| size));
    let can_fail = size != 0 && shape.gives != Gives::Size && shape.pool.is_none();
    let is_refused = can_fail && malloc::is_refused(size, growth);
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

pub extern "C" fn after(call: &Call, &Slot { shape, shims, .. }: &Slot) {
    Ambient::set_muted(false);
    // SAFETY: `before` has written it.
    let Request { mut size, pointer, old, released, group, out } =
        unsafe { call.request.assume_init() };
    let block = match shape.gives {
        Gives::Code(_) if call.result as c_int != 0 || out == 0 => 0,
        // SAFETY: the allocator has just written there.
        Gives::Code(_) => unsafe { *(out as *const usize) },
        Gives::Size if call.result < size => 0,
        Gives::Size => pointer,
        _ => call.result,
    };
    shims.inspect(|it| it.gave(block));
    if let Some(kind) = shape.pool {
        return pools::gave(kind, block, size, group, released);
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

/// The thread leaves whatever entry it is in, and [`after`] will not run.
pub fn leave() {
    Ambient::set_muted(false);
    pools::leave();
}

/// The unwinder calls this as an exception leaves `enter`.
pub extern "C" fn personality(_version: c_int, actions: c_int) -> c_int {
    const CLEANUP_PHASE: c_int = 2;
    const CONTINUE_UNWIND: c_int = 8;
    if actions & CLEANUP_PHASE != 0 {
        leave();
    }
    CONTINUE_UNWIND
}
