//! Bytes that the pool has set aside.

use std::sync::Arc;

use super::account::Member;
use super::books::{Locked, Site};
use crate::recorder;

/// The right to use some bytes, which the consumer allocates itself. Dropping it releases them.
#[derive(Debug)]
#[must_use = "a grant is released when it is dropped"]
pub struct Grant {
    member: Arc<Member>,
    site: Site,
    bytes: usize,
}

impl Grant {
    /// The caller has seen that the bytes are free, and has made room for one more site.
    pub(super) fn book(
        mut books: Locked<'_>,
        member: &Arc<Member>,
        site: Site,
        bytes: usize,
    ) -> Self {
        books.used += bytes;
        let task = books.task(member.account.id);
        task.held += bytes;
        task.rolled_back_at.take_if(|stuck| task.held >= *stuck);
        if task.held >= task.missed {
            (task.missed, task.wait_ended_by) = (0, None);
        }
        let consumer = books.consumer(member.id);
        consumer.held += bytes;
        match consumer.sites.iter_mut().find(|(known, _)| *known == site) {
            Some((_, held)) => *held += bytes,
            None => consumer.sites.push((site, bytes)),
        }
        // A waiter may now have a consumer to spill, or no longer be behind an older one.
        if !books.waiters.is_empty() {
            member.ledger().notify();
        }
        drop(books);
        recorder::reserve(member.ledger().kind, &member.name, bytes);
        Self { member: member.clone(), site, bytes }
    }

    /// The bytes that it still holds.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Releases all but `bytes`. It does nothing if the grant holds no more than that.
    pub fn shrink_to(&mut self, bytes: usize) {
        let released @ 1.. = self.bytes.saturating_sub(bytes) else { return };
        self.bytes = bytes;
        let Self { member, site, .. } = self;
        recorder::release(member.ledger().kind, &member.name, released);
        member.ledger().change(|books| {
            books.used -= released;
            books.task(member.account.id).held -= released;
            let consumer = books.consumer(member.id);
            consumer.held -= released;
            consumer
                .sites
                .iter_mut()
                .filter(|(known, _)| known == site)
                .for_each(|(_, held)| *held -= released);
        });
    }
}

impl Drop for Grant {
    fn drop(&mut self) {
        self.shrink_to(0);
    }
}
