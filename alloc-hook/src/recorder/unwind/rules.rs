//! How to get from one frame to its caller's, derived once per return address from `.eh_frame`.

use gimli::{
    BaseAddresses, CfaRule, EhFrame, EhFrameHdr, NativeEndian, RegisterRule, UnwindContext,
    UnwindSection,
};

use super::arch::{FRAME_POINTER, RETURN_ADDRESS, STACK_POINTER};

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
    /// The frame's return address is `slots` above the last one, or above the frame pointer.
    Frame {
        from_frame_pointer: bool,
        slots: u16,
        saved: Saved,
    },
    Outermost,
    /// A signal frame, a DWARF expression, a frame over 512 KiB, or no rule at all.
    Inexpressible,
}

impl Rule {
    /// Never zero.
    pub fn pack(self) -> u64 {
        let Self::Frame { from_frame_pointer, slots, saved } = self else {
            return if self == Self::Outermost { 1 } else { 2 };
        };
        let saved = match saved {
            Saved::Untouched => 0,
            Saved::Below(slots) => slots,
            Saved::Unknown => u16::MAX,
        };
        u64::from(saved) << 32 | u64::from(slots) << 16 | (3 + u64::from(from_frame_pointer))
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
            tag => Self::Frame { from_frame_pointer: tag == 4, slots: (word >> 16) as u16, saved },
        }
    }
}

/// `segment` lies at `start`, and holds `.eh_frame` and, at the address `header`, its index.
pub fn derive(segment: &[u8], start: u64, header: u64, return_address: u64) -> Option<Rule> {
    let from = |address: u64| segment.get(usize::try_from(address.checked_sub(start)?).ok()?..);
    let bases = BaseAddresses::default().set_eh_frame_hdr(header);
    let index = EhFrameHdr::new(from(header)?, NativeEndian::default()).parse(&bases, 8).ok()?;
    let frames_at = index.eh_frame_ptr().direct().ok()?;
    let (frames, bases) =
        (EhFrame::new(from(frames_at)?, NativeEndian::default()), bases.set_eh_frame(frames_at));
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
    match (row.register(RETURN_ADDRESS)?, row.register(STACK_POINTER)) {
        (RegisterRule::Undefined, _) => return Some(Rule::Outermost),
        (RegisterRule::Offset(-8), None) => {}
        _ => return None,
    }
    let slots = |bytes: i64| {
        u16::try_from(bytes / 8)
            .ok()
            .filter(|&slots| bytes % 8 == 0 && (1..u16::MAX).contains(&slots))
    };
    let saved = match row.register(FRAME_POINTER) {
        None | Some(RegisterRule::SameValue) => Saved::Untouched,
        Some(RegisterRule::Offset(offset)) => {
            (-8_i64).checked_sub(offset).and_then(slots).map_or(Saved::Unknown, Saved::Below)
        }
        Some(_) => Saved::Unknown,
    };
    let (from_frame_pointer, bytes) = match *row.cfa() {
        CfaRule::RegisterAndOffset { register: STACK_POINTER, offset } => (false, offset),
        CfaRule::RegisterAndOffset { register: FRAME_POINTER, offset } => {
            (true, offset.checked_sub(8)?)
        }
        _ => return None,
    };
    Some(Rule::Frame { from_frame_pointer, slots: slots(bytes)?, saved })
}
