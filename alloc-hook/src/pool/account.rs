//! The entries of a task and of a consumer in the books. Each stays while anything refers to it.

use std::sync::{Arc, Weak};
use std::time::Duration;

use super::books::{ConsumerBook, Id, Ledger, Spill, TaskBook};
use crate::ignore;
use crate::out_of_memory::Largest;

/// A task's entry.
#[derive(Debug)]
pub(crate) struct Account {
    pub(super) ledger: Arc<Ledger>,
    pub(super) id: Id,
    pub(super) patience: Duration,
}

impl Account {
    pub(super) fn open(ledger: Arc<Ledger>, patience: Duration) -> Arc<Self> {
        ignore(|| {
            let mut books = ledger.lock();
            let id = books.next_id();
            books.tasks.insert(id, TaskBook::default());
            drop(books);
            Arc::new(Self { ledger, id, patience })
        })
    }

    pub fn largest(&self) -> Largest {
        self.ledger.lock().largest()
    }
}

impl Drop for Account {
    fn drop(&mut self) {
        self.ledger.lock().tasks.remove(&self.id);
    }
}

/// A consumer's entry. Grants refer to this, and not to the spill callback, which may own them.
#[derive(Debug)]
pub(super) struct Member {
    pub account: Arc<Account>,
    pub id: Id,
    pub name: Arc<str>,
}

impl Member {
    pub fn open(account: Arc<Account>, name: &str, spill: Option<Weak<dyn Spill>>) -> Arc<Self> {
        let name: Arc<str> = name.into();
        let mut books = account.ledger.lock();
        let id = books.next_id();
        let book = ConsumerBook {
            task: account.id,
            name: name.clone(),
            held: 0,
            sites: Vec::new(),
            spill,
            in_spill: 0,
            spilled_by: None,
        };
        books.consumers.insert(id, book);
        drop(books);
        Arc::new(Self { account, id, name })
    }

    pub fn ledger(&self) -> &Ledger {
        &self.account.ledger
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        self.ledger().lock().consumers.remove(&self.id);
    }
}
