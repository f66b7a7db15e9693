//! Any listing gives only ids that can be passed to a CLI as one argument.
#![no_main]

libfuzzer_sys::fuzz_target!(|listing: &str| {
    for model in fleet_vendors::cursor::parse_models(listing).into_iter().flat_map(|c| c.models) {
        let is_odd = |c: char| c.is_whitespace() || c.is_control();
        assert!(!model.id.is_empty() && !model.id.contains(is_odd), "{:?}", model.id);
    }
});
