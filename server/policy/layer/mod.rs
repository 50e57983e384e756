//! A compartment's boundary layer, as the rest of civguard knows it: the contracts that its wrappers enforce.
//!
//! `syntax` reads and writes a contract's one line. `docs/layer.md` says what each word means.

mod syntax;

const STRUCT: &str = "struct ";
const OR: &str = " or ";

/// A layer whose files are as they were generated.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Layer {
    /// Its header, relative to the root.
    pub header: String,
    /// That, its code, and the tracker unless it is a module's.
    pub files: Vec<String>,
    /// It compares the structs that a module is lent with copies, and cannot tell whose other memory is.
    pub is_modules: bool,
    /// Changes with any of its files.
    pub digest: String,
    pub contracts: Vec<Contract>,
}

/// What one interface function, or one callback of the host's, may hand over. Or else what a module may do to a struct:
/// `function` is then `struct a or b`, with each name of the type, and the clauses are of one parameter's fields.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Contract {
    pub function: String,
    pub is_callback: bool,
    pub parameters: Vec<String>,
    pub clauses: Vec<Clause>,
    /// The results that the host takes for a failure.
    pub fails: Option<Failure>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Clause {
    pub subject: Subject,
    pub rule: Rule,
    /// The host writes to it.
    pub is_writable: bool,
    /// The host frees it.
    pub is_freed: bool,
    /// The host gets the library's own memory, and no copy.
    pub is_shared: bool,
    /// The host takes the strings of a vector two at a time.
    pub is_paired: bool,
    /// The host does not change what it has lent.
    pub is_fixed: bool,
    /// It can lie in a variable of a library that is linked into the program, and so in any of the program's.
    pub or_static: bool,
    pub or_null: bool,
    /// The count of its array is one of bytes.
    pub counts_bytes: bool,
}

/// A value of a call. Parameters count from 0.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Subject {
    Result,
    Parameter(usize),
    /// What the parameter points to.
    Target(usize),
    /// A field of the struct that the parameter points to, as `a.b`.
    Field(usize, String),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Term {
    Number(i64),
    Value(Subject),
}

/// The product of its terms.
pub type Count = Vec<Term>;

#[derive(Clone, Debug, PartialEq)]
pub enum Rule {
    String,
    /// Strings up to a NULL.
    Strings,
    Array(Count),
    Object,
    Code,
    /// A `void *` that the host has given. `is_own` means that it gave it along with this very callback.
    Context {
        is_own: bool,
    },
    /// An object that the host has lent.
    Given,
    /// A string among a module's constants.
    Literal,
    Null,
    Unchanged,
    AtMost(Term),
    NoMoreThanBefore,
    Range(Term, Term),
    /// A cursor, and the field that counts what is left after it.
    Cursor(Subject),
    Unchecked,
    /// The rest say what the host hands over.
    LentContext,
    LentObject,
    LentArray(Count),
    LentString,
    /// With no count, up to a NULL.
    LentStrings(Count),
    /// Structs whose fields point to the program's constants.
    LentTable,
    LentStream,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Failure {
    Null,
    Negative,
    Equal(i64),
    Other(i64),
}

impl Layer {
    pub fn contract(&self, function: &str, is_callback: bool) -> Option<&Contract> {
        self.contracts.iter().find(|it| it.function == function && it.is_callback == is_callback)
    }

    /// The check of a field of a lent struct, such as `uri.path`, or of the union that holds it.
    pub fn field_check(&self, record: &str, field: &str) -> Option<&Clause> {
        let holds =
            |path: &str| field.strip_prefix(path).is_some_and(|it| it.is_empty() || it.starts_with('.'));
        let mut checks = self.contracts.iter().find(|it| it.is_of_struct(record))?.checks();
        checks.find(|it| matches!(&it.subject, Subject::Field(_, path) if holds(path)))
    }

