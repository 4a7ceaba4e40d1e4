//! Inputs for the sort, and the answer to compare it with.

/// Seeded lines of up to `longest` bytes, with NUL, invalid UTF-8, and many equal prefixes.
pub fn random_lines(seed: u64, lines: usize, longest: usize) -> Vec<u8> {
    retry_coverage::ignore(|| {
        let (mut random, mut text) = (fastrand::Rng::with_seed(seed), Vec::new());
        for _ in 0..lines {
            let len = random.usize(..=longest) >> random.u32(..3);
            text.extend((0..len).map(|_| b"\0\0\0\0\0\0\t\ra\xff"[random.usize(..10)]));
            text.push(b'\n');
        }
        text
    })
}

pub fn sorted(text: &[u8]) -> Vec<u8> {
    retry_coverage::ignore(|| {
        let lines = text.split_inclusive(|&byte| byte == b'\n');
        let mut lines: Vec<_> =
            lines.map(|line| line.strip_suffix(b"\n").unwrap_or(line)).collect();
        lines.sort();
        lines.into_iter().flat_map(|line| line.iter().chain(b"\n")).copied().collect()
    })
}
