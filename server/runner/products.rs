//! The objects, libraries and programs in the copy, and which of them an edit makes stale.
//!
//! A build's own rules cannot be trusted with that: many a Makefile does not know which file includes which. But
//! every product is compiled with `-g`, so it holds the names of the C files that went into it. Those that name an
//! edited file are made to look old. If the build then leaves one of them as it is, it has to start from nothing.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use regex::bytes::{Regex, RegexBuilder};

use super::mirror::Manifest;
use crate::paths::base_name;

const OLD: Duration = Duration::from_secs(86_400);
/// The endings of the files that stand for an object in rules that call Libtool. APR's have the second for shared ones.
const STAND_INS: [&str; 2] = ["lo", "slo"];

/// Whether `file` is an object, a program or a library.
pub fn is_compiled(file: &Path) -> bool {
    let mut magic = [0; 4];
    File::open(file).and_then(|mut it| it.read_exact(&mut magic)).is_ok()
        && matches!(&magic, b"\x7fELF" | b"!<ar")
}

/// Libtool's rules look at a text file that stands for the object or the library.
pub fn is_product(file: &Path) -> bool {
    is_compiled(file)
        || file.extension().is_some_and(|it| it == "la" || STAND_INS.iter().any(|own| it == *own))
}

/// Makes `file` older than any source.
pub fn age(file: &Path) -> io::Result<()> {
    File::open(file)?.set_modified(SystemTime::UNIX_EPOCH + OLD)
}

pub fn is_aged(file: &Path) -> bool {
    file.symlink_metadata().and_then(|it| it.modified()).is_ok_and(|it| it == SystemTime::UNIX_EPOCH + OLD)
}

/// Ages what is stale now that the C files and headers in `changed` have changed, and returns it.
pub fn invalidate(tree: &Path, sources: &Manifest, changed: &BTreeSet<String>) -> io::Result<Vec<PathBuf>> {
    let files = files_in(tree);
    let mut names = BTreeSet::from_iter(changed.iter().map(|it| base_name(it).to_owned()));
    if changed.iter().any(|it| it.ends_with(".h") && sources.contains_key(it))
        && !is_spelled_out(&files, changed)
    {
        names.extend(sources.keys().filter(|it| it.ends_with(".c")).map(|it| base_name(it).to_owned()));
    }
    add_includers(&files, &mut names);
    let stale = naming(&files, &names);
    for product in &stale {
        age(product)?;
        // Libtool's `a.lo` lies beside `a.o`, or beside the folder of `.libs/a.o`.
        let places = product.ancestors().skip(1).take(2).filter_map(|it| Some(it.join(product.file_stem()?)));
        let stand_ins = places.flat_map(|own| STAND_INS.map(|it| own.with_added_extension(it)));
        stand_ins.filter(|it| files.contains(it)).try_for_each(|it| age(&it))?;
    }
    Ok(stale)
}

/// Whether a product holds code of the C file.
pub fn is_built_from(tree: &Path, file: &str) -> bool {
    let Some(pattern) = pattern(&BTreeSet::from([base_name(file).to_owned()]), "", r"\x00") else {
        return true;
    };
    files_in(tree).iter().any(|it| is_compiled(it) && !is_aged(it) && holds(it, &pattern))
}

/// Whether only changed files name the changed headers. Any other header may also come in through a flag or a macro.
fn is_spelled_out(files: &BTreeSet<PathBuf>, changed: &BTreeSet<String>) -> bool {
    changed.iter().filter(|it| it.ends_with(".h")).all(|header| {
        let pattern = include_pattern(&BTreeSet::from([base_name(header).to_owned()]));
        let includers =
            Vec::from_iter(files.iter().filter(|it| is_c(it) && pattern.iter().any(|own| holds(it, own))));
        !includers.is_empty() && includers.iter().all(|it| changed.iter().any(|own| it.ends_with(own)))
    })
}

/// Adds the names of the files that include one of `names`, directly or not.
fn add_includers(files: &BTreeSet<PathBuf>, names: &mut BTreeSet<String>) {
    let mut new = names.clone();
    while let Some(pattern) = include_pattern(&new) {
        let includers = files.iter().filter(|it| is_c(it) && holds(it, &pattern));
        let found = includers.filter_map(|it| Some(it.file_name()?.to_str()?.to_owned()));
        new = found.filter(|it| names.insert(it.clone())).collect();
    }
}

/// The products that hold one of the names, which a linker may have merged with the end of a longer one.
/// A product that is old already is the user's, and no rule has made it.
fn naming(files: &BTreeSet<PathBuf>, names: &BTreeSet<String>) -> Vec<PathBuf> {
    let Some(pattern) = pattern(names, "", r"\x00") else { return Vec::new() };
    files.iter().filter(|it| is_compiled(it) && !is_aged(it) && holds(it, &pattern)).cloned().collect()
}

fn include_pattern(names: &BTreeSet<String>) -> Option<Regex> {
    pattern(names, r#"["</]"#, r#"[">]"#)
}

fn pattern(names: &BTreeSet<String>, before: &str, after: &str) -> Option<Regex> {
    let any = Vec::from_iter(names.iter().map(|it| regex::escape(it))).join("|");
    let built = RegexBuilder::new(&format!("{before}({any}){after}")).size_limit(usize::MAX).build();
    built.ok().filter(|_| !names.is_empty())
}

fn holds(file: &Path, pattern: &Regex) -> bool {
    fs::read(file).is_ok_and(|bytes| pattern.is_match(&bytes))
}

fn is_c(file: &Path) -> bool {
    let endings = ["c", "h", "cc", "cpp", "cxx", "hh", "hpp", "inc", "inl", "def"];
    file.extension().is_some_and(|own| endings.iter().any(|it| own == *it))
}

fn files_in(tree: &Path) -> BTreeSet<PathBuf> {
    let walk = ignore::WalkBuilder::new(tree).standard_filters(false).build().flatten();
    walk.filter(|it| it.file_type().is_some_and(|it| it.is_file())).map(|it| it.into_path()).collect()
}
