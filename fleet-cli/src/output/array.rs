//! A JSON array that is written an item at a time.

use std::{
    fs::File,
    io::{self, Seek, SeekFrom, Write},
};

const END: &[u8] = b"\n]\n";

/// A file holds a whole array after every item, so it is valid JSON even if fleet is killed. A pipe
/// cannot be taken back, and gets the array's end when this is dropped.
pub(super) struct JsonArray {
    file: File,
    is_pipe: bool,
    is_empty: bool,
}

impl JsonArray {
    /// Begins an array in an empty file.
    pub(super) fn begin(file: File) -> io::Result<Self> {
        let mut array = Self { is_pipe: !file.metadata()?.is_file(), file, is_empty: true };
        array.extend("[")?;
        Ok(array)
    }

    pub(super) fn push(&mut self, json: &str) -> io::Result<()> {
        let comma = if self.is_empty { "" } else { "," };
        self.extend(&format!("{comma}\n{json}"))?;
        self.is_empty = false;
        Ok(())
    }

    fn extend(&mut self, text: &str) -> io::Result<()> {
        if self.is_pipe {
            return self.file.write_all(text.as_bytes());
        }
        let start = self.file.stream_position()?;
        if let Err(error) = self.file.write_all(&[text.as_bytes(), END].concat()) {
            // On a full disk there is still room for the end that was there.
            self.file.set_len(start + END.len() as u64)?;
            self.file.seek(SeekFrom::Start(start))?;
            self.file.write_all(END)?;
            return Err(error);
        }
        self.file.seek(SeekFrom::Start(start + text.len() as u64)).map(drop)
    }
}

impl Drop for JsonArray {
    fn drop(&mut self) {
        if self.is_pipe {
            // It fails only if the reader has gone.
            let _ = self.file.write_all(END);
        }
    }
}
