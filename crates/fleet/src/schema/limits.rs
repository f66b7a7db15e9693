//! Keeps a schema from overflowing the validator's stack, or from keeping it busy for ever.

use std::collections::HashMap;

use jsonschema::{Draft, Registry, uri};
use referencing::Resolver;
use serde_json::Value;

/// Of lists and objects. The store cannot read back JSON that is much deeper.
const MAX_NESTING: usize = 100;
/// Of subschemas, counting through each `$ref`.
const MAX_DEPTH: usize = 1_000;
/// A `$ref` used twice at each of 40 levels asks for a trillion checks of one value.
const MAX_CHECKS: usize = 100_000;
/// Room for [`MAX_DEPTH`] levels of the validator. Only what is used takes any memory.
const STACK_BYTES: usize = 64 << 20;

const REFERENCES: [&str; 3] = ["$ref", "$dynamicRef", "$recursiveRef"];
/// The keywords whose subschemas apply to the same value, and not to a part of it.
const IN_PLACE: [&str; 7] = ["allOf", "anyOf", "oneOf", "not", "if", "then", "else"];

/// Runs `work` where the validator has room to recurse, whatever stack the caller has.
pub(super) fn on_deep_stack(
    work: impl FnOnce() -> Result<(), String> + Send,
) -> Result<(), String> {
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, work);
        let thread = thread.map_err(|error| format!("the schema cannot be checked: {error}"))?;
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

pub(super) fn check_nesting(what: &str, value: &Value) -> Result<(), String> {
    let mut unseen = vec![(value, 0)];
    while let Some((value, depth)) = unseen.pop() {
        match value {
            _ if depth > MAX_NESTING => {
                return Err(format!("{what} is nested more than {MAX_NESTING} deep"));
            }
            Value::Array(items) => unseen.extend(items.iter().map(|item| (item, depth + 1))),
            Value::Object(fields) => unseen.extend(fields.values().map(|field| (field, depth + 1))),
            _ => {}
        }
    }
    Ok(())
}

pub(super) fn check_schema(schema: &Value) -> Result<(), String> {
    const BASE: &str = "json-schema:///";
    check_nesting("the schema", schema)?;
    let registry = Registry::new().add(BASE, schema).and_then(|registry| registry.prepare());
    // The validator meets the same fault before it follows any `$ref`, and explains it.
    let (Ok(registry), Ok(base)) = (registry, uri::from_str(BASE)) else { return Ok(()) };
    let mut walk = Walk { draft: Draft::default().detect(schema), measured: HashMap::new() };
    walk.measure(schema, &registry.resolver(base), 0).map(drop)
}

/// What it takes to apply a subschema.
#[derive(Clone, Copy, Default)]
struct Extent {
    depth: usize,
    checks: usize,
}

struct Walk {
    draft: Draft,
    measured: HashMap<*const Value, Extent>,
}

impl Walk {
    /// `above` counts the subschemas on the way to this one.
    fn measure(
        &mut self,
        schema: &Value,
        resolver: &Resolver,
        above: usize,
    ) -> Result<Extent, String> {
        let known = self.measured.get(&std::ptr::from_ref(schema)).copied();
        if above + known.map_or(1, |extent| extent.depth) > MAX_DEPTH {
            return Err(format!(
                "the schema is more than {MAX_DEPTH} levels deep, counting through each `$ref`; shorten its chains of them"
            ));
        }
        if let Some(extent) = known {
            return Ok(extent);
        }
        // A schema may refer to itself, as a tree's does. That way round counts as nothing.
        self.measured.insert(schema, Extent::default());

        let mut extent = Extent { depth: 1, checks: 1 };
        let inner = resolver.in_subresource(self.draft.create_resource_ref(schema));
        let inner = inner.as_ref().unwrap_or(resolver);
        for reference in REFERENCES.iter().filter_map(|keyword| schema.get(keyword)?.as_str()) {
            if let Ok(target) = inner.lookup(reference) {
                let below = self.measure(target.contents(), target.resolver(), above + 1)?;
                extent.depth = extent.depth.max(below.depth + 1);
                extent.checks += below.checks;
            }
        }
        for subschema in self.draft.subresources_of(schema) {
            extent.depth = extent.depth.max(self.measure(subschema, inner, above + 1)?.depth + 1);
        }
        for applied in IN_PLACE.iter().filter_map(|keyword| schema.get(keyword)) {
            for subschema in applied.as_array().map_or(std::slice::from_ref(applied), Vec::as_slice)
            {
                extent.checks += self.measure(subschema, inner, above + 1)?.checks;
            }
        }
        if extent.checks > MAX_CHECKS {
            return Err(format!(
                "the schema checks one value more than {MAX_CHECKS} times, counting through each `$ref`; simplify it"
            ));
        }
        self.measured.insert(schema, extent);
        Ok(extent)
    }
}
