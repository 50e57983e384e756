//! Functions and types from a binary's debug information.

use std::borrow::Cow;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use gimli::constants as dw;
use gimli::{AttributeValue, DwAt, EndianSlice, LittleEndian, UnitRef};
use object::{Object, ObjectSection};

use super::{Field, Integer, Record, Records, Shape, Signature};
use crate::fuzz::wire::Side;

type Slice<'a> = EndianSlice<'a, LittleEndian>;
type Entry<'a> = gimli::DebuggingInformationEntry<Slice<'a>>;

/// The longest chain of typedefs, qualifiers and pointers that is followed.
const MOST_DEPTH: usize = 24;

/// A function that the binary defines, or only declares.
#[derive(Clone, Debug)]
pub struct Function {
    pub name: String,
    /// Empty for a declaration.
    pub code: std::ops::Range<u64>,
    pub line: u32,
    pub is_static: bool,
    pub side: Side,
    /// The file that was compiled.
    pub unit: Arc<Path>,
    pub signature: Option<Signature>,
}

/// A variable that is neither `static` nor `const`, as one compiled file declares or defines it.
#[derive(Clone, Debug)]
pub struct Variable {
    pub name: String,
    pub shape: Shape,
    pub side: Side,
    pub is_defined: bool,
}

/// `side_of` tells whose a compiled file is. Files of no side are left out.
pub fn read(
    binary: &object::File,
    side_of: &dyn Fn(&Path) -> Option<Side>,
    records: &mut Records,
) -> Result<(Vec<Function>, Vec<Variable>)> {
    let sections = gimli::DwarfSections::load(|id| match binary.section_by_name(id.name()) {
        Some(section) => section.uncompressed_data(),
        None => Ok(Cow::Borrowed(&[][..])),
    })?;
    let dwarf = sections.borrow(|section| EndianSlice::new(section, LittleEndian));
    let (mut headers, mut functions, mut variables) = (dwarf.units(), Vec::new(), Vec::new());
    while let Some(header) = headers.next()? {
        let unit = dwarf.unit(header)?;
        let parts = [unit.comp_dir, unit.name].into_iter().flatten();
        let file: Arc<Path> =
            parts.map(|part| part.to_string_lossy().into_owned()).collect::<PathBuf>().into();
        let Some(side) = side_of(&file) else { continue };
        let reader = Reader(unit.unit_ref(&dwarf));
        let mut entries = unit.entries();
        while let Some(entry) = entries.next_dfs()? {
            match entry.tag() {
                dw::DW_TAG_subprogram => functions.extend(reader.function(entry, side, &file)),
                dw::DW_TAG_variable if entry.depth() == 1 => variables.extend(reader.variable(entry, side)),
                dw::DW_TAG_structure_type | dw::DW_TAG_union_type
                    if !entry.has_attr(dw::DW_AT_declaration) =>
                {
                    let key = reader.key(entry);
                    if !records.note_seen(&key, side) {
                        records.insert(key, reader.record(entry, side));
                    }
                }
                _ => {}
            }
        }
    }
    Ok((functions, variables))
}

struct Reader<'u, 'a>(UnitRef<'u, Slice<'a>>);

fn number(entry: &Entry, attribute: DwAt) -> Option<u64> {
    entry.attr_value(attribute)?.udata_value()
}

