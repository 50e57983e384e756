//! What the C library does with its arguments, and which macros are better left as calls.

/// How a function treats one of its arguments.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Parameter {
    /// Read up to its NUL.
    String,
    /// Read up to its NUL, or for its `Length` if that comes first.
    Prefix,
    /// Read for the product of the `Length` arguments.
    Input,
    /// Written, for the product of the `Length` arguments where there are any.
    Output,
    Length,
    /// The size, or a factor of the size, of an allocation.
    Size,
    Freed,
    Stream,
    Descriptor,
    /// A `printf` format, which the variable arguments follow.
    Format,
    Other,
}

/// The parameters of a function of the C library.
pub fn parameters(function: &str) -> Option<&'static [Parameter]> {
    use Parameter::*;
    Some(match plain_name(function) {
        "strlen" | "strdup" | "puts" | "atoi" | "atol" | "atoll" | "atof" | "getenv" | "perror"
        | "unlink" | "remove" | "system" | "chdir" | "opendir" | "rmdir" | "gettext" => &[String],
        "strchr" | "strrchr" | "strtol" | "strtoul" | "strtoll" | "strtoull" | "strtod" | "open" | "stat"
        | "lstat" | "access" | "mkdir" | "dlopen" => &[String, Other],
        "strcmp" | "strcasecmp" | "strcoll" | "strstr" | "strcasestr" | "strspn" | "strcspn" | "strpbrk"
        | "fopen" | "popen" | "rename" | "sscanf" | "setenv" | "dgettext" => &[String, String],
        "strncmp" | "strncasecmp" => &[Prefix, Prefix, Length],
        "strnlen" | "strndup" => &[Prefix, Length],
        "strcpy" | "strcat" | "stpcpy" => &[Output, String],
        "strncpy" | "stpncpy" | "strncat" => &[Output, Prefix, Length],
        "strlcpy" | "strlcat" => &[Output, String, Length],
        "memcpy" | "memmove" | "mempcpy" => &[Output, Input, Length],
        "memcmp" | "bcmp" => &[Input, Input, Length],
        "memchr" | "memrchr" => &[Input, Other, Length],
        "memset" => &[Output, Other, Length],
        "bzero" | "explicit_bzero" | "getcwd" => &[Output, Length],
        "bcopy" => &[Input, Output, Length],
        "qsort" => &[Output, Length, Length, Other],
        "malloc" | "alloca" | "valloc" => &[Size],
        "calloc" => &[Size, Size],
        "aligned_alloc" | "memalign" => &[Other, Size],
        "posix_memalign" => &[Other, Other, Size],
        "realloc" => &[Freed, Size],
        "reallocarray" => &[Freed, Size, Size],
        "free" => &[Freed],
        "fwrite" => &[Input, Length, Length, Stream],
        "fread" => &[Output, Length, Length, Stream],
        "fgets" => &[Output, Length, Stream],
        "fputs" => &[String, Stream],
        "fputc" | "putc" | "ungetc" => &[Other, Stream],
        "fclose" | "pclose" | "fflush" | "fgetc" | "getc" | "feof" | "ferror" | "clearerr" | "fileno"
        | "ftell" | "ftello" | "fseek" | "fseeko" | "rewind" | "setvbuf" | "fscanf" => &[Stream],
        "read" | "pread" | "recv" | "recvfrom" => &[Descriptor, Output, Length],
        "write" | "pwrite" | "send" | "sendto" => &[Descriptor, Input, Length],
        "close" | "fstat" | "lseek" | "fsync" | "fcntl" | "ioctl" | "dup" | "fdopen" | "ftruncate" => {
            &[Descriptor]
        }
        "printf" | "vprintf" | "warn" | "warnx" => &[Format],
        "fprintf" | "vfprintf" => &[Stream, Format],
        "dprintf" | "vdprintf" => &[Descriptor, Format],
        "sprintf" | "vsprintf" => &[Output, Format],
        "snprintf" | "vsnprintf" => &[Output, Length, Format],
        "asprintf" | "vasprintf" | "syslog" | "vsyslog" | "err" | "errx" => &[Other, Format],
        _ => return None,
    })
}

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

