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

/// A cell per field. One for the whole is copied in wide loads of what narrow stores have just
/// written, and those stalls triple the cost of a scope.
struct Cells {
    depth: Cell<u32>,
    scope: Cell<Option<ScopeOrigin>>,
    label: Cell<NameId>,
    test: Cell<NameId>,
    watch: Cell<WatchId>,
    can_split: Cell<bool>,
    ignored: Cell<bool>,
    covered_key: Cell<u32>,
}

thread_local! {
    // Constant and without a destructor, so it can be read at any point of a thread's life.
    static AMBIENT: Cells = const {
        Cells {
            depth: Cell::new(0),
            scope: Cell::new(None),
            label: Cell::new(NameId::NONE),
            test: Cell::new(NameId::NONE),
            watch: Cell::new(WatchId::NONE),
            can_split: Cell::new(false),
            ignored: Cell::new(false),
            covered_key: Cell::new(0),
        }
    };
}

impl Ambient {
    #[inline]
    pub fn current() -> Self {
        AMBIENT.with(|cells| Self {
            depth: cells.depth.get(),
            scope: cells.scope.get(),
            label: cells.label.get(),
            test: cells.test.get(),
            watch: cells.watch.get(),
            can_split: cells.can_split.get(),
            ignored: cells.ignored.get(),
            covered_key: cells.covered_key.get(),
        })
    }

    #[inline]
    fn install(self) {
        AMBIENT.with(|cells| {
            cells.depth.set(self.depth);
            cells.scope.set(self.scope);
            cells.label.set(self.label);
            cells.test.set(self.test);
            cells.watch.set(self.watch);
            cells.can_split.set(self.can_split);
            cells.ignored.set(self.ignored);
            cells.covered_key.set(self.covered_key);
        });
    }

    #[inline]
    pub fn remember_covered_key(covered_key: u32) {
        AMBIENT.with(|cells| cells.covered_key.set(covered_key));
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

    /// Like [`run`](Self::run) for a state that differs from the thread's in its scope alone.
    #[inline]
    pub fn run_scope<T>(self, step: impl FnOnce() -> T) -> T {
        struct Restore(Ambient);
        impl Drop for Restore {
            #[inline]
            fn drop(&mut self) {
                install_scope(self.0);
            }
        }
        #[inline]
        fn install_scope(state: Ambient) {
            AMBIENT.with(|cells| {
                cells.depth.set(state.depth);
                cells.scope.set(state.scope);
                cells.can_split.set(state.can_split);
                cells.covered_key.set(state.covered_key);
            });
        }
        let _restore = Restore(Self::current());
        install_scope(Self { covered_key: 0, ..self });
        step()
    }

    /// Runs `step` in this state, and puts the earlier one back when it returns or panics.
    #[inline]
    pub fn run<T>(self, step: impl FnOnce() -> T) -> T {
        struct Restore(Ambient);
        impl Drop for Restore {
            #[inline]
            fn drop(&mut self) {
                self.0.install();
            }
        }
        let _restore = Restore(Self::current());
        Self { covered_key: 0, ..self }.install();
        step()
    }
}
