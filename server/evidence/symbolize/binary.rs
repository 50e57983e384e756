//! Reads a binary's build ID, symbols and debug information. `addr2line::Loader` is not used, since it
//! opens whatever files the debug information names.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::path::Path;

use addr2line::{Context, gimli};
use anyhow::Result;
use object::{Object, ObjectSection, ObjectSegment, ObjectSymbol, ReadCache, SymbolKind};

use crate::evidence::log::{c_name, is_sanitizer};
use crate::finding::Frame;

pub struct Identity {
    pub build_id: Option<String>,
    pub has_debug_info: bool,
}

pub fn identify(path: &Path) -> Result<Identity> {
    let data = ReadCache::new(File::open(path)?);
    let binary = object::File::parse(&data)?;
    let id = binary.build_id()?.map(<[u8]>::to_vec).or(binary.mach_uuid()?.map(Vec::from));
    let build_id = id.map(|id| id.iter().map(|byte| format!("{byte:02x}")).collect());
    Ok(Identity { build_id, has_debug_info: binary.has_debug_symbols() })
}

/// The frames at each offset that has any, the innermost inlined call first. Sanitizers print an address
/// inside the call instruction, so offsets need no correction.
pub fn symbolize(path: &Path, offsets: &BTreeSet<u64>) -> Result<BTreeMap<u64, Vec<Frame>>> {
    let data = ReadCache::new(File::open(path)?);
    let binary = object::File::parse(&data)?;
    let sections = gimli::DwarfSections::load(|id| match binary.section_by_name(id.name()) {
        // Location lists are among the largest sections, and only tell of variables.
        Some(section) if !id.name().starts_with(".debug_loc") => section.uncompressed_data(),
        _ => Ok(Cow::Borrowed(&[][..])),
    })?;
    let endian =
        if binary.is_little_endian() { gimli::RunTimeEndian::Little } else { gimli::RunTimeEndian::Big };
    let context = Context::from_dwarf(sections.borrow(|section| gimli::EndianSlice::new(section, endian)))?;

    let mut functions: Vec<_> = binary.symbols().chain(binary.dynamic_symbols()).collect();
    functions.retain(|symbol| symbol.kind() == SymbolKind::Text && symbol.size() > 0);
    // Of several names for one function, the one that tells an interceptor comes last.
    functions.sort_by_cached_key(|symbol| {
        (symbol.address(), symbol.name().is_ok_and(|name| name.contains("__interceptor_")))
    });
    let symbol_at = |address: u64| {
        let symbol = functions[..functions.partition_point(|symbol| symbol.address() <= address)].last()?;
        symbol.name().ok().filter(|_| address - symbol.address() < symbol.size())
    };
    // In a program that is linked to a fixed address, an offset from a memory map is short by that address.
    let base = binary.segments().filter(|it| it.file_range().1 > 0).map(|it| it.address()).min().unwrap_or(0);

    let mut found = BTreeMap::new();
    for &offset in offsets {
        let address = if offset < base { offset.saturating_add(base) } else { offset };
        let mut frames = Vec::new();
        let mut inlined = context.find_frames(address).skip_all_loads()?;
        while let Some(next) = inlined.next()? {
            let function = next.function.as_ref().and_then(|function| function.raw_name().ok());
            frames.push(frame(path, function.as_deref().or_else(|| symbol_at(address)), next.location));
        }
        if frames.is_empty() {
            frames.extend(symbol_at(address).map(|symbol| frame(path, Some(symbol), None)));
        }
        if !frames.is_empty() {
            found.insert(offset, frames);
        }
    }
    Ok(found)
}

fn frame(module: &Path, symbol: Option<&str>, location: Option<addr2line::Location>) -> Frame {
    let mut frame = Frame { module: Some(module.to_string_lossy().into_owned()), ..Frame::default() };
    if let Some(location) = location {
        frame.file = location.file.map(|file| file.replace('\\', "/"));
        frame.line = location.line.filter(|&line| line > 0);
        frame.column = location.column.filter(|&column| column > 0);
    }
    // A short name of C's, such as `f`, is also the mangled name of a type.
    let symbol = symbol
        .map(|it| if it.starts_with('_') { addr2line::demangle_auto(it.into(), None) } else { it.into() });
    frame.is_sanitizer = is_sanitizer(symbol.as_deref(), &frame);
    frame.function = symbol.and_then(|symbol| c_name(&symbol, frame.is_sanitizer));
    frame
}
