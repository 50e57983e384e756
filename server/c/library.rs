//! What the front end knows of the C library: its functions' other names, those that never return, and the macros
//! that are better left as calls. What the functions do with their arguments is in `checks`.

/// A name without what fortification, built-ins and the library's internals add to it.
pub fn plain_name(function: &str) -> &str {
    let prefixes = ["__builtin_", "__GI_", "__libc_", "__isoc99_", "__isoc23_", "_IO_", "__"];
    let name = prefixes.iter().fold(function, |name, prefix| name.strip_prefix(prefix).unwrap_or(name));
    let suffixes = ["_chk", "_unlocked", "_internal"];
    let name = suffixes.iter().fold(name, |name, suffix| name.strip_suffix(suffix).unwrap_or(name));
    ["_sse", "_ssse", "_avx", "_evex"].iter().fold(name, |name, it| name.split(it).next().unwrap_or(name))
}

/// Whether a compiler may turn a call of `written` into one of `compiled`.
pub fn may_compile_to(written: &str, compiled: &str) -> bool {
    let (written, compiled) = (plain_name(written), plain_name(compiled));
    written == compiled
        || compiled.strip_prefix('v') == Some(written)
        || compiled.strip_suffix("64") == Some(written)
        || matches!(
            (written, compiled),
            ("printf", "puts" | "vfprintf")
                | ("fprintf", "fputs" | "fwrite")
                | ("fputs", "fwrite")
                | ("sprintf" | "strcat", "strcpy" | "stpcpy" | "strlen")
                | ("strcpy" | "memmove" | "mempcpy" | "bcopy", "memcpy" | "memmove")
                | ("memcpy", "memmove")
                | ("memcmp" | "strncmp" | "strcmp", "bcmp" | "memcmp")
                | ("bzero", "memset")
                | ("realloc", "malloc")
                | ("strchr", "index")
                | ("index", "strchr")
        )
}

/// Whether a compiler may put plain loads and stores in the place of a call.
pub fn may_be_inlined(function: &str) -> bool {
    matches!(
        plain_name(function),
        "strlen" | "strcmp" | "strncmp" | "strcpy" | "memcpy" | "memmove" | "memset" | "memcmp"
    )
}

/// Whether a function that never returns is known to run none of the program's exit handlers.
pub fn skips_exit_handlers(function: &str) -> bool {
    matches!(
        plain_name(function),
        "_exit" | "_Exit" | "abort" | "unreachable" | "trap" | "__assert_fail" | STOP
    )
}

/// Whether a library function never returns, for when the header that says so is missing.
pub fn never_returns(function: &str) -> bool {
    matches!(
        plain_name(function),
        "exit"
            | "_exit"
            | "_Exit"
            | "abort"
            | "longjmp"
            | "siglongjmp"
            | "pthread_exit"
            | "unreachable"
            | "trap"
            | STOP
    )
}

/// Whether it is a library function without a contract that takes nothing and gives nothing back.
pub fn is_query(function: &str) -> bool {
    let name = plain_name(function);
    name.starts_with("ctype_")
        || name.starts_with("va_")
        || matches!(
            name,
            "errno_location" | "strerror" | "putchar" | "assert" | "offsetof" | "tolower" | "toupper"
        )
}

/// Whether it overwrites its first argument, as a program does with a secret that it is done with.
pub fn can_wipe(function: &str) -> bool {
    matches!(plain_name(function), "memset" | "bzero" | "explicit_bzero" | "memset_s" | "memset_explicit")
}

/// What a call of a library function that ends the process tells whoever waits for it.
pub enum ExitStatus {
    Failure,
    FirstArgument,
}

pub fn exit_status(function: &str) -> Option<ExitStatus> {
    match plain_name(function) {
        "abort" | "trap" | "assert_fail" | STOP => Some(ExitStatus::Failure),
        "exit" | "_exit" | "_Exit" | "quick_exit" | "err" | "errx" | "verr" | "verrx" | "error" => {
            Some(ExitStatus::FirstArgument)
        }
        _ => None,
    }
}

/// Whether the function goes on using a string that it was given, after it has returned.
pub fn keeps_string(function: &str) -> bool {
    matches!(plain_name(function), "putenv" | "openlog" | "strtok" | "getopt" | "getopt_long")
}

/// The functions that leave a block by no statement of its own.
pub const JUMPS: [&str; 7] =
    ["longjmp", "siglongjmp", "_longjmp", "setjmp", "sigsetjmp", "pthread_exit", "pthread_cancel"];

/// The function of the vendored header by which a guard stops the program.
pub const STOP: &str = "civguard_fail";

/// What a boundary layer calls when it refuses a value.
pub const REFUSED: &str = "civguard_refused";

/// What a boundary layer puts before the name of a function, to name its wrapper.
pub const WRAPPER_PREFIX: &str = "civguard_layer_";

/// Its macro that checks a string of the attacker's, and copies it.
pub const COPY: &str = "copy_owned_string";

/// The checks in the header that civguard vendors.
pub const ORACLES: [&str; 26] = [
    "is_pointer_mapped",
    "is_pointer_writable",
    "is_array_mapped",
    "is_array_writable",
    "is_string_mapped",
    "is_prefix_mapped",
    "is_vector_mapped",
    "is_string_vector_mapped",
    "is_string_vector_writable",
    "is_code_mapped",
    "is_pointer_owned",
    "is_pointer_owned_writable",
    "is_array_owned",
    "is_array_owned_writable",
    "is_string_owned",
    "is_prefix_owned",
    "is_vector_owned",
    "is_string_vector_owned",
    "is_string_vector_owned_writable",
    "is_code_owned",
    "is_block_owned",
    "is_in_domain",
    "verify_format",
    "is_unchanged",
    "was_handed_out",
    "civguard_take_back",
];

/// Macros whose call says more than their expansion. A check in `assert` is no check in a release build.
pub(super) fn is_opaque_macro(name: &str) -> bool {
    matches!(name, "assert" | "va_start" | "va_arg" | "va_copy" | "va_end" | "offsetof")
        || name == COPY
        || ORACLES.contains(&name)
}
