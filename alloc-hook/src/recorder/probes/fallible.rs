//! Whether the code behind a HOST request can take a failure.
//!
//! The allocator is not told, and failing `Vec::push` would abort every test in the process. So
//! this looks at the call into std that allocates, which must be `try_reserve` or its like.

use foldhash::HashMap;

use crate::recorder::runtime::{Lock, guard};
use crate::recorder::sys::loader;
use crate::recorder::unwind;
use crate::symbols::{Caller, Callers};

struct Known {
    program: Option<Callers>,
    by_address: HashMap<usize, Vec<Caller>>,
}

/// What each return address seen so far calls. The lock's holder reads the program's file.
pub struct FallibleCalls(Lock<Option<Known>>);

impl FallibleCalls {
    pub const fn new() -> Self {
        Self(Lock::new(None))
    }

    /// False when in doubt, as for a call that was inlined into a build without line tables.
    pub fn is_request_fallible(&self) -> bool {
        let found = guard::run_locking(|| {
            let ours = loader::holding(loader::our_address(), |it| {
                (it.bias, it.span(), it.readable_path())
            });
            Some((unwind::return_addresses(), ours?))
        });
        let Some((stack, (bias, span, path))) = found else { return false };
        let judge = |known: &mut Option<Known>| {
            let Known { program, by_address } = known.get_or_insert_with(|| Known {
                program: Callers::open(&path),
                by_address: HashMap::default(),
            });
            let mut callers = Vec::new();
            for address in stack {
                let offset = span.contains(&address).then(|| (address - bias) as u64)?;
                callers.extend_from_slice(by_address.entry(address).or_insert_with(|| {
                    program.as_ref().map(|program| program.at(offset)).unwrap_or_default()
                }));
                if let decided @ Some(_) = Caller::decide(&callers) {
                    return decided;
                }
            }
            None
        };
        self.0.with(judge) == Some(true)
    }
}
