//! Which thread's name to keep as the test that reaches a row.

/// Whether a thread's name is one that the test harness gives.
pub fn is_test_name(name: &str) -> bool {
    !matches!(name, "" | "main") && !name.contains(['-', ' '])
}

/// Orders the names that a row could give as its `test`. The greatest is kept.
pub fn test_rank(name: &str) -> (bool, &str) {
    (is_test_name(name), name)
}
