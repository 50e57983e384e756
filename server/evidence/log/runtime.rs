//! Tells the sanitizers' own frames from the program's.

use crate::finding::Frame;
use crate::paths::base_name;

const INTERCEPTOR_PREFIXES: [&str; 5] =
    ["__interceptor_trampoline_", "___interceptor_", "__interceptor_", "__asan_wrap_", "wrap_"];
const NAMESPACES: [&str; 9] = [
    "__asan",
    "__hwasan",
    "__msan",
    "__tsan",
    "__ubsan",
    "__lsan",
    "__sanitizer",
    "__interception",
    "fuzzer::",
];
const LIBRARIES: [&str; 7] =
    ["libasan.", "libhwasan.", "liblsan.", "libtsan.", "libubsan.", "libclang_rt.", "clang_rt."];
const FOLDERS: [&str; 2] = ["/libsanitizer/", "compiler-rt/lib/"];
const FILE_PREFIXES: [&str; 7] = ["asan_", "hwasan_", "lsan_", "tsan_", "msan_", "ubsan_", "sanitizer_"];

/// clang links its interceptors into the program under the C library's own names, with no source.
const INTERCEPTED: &str = "aligned_alloc asprintf atoi atol atoll bcmp bsearch bzero calloc fclose fflush fgets \
    fopen fprintf fputs fread free fscanf fwrite getdelim getline index malloc memalign memchr memcmp memcpy \
    memmem memmove memrchr memset posix_memalign pread printf pthread_create puts pwrite qsort qsort_r read readv \
    realloc reallocarray realpath recv recvfrom recvmsg scanf send sendmsg sendto snprintf sprintf sscanf \
    strcasecmp strcasestr strcat strchr strchrnul strcmp strcpy strcspn strdup strlen strncasecmp strncat strncmp \
    strncpy strndup strnlen strpbrk strrchr strspn strstr strtok strtol strtoll valloc vasprintf vfprintf vprintf \
    vsnprintf vsprintf vsscanf wcslen write writev printf_common scanf_common MemcmpInterceptorCommon";

/// `symbol` is the function's name as the report or the binary spells it.
pub fn is_sanitizer(symbol: Option<&str>, frame: &Frame) -> bool {
    let symbol = symbol.unwrap_or_default();
    let name = symbol.split('(').next().unwrap_or_default();
    let module = frame.module.as_deref().map(base_name);
    let is_own_file = |file: &str| {
        let name = base_name(file);
        FOLDERS.iter().any(|folder| file.contains(folder))
            || (FILE_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
                && [".cpp", ".cc", ".inc", ".cpp.o"].iter().any(|extension| name.ends_with(extension)))
    };
    let is_linked_in = || {
        let name = name.trim_start_matches("__isoc99_").trim_start_matches("__isoc23_");
        module.is_some_and(|module| !module.contains(".so") && !module.ends_with(".dylib"))
            && INTERCEPTED.split(' ').any(|known| known == name)
    };
    name.contains("__interceptor_")
        || name.split(' ').any(|word| NAMESPACES.iter().any(|prefix| word.starts_with(prefix)))
        || module.is_some_and(|module| LIBRARIES.iter().any(|prefix| module.starts_with(prefix)))
        || frame.file.as_deref().map_or_else(is_linked_in, is_own_file)
}

/// Whether a sanitizer is printing its report on this stack, or ending the program after it.
pub fn is_reporting(stack: &[Frame]) -> bool {
    let is_reporter = |name: &str| ["Report", "_report", "Die", "::Abort"].iter().any(|it| name.contains(it));
    stack.iter().any(|frame| frame.is_sanitizer && frame.function.as_deref().is_some_and(is_reporter))
}

/// Whether a sanitizer is describing a bad access on this stack.
pub fn is_describing(stack: &[Frame]) -> bool {
    stack.iter().any(|it| {
        it.is_sanitizer && it.function.as_ref().is_some_and(|it| it.ends_with("ReportGenericError"))
    })
}

/// The C library's function that one of the sanitizer's stands in for, or else the name itself.
pub fn intercepted(name: &str) -> &str {
    let stands_in = INTERCEPTOR_PREFIXES.iter().find_map(|prefix| name.strip_prefix(prefix));
    stands_in
        .or_else(|| {
            let own =
                ["__asan_", "__hwasan_", "__msan_", "__tsan_"].iter().find_map(|it| name.strip_prefix(it));
            own.filter(|name| name.starts_with("mem"))
        })
        .unwrap_or(name)
}
