//! Giving every run of the command the standard input that we were given.

use std::fs::File;
use std::io::{self, IsTerminal, Read, Seek, SeekFrom, Write};
use std::os::fd::AsFd;
use std::process::Stdio;
use std::sync::{Mutex, RwLock};
use std::thread;

/// What has been read from a pipe so far, in the pieces in which it came. An empty one is its end.
static PIECES: RwLock<Vec<&'static [u8]>> = RwLock::new(Vec::new());
static READING: Mutex<()> = Mutex::new(());

/// A pipe is read only a little further than some run has asked for, since it may never end.
pub fn replay() -> io::Result<Stdio> {
    // A run is not in the foreground, and nobody could type the same input for each.
    if io::stdin().is_terminal() {
        return Ok(Stdio::null());
    }
    let mut ours = File::from(io::stdin().as_fd().try_clone_to_owned()?);
    if let Ok(start) = ours.stream_position() {
        let mut again = File::open("/proc/self/fd/0")?;
        again.seek(SeekFrom::Start(start))?;
        return Ok(again.into());
    }
    let (reader, mut writer) = io::pipe()?;
    thread::spawn(move || (0..).map_while(piece).try_for_each(|piece| writer.write_all(piece)));
    Ok(reader.into())
}

fn piece(index: usize) -> Option<&'static [u8]> {
    let known = || PIECES.read().ok()?.get(index).copied();
    let read = || {
        let _turn = READING.lock().ok()?;
        known().or_else(|| {
            let mut buffer = [0; 1 << 16];
            let length = io::stdin().read(&mut buffer).unwrap_or(0);
            let piece: &[u8] = buffer[..length].to_vec().leak();
            PIECES.write().ok()?.push(piece);
            Some(piece)
        })
    };
    known().or_else(read).filter(|piece| !piece.is_empty())
}
