//! Mapping files, passing them on, and searching their bytes.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixDatagram;
use std::path::Path;
use std::time::Duration;

use memmap2::{Mmap, MmapMut, MmapOptions};

/// Maps `size` bytes of a file that this process made, and that others only read or unlink.
///
/// Disk space is taken first: a store into a hole on a full disk would raise `SIGBUS`.
pub fn map(file: &File, start: usize, size: usize) -> io::Result<MmapMut> {
    reserve_disk(file, start, size)?;
    // SAFETY: no other process changes the file's bytes or its length.
    unsafe { MmapOptions::new().offset(start as u64).len(size).map_mut(file) }
}

fn reserve_disk(file: &File, start: usize, size: usize) -> io::Result<()> {
    let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: 0 };
    // SAFETY: `limit` is valid for writing.
    unsafe { libc::getrlimit(libc::RLIMIT_FSIZE, &mut limit) };
    // Past that limit the kernel would kill the program with SIGXFSZ.
    if (start + size) as libc::rlim_t > limit.rlim_cur {
        return Err(io::Error::from_raw_os_error(libc::EFBIG));
    }
    loop {
        // SAFETY: the descriptor is open.
        match unsafe { libc::posix_fallocate(file.as_raw_fd(), start as _, size as _) } {
            0 => return Ok(()),
            libc::EINTR => {}
            code => return Err(io::Error::from_raw_os_error(code)),
        }
    }
}

pub fn map_binary(path: &Path) -> io::Result<Mmap> {
    // SAFETY: linkers replace a binary by a new file, and leave the old one's bytes alone.
    unsafe { Mmap::map(&File::open(path)?) }
}

/// Passes an open file to whoever listens at `socket`, and waits briefly if they are behind.
pub fn send(file: &File, socket: &Path) -> io::Result<()> {
    const SIZE: u32 = size_of::<i32>() as u32;
    let sender = UnixDatagram::unbound()?;
    sender.set_write_timeout(Some(Duration::from_millis(200)))?;
    sender.connect(socket)?;
    let mut control = [0_usize; 4];
    // SAFETY: all zeroes is an empty message. `control` is aligned for a header, and has room for
    // one with a descriptor.
    let sent = unsafe {
        let mut message = std::mem::zeroed::<libc::msghdr>();
        message.msg_control = control.as_mut_ptr().cast();
        message.msg_controllen = libc::CMSG_SPACE(SIZE) as _;
        let header = libc::CMSG_FIRSTHDR(&message);
        ((*header).cmsg_level, (*header).cmsg_type) = (libc::SOL_SOCKET, libc::SCM_RIGHTS);
        (*header).cmsg_len = libc::CMSG_LEN(SIZE) as _;
        libc::CMSG_DATA(header).cast::<i32>().write(file.as_raw_fd());
        libc::sendmsg(sender.as_raw_fd(), &message, libc::MSG_NOSIGNAL)
    };
    if sent < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// libc's search, which is as fast in a build without optimisation.
pub fn find(text: &[u8], part: &[u8]) -> Option<usize> {
    // That crate's search is the faster one, but only if it is optimised.
    if !cfg!(debug_assertions) {
        return memchr::memmem::find(text, part);
    }
    // SAFETY: the pointers and lengths are those of the slices.
    let found =
        unsafe { libc::memmem(text.as_ptr().cast(), text.len(), part.as_ptr().cast(), part.len()) };
    (!found.is_null()).then(|| found.addr() - text.as_ptr().addr())
}
