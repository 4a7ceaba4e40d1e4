//! What a command left: its output, and `report.json`.

use std::fmt;
use std::process::ExitStatus;

use serde_json::Value;

pub struct Outcome {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    /// Asserts that stdout holds `text`.
    #[track_caller]
    pub fn prints(self, text: &str) -> Self {
        assert!(self.stdout.contains(text), "stdout lacks {text:?}: {self}");
        self
    }

    /// Asserts that stderr holds `text`.
    #[track_caller]
    pub fn tells(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "stderr lacks {text:?}: {self}");
        self
    }

    /// Asserts that neither stream holds `text`.
    #[track_caller]
    pub fn omits(self, text: &str) -> Self {
        assert!(!self.stdout.contains(text) && !self.stderr.contains(text), "{text:?} in {self}");
        self
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}\n--- stdout\n{}--- stderr\n{}", self.status, self.stdout, self.stderr)
    }
}

/// A `report.json`.
pub struct Report(pub Value);

impl Report {
    pub fn sites(&self) -> &[Value] {
        self.0["sites"].as_array().unwrap()
    }

    /// The sites' functions, worst first.
    pub fn functions(&self) -> Vec<&str> {
        self.sites().iter().map(|site| site["function"].as_str().unwrap()).collect()
    }

    /// The one site whose function ends with `name`, but for those that abort in a scope.
    #[track_caller]
    pub fn site(&self, name: &str) -> &Value {
        self.one(name, false)
    }

    /// The one site of that name that aborts in a scope.
    #[track_caller]
    pub fn aborting(&self, name: &str) -> &Value {
        self.one(name, true)
    }

    #[track_caller]
    fn one(&self, name: &str, is_in_scope: bool) -> &Value {
        let is_named = |site: &&Value| {
            site["function"].as_str().unwrap().ends_with(name)
                && (site["status"] == "aborts_in_scope") == is_in_scope
        };
        let found: Vec<_> = self.sites().iter().filter(is_named).collect();
        assert_eq!(found.len(), 1, "{name} among {:?}", self.functions());
        found[0]
    }

    /// The `count` and `bytes` of [`Self::site`].
    #[track_caller]
    pub fn figures(&self, name: &str) -> [u64; 2] {
        let site = self.site(name);
        ["count", "bytes"].map(|field| site[field].as_u64().unwrap())
    }

    pub fn is_complete(&self) -> bool {
        self.0["complete"].as_bool().unwrap()
    }
}
