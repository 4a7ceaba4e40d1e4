//! Pages, and the allocators that make them.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use super::grant::Grant;
use crate::{Kind, OutOfMemory, dispatch};

/// Makes a pool's pages. A grant does not mean that this will succeed.
pub trait PageAllocator: Send + Sync + 'static {
    /// Where the pages live.
    const KIND: Kind;

    /// Whether the recorder sees these blocks by itself: they come from the global allocator or
    /// from captured CUDA calls. Otherwise the pool reports them with `record_alloc`.
    const IS_RECORDED: bool = false;

    /// The memory of a page. Dropping it frees it.
    type Block: Send;

    /// Allocates `bytes`, and never aborts or blocks for lack of memory.
    fn allocate(&self, bytes: usize) -> Result<Self::Block, OutOfMemory>;

    /// A number that no other live block has.
    fn address(block: &Self::Block) -> usize;
}

/// Zeroed pages from the global allocator.
#[derive(Clone, Copy, Debug, Default)]
pub struct HostPages;

impl PageAllocator for HostPages {
    const KIND: Kind = Kind::Host;
    const IS_RECORDED: bool = true;
    type Block = Box<[u8]>;

    fn allocate(&self, bytes: usize) -> Result<Box<[u8]>, OutOfMemory> {
        let mut block = Vec::new();
        block.try_reserve_exact(bytes).map_err(|_| OutOfMemory::new(Kind::Host, bytes))?;
        block.resize(bytes, 0);
        Ok(block.into_boxed_slice())
    }

    fn address(block: &Box<[u8]>) -> usize {
        block.as_ptr().addr()
    }
}

/// A block and its grant. Dropping it frees the one and then releases the other.
#[derive(Debug)]
pub struct Page<A: PageAllocator = HostPages> {
    block: A::Block,
    grant: Grant,
    /// The address that the recorder was told.
    recorded: Option<usize>,
    bytes: usize,
    is_last_resort: bool,
    /// A block may need its allocator until it is freed.
    _allocator: Arc<A>,
}

impl<A: PageAllocator> Page<A> {
    pub(super) fn new(
        block: A::Block,
        bytes: usize,
        grant: Grant,
        is_last_resort: bool,
        allocator: Arc<A>,
    ) -> Self {
        let recorded = (!A::IS_RECORDED).then(|| A::address(&block));
        recorded.inspect(|&address| dispatch::record_alloc(A::KIND, address, bytes));
        Self { block, grant, recorded, bytes, is_last_resort, _allocator: allocator }
    }

    /// The size of the block.
    pub fn size(&self) -> usize {
        self.bytes
    }

    /// The part of the grant that the allocator could not make. It stays set aside until the
    /// page is dropped, so that the pool does not promise it again. A last-resort page has none.
    pub fn unused(&self) -> usize {
        self.grant.bytes() - self.bytes
    }

    /// Whether the allocator failed every larger size that was tried, so that this has the
    /// least size. Going to disk is then better than using a page per record.
    pub fn is_last_resort(&self) -> bool {
        self.is_last_resort
    }
}

impl<A: PageAllocator> Deref for Page<A> {
    type Target = A::Block;

    fn deref(&self) -> &A::Block {
        &self.block
    }
}

impl<A: PageAllocator> DerefMut for Page<A> {
    fn deref_mut(&mut self) -> &mut A::Block {
        &mut self.block
    }
}

impl<A: PageAllocator> Drop for Page<A> {
    fn drop(&mut self) {
        self.recorded.inspect(|&address| dispatch::record_free(A::KIND, address));
    }
}
