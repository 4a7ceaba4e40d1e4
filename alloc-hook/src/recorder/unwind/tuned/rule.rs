//! How to get from one frame to its caller's, derived once per return address from `.eh_frame`.

use gimli::{
    BaseAddresses, CfaRule, EhFrame, EhFrameHdr, NativeEndian, RegisterRule, UnwindContext,
    UnwindSection,
};

use super::arch::{FRAME_POINTER, RETURN_ADDRESS, STACK_POINTER, VENDOR};

/// Where a frame keeps its caller's frame pointer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Saved {
    /// It left the register alone.
    Untouched,
    /// This many slots below its return address.
    Below(u16),
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rule {
    Frame {
        from_frame_pointer: bool,
        /// The slots from the stack pointer, or the frame pointer, up to its return address.
        below: u16,
        /// The slots from there up to its caller's stack pointer.
        above: u16,
        saved: Saved,
    },
    Outermost,
    /// A signal frame, a DWARF expression, a frame over 512 KiB, or no rule at all.
    Inexpressible,
}

impl Rule {
    /// Never zero.
    pub fn pack(self) -> u64 {
        let Self::Frame { from_frame_pointer, below, above, saved } = self else {
            return if self == Self::Outermost { 1 } else { 2 };
        };
        let saved = match saved {
            Saved::Untouched => 0,
            Saved::Below(slots) => slots,
            Saved::Unknown => u16::MAX,
        };
        [above, saved, below, 3 + u16::from(from_frame_pointer)]
            .into_iter()
            .fold(0, |word, part| word << 16 | u64::from(part))
    }

    pub fn unpack(word: u64) -> Self {
        let saved = match (word >> 32) as u16 {
            0 => Saved::Untouched,
            u16::MAX => Saved::Unknown,
            slots => Saved::Below(slots),
        };
        match word as u16 {
            1 => Self::Outermost,
            2 => Self::Inexpressible,
            tag => Self::Frame {
                from_frame_pointer: tag == 4,
                below: (word >> 16) as u16,
                above: (word >> 48) as u16,
                saved,
            },
        }
    }
}

/// `segment` lies at `start`, and holds `.eh_frame` and, at the address `header`, its index.
pub fn derive(segment: &[u8], start: u64, header: u64, return_address: u64) -> Option<Rule> {
    let from = |address: u64| segment.get(usize::try_from(address.checked_sub(start)?).ok()?..);
    let bases = BaseAddresses::default().set_eh_frame_hdr(header);
    let index = EhFrameHdr::new(from(header)?, NativeEndian::default()).parse(&bases, 8).ok()?;
    let frames_at = index.eh_frame_ptr().direct().ok()?;
    let (mut frames, bases) =
        (EhFrame::new(from(frames_at)?, NativeEndian::default()), bases.set_eh_frame(frames_at));
    frames.set_vendor(VENDOR);
    // The call, which may be the last instruction of its function.
    let call = return_address.checked_sub(1)?;
    let entry_at = index.table()?.lookup(call, &bases).ok()?.direct().ok()?;
    let offset = gimli::EhFrameOffset(usize::try_from(entry_at.checked_sub(frames_at)?).ok()?);
    let entry = frames.fde_from_offset(&bases, offset, EhFrame::cie_from_offset).ok()?;
    if entry.is_signal_trampoline() || entry.cie().return_address_register() != RETURN_ADDRESS {
        return None;
    }
    let mut context = Box::new(UnwindContext::new());
    let row = entry.unwind_info_for_address(&frames, &bases, &mut context, call).ok()?;
    // All offsets are from the caller's stack pointer.
    let address_at = match (row.register(RETURN_ADDRESS)?, row.register(STACK_POINTER)) {
        (RegisterRule::Undefined, _) => return Some(Rule::Outermost),
        (RegisterRule::Offset(offset), None) => offset,
        _ => return None,
    };
    let slots = |bytes: Option<i64>| {
        let bytes = bytes.filter(|bytes| bytes % 8 == 0)?;
        u16::try_from(bytes / 8).ok().filter(|&slots| slots < u16::MAX)
    };
    let saved = match row.register(FRAME_POINTER) {
        None | Some(RegisterRule::SameValue) => Saved::Untouched,
        Some(RegisterRule::Offset(offset)) => slots(address_at.checked_sub(offset))
            .filter(|&slots| slots > 0)
            .map_or(Saved::Unknown, Saved::Below),
        Some(_) => Saved::Unknown,
    };
    let (from_frame_pointer, bytes) = match *row.cfa() {
        CfaRule::RegisterAndOffset { register: STACK_POINTER, offset } => (false, offset),
        CfaRule::RegisterAndOffset { register: FRAME_POINTER, offset } => (true, offset),
        _ => return None,
    };
    let above = slots(address_at.checked_neg()).filter(|&slots| slots > 0)?;
    Some(Rule::Frame {
        from_frame_pointer,
        below: slots(bytes.checked_add(address_at))?,
        above,
        saved,
    })
}
