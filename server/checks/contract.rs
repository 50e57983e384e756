//! What one function requires of its arguments, does with them, and proves about them.

use super::requirement::{Amount, Operator, Requirement, Shape};
use crate::c::Unit;
use crate::policy::{Checked, Success, Validator};

/// The operands are the positions of parameters, counted from 0.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Contract {
    /// How many parameters it has before any `...`.
    pub parameters: usize,
    pub requires: Vec<Requirement<usize>>,
    /// The parameter that holds a byte after which it reads no further.
    pub stops_at: Option<usize>,
    pub ensures: Vec<Effect>,
    /// What holds if it succeeds. That makes it a check.
    pub proves: Vec<Requirement<usize>>,
    pub success: Success,
    /// With this, what it proves writable is only readable unless the call asks for more.
    pub access: Option<Access>,
    /// The victim's own memory and handles pass the check too.
    pub is_only_mapped: bool,
    /// The parameter that says whose memory passes.
    pub owner: Option<usize>,
    pub result: Option<Returned>,
    pub format: Option<Format>,
    /// `None` if the program holds after the call what it held before.
    pub holding: Option<Holding>,
    /// It prints a diagnostic, whatever its arguments.
    pub is_diagnostic: bool,
}

/// The parameter by which a check is told whether memory is to be written. Its values are C expressions.
#[derive(Clone, Debug, PartialEq)]
pub struct Access {
    pub parameter: usize,
    pub read: String,
    pub write: String,
}

impl Access {
    /// Whether these flags ask for writing. `None` if the file does not show what they mean.
    pub fn asks_to_write(&self, unit: &Unit, flags: i128) -> Option<bool> {
        let (read, write) = (unit.constant(&self.read)?, unit.constant(&self.write)?);
        Some(match write & !read {
            0 => flags & read & !write == 0,
            bits => flags & bits == bits,
        })
    }
}

/// What a call does to the things that a program holds: memory, descriptors, locks, its working folder.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Holding {
    /// It takes something, and nothing if it fails.
    Takes,
    /// It gives something back or replaces it, even if it fails.
    Changes,
    /// It returns in two processes.
    Forks,
}

/// What a call leaves in memory, besides other bytes wherever it requires writable ones.
#[derive(Clone, Debug, PartialEq)]
pub enum Effect {
    Copies {
        to: usize,
        from: usize,
        size: Amount<usize>,
    },
    /// Like `strncpy`, which leaves no NUL after `most` characters.
    CopiesPrefix {
        to: usize,
        from: usize,
        most: Amount<usize>,
    },
    /// The string that `to` now points to is so long.
    HasLength {
        to: usize,
        length: Amount<usize>,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub enum Returned {
    Exactly(Amount<usize>),
    /// A count from 0 up to this, or -1.
    AtMost(Amount<usize>),
    /// NULL, or a pointer into the string or the memory that the argument points to.
    Inside(usize),
    /// The string that the argument pointed to. That is left NULL, or further along the same string.
    Token(usize),
    /// NULL, or a new allocation of so many bytes.
    Block(Amount<usize>),
    /// NULL, or a new string of this length.
    Duplicate(Amount<usize>),
    /// The absolute value.
    Magnitude(usize),
    /// A number that whoever chooses the argument can choose too.
    MadeFrom(usize),
    /// The same, from 0 up to the constant, as a count of bits is.
    Counted(usize, i128),
    /// The argument if it is a string, and else the other one.
    StringOr(usize, usize),
    /// Whether the amount does not fit where the argument points to. It is stored there either way.
    Overflows(usize, Amount<usize>),
}

/// The parameter that says what the variable arguments are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Print(usize),
    Scan(usize),
}

/// The part that a parameter plays, in one word.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Parameter {
    /// It points to this, or is this kind of handle.
    Memory(Shape),
    /// It says how many bytes are read or written.
    Length,
    /// It is the size, or a factor of the size, of an allocation.
    Size,
    /// Any value will do.
    Other,
}

impl Contract {
    pub fn is_check(&self) -> bool {
        !self.proves.is_empty()
    }

