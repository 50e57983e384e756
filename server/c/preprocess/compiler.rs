//! The macros that gcc and clang define by themselves, for a target and for options such as `-std` and `-O2`.
//! `predefined.h` has those that no option changes, and the defaults.

use std::collections::{BTreeMap, BTreeSet};

use super::command::Command;

/// The macros of each 64-bit architecture. The first is the one that most code tests.
const ARCHITECTURES: [(&[&str], &[&str]); 6] = [
    (&["x86_64", "amd64"], &["__x86_64__", "__x86_64", "__amd64__", "__amd64"]),
    (&["aarch64", "arm64"], &["__aarch64__", "__ARM_NEON"]),
    (&["riscv64"], &["__riscv", "__riscv_xlen=64"]),
    (&["powerpc64le", "ppc64le"], &["__powerpc64__", "__powerpc__", "__PPC64__"]),
    (&["loongarch64"], &["__loongarch64", "__loongarch__"]),
    (&["s390x"], &["__s390x__", "__s390__", "__BYTE_ORDER__=__ORDER_BIG_ENDIAN__"]),
];
/// The macros of each system, by a word in the triple. The first that fits counts.
const SYSTEMS: [(&[&str], &[&str]); 7] = [
    (&["android"], &["__ANDROID__", "__linux__", "__linux", "__unix__", "__ELF__"]),
    (&["linux"], &["__linux__", "__linux", "__gnu_linux__", "__unix__", "__ELF__"]),
    (&["apple", "darwin"], &["__APPLE__", "__MACH__"]),
    (&["freebsd"], &["__FreeBSD__", "__unix__", "__ELF__"]),
    (&["netbsd"], &["__NetBSD__", "__unix__", "__ELF__"]),
    (&["openbsd"], &["__OpenBSD__", "__unix__", "__ELF__"]),
    (&["windows", "mingw"], &["_WIN32"]),
];
/// Each of these x86 extensions implies those before it.
const VECTOR_LEVELS: [&str; 9] =
    ["sse", "sse2", "sse3", "ssse3", "sse4.1", "sse4.2", "avx", "avx2", "avx512f"];
/// The prefixes of the macros that announce a processor's features.
const PROCESSOR_MACROS: [&str; 12] = [
    "__SSE", "__SSSE", "__AVX", "__BMI", "__FMA", "__AES", "__SHA", "__PCLMUL", "__POPCNT", "__F16C",
    "__ARM_", "__riscv_",
];
/// The last of an option and its `-fno-` form counts.
const SWITCHES: [(&str, &[&str]); 8] = [
    ("fast-math", &["__FAST_MATH__"]),
    ("exceptions", &["__EXCEPTIONS"]),
    ("freestanding", &["__STDC_HOSTED__=0"]),
    ("short-wchar", &["__WCHAR_TYPE__=unsigned short", "__SIZEOF_WCHAR_T__=2"]),
    ("stack-protector", &["__SSP__"]),
    ("stack-protector-strong", &["__SSP_STRONG__"]),
    ("stack-protector-all", &["__SSP_ALL__"]),
    ("blocks", &["__BLOCKS__"]),
];
/// Options that change the size or the layout of types.
const OTHER_LAYOUTS: [&str; 6] = ["-m16", "-m32", "-mx32", "-mabi=ilp32", "-fshort-enums", "-fpack-struct"];

/// A target triple, such as `x86_64-linux-gnu`.
pub struct Target(String);

impl Target {
    pub fn host() -> Self {
        let architecture = if cfg!(target_arch = "aarch64") { "aarch64" } else { "x86_64" };
        Self(format!(
            "{architecture}-{}",
            if cfg!(target_os = "macos") { "apple-darwin" } else { "linux-gnu" }
        ))
    }

    fn architecture(&self) -> &str {
        self.0.split('-').next().unwrap_or_default()
    }

    fn architecture_macros(&self) -> &'static [&'static str] {
        ARCHITECTURES.iter().find(|it| it.0.contains(&self.architecture())).map_or(&[], |it| it.1)
    }

    fn system_macros(&self) -> &'static [&'static str] {
        SYSTEMS.iter().find(|it| it.0.iter().any(|word| self.0.contains(word))).map_or(&[], |it| it.1)
    }

    /// The macros that name the system and the architecture.
    pub fn names(&self) -> Vec<&'static str> {
        self.system_macros().iter().chain(self.architecture_macros().first()).copied().collect()
    }

    pub fn multiarch(&self) -> String {
        format!("{}-linux-gnu", self.architecture())
    }
}

/// A compiler, with the options that it has been given so far.
pub struct Compiler {
    pub target: Target,
    pub unknown_processor: Option<String>,
    is_clang: bool,
    version: Option<u32>,
    standard: Option<String>,
    /// What follows `-O`.
    optimization: String,
    /// The `-f` options, and whether each is on.
    switches: BTreeMap<String, bool>,
    sanitizers: BTreeSet<String>,
    /// The kind of position-independent code. Distributions' compilers make `PIE` unless told otherwise.
    position: Option<String>,
    /// How many of `VECTOR_LEVELS` there are, if an option has said.
    vector_levels: Option<usize>,
    other_layout: Option<String>,
    has_threads: bool,
    omits_target: bool,
}