    /// Whether it compares the streams that the host lends with a snapshot.
    pub fn checks_streams(&self) -> bool {
        self.contracts.iter().flat_map(|it| &it.clauses).any(|it| it.rule == Rule::LentStream)
    }
}

impl Contract {
    pub fn of_struct<'a>(names: impl Iterator<Item = &'a str>) -> Self {
        let function = format!("{STRUCT}{}", Vec::from_iter(names).join(OR));
        Self { function, parameters: vec![String::new()], ..Self::default() }
    }

    pub fn is_struct(&self) -> bool {
        self.function.starts_with(STRUCT)
    }

    /// Whether it is about the struct that `record` names, with or without `struct`.
    pub fn is_of_struct(&self, record: &str) -> bool {
        let (names, name) = (self.function.strip_prefix(STRUCT), record.rsplit(' ').next());
        names.is_some_and(|it| it.split(OR).any(|it| Some(it) == name))
    }

    pub fn clause(&self, subject: &Subject) -> Option<&Clause> {
        self.clauses.iter().find(|it| it.subject == *subject && !it.rule.is_loan())
    }

    /// The clauses that a wrapper checks.
    pub fn checks(&self) -> impl Iterator<Item = &Clause> {
        self.clauses.iter().filter(|it| !it.rule.is_loan() && it.rule != Rule::Unchecked)
    }

    /// Whether the host gets a copy of `subject`.
    pub fn copies(&self, subject: &Subject) -> bool {
        self.clause(subject).is_some_and(Clause::is_copied)
    }

    /// Whether some check is of `subject`, or bounds it.
    pub fn is_checked(&self, subject: &Subject) -> bool {
        self.checks().any(|it| it.subject == *subject || it.rule.operands().any(|it| it == subject))
    }
}

impl Clause {
    pub fn new(subject: Subject, rule: Rule) -> Self {
        Self {
            subject,
            rule,
            is_writable: false,
            is_freed: false,
            is_shared: false,
            is_paired: false,
            is_fixed: false,
            or_static: false,
            or_null: false,
            counts_bytes: false,
        }
    }

    /// Whether the host gets a copy, which the library can neither change nor free.
    pub fn is_copied(&self) -> bool {
        !self.is_shared && !self.or_static && matches!(self.rule, Rule::String | Rule::Strings)
    }

    /// Whether it is of memory that the library is to own.
    pub fn is_of_memory(&self) -> bool {
        matches!(self.rule, Rule::String | Rule::Strings | Rule::Array(_) | Rule::Object)
    }
}

impl Subject {
    pub fn parameter(&self) -> Option<usize> {
        match *self {
            Self::Result => None,
            Self::Parameter(index) | Self::Target(index) | Self::Field(index, _) => Some(index),
        }
    }

    /// Whether it lies in memory that a parameter points to.
    pub fn is_indirect(&self) -> bool {
        matches!(self, Self::Target(_) | Self::Field(..))
    }
}

impl Rule {
    pub fn is_loan(&self) -> bool {
        use Rule::*;
        matches!(
            self,
            LentContext | LentObject | LentArray(_) | LentString | LentStrings(_) | LentTable | LentStream
        )
    }

    pub fn is_of_pointer(&self) -> bool {
        use Rule::*;
        matches!(self, String | Strings | Array(_) | Object | Code | Context { .. } | Given | Literal)
    }

    /// The other values that it speaks of.
    pub fn operands(&self) -> impl Iterator<Item = &Subject> {
        let (terms, left) = match self {
            Self::Array(count) | Self::LentArray(count) | Self::LentStrings(count) => {
                (count.iter().collect(), None)
            }
            Self::AtMost(most) => (vec![most], None),
            Self::Range(least, most) => (vec![least, most], None),
            Self::Cursor(left) => (Vec::new(), Some(left)),
            _ => (Vec::new(), None),
        };
        terms.into_iter().filter_map(|it| if let Term::Value(it) = it { Some(it) } else { None }).chain(left)
    }
}
