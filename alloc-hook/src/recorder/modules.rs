//! The executable and libraries in this process: which one holds an address, and where.

use std::hash::BuildHasher;
use std::ops::{ControlFlow, Range};
use std::sync::OnceLock;

use super::loader::{self, each_loaded};
use super::{store, thread};
use crate::data::journal::{CUT_MODULE, Module, UNKNOWN_MODULE};

/// A frame, in a form that means the same code for as long as the process lives.
///
/// In a permanent module that is its return address. Another library may be unloaded and its
/// addresses reused, so there it is the library's number and an offset.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct FrameAddress(pub u64);

const NUMBERED: u64 = 1 << 63;
const OFFSET_BITS: u32 = 40;

impl FrameAddress {
    /// Stands for the outer frames of a stack that was too deep.
    pub const CUT: Self = Self::numbered(CUT_MODULE, 0);

    const fn numbered(module: u32, offset: u64) -> Self {
        Self(NUMBERED | (module as u64) << OFFSET_BITS | offset & ((1 << OFFSET_BITS) - 1))
    }
}

/// A module that stays loaded as long as the recorder does. Number `n` is at `n - 1`.
pub(super) struct Permanent {
    bias: usize,
    span: Range<usize>,
    unwind_tables: Option<(Range<usize>, usize)>,
}

static PERMANENT: OnceLock<Vec<Permanent>> = OnceLock::new();

fn permanent(address: usize) -> Option<(u32, &'static Permanent)> {
    (1..).zip(PERMANENT.get()?).find(|(_, module)| module.span.contains(&address))
}

/// Finds the permanent modules, and describes them in the order of their numbers.
///
/// The loader lists what came with the program before what `dlopen` added, and the interpreter
/// came with the program. So all up to the interpreter are permanent, as is the one we are in.
pub(super) fn read_permanent() -> Vec<Module> {
    let interpreter = loader::interpreter_bias();
    let ours = read_permanent as fn() -> _ as usize;
    let mut all = Vec::new();
    each_loaded(&mut |loaded| {
        all.push((
            Permanent {
                bias: loaded.bias,
                span: loaded.span(),
                unwind_tables: loaded.unwind_tables(),
            },
            loaded.describe(),
        ));
        ControlFlow::Continue(())
    });
    let last = all.iter().position(|(module, _)| module.bias == interpreter).unwrap_or(0);
    let (modules, descriptions) = (all.into_iter().enumerate())
        .filter(|(index, (module, _))| *index <= last || module.span.contains(&ours))
        .map(|(_, module)| module)
        .unzip();
    PERMANENT.get_or_init(|| modules);
    descriptions
}

/// Names a return address on the calling thread's stack. Asks the loader, so hold no lock.
pub(super) fn frame_address(address: usize) -> Option<FrameAddress> {
    if permanent(address).is_some() {
        return Some(FrameAddress(address as u64));
    }
    let mut found = None;
    thread::busy(|| {
        each_loaded(&mut |loaded| {
            if !loaded.span().contains(&address) {
                return ControlFlow::Continue(());
            }
            found = Some((loaded.bias, loaded.describe()));
            ControlFlow::Break(())
        });
        Some(())
    })?;
    let Some((bias, module)) = found else {
        return Some(FrameAddress::numbered(UNKNOWN_MODULE, 0));
    };
    let number =
        store::module(foldhash::quality::FixedState::default().hash_one(&module), || module)?;
    Some(FrameAddress::numbered(number, (address - bias) as u64))
}

/// The module's number and the offset in it.
pub(super) fn locate(FrameAddress(frame): FrameAddress) -> (u32, u64) {
    if frame & NUMBERED != 0 {
        return (((frame ^ NUMBERED) >> OFFSET_BITS) as u32, frame & ((1 << OFFSET_BITS) - 1));
    }
    permanent(frame as usize)
        .map_or((UNKNOWN_MODULE, 0), |(number, module)| (number, frame - module.bias as u64))
}

/// False for a doctest, which rustdoc deletes once it has run, and for a binary that is gone.
pub(super) fn executable_outlives_process() -> bool {
    std::env::current_exe()
        .is_ok_and(|path| path.exists() && !path.to_string_lossy().contains("rustdoctest"))
}

/// For an address in a permanent module: the segment with its unwind tables, and their index.
#[cfg_attr(not(target_arch = "x86_64"), expect(dead_code))]
#[allow(unsafe_code)]
pub(super) fn unwind_tables(address: usize) -> Option<(&'static [u8], usize)> {
    let (segment, header) = permanent(address)?.1.unwind_tables.as_ref()?;
    // SAFETY: the segment is mapped read-only for as long as the recorder is.
    Some((
        unsafe { std::slice::from_raw_parts(segment.start as *const u8, segment.len()) },
        *header,
    ))
}
