use fleet_process::{Lines, Split};

/// The lines of a stream that arrives in `pieces`, with `None` for one that is too long.
fn split<'a>(pieces: impl IntoIterator<Item = &'a [u8]>, limit: usize) -> Vec<Option<Vec<u8>>> {
    let (mut lines, mut found) = (Lines::new(limit), Vec::new());
    for piece in pieces.into_iter().map(Some).chain([None]) {
        match piece {
            Some(piece) => lines.space().extend_from_slice(piece),
            None => lines.end(),
        }
        while let Some(split) = lines.advance() {
            found.push(match split {
                Split::Line(line) => Some(lines.get(line).to_vec()),
                Split::Oversized => None,
            });
        }
    }
    found
}

#[test]
fn any_chunking_gives_the_same_lines() {
    for seed in 0..2000 {
        let mut random = fastrand::Rng::with_seed(seed);
        let limit = random.usize(1..12);
        let byte = |_| random.choice(*b"\n\n\r abc{\xc3\xa9\xff").unwrap();
        let stream: Vec<u8> = (0..seed % 80).map(byte).collect();
        let expected: Vec<_> = (stream.split(|&byte| byte == b'\n'))
            .map(|line| (line.len() <= limit).then(|| line.trim_ascii_end().to_vec()))
            .filter(|line| line.as_ref().is_none_or(|line| !line.is_empty()))
            .collect();

        let (mut rest, longest) = (&stream[..], random.usize(1..30));
        let pieces = std::iter::from_fn(|| {
            let length = random.usize(0..=longest).min(rest.len());
            if rest.is_empty() { None } else { rest.split_off(..length) }
        });
        assert_eq!(split(pieces, limit), expected, "seed {seed}");
    }
}

#[test]
fn an_endless_line_takes_bounded_memory() {
    let (mut lines, mut reports) = (Lines::new(100_000), 0);
    for _ in 0..1000 {
        let buffer = lines.space();
        assert!(buffer.capacity() < 400_000);
        buffer.extend_from_slice(&[b'x'; 10_000]);
        reports += std::iter::from_fn(|| lines.advance()).count();
    }
    assert_eq!(reports, 1);
}
