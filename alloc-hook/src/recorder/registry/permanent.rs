//! The executable and the libraries that stay loaded as long as the recorder does.

use std::ops::{ControlFlow, Range};
use std::path::PathBuf;
use std::sync::OnceLock;

use super::command;
use crate::format::journal::Module;
use crate::preloaded::IS_LIBRARY;
use crate::recorder::sys::loader::{self, each_loaded};

struct Permanent {
    bias: usize,
    span: Range<usize>,
    unwind_tables: Option<(Range<usize>, usize)>,
}

/// Module number `n` is at `n - 1`.
pub struct PermanentModules(OnceLock<Vec<Permanent>>);

impl PermanentModules {
    pub const fn new() -> Self {
        Self(OnceLock::new())
    }

    /// Finds the modules, and describes them in the order of their numbers.
    ///
    /// The loader lists what came with the program before what `dlopen` added, and the interpreter
    /// came with the program. So all up to the interpreter are permanent, as is the one we are in.
    /// The preload library starts before any `dlopen` has got that far, so there all are.
    pub fn read(&self) -> Vec<Module> {
        let interpreter = loader::interpreter_bias();
        let ours = loader::our_address();
        let mut all = Vec::new();
        each_loaded(&mut |loaded| {
            let (bias, span, unwind_tables) = (loaded.bias, loaded.span(), loaded.unwind_tables());
            all.push((
                Permanent { bias, span, unwind_tables },
                (loaded.describe(), loaded.readable_path()),
            ));
            ControlFlow::Continue(())
        });
        let last = all.iter().position(|(module, _)| module.bias == interpreter).unwrap_or(0);
        let (modules, descriptions): (_, Vec<_>) = (all.into_iter().enumerate())
            .filter(|(index, (module, _))| {
                IS_LIBRARY || *index <= last || module.span.contains(&ours)
            })
            .map(|(_, module)| module)
            .unzip();
        self.0.get_or_init(|| modules);
        let hand_over = |(module, readable): (Module, PathBuf)| {
            command::hand_over(module.path.as_ref(), &readable);
            module
        };
        descriptions.into_iter().map(hand_over).collect()
    }

    fn find(&self, address: usize) -> Option<(u32, &Permanent)> {
        (1..).zip(self.0.get()?).find(|(_, module)| module.span.contains(&address))
    }

    /// The number of the module that holds an address, and the offset in it.
    pub fn locate(&self, address: usize) -> Option<(u32, u64)> {
        self.find(address).map(|(number, module)| (number, (address - module.bias) as u64))
    }

    /// The segment with the unwind tables for an address, and the address of their index.
    pub fn unwind_tables(&self, address: usize) -> Option<(Range<usize>, usize)> {
        self.find(address)?.1.unwind_tables.clone()
    }
}
