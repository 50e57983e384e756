//! Who refers to which function in a binary, going by its relocations and its machine code.

use std::ops::Range;

use object::{
    Object, ObjectKind, ObjectSection, ObjectSymbol, ObjectSymbolTable, RelocationFlags, RelocationTarget,
    SectionKind, SymbolKind, elf,
};
use rustc_hash::{FxHashMap, FxHashSet};

/// As many bytes as the compiler is told to leave free at the start of a function.
pub const PADDING: u64 = 16;
const CALL: u8 = 0xe8;
const LOAD_ADDRESS: u8 = 0x8d;

#[derive(Default)]
pub struct References {
    /// The symbols that the loader resolves, each with its slot.
    pub imports: Vec<(String, u64)>,
    /// The names of the functions whose address is taken, as opposed to only called.
    pub taken_names: FxHashSet<String>,
    pub taken: FxHashSet<u64>,
    /// Where the distance of each direct call lies, and its target.
    pub calls: Vec<(u64, u64)>,
}

/// The functions that the binary gives to others, whether or not it has debug information.
pub fn global_functions(binary: &object::File) -> Vec<(String, Range<u64>)> {
    let all = binary.symbols().chain(binary.dynamic_symbols());
    let all = all.filter(|it| it.kind() == SymbolKind::Text && it.is_definition() && it.is_global());
    let mut all: Vec<_> = all
        .filter_map(|it| Some((it.name().ok()?.to_owned(), it.address()..it.address() + it.size())))
        .collect();
    all.sort_by(|a, b| a.0.cmp(&b.0));
    all.dedup();
    all
}

/// The writable variables that the binary holds, each with its address. A program also holds its copies of a library's.
pub fn variables(binary: &object::File) -> FxHashMap<String, u64> {
    let is_writable = |it: &object::Symbol| {
        let section = it.section_index().and_then(|index| binary.section_by_index(index).ok());
        section.is_some_and(|it| {
            matches!(it.kind(), SectionKind::Data | SectionKind::UninitializedData)
                && it.name().is_ok_and(|name| !name.starts_with(".data.rel.ro"))
        })
    };
    let all =
        binary.symbols().filter(|it| it.kind() == SymbolKind::Data && it.is_global() && is_writable(it));
    all.filter_map(|it| Some((it.name().ok()?.split('@').next()?.to_owned(), it.address()))).collect()
}

/// 0 if the binary has no such symbol.
pub fn address_of(binary: &object::File, name: &str) -> u64 {
    binary.symbol_by_name(name).map_or(0, |it| it.address())
}

fn bytes_of<'a>(binary: &object::File<'a>, code: &Range<u64>) -> &'a [u8] {
    let mut sections = binary.sections().filter(|section| section.kind() == SectionKind::Text);
    sections.find_map(|it| it.data_range(code.start, code.end - code.start).ok()?).unwrap_or_default()
}

/// gcc pads with single no-ops, and clang with long ones.
pub fn is_padded(binary: &object::File, code: &Range<u64>) -> bool {
    let bytes = bytes_of(binary, code);
    let unprefixed = bytes.iter().position(|byte| !matches!(byte, 0x66 | 0x2e)).unwrap_or_default();
    bytes.starts_with(&[0x90; PADDING as usize]) || bytes[unprefixed..].starts_with(&[0x0f, 0x1f])
}

/// `functions` are searched for references to `starts`.
pub fn references(binary: &object::File, functions: &[Range<u64>], starts: &FxHashSet<u64>) -> References {
    let mut found = References::default();
    let list = binary.section_by_name("__patchable_function_entries");
    let list = list.map_or(0..0, |it| it.address()..it.address() + it.size());
    let symbols = binary.dynamic_symbol_table();
    for (slot, relocation) in binary.dynamic_relocations().into_iter().flatten() {
        let RelocationFlags::Elf { r_type } = relocation.flags() else { continue };
        let name = match (relocation.target(), &symbols) {
            _ if list.contains(&slot) => continue,
            (RelocationTarget::Symbol(index), Some(all)) => {
                all.symbol_by_index(index).and_then(|it| it.name())
            }
            _ => {
                found.taken.insert(relocation.addend() as u64);
                continue;
            }
        };
        let name = name.unwrap_or_default().to_owned();
        if r_type != elf::R_X86_64_JUMP_SLOT {
            found.taken_names.insert(name.clone());
        }
        if r_type == elf::R_X86_64_JUMP_SLOT || r_type == elf::R_X86_64_GLOB_DAT {
            found.imports.push((name, slot));
        }
    }
    let is_data = |kind| matches!(kind, SectionKind::Data | SectionKind::ReadOnlyData);
    for section in binary.sections().filter(|it| is_data(it.kind()) && !list.contains(&it.address())) {
        let words = section.data().unwrap_or_default().as_chunks().0.iter().copied().map(u64::from_le_bytes);
        found.taken.extend(words.filter(|word| starts.contains(word)));
    }
    for code in functions {
        found.scan(code.start, bytes_of(binary, code), starts, binary.kind() == ObjectKind::Executable);
    }
    found
}

impl References {
    /// Bytes that only look like a reference would have to spell the very start of a function.
    fn scan(&mut self, start: u64, bytes: &[u8], starts: &FxHashSet<u64>, has_fixed_address: bool) {
        let number = |at: usize| Some(i32::from_le_bytes(*bytes.get(at..)?.first_chunk()?));
        // The sanitizer has each function take its own address.
        let known = |target: u64| (target != start && starts.contains(&target)).then_some(target);
        let target = |at: usize| known((start + at as u64 + 4).wrapping_add_signed(number(at)?.into()));
        for at in memchr::memchr2_iter(CALL, LOAD_ADDRESS, bytes) {
            if bytes[at] == CALL {
                self.calls.extend(target(at + 1).map(|target| (start + at as u64 + 1, target)));
            } else if bytes.get(at + 1).is_some_and(|operands| operands & 0xc7 == 0x05) {
                self.taken.extend(target(at + 2));
            }
        }
        if has_fixed_address {
            self.taken.extend((0..bytes.len()).filter_map(|at| known(number(at)? as u64)));
        }
    }
}
