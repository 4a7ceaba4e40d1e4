//! Keeping the binaries of a recording open, so that their symbols outlast their files.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::net::Shutdown;
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixDatagram;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock};
use std::thread::{self, JoinHandle};

use nix::errno::Errno;
use nix::sys::socket::{ControlMessageOwned, MsgFlags, recvmsg};
use nix::unistd::close;
use retry_coverage::format::children;

/// Half of the usual limit on a process's descriptors.
const MOST_FILES: usize = 512;

pub struct OpenBinaries {
    /// The socket, and the thread that reads it. `None` on a file system that has no sockets.
    listener: Mutex<Option<(UnixDatagram, JoinHandle<Vec<RawFd>>)>>,
    kept: OnceLock<Vec<RawFd>>,
}

impl OpenBinaries {
    pub(super) fn in_folder(folder: &Path) -> Self {
        let listen = || {
            let folder = File::open(folder).ok()?;
            let socket = UnixDatagram::bind(children::binaries_socket(folder.as_raw_fd())).ok()?;
            Some((socket.try_clone().ok()?, thread::spawn(move || receive(&socket))))
        };
        Self { listener: Mutex::new(listen()), kept: OnceLock::new() }
    }

    fn kept(&self) -> &[RawFd] {
        let stop = || {
            let (socket, receiver) = self.listener.lock().ok()?.take()?;
            socket.shutdown(Shutdown::Read).ok()?;
            receiver.join().ok()
        };
        self.kept.get_or_init(|| stop().unwrap_or_default())
    }

    /// No more files are taken after this, so call it once the command has ended.
    pub fn paths(&self) -> Vec<PathBuf> {
        self.kept().iter().copied().map(path_of).collect()
    }
}

impl Drop for OpenBinaries {
    fn drop(&mut self) {
        self.kept().iter().for_each(|&file| _ = close(file));
    }
}

fn path_of(file: RawFd) -> PathBuf {
    format!("/proc/self/fd/{file}").into()
}

/// Ends when the socket is shut down and empty.
fn receive(socket: &UnixDatagram) -> Vec<RawFd> {
    let (mut kept, mut control) = (BTreeMap::new(), nix::cmsg_space!(RawFd));
    loop {
        let flags = MsgFlags::MSG_CMSG_CLOEXEC;
        let first = match recvmsg::<()>(socket.as_raw_fd(), &mut [], Some(&mut control), flags) {
            Err(Errno::EINTR) => continue,
            message => message.ok().and_then(|message| message.cmsgs().ok()?.next()),
        };
        let Some(ControlMessageOwned::ScmRights(files)) = first else {
            return kept.into_values().collect();
        };
        for file in files {
            let id = fs::metadata(path_of(file)).map(|about| (about.dev(), about.ino()));
            match id.ok().filter(|id| kept.len() < MOST_FILES && !kept.contains_key(id)) {
                Some(id) => _ = kept.insert(id, file),
                None => _ = close(file),
            }
        }
    }
}