    /// Whether it only works out a result from its arguments, so that a second call does no harm.
    pub fn is_pure(&self) -> bool {
        let writes = |index| self.parameter(index) == Some(Parameter::Memory(Shape::Writable));
        matches!(self.result, Some(Returned::Exactly(_))) && !(0..self.parameters).any(writes)
    }

    pub fn parameter(&self, index: usize) -> Option<Parameter> {
        let shapes = self.requires.iter().filter_map(|it| it.shape_of(index));
        let measures = |it: &&Requirement<usize>| it.amounts().iter().any(|it| it.depends_on(index));
        let measured = self.requires.iter().find(measures).map(|it| match it {
            Requirement::Allocation(_) => Parameter::Size,
            _ => Parameter::Length,
        });
        let shape = shapes.min_by_key(|&it| it != Shape::Writable).map(Parameter::Memory);
        (index < self.parameters).then(|| shape.or(measured).unwrap_or(Parameter::Other))
    }

    pub fn frees(&self) -> bool {
        self.requires.iter().any(|it| matches!(it, Requirement::Memory { shape: Shape::Block, .. }))
    }

    /// The parameter through which it stores a result whose overflow it reports.
    pub fn computed(&self) -> Option<usize> {
        if let Some(Returned::Overflows(to, _)) = self.result { Some(to) } else { None }
    }

    /// The parameter that points to the string which it splits.
    pub fn cursor(&self) -> Option<usize> {
        if let Some(Returned::Token(rest)) = self.result { Some(rest) } else { None }
    }

    /// The parameter that the result is, or points into.
    pub fn returned_parameter(&self) -> Option<usize> {
        match self.result {
            Some(Returned::Exactly(Amount::Value(index)) | Returned::Inside(index)) => Some(index),
            _ => None,
        }
    }

    /// Whether it is like `sscanf`, whose first argument says what is written through the last ones.
    pub fn scans_string(&self) -> bool {
        matches!(self.format, Some(Format::Scan(_)))
            && self.parameter(0) == Some(Parameter::Memory(Shape::String))
    }

    /// The parameters that it copies memory to and from.
    pub fn copy(&self) -> Option<(usize, usize)> {
        self.ensures.iter().find_map(|it| match *it {
            Effect::Copies { to, from, .. } => Some((to, from)),
            Effect::HasLength { .. } | Effect::CopiesPrefix { .. } => None,
        })
    }

    /// What the policy says of one of the project's own checks. It vouches for whatever it is given no limit for.
    pub fn of_validator(validator: &Validator) -> Self {
        let value = validator.arguments.iter().position(|it| it.contains("{value}")).unwrap_or(0);
        let amount = |word| validator.arguments.iter().position(|it| it == word).map(Amount::Value);
        let own = Requirement::memory(Shape::Own, value, None);
        let proves = match (validator.checks, amount("{size}"), amount("{min}"), amount("{max}")) {
            (Checked::Pointer, size @ Some(_), ..) => vec![Requirement::memory(Shape::Writable, value, size)],
            (Checked::String, size, ..) => vec![Requirement::memory(Shape::String, value, size)],
            (Checked::Scalar, _, min, max) => vec![
                Requirement::AtMost(min.unwrap_or(Amount::Number(0)), Amount::Value(value)),
                Requirement::AtMost(Amount::Value(value), max.unwrap_or(Amount::Unknown)),
            ],
            (Checked::Pointer | Checked::Handle, ..) => vec![own],
        };
        let access = validator.arguments.iter().position(|it| it.contains("{access}"));
        let access = access.map(|parameter| Access {
            parameter,
            read: validator.read.clone(),
            write: validator.write.clone(),
        });
        Self {
            parameters: validator.arguments.len(),
            proves,
            success: validator.succeeds,
            access,
            ..Self::default()
        }
    }

    /// Of an allocator whose size is the product of these parameters.
    pub fn of_allocator(parameters: usize, factors: impl Iterator<Item = usize>) -> Option<Self> {
        let size = factors.map(Amount::Value).reduce(|a, b| a.binary(Operator::Multiply, b))?;
        let requires = vec![Requirement::Allocation(size.clone())];
        Some(Self { parameters, requires, result: Some(Returned::Block(size)), ..Self::default() })
    }
}
