//! Walking a stack for the first time, rule by rule.

use super::rule::{Rule, Saved};
use super::rule_cache::RuleCache;
use super::{arch, step};
use crate::ambient::{Ambient, marker};
use crate::recorder::registry::FrameAddress;
use crate::recorder::runtime::guard;
use crate::recorder::unwind::{MOST_FRAMES, jobs};

pub struct Walk {
    /// Each with the slot that it checks, or zero if it checks none.
    pub steps: Vec<(u64, usize)>,
    pub frames: Vec<FrameAddress>,
}

impl Walk {
    pub fn new() -> Option<Self> {
        guard::run(|| Some(Self { steps: Vec::with_capacity(60), frames: Vec::with_capacity(120) }))
    }

    /// Whether a job starts before any marker. That is not asked where it could change nothing.
    pub fn has_job(&self) -> bool {
        let marked = self.steps.iter().position(|&(word, _)| step::is_mark(word));
        let inside = self.steps[..marked.unwrap_or(self.steps.len())].iter();
        let addresses =
            inside.filter(|&&(_, slot)| slot != 0).map(|&(word, _)| step::address_of(word));
        (marked.is_some() || Ambient::has_open_entries())
            && guard::run(|| Some(Vec::from_iter(addresses)))
                .is_some_and(|it| jobs::first_among(&it).is_some())
    }

    /// `None` at a frame that no rule describes. The steps up to it still hold.
    ///
    /// # Safety
    /// `start` is from [`arch::with_start`], on this thread.
    pub unsafe fn up_from(&mut self, start: usize, rules: &RuleCache) -> Option<()> {
        let (mut slot, mut slots, mut frame_pointer) = (start, 1, Some(start));
        // From the slot up to where the caller's frame starts.
        let mut above = 1;
        loop {
            slot = Some(slot + usize::from(slots) * 8).filter(|slot| slot % 8 == 0)?;
            // SAFETY: the rule of a true return address leads to the next one.
            let address = unsafe { arch::read_return_address(slot) };
            if address >> arch::ADDRESS_BITS != 0
                || !address.is_multiple_of(1 << arch::ALIGNMENT_BITS)
            {
                return None;
            }
            if self.steps.capacity() - self.steps.len() < 3
                || self.frames.len() == self.frames.capacity()
            {
                guard::run(|| self.steps.try_reserve(64).and(self.frames.try_reserve(64)).ok())?;
            }
            self.steps.push((step::check(slots, address), slot));
            if Some(address as usize) == marker::return_address() {
                self.steps.push((step::mark(above), 0));
            }
            match address {
                0 => return Some(()),
                _ if self.frames.len() == MOST_FRAMES => {
                    self.frames.push(FrameAddress::CUT);
                    return Some(());
                }
                _ => self.frames.push(rules.frame(address)?),
            }
            // SAFETY: the address was just read from this stack.
            let (from_frame_pointer, saved) = match unsafe { rules.rule(address) } {
                Rule::Frame { from_frame_pointer, below, above: next, saved } => {
                    slots = if from_frame_pointer { below } else { above.checked_add(below)? };
                    above = next;
                    (from_frame_pointer, saved)
                }
                Rule::Outermost => return Some(()),
                Rule::Inexpressible => return None,
            };
            if from_frame_pointer {
                // No hop lies between that slot and this one, so their distance is fixed too.
                let saved_at = frame_pointer.take()?;
                self.steps.push((step::hop(u32::try_from(slot.checked_sub(saved_at)?).ok()?), 0));
                // SAFETY: an inner frame's rule says that it saved the register there.
                slot = unsafe { arch::read(saved_at) } as usize;
            }
            match saved {
                Saved::Untouched => {}
                Saved::Below(below) => {
                    frame_pointer = Some(slot + usize::from(slots) * 8 - usize::from(below) * 8)
                }
                Saved::Unknown => frame_pointer = None,
            }
        }
    }
}
