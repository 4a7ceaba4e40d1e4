//! What the running code is inside of: scope, label and `ignore`. One value per thread.

#![cfg_attr(
    not(all(feature = "recorder", target_os = "linux")),
    allow(dead_code, reason = "only the recorder reads most of this state")
)]

use std::cell::Cell;
use std::panic::Location;

/// A label or a test's name, interned by the recorder.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct NameId(pub u32);

impl NameId {
    pub const NONE: Self = Self(0);
}

/// An assertion that watches the running code.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct WatchId(pub u32);

impl WatchId {
    pub const NONE: Self = Self(0);
}

/// Where a scope was opened. Both parts are compile-time constants, so no unwind is needed.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ScopeOrigin {
    pub location: &'static Location<'static>,
    /// The step's type name. That of a closure or async block names the function around it.
    pub step: fn() -> &'static str,
}

impl ScopeOrigin {
    #[track_caller]
    #[inline]
    pub fn of<Step>() -> Self {
        Self { location: Location::caller(), step: std::any::type_name::<Step> }
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Ambient {
    pub depth: u32,
    /// The innermost scope. `Some` exactly when `depth` is above zero.
    pub scope: Option<ScopeOrigin>,
    pub label: NameId,
    /// The test that handed its context to this thread.
    pub test: NameId,
    pub watch: WatchId,
    /// Whether the innermost scope can split its input.
    pub can_split: bool,
    pub ignored: bool,
    /// The recorder's note of where covered HOST bytes go in this state, or zero.
    pub covered_key: u32,
}

thread_local! {
    // Constant and without a destructor, so it can be read at any point of a thread's life.
    static AMBIENT: Cell<Ambient> = const {
        Cell::new(Ambient {
            depth: 0,
            scope: None,
            label: NameId::NONE,
            test: NameId::NONE,
            watch: WatchId::NONE,
            can_split: false,
            ignored: false,
            covered_key: 0,
        })
    };
}

impl Ambient {
    #[inline]
    pub fn current() -> Self {
        AMBIENT.get()
    }

    #[inline]
    pub fn remember_covered_key(covered_key: u32) {
        AMBIENT.set(Self { covered_key, ..AMBIENT.get() });
    }

    #[inline]
    pub fn inside(self, origin: ScopeOrigin) -> Self {
        Self { depth: self.depth.saturating_add(1), scope: Some(origin), can_split: false, ..self }
    }

    /// This state, taken over from elsewhere. An assertion that began since must still see it.
    #[inline]
    pub fn adopted(self) -> Self {
        Self { watch: self.watch.max(Self::current().watch), ..self }
    }

    /// Runs `step` in this state, and puts the earlier one back when it returns or panics.
    #[inline]
    pub fn run<T>(self, step: impl FnOnce() -> T) -> T {
        struct Restore(Ambient);
        impl Drop for Restore {
            #[inline]
            fn drop(&mut self) {
                AMBIENT.set(self.0);
            }
        }
        let _restore = Restore(AMBIENT.replace(Self { covered_key: 0, ..self }));
        step()
    }
}
