//! Giving an answer's numbers their own spelling never changes its data.
//!
//! The input's first line is the data, and all of it is the answer.
#![no_main]

use serde_json::Value;

libfuzzer_sys::fuzz_target!(|answer: &str| {
    let read = |json: &str| serde_json::from_str::<Value>(json).ok();
    let data = answer.lines().next().and_then(read).unwrap_or_default();
    // serde_json may read a float back a little off.
    if read(&data.to_string()).as_ref() == Some(&data) {
        assert_eq!(read(&fleet::internal::data_as_typed(&data, answer)), Some(data));
    }
});