impl Compiler {
    pub fn new(command: &Command) -> Self {
        Self {
            target: command.target.clone().map_or_else(Target::host, Target),
            unknown_processor: None,
            is_clang: command.is_clang,
            version: command.version,
            standard: None,
            optimization: "0".into(),
            switches: BTreeMap::new(),
            sanitizers: BTreeSet::new(),
            position: Some("PIE".into()),
            vector_levels: None,
            other_layout: None,
            has_threads: false,
            omits_target: false,
        }
    }

    pub fn take(&mut self, option: &str, value: &str) {
        match option {
            // A C file can borrow the flags of a C++ file.
            "-std" if value.contains("++") => {}
            "-std" => self.standard = Some(value.into()),
            "-ansi" | "--ansi" => self.standard = Some("c89".into()),
            "-target" => self.target = Target(value.into()),
            "-arch" => self.target = Target(format!("{value}-apple-darwin")),
            "-pthread" => self.has_threads = true,
            "-undef" => self.omits_target = true,
            "-fpic" | "-fPIC" | "-fpie" | "-fPIE" => self.position = Some(option[2..].into()),
            "-fno-pic" | "-fno-PIC" | "-fno-pie" | "-fno-PIE" => self.position = None,
            "-fsigned-char" => self.take("-fno-unsigned-char", ""),
            "-fno-signed-char" => self.take("-funsigned-char", ""),
            "-fhosted" => self.take("-fno-freestanding", ""),
            "-m64" => drop(self.other_layout.take_if(|it| it.starts_with("-m"))),
            _ if OTHER_LAYOUTS.iter().any(|it| option.starts_with(it)) => {
                self.other_layout = Some(option.into())
            }
            _ => match option.split_at_checked(2) {
                Some(("-O", level)) => self.optimization = level.into(),
                Some(("-f", name)) => self.take_switch(name),
                Some(("-m", name)) => self.take_processor(name),
                _ => {}
            },
        }
    }

    fn take_switch(&mut self, name: &str) {
        let (is_on, name) = name.strip_prefix("no-").map_or((true, name), |name| (false, name));
        match name.split_once('=').unwrap_or((name, "")) {
            ("sanitize", list) if is_on => self.sanitizers.extend(list.split(',').map(String::from)),
            ("sanitize", list) => {
                self.sanitizers.retain(|it| list.split(',').all(|off| off != it && off != "all"))
            }
            (name, _) => {
                if name.starts_with("stack-protector") {
                    self.switches.retain(|other, _| !other.starts_with("stack-protector"));
                }
                self.switches.insert(name.into(), is_on);
            }
        }
    }

    fn take_processor(&mut self, name: &str) {
        let level = |name| VECTOR_LEVELS.iter().position(|it| *it == name);
        let now = self.vector_levels.unwrap_or(2);
        let feature = format!("__{}", name.trim_start_matches("no-").to_uppercase());
        match (level(name), name.strip_prefix("no-").and_then(level)) {
            (Some(added), _) => self.vector_levels = Some(now.max(added + 1)),
            (_, Some(removed)) => self.vector_levels = Some(now.min(removed)),
            _ if matches!(name, "arch=x86-64" | "arch=armv8-a") => {}
            _ if name.starts_with("arch=") || name.starts_with("cpu=") || is_processor_macro(&feature) => {
                self.unknown_processor = Some(format!("-m{name}"));
            }
            _ => {}
        }
    }

    fn switch(&self, name: &str) -> Option<bool> {
        self.switches.get(name).copied()
    }

    /// Why the types of this target are not the ones that civguard assumes.
    pub fn refusal(&self) -> Option<String> {
        let is_lp64 =
            !self.target.architecture_macros().is_empty() && self.target.system_macros() != ["_WIN32"];
        let cause = self.other_layout.as_ref().or((!is_lp64).then_some(&self.target.0))?;
        Some(format!("its types are given the sizes of a 64-bit Unix, which `{cause}` changes"))
    }

    /// The lines that turn the defaults of `predefined.h` into this compiler's macros.
    pub fn macros(&self) -> String {
        let switched = SWITCHES.iter().filter(|it| self.switch(it.0) == Some(true)).flat_map(|it| it.1);
        let mut lines = self.language() + &String::from_iter(switched.map(|it| define(it)));
        if self.omits_target {
            lines.extend(["__GNUC__", "__GNUC_MINOR__", "__LP64__", "_LP64"].map(undefine));
        } else {
            lines += &(self.identity() + &self.machine() + &self.code_generation());
        }
        let has_openmp = self.switch("openmp") == Some(true);
        lines.extend(
            has_openmp.then(|| define(if self.is_clang { "_OPENMP=202011" } else { "_OPENMP=201511" })),
        );
        lines.extend((self.has_threads || (has_openmp && !self.is_clang)).then(|| define("_REENTRANT")));
        lines
    }

