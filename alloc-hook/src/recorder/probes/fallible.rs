//! Whether the code behind a HOST request can take a failure.
//!
//! The allocator is not told, and failing `Vec::push` would abort every test in the process. So
//! this looks at the call into std that allocates, which must be `try_reserve` or its like.

use crate::recorder::runtime::{Lock, guard};
use crate::recorder::sys::loader;
use crate::recorder::unwind;
use crate::symbols::Callers;

/// The program's own file, once there was an attempt to open it. The lock's holder reads it.
static PROGRAM: Lock<Option<Option<Callers>>> = Lock::new(None);

/// False when in doubt, as for a call that was inlined into a build without line tables.
pub fn is_request_fallible() -> bool {
    let found = guard::run_locking(|| {
        let (bias, span, path) =
            loader::holding(loader::our_address(), |it| (it.bias, it.span(), it.readable_path()))?;
        let ours = unwind::return_addresses().into_iter().take_while(|it| span.contains(it));
        Some((Vec::from_iter(ours.map(|address| (address - bias) as u64)), path))
    });
    let Some((stack, path)) = found else { return false };
    PROGRAM.with(|program| {
        Some(program.get_or_insert_with(|| Callers::open(&path)).as_mut()?.returns(&stack))
    }) == Some(true)
}
