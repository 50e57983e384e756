//! The libraries of the system that the project includes and calls.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;
use std::sync::Arc;

use object::{Object, ObjectSymbol, ReadCache};
use rayon::prelude::*;

use super::census::Census;
use super::{Candidate, Kind, Names, library_name};
use crate::c::{Program, Source};
use crate::paths::base_name;

/// The headers of C, POSIX, glibc and the kernel without `.h`, and their folders.
const STANDARD: &str = "aio alloca ar argp arpa asm asm-generic assert bits byteswap complex config cpio cpuid ctype \
    dirent dlfcn elf endian err errno error execinfo fcntl features fenv float fmtmsg fnmatch fstab fts ftw getopt \
    glob gnu grp iconv ifaddrs inttypes iso646 langinfo libgen libintl limits link linux locale malloc math mcheck \
    memory mntent monetary mqueue net netdb netinet netpacket nl_types obstack paths poll printf pthread pty pwd \
    regex resolv rpc sched search semaphore setjmp shadow signal spawn stdalign stdarg stdatomic stdbit stdbool \
    stdckdint stddef stdint stdio stdio_ext stdlib stdnoreturn string strings sys syscall sysexits syslog tar termio \
    termios tgmath threads time uchar ucontext ulimit unistd utime utmp utmpx values wait wchar wctype wordexp";

/// Whether a header, as `#include` spells it, belongs to the C library or the kernel.
pub fn is_standard_header(header: &str) -> bool {
    let first = header.split('/').next().unwrap_or(header).trim_end_matches(".h");
    first.ends_with("intrin") || STANDARD.split(' ').any(|name| name == first)
}

/// The library that a header belongs to: its folder below `include`, or else its own name.
fn family(path: &str) -> &str {
    let below = path.rsplit_once("/include/").map_or(path, |(_, below)| below);
    let first = below.split('/').find(|part| !part.is_empty() && !part.contains("-linux-")).unwrap_or(below);
    let name = first.trim_end_matches(".h");
    name.rsplit_once('-').filter(|(_, version)| version.starts_with(char::is_numeric)).map_or(name, |it| it.0)
}

#[derive(Default)]
struct Library {
    spellings: BTreeSet<String>,
    headers: BTreeMap<&'static str, Arc<Source>>,
}

pub fn candidates(program: &Program, census: &Census) -> Vec<Candidate> {
    let sources: Vec<_> = program.summed_up().chain(program.cpp().all()).collect();
    let includes: Vec<_> = sources.par_iter().flat_map_iter(|source| program.includes(source)).collect();
    let mut libraries: BTreeMap<String, Library> = BTreeMap::new();
    for (spelling, header) in includes.into_iter().filter(|(spelling, _)| !is_standard_header(spelling)) {
        if header.as_ref().is_some_and(|header| header.is_in_project) {
            continue;
        }
        let name = family(header.as_ref().map_or(&spelling, |header| header.name.as_str()));
        let library = libraries.entry(name.to_owned()).or_default();
        library.spellings.insert(base_name(&spelling).to_owned());
        let (name, mut pending) = (name.to_owned(), Vec::from_iter(header));
        while let Some(header) = pending.pop() {
            if library.headers.insert(header.name.as_str(), header.clone()).is_none() {
                let further = program.includes(&header).into_iter().filter_map(|(_, header)| header);
                pending.extend(further.filter(|it| family(&it.name) == name));
            }
        }
    }
    // What the project defines is its own, or a bundled copy's.
    let is_foreign = |function: &&str| !census.exporters.contains_key(function);
    let candidate = |(name, library): (String, Library)| {
        let has_headers = !library.headers.is_empty();
        let mut offered: Names = if has_headers {
            let declared = library.headers.values().flat_map(|header| header.declared_names());
            declared.map(|it| it.as_str()).filter(is_foreign).filter(|it| !it.starts_with("__")).collect()
        } else {
            let is_unknown = |it: &&'static str| census.headers_declaring(&Names::from([*it])).is_empty();
            let named = census.functions.iter().copied().filter(|function| is_named_after(function, &name));
            named.filter(is_foreign).filter(is_unknown).collect()
        };
        offered.retain(|name| !is_macro_like(name));
        let public = offered.clone();
        let macros = library.headers.values().flat_map(|header| header.macro_names()).map(|it| it.as_str());
        offered.extend(macros.filter(|it| is_foreign(it) && !is_macro_like(it) && !it.starts_with('_')));
        let called: Names = offered.iter().copied().filter(|it| !census.callers(it).is_empty()).collect();
        (!called.is_empty()).then(|| Candidate {
            name: library_name(&name),
            kind: Kind::Linked { has_headers },
            public: &public | &called,
            called,
            offered,
            sources: Names::new(),
            headers: library.spellings,
        })
    };
    libraries.into_iter().filter_map(candidate).collect()
}

fn is_macro_like(function: &str) -> bool {
    !function.contains(char::is_lowercase)
}

/// Whether the function starts with the library's name, as `png_read` and `pngRead` do for `libpng`.
fn is_named_after(function: &str, library: &str) -> bool {
    let short = library.trim_start_matches("lib");
    function.split_at_checked(short.len()).is_some_and(|(start, rest)| {
        start.eq_ignore_ascii_case(short) && rest.starts_with(|it: char| it == '_' || it.is_uppercase())
    })
}

/// Patterns for the installed shared libraries that export any of `functions`.
pub fn binaries(functions: &Names) -> BTreeSet<String> {
    let multiarch = format!("/usr/lib/{}-linux-gnu", std::env::consts::ARCH);
    let folders = [multiarch.as_str(), "/usr/lib64", "/usr/lib", "/usr/local/lib"];
    let files: Vec<_> =
        folders.iter().flat_map(fs::read_dir).flatten().flatten().map(|it| it.path()).collect();
    let exports = |path: &Path| {
        let cache = ReadCache::new(fs::File::open(path).ok()?);
        let binary = object::File::parse(&cache).ok()?;
        let mut own = binary.dynamic_symbols().filter(|symbol| !symbol.is_undefined());
        own.any(|symbol| symbol.name().is_ok_and(|name| functions.contains(name))).then_some(())?;
        // Stack traces name the file that the link leads to.
        let real = path.canonicalize().ok()?;
        Some(format!("{}.so*", real.file_name()?.to_str()?.split_once(".so")?.0))
    };
    let for_linking = files.par_iter().filter(|path| path.extension().is_some_and(|it| it == "so"));
    for_linking.filter_map(|path| exports(path)).collect()
}
