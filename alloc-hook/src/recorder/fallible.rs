//! Whether the code behind a HOST request can take a failure.
//!
//! The allocator is not told, and failing `Vec::push` would abort every test in the process. So
//! this looks at the call into std that allocates, which must be `try_reserve` or its like.

use std::ops::{ControlFlow, Range};
use std::sync::Mutex;

use foldhash::HashMap;

use super::loader::each_loaded;
use super::{thread, trouble, unwind};
use crate::data::symbols::{Caller, Callers};

struct Known {
    program: Option<Callers>,
    by_address: HashMap<usize, Vec<Caller>>,
}

/// Its holder reads the program's file, and takes no other lock.
static KNOWN: Mutex<Option<Known>> = Mutex::new(None);

/// False when in doubt, as for a call that was inlined into a build without line tables.
pub(super) fn is_request_fallible() -> bool {
    let judge = || {
        let stack = unwind::return_addresses();
        let (bias, span) = program_span()?;
        let mut known = KNOWN.lock().ok()?;
        let Known { program, by_address } = known.get_or_insert_with(|| Known {
            program: Callers::open(super::finish::OWN_BINARY.as_ref()),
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
    !trouble::is_forked_child() && thread::busy(judge) == Some(true)
}

fn program_span() -> Option<(usize, Range<usize>)> {
    let mut first = None;
    each_loaded(&mut |program| {
        first = Some((program.bias, program.span()));
        ControlFlow::Break(())
    });
    first
}