/// The argument that the function's result points into, if any.
pub fn returned_argument(function: &str) -> Option<usize> {
    match plain_name(function) {
        "gettext" | "strchr" | "strrchr" | "strstr" | "strpbrk" | "memchr" | "basename" => Some(0),
        "dgettext" | "dcgettext" => Some(1),
        _ => None,
    }
}

/// Whether the function copies what its second argument points to into what its first does.
pub fn is_copy(function: &str) -> bool {
    matches!(plain_name(function), "memcpy" | "memmove" | "mempcpy")
}

/// Whether the function writes all of its second argument, a string, to its first.
pub fn is_string_copy(function: &str) -> bool {
    matches!(plain_name(function), "strcpy" | "stpcpy" | "strcat")
}

/// Whether the function returns its argument's magnitude, or its bytes in another order.
pub fn converts_number(function: &str) -> bool {
    let name = plain_name(function);
    name.starts_with("bswap")
        || matches!(name, "abs" | "labs" | "llabs" | "ntohl" | "ntohs" | "htonl" | "htons")
}

/// For when the header that says so is missing.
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
    )
}

/// What `printf` does with one of its variable arguments.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Conversion {
    String,
    /// A string of which at most so many bytes are read.
    Prefix(usize),
    /// The same, with the argument before it as the limit.
    PrefixByArgument,
    /// The `*` that limits the next argument.
    Precision,
    /// Printed by its value alone.
    Value,
    /// `%n`, or a project's own extension.
    Other,
}

/// One for each argument that `format` takes.
pub fn conversions(format: &str) -> Vec<Conversion> {
    let mut all = Vec::new();
    let mut rest = format;
    while let Some((_, after)) = rest.split_once('%') {
        let length = after.find(|it: char| !"-+ #'0123456789.*hlLqjzt".contains(it)).unwrap_or(after.len());
        let (options, tail) = after.split_at(length);
        let (width, precision) = options.split_once('.').map_or((options, None), |(a, b)| (a, Some(b)));
        let is_starred = precision.is_some_and(|precision| precision.starts_with('*'));
        all.extend(width.contains('*').then_some(Conversion::Value));
        all.extend(is_starred.then_some(Conversion::Precision));
        let mut letters = tail.chars();
        all.extend(match (letters.next(), precision.and_then(|digits| digits.parse().ok())) {
            (None | Some('%' | 'm'), _) => None,
            (Some('s'), _) if is_starred => Some(Conversion::PrefixByArgument),
            (Some('s'), limit) => Some(limit.map_or(Conversion::String, Conversion::Prefix)),
            (Some('p'), _) if tail[1..].starts_with(char::is_alphabetic) => Some(Conversion::Other),
            (Some(letter), _) if "diouxXeEfFgGaAcp".contains(letter) => Some(Conversion::Value),
            _ => Some(Conversion::Other),
        });
        rest = letters.as_str();
    }
    all
}

/// The checks in the header that civguard vendors.
pub const ORACLES: [&str; 15] = [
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
    "is_in_domain",
    "verify_format",
    "is_unchanged",
    "was_handed_out",
    "civguard_take_back",
];

/// Macros whose call says more than their expansion. A check in `assert` is no check in a release build.
pub(super) fn is_opaque_macro(name: &str) -> bool {
    matches!(name, "assert" | "va_start" | "va_arg" | "va_copy" | "va_end" | "offsetof")
        || ORACLES.contains(&name)
}

/// Whether a project's own function of this name may well end the program.
pub fn sounds_fatal(name: &str) -> bool {
    ["die", "fatal", "exit", "err", "panic", "abort", "bail", "quit", "fail"]
        .iter()
        .any(|it| name.contains(it))
}
