//! tree-sitter's reading of one rendered piece of code.
//!
//! Rendering leaves no names or values, so most statements of a program look like some other one. Each
//! look is parsed at most twice, and after an edit only the edited statement can have a new one.

use std::cell::RefCell;
use std::hash::BuildHasher;
use std::ops::ControlFlow;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};

use dashmap::{DashMap, DashSet};
use rustc_hash::FxBuildHasher;
use tree_sitter::{Language, ParseOptions, Parser};

/// With more parts than this, all shapes are forgotten.
const MOST_KEPT: usize = 400_000;
/// Most longer texts never come again, so the shape of one is kept only when it does.
const USUAL_BYTES: usize = 48;
/// How often the parser may report progress, besides once a token. Its recovery from errors can be slow.
const PROGRESS_REPORTS: usize = 50;

/// A named node or an operator. Each is followed by all that it holds.
#[derive(Clone, Copy, Default)]
pub struct Part {
    kind: u16,
    field: u8,
    pub is_named: bool,
    pub is_missing: bool,
    pub has_error: bool,
    /// The indexes of its first and last tokens.
    pub first: u32,
    pub last: u32,
    /// How many parts it holds, at any depth.
    pub size: u32,
}

pub struct Shape {
    pub parts: Box<[Part]>,
    pub has_error: bool,
}

struct Grammar {
    language: Language,
    kinds: Vec<&'static str>,
    fields: Vec<&'static str>,
}

static GRAMMAR: LazyLock<Grammar> = LazyLock::new(|| {
    let language = Language::from(tree_sitter_c::LANGUAGE);
    let kinds = (0..language.node_kind_count() as u16).map(|id| language.node_kind_for_id(id));
    let fields = (0..=language.field_count() as u16).map(|id| language.field_name_for_id(id));
    Grammar {
        kinds: kinds.map(Option::unwrap_or_default).collect(),
        fields: fields.map(Option::unwrap_or_default).collect(),
        language,
    }
});

static SHAPES: LazyLock<DashMap<Box<[u8]>, Arc<Shape>, FxBuildHasher>> = LazyLock::new(DashMap::default);
/// The hashes of the long texts that have been parsed.
static SEEN: LazyLock<DashSet<u32, FxBuildHasher>> = LazyLock::new(DashSet::default);
static KEPT: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    static PARSER: RefCell<Parser> = RefCell::new({
        let mut parser = Parser::new();
        parser.set_language(&GRAMMAR.language).expect("the grammar fits the library");
        parser
    });
}

impl Part {
    pub fn kind(self) -> &'static str {
        GRAMMAR.kinds.get(usize::from(self.kind)).unwrap_or(&"ERROR")
    }

    pub fn field(self) -> &'static str {
        GRAMMAR.fields[usize::from(self.field)]
    }
}

impl Shape {
    /// In `text`, one space follows each token. `None` if the parser gives up.
    pub fn of(text: &[u8]) -> Option<Arc<Self>> {
        if let Some(known) = SHAPES.get(text) {
            return Some(known.clone());
        }
        let shape = Arc::new(Self::parse(text)?);
        if text.len() > USUAL_BYTES && SEEN.insert(FxBuildHasher.hash_one(text) as u32) {
            return Some(shape);
        }
        if KEPT.fetch_add(shape.parts.len(), Ordering::Relaxed) > MOST_KEPT {
            KEPT.store(shape.parts.len(), Ordering::Relaxed);
            SHAPES.clear();
        }
        SHAPES.insert(text.into(), shape.clone());
        Some(shape)
    }

    fn parse(text: &[u8]) -> Option<Self> {
        let mut tokens = 0;
        let token_at = text.iter().map(|&byte| {
            tokens += u32::from(byte == b' ');
            tokens - u32::from(byte == b' ')
        });
        let token_at: Vec<u32> = token_at.collect();
        let mut reports = PROGRESS_REPORTS + tokens as usize;
        let mut count = |_: &_| {
            reports = reports.saturating_sub(1);
            if reports == 0 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        };
        let tree = PARSER.with_borrow_mut(|parser| {
            parser.reset();
            let options = ParseOptions::new().progress_callback(&mut count);
            parser.parse_with_options(&mut |at, _| text.get(at..).unwrap_or_default(), None, Some(options))
        })?;
        let has_error = tree.root_node().has_error();
        Some(Self { parts: flatten(&tree, &token_at, has_error).into(), has_error })
    }
}

/// All that lies under the root.
fn flatten(tree: &tree_sitter::Tree, token_at: &[u32], has_error: bool) -> Vec<Part> {
    let at = |byte: usize| token_at[byte.min(token_at.len() - 1)];
    let (mut parts, mut open) = (Vec::<Part>::new(), Vec::new());
    let mut cursor = tree.walk();
    if !cursor.goto_first_child() {
        return parts;
    }
    loop {
        let node = cursor.node();
        let first = at(node.start_byte());
        let part = Part {
            kind: node.kind_id(),
            field: cursor.field_id().map_or(0, |id| id.get() as u8),
            is_named: node.is_named(),
            is_missing: has_error && node.is_missing(),
            has_error: has_error && node.has_error(),
            first,
            last: at(node.end_byte().saturating_sub(1)).max(first),
            size: 0,
        };
        if part.is_named || part.field != 0 {
            parts.push(part);
            if cursor.goto_first_child() {
                open.push(parts.len() - 1);
                continue;
            }
        }
        while !cursor.goto_next_sibling() {
            let Some(parent) = open.pop() else { return parts };
            parts[parent].size = (parts.len() - parent - 1) as u32;
            cursor.goto_parent();
        }
    }
}