    fn identity(&self) -> String {
        if !self.is_clang {
            return self.version.map(|it| define(&format!("__GNUC__={it}"))).unwrap_or_default();
        }
        let major = format!("__clang_major__={}", self.version.unwrap_or(19));
        ["__clang__", "__llvm__", &major, "__GNUC__=4", "__GNUC_PATCHLEVEL__=1"].map(define).concat()
    }

    fn is_strict(&self) -> bool {
        self.standard.as_ref().is_some_and(|it| !it.starts_with("gnu"))
    }

    fn language(&self) -> String {
        let is_recent_gcc = !self.is_clang && self.version >= Some(15);
        let standard = self.standard.as_deref().unwrap_or(if is_recent_gcc { "gnu23" } else { "gnu17" });
        let year =
            ["iso9899:", "gnu", "c"].iter().find_map(|it| standard.strip_prefix(it)).unwrap_or_default();
        let version = match year {
            "89" | "90" | "1990" => None,
            "199409" => Some(199409),
            "99" | "9x" | "1999" | "199x" => Some(199901),
            "11" | "1x" | "2011" => Some(201112),
            "17" | "18" | "2017" | "2018" => Some(201710),
            "2y" => Some(if self.is_clang { 202400 } else { 202500 }),
            _ if is_recent_gcc || (self.is_clang && self.version.is_none_or(|it| it >= 18)) => Some(202311),
            _ => Some(202000),
        };
        let mut lines = undefine("__STDC_VERSION__");
        lines.extend(version.map(|it| define(&format!("__STDC_VERSION__={it}L"))));
        lines.extend(self.is_strict().then(|| define("__STRICT_ANSI__")));
        if self.switch("gnu89-inline").unwrap_or(version < Some(199901)) {
            lines += &(undefine("__GNUC_STDC_INLINE__") + &define("__GNUC_GNU_INLINE__"));
        }
        lines
    }

    fn machine(&self) -> String {
        let (architecture, system) = (self.target.architecture_macros(), self.target.system_macros());
        let mut lines = String::from_iter(system.iter().chain(architecture).map(|it| define(it)));
        for name in ["linux", "unix"].into_iter().filter(|it| system.contains(&format!("__{it}__").as_str()))
        {
            lines += &define(&format!("__{name}"));
            lines.extend((!self.is_strict()).then(|| define(name)));
        }
        let is_x86 = architecture.contains(&"__x86_64__");
        let levels = VECTOR_LEVELS.iter().take(if is_x86 { self.vector_levels.unwrap_or(2) } else { 0 });
        lines.extend(levels.map(|it| define(&format!("__{}__", it.to_uppercase().replace('.', "_")))));
        let is_signed_by_default =
            is_x86 || system.contains(&"__APPLE__") || architecture.contains(&"__loongarch64");
        lines.extend(
            self.switch("unsigned-char")
                .unwrap_or(!is_signed_by_default)
                .then(|| define("__CHAR_UNSIGNED__")),
        );
        lines
    }

    fn code_generation(&self) -> String {
        let (level, mut lines) = (self.optimization.as_str(), String::new());
        lines.extend((level != "0").then(|| define("__OPTIMIZE__")));
        lines.extend(
            (level != "0" && self.switch("inline") != Some(false)).then(|| undefine("__NO_INLINE__")),
        );
        lines.extend(matches!(level, "s" | "z").then(|| define("__OPTIMIZE_SIZE__")));
        lines
            .extend((level == "fast" && self.switch("fast-math").is_none()).then(|| define("__FAST_MATH__")));
        if let Some(kind) = &self.position {
            let size = if kind.starts_with('P') { 2 } else { 1 };
            let names =
                ["pic", "PIC", "pie", "PIE"].into_iter().take(if kind.ends_with(['e', 'E']) { 4 } else { 2 });
            lines.extend(names.map(|it| define(&format!("__{it}__={size}"))));
        }
        let announced =
            ["address", "thread"].into_iter().filter(|it| !self.is_clang && self.sanitizers.contains(*it));
        lines.extend(announced.map(|it| define(&format!("__SANITIZE_{}__", it.to_uppercase()))));
        lines
    }
}

/// Whether an option such as `-march` decides if the macro is defined.
pub fn is_processor_macro(name: &str) -> bool {
    PROCESSOR_MACROS.iter().any(|start| name.starts_with(start))
}

/// The line that `-DNAME` or `-DNAME=VALUE` stands for. As in the compilers, a line break ends it.
pub fn define(flag: &str) -> String {
    let flag = flag.lines().next().unwrap_or_default();
    let (name, value) = flag.split_once('=').unwrap_or((flag, "1"));
    format!("#define {name} {value}\n")
}

pub fn undefine(name: &str) -> String {
    format!("#undef {}\n", name.lines().next().unwrap_or_default())
}
