//! The folders show the layers: no module imports one beside it that imports it back.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
};

/// A path from the root of a crate, such as `["transport", "rpc"]`.
type ItemPath = Vec<String>;
/// The source of each module.
type Sources = BTreeMap<ItemPath, String>;

#[test]
fn the_libraries_have_no_import_cycle() {
    for name in ["fleet-process", "fleet-vendors", "fleet"] {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../crates").join(name);
        let mut sources = Sources::new();
        read_modules(&folder.join("src"), &[], &mut sources);
        assert!(sources.len() > 5, "{name} was not found");
        assert_eq!(imports_in_cycles(&sources), Vec::<String>::new(), "in {name}");
    }
}

#[test]
fn a_cycle_is_found_through_groups_and_re_exports() {
    let sources = [
        (vec![], "pub use b::{Other, Thing};"),
        (vec!["a"], "use crate::{c::{self, X}, Thing};"),
        (vec!["b"], "// use crate::c;"),
        (vec!["b", "inner"], "fn f() { super::super::a::g() }"),
        (vec!["c"], ""),
    ];
    let owned = |(path, text): (Vec<&str>, &str)| {
        (path.into_iter().map(str::to_owned).collect(), text.to_owned())
    };
    assert_eq!(imports_in_cycles(&sources.map(owned).into()), ["a -> b", "b -> a"]);
}

fn read_modules(folder: &Path, parent: &[String], sources: &mut Sources) {
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        let name = path.file_stem().unwrap().to_str().unwrap();
        let mut module = parent.to_vec();
        if name != "mod" && name != "lib" {
            module.push(name.to_owned());
        }
        if path.is_dir() {
            read_modules(&path, &module, sources);
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            sources.insert(module, fs::read_to_string(&path).unwrap());
        }
    }
}

/// The imports between sibling modules, at any depth, that are part of a cycle.
fn imports_in_cycles(sources: &Sources) -> Vec<String> {
    let mut imports = BTreeSet::new();
    for (module, source) in sources {
        for path in paths_in(source) {
            let Some(target) = resolve(module, &path, sources) else { continue };
            let shared = module.iter().zip(&target).take_while(|(a, b)| a == b).count();
            // A module and the folder that holds it are one layer.
            if shared < module.len() && shared < target.len() {
                imports.insert((module[..=shared].join("::"), target[..=shared].join("::")));
            }
        }
    }
    let in_cycles = imports.iter().filter(|(from, to)| reaches(&imports, to, from));
    in_cycles.map(|(from, to)| format!("{from} -> {to}")).collect()
}

fn reaches(imports: &BTreeSet<(String, String)>, start: &str, goal: &str) -> bool {
    let mut seen = BTreeSet::from([start]);
    let mut pending = vec![start];
    while let Some(module) = pending.pop() {
        for (from, to) in imports {
            if from == module && seen.insert(to) {
                pending.push(to);
            }
        }
    }
    seen.contains(goal)
}

/// The module that defines what `path` names in `module`, if the path starts outside `module`.
fn resolve(module: &[String], path: &[String], sources: &Sources) -> Option<ItemPath> {
    let ups = path.iter().take_while(|name| *name == "super").count();
    let (mut found, rest) = match ups {
        0 if path[0] == "crate" => (Vec::new(), &path[1..]),
        0 => return None,
        _ => (module[..module.len() - ups].to_vec(), &path[ups..]),
    };
    for name in rest {
        let child = |name: &String| [&found[..], std::slice::from_ref(name)].concat();
        if sources.contains_key(&child(name)) {
            found = child(name);
            continue;
        }
        // The name may be one that the module takes from a child and passes on.
        let mut paths = paths_in(&sources[&found]).into_iter();
        let is_its_origin =
            |path: &ItemPath| path.last() == Some(name) && sources.contains_key(&child(&path[0]));
        if let Some(origin) = paths.find(is_its_origin) {
            found = child(&origin[0]);
        }
        break;
    }
    Some(found)
}

/// Every path of several parts in `source`, with groups such as `a::{b, c}` spelled out.
fn paths_in(source: &str) -> Vec<ItemPath> {
    let code: Vec<_> = source.lines().filter(|line| !line.trim_start().starts_with("//")).collect();
    let mut paths = Vec::new();
    // What stands before each open brace: the start of a path for a group, nothing for a block.
    let mut groups: Vec<String> = Vec::new();
    let mut word = String::new();
    for character in code.join("\n").chars() {
        if character.is_alphanumeric() || character == '_' || character == ':' {
            word.push(character);
            continue;
        }
        let whole = format!("{}{word}", groups.last().map_or("", String::as_str));
        if character == '{' {
            groups.push(if word.ends_with("::") { whole } else { String::new() });
        } else if !word.is_empty() && whole.contains("::") {
            paths.push(whole.split("::").map(str::to_owned).collect());
        }
        if character == '}' {
            groups.pop();
        }
        word.clear();
    }
    paths
}
