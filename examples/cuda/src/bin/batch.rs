//! A batch job whose batch is larger than the GPU: it runs out of memory, splits and finishes.

#![forbid(unsafe_code)]

use std::ops::Range;
use std::sync::Arc;

use anyhow::{Result, ensure};
use cudarc::driver::sys::CUresult::CUDA_ERROR_OUT_OF_MEMORY;
use cudarc::driver::{CudaContext, CudaSlice, CudaStream, DriverError};
use retry_coverage::Retry;

retry_coverage::install!();

const FRAME_BYTES: usize = 1 << 20;
const WATERMARK: [u8; 4096] = [0xA5; 4096];

/// Uncovered: if this allocation fails, the job ends.
#[inline(never)]
fn upload_watermark(stream: &Arc<CudaStream>) -> Result<CudaSlice<u8>, DriverError> {
    let watermark = stream.clone_htod(&WATERMARK)?;
    stream.synchronize()?;
    Ok(watermark)
}

/// Covered: holds all these frames on the GPU at once, and returns the last one's watermark.
fn render(
    stream: &Arc<CudaStream>,
    watermark: &CudaSlice<u8>,
    frames: &Range<usize>,
) -> Result<Vec<u8>, DriverError> {
    let bytes = frames.len() * FRAME_BYTES;
    let mut canvas = stream.alloc_zeros::<u8>(bytes)?;
    let corner = bytes - watermark.len()..bytes;
    stream.memcpy_dtod(watermark, &mut canvas.slice_mut(corner.clone()))?;
    let stamped = stream.clone_dtoh(&canvas.slice(corner))?;
    stream.synchronize()?;
    Ok(stamped)
}

fn main() -> Result<()> {
    let context = CudaContext::new(0)?;
    let stream = context.default_stream();
    let watermark = upload_watermark(&stream)?;
    let batch = 0..context.mem_get_info()?.1 / FRAME_BYTES + 1;

    let retry = Retry::new().attempts(2);
    let retry = retry.when(|error: &DriverError| error.0 == CUDA_ERROR_OUT_OF_MEMORY);
    let step = |_: &mut (), frames: &Range<usize>| {
        let stamped = render(&stream, &watermark, frames);
        let stamped = stamped.inspect_err(|error| println!("frames {frames:?}: {:?}", error.0))?;
        Ok((frames.clone(), stamped))
    };
    let mut done = 0;
    for piece in retry.split(&mut (), batch.clone(), step) {
        let (frames, stamped) = piece?;
        ensure!(frames.start == done && stamped == WATERMARK, "frames {frames:?} are wrong");
        println!("frames {frames:?}: rendered");
        done = frames.end;
    }
    ensure!(done == batch.end, "only {done} of {} frames were rendered", batch.end);
    println!("finished {done} frames");
    Ok(())
}