impl<'a> Reader<'_, 'a> {
    fn name(&self, entry: &Entry<'a>) -> String {
        let name = entry.attr_value(dw::DW_AT_name).and_then(|it| self.0.attr_string(it).ok());
        name.map(|it| it.to_string_lossy().into_owned()).unwrap_or_default()
    }

    fn follow(&self, entry: &Entry<'a>, attribute: DwAt) -> Option<Entry<'a>> {
        match entry.attr_value(attribute)? {
            AttributeValue::UnitRef(offset) => self.0.entry(offset).ok(),
            _ => None,
        }
    }

    fn children(&self, entry: &Entry<'a>, tag: gimli::DwTag) -> Vec<Entry<'a>> {
        let mut all = Vec::new();
        if let Ok(mut tree) = self.0.entries_tree(Some(entry.offset()))
            && let Ok(root) = tree.root()
        {
            let mut children = root.children();
            while let Ok(Some(child)) = children.next() {
                all.extend(Some(child.entry()).filter(|it| it.tag() == tag).cloned());
            }
        }
        all
    }

    fn function(&self, entry: &Entry<'a>, side: Side, unit: &Arc<Path>) -> Option<Function> {
        let code = self.0.die_ranges(entry).ok()?.next().ok()?.map_or(0..0, |range| range.begin..range.end);
        let origin = self.follow(entry, dw::DW_AT_abstract_origin);
        let entry = origin.as_ref().unwrap_or(entry);
        let parameters = self.children(entry, dw::DW_TAG_formal_parameter);
        let signature = Signature {
            returns: self.shape_of(entry, 0).0,
            parameters: parameters.iter().map(|parameter| self.shape_of(parameter, 0).0).collect(),
        };
        // The linker gives the address 0 to a function that it has dropped.
        let code = if code.start == 0 { 0..0 } else { code };
        Some(Function {
            name: Some(self.name(entry)).filter(|name| !name.is_empty())?,
            signature: (!code.is_empty() || entry.has_attr(dw::DW_AT_prototyped)).then_some(signature),
            code,
            line: number(entry, dw::DW_AT_decl_line).unwrap_or_default() as u32,
            is_static: !entry.has_attr(dw::DW_AT_external),
            side,
            unit: unit.clone(),
        })
    }

    fn variable(&self, entry: &Entry<'a>, side: Side) -> Option<Variable> {
        let declaration = self.follow(entry, dw::DW_AT_specification);
        let named =
            Some(declaration.as_ref().unwrap_or(entry)).filter(|it| it.has_attr(dw::DW_AT_external))?;
        let (shape, is_const) = self.shape_of(if entry.has_attr(dw::DW_AT_type) { entry } else { named }, 0);
        let is_defined = entry.has_attr(dw::DW_AT_location);
        (!is_const).then(|| Variable { name: self.name(named), shape, side, is_defined })
    }

    /// A key for the record that is equal in every file that includes its definition.
    fn key(&self, entry: &Entry<'a>) -> Arc<str> {
        let mut name = self.name(entry);
        if entry.has_attr(dw::DW_AT_declaration) {
            return name.into();
        } else if name.is_empty() {
            name.extend(self.children(entry, dw::DW_TAG_member).iter().map(|it| self.name(it) + ","));
        }
        format!("{name} {:?}", [dw::DW_AT_decl_line, dw::DW_AT_byte_size].map(|it| number(entry, it))).into()
    }

    fn record(&self, entry: &Entry<'a>, side: Side) -> Record {
        let members = self.children(entry, dw::DW_TAG_member);
        let field = |member: &Entry<'a>| Field {
            name: self.name(member),
            offset: number(member, dw::DW_AT_data_member_location).unwrap_or_default(),
            shape: self.shape_of(member, 0).0,
        };
        Record {
            tag: self.name(entry),
            size: number(entry, dw::DW_AT_byte_size).unwrap_or_default(),
            is_union: entry.tag() == dw::DW_TAG_union_type,
            fields: members.iter().filter(|it| !it.has_attr(dw::DW_AT_bit_size)).map(field).collect(),
            seen_by: vec![side],
        }
    }

    /// The type that `owner` has, and whether it is `const`.
    fn shape_of(&self, owner: &Entry<'a>, depth: usize) -> (Shape, bool) {
        let Some(entry) = self.follow(owner, dw::DW_AT_type).filter(|_| depth < MOST_DEPTH) else {
            return (Shape::Void, false);
        };
        let inner = || self.shape_of(&entry, depth + 1);
        let size = number(&entry, dw::DW_AT_byte_size).unwrap_or_default();
        let shape = match entry.tag() {
            dw::DW_TAG_const_type => return (inner().0, true),
            dw::DW_TAG_volatile_type | dw::DW_TAG_restrict_type | dw::DW_TAG_atomic_type => return inner(),
            dw::DW_TAG_typedef => {
                return match inner() {
                    (Shape::Record { key, .. }, is_const) => {
                        (Shape::Record { name: self.name(&entry).into(), key }, is_const)
                    }
                    other => other,
                };
            }
            dw::DW_TAG_pointer_type | dw::DW_TAG_reference_type => {
                let (target, is_const) = inner();
                Shape::Pointer { target: target.into(), is_const }
            }
            dw::DW_TAG_array_type => {
                let count = |range: &Entry| {
                    let from_bound = || number(range, dw::DW_AT_upper_bound)?.checked_add(1);
                    number(range, dw::DW_AT_count).or_else(from_bound).unwrap_or_default()
                };
                let ranges = self.children(&entry, dw::DW_TAG_subrange_type);
                ranges
                    .iter()
                    .rev()
                    .fold(inner().0, |element, range| Shape::Array(element.into(), count(range)))
            }
            dw::DW_TAG_structure_type | dw::DW_TAG_union_type => {
                let keyword = if entry.tag() == dw::DW_TAG_union_type { "union" } else { "struct" };
                Shape::Record {
                    name: format!("{keyword} {}", self.name(&entry)).into(),
                    key: self.key(&entry),
                }
            }
            dw::DW_TAG_enumeration_type => {
                let value = |member: &Entry| match member.attr_value(dw::DW_AT_const_value)? {
                    AttributeValue::Sdata(value) => Some(value),
                    other => Some(other.udata_value()? as i64),
                };
                let members = self.children(&entry, dw::DW_TAG_enumerator).iter().filter_map(value).collect();
                Shape::Integer(Integer { size, is_signed: true, is_char: false, members })
            }
            dw::DW_TAG_subroutine_type => Shape::Code,
            dw::DW_TAG_base_type => match entry.attr_value(dw::DW_AT_encoding) {
                Some(AttributeValue::Encoding(dw::DW_ATE_float | dw::DW_ATE_complex_float)) => {
                    Shape::Float { size }
                }
                encoding => Shape::Integer(Integer {
                    size,
                    is_signed: matches!(
                        encoding,
                        Some(AttributeValue::Encoding(dw::DW_ATE_signed | dw::DW_ATE_signed_char))
                    ),
                    is_char: size == 1 && self.name(&entry) == "char",
                    members: Arc::default(),
                }),
            },
            _ => Shape::Void,
        };
        (shape, false)
    }
}
