//! What one ELF file says of its own code: its symbol table, its DWARF and its instructions.

mod dwarf;
mod files;
mod functions;
mod jumps;
mod separate;
mod units;

pub use dwarf::{DebugInfo, Inlined, sections};
pub use files::{Files, map};
pub use functions::{Function, functions, functions_at};
pub use jumps::{Code, Destination};
pub use separate::debug_file;
pub use units::{Exceptions, RustBuild, Units};
