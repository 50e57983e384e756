//! Finds the contract of a call's callee, and says it in the call's own expressions.

use std::sync::Arc;

use dashmap::DashMap;
use rustc_hash::FxBuildHasher;

use super::contract::{Contract, Effect, Format, Parameter, Returned};
use super::format::{self, Conversion, Directives};
use super::profile;
use super::requirement::{Amount, Requirement, Shape};
use crate::c::{ExprId, ExprKind, Function, Name, Program, Type};
use crate::policy::{Policy, Stated};

/// A function with more expressions does more than wrap a call.
const MOST_WRAPPER_SIZE: usize = 80;
/// How many wrappers may stand around one call.
const MOST_WRAPPERS: usize = 2;

/// The contracts that hold in one project.
pub struct Contracts<'a> {
    program: &'a Program,
    pub(super) policy: &'a Policy,
    validators: Vec<(Name, Arc<Contract>)>,
    stated: Vec<(&'a Stated, Arc<Contract>)>,
    /// By the caller's file, and the callee.
    derived: DashMap<(Name, Name), Option<Arc<Contract>>, FxBuildHasher>,
}

/// A call whose callee has a contract.
pub struct Call<'f> {
    pub function: &'f Function,
    pub expr: ExprId,
    pub contract: Arc<Contract>,
}

/// Where a call puts what it makes of an argument.
#[derive(Clone, Copy, PartialEq)]
pub enum Flow {
    Result,
    /// In the number that this argument points to.
    Number(usize),
    /// In the string that this argument points to, or else the result.
    Text(Option<usize>),
}

impl<'a> Contracts<'a> {
    pub fn new(program: &'a Program, policy: &'a Policy) -> Self {
        let validators = policy.fix.validators.iter();
        let validators = validators.map(|it| (Name::from(&it.function), Contract::of_validator(it).into()));
        let stated = policy.contracts.iter().filter(|it| it.replaces_code());
        let stated = stated.filter_map(|it| Some((it, super::stated::contract(it).ok()?.into()))).collect();
        Self { program, policy, validators: validators.collect(), stated, derived: DashMap::default() }
    }

    /// The contract that the policy or a profile states.
    pub fn stated<'f>(&self, function: &'f Function, expr: ExprId) -> Option<Call<'f>> {
        self.of_policy(function, expr).or_else(|| Call::built_in(function, expr))
    }

    /// The contract that the policy states. A call with too few arguments is of some other function.
    pub fn of_policy<'f>(&self, function: &'f Function, expr: ExprId) -> Option<Call<'f>> {
        let (name, count) = (function.callee(expr)?, function.arguments(expr).len());
        let stated =
            self.stated.iter().filter(|it| it.0.is_of(&name) && it.1.parameters <= count).map(|it| &it.1);
        let contract =
            stated.chain(self.validators.iter().filter(|it| it.0 == name).map(|it| &it.1)).next()?;
        Some(Call { function, expr, contract: contract.clone() })
    }

    /// Whether the callee is an oracle or a validator.
    pub fn is_check(&self, function: &Function, expr: ExprId) -> bool {
        self.stated(function, expr).is_some_and(|it| it.contract.is_check())
    }

    /// The stated contract, or else that of one of the project's allocators and wrappers. It reads the callee.
    pub fn find<'f>(&self, function: &'f Function, expr: ExprId) -> Option<Call<'f>> {
        self.stated(function, expr).or_else(|| {
            let key = (function.source.name, function.callee(expr)?);
            let known = self.derived.get(&key).map(|it| it.clone());
            let contract = known.unwrap_or_else(|| {
                let contract = self.derive(function, expr, MOST_WRAPPERS).map(Arc::new);
                self.derived.entry(key).or_insert(contract).clone()
            })?;
            (contract.parameters == function.arguments(expr).len()).then_some(Call {
                function,
                expr,
                contract,
            })
        })
    }

    fn derive(&self, caller: &Function, call: ExprId, depth: usize) -> Option<Contract> {
        let name = caller.callee(call).filter(|_| depth > 0)?;
        let callee = self.program.definition(name, caller);
        let wrapper = callee.and_then(|callee| self.of_wrapper(&callee, depth));
        wrapper.or_else(|| of_allocator(caller, call, name))
    }

    /// What a function requires only because it hands its parameters, untested and unchanged, to another.
    fn of_wrapper(&self, wrapper: &Function, depth: usize) -> Option<Contract> {
        if wrapper.ast.exprs().len() > MOST_WRAPPER_SIZE {
            return None;
        }
        let only_passed = |&var: &_| {
            let mentions =
                wrapper.ast.exprs().filter(|(_, it)| matches!(it.kind, ExprKind::Local(own) if own == var));
            mentions.map(|(id, _)| wrapper.ancestors(id).skip(1)).all(|mut around| {
                let outer = around.find(|&it| !matches!(wrapper[it].kind, ExprKind::Cast(..)));
                outer.is_none_or(|it| !wrapper.arguments(it).is_empty() && !self.is_check(wrapper, it))
            })
        };
        let in_parameters = |leaf: &Amount| match wrapper[wrapper.uncast(leaf.operand()?)].kind {
            ExprKind::Local(var) if only_passed(&var) && !matches!(leaf, Amount::PointeeSize(_)) => {
                Some(leaf.with(wrapper.parameters.iter().position(|&it| it == var)?))
            }
            _ => wrapper
                .constant(leaf.operand()?)
                .filter(|_| matches!(leaf, Amount::Value(_)))
                .map(Amount::Number),
        };
        // Any other call may be a check of its own, so only the first counts.
        let expr = wrapper.calls().next()?;
        let derived = || {
            Some(Call { function: wrapper, expr, contract: self.derive(wrapper, expr, depth - 1)?.into() })
        };
        let inner = self.stated(wrapper, expr).or_else(derived)?;
        let requires = Vec::from_iter(inner.requires().iter().filter_map(|it| it.map(&in_parameters)));
        let is_sized = |it: &Requirement<usize>| match it {
            Requirement::Memory { size, .. } => {
                size.iter().flat_map(Amount::leaves).any(|it| it.operand().is_some())
            }
            _ => matches!(it, Requirement::Allocation(_)),
        };
        let result = requires.iter().find_map(|it| match it {
            Requirement::Allocation(size) if wrapper.unit.is_pointer(&wrapper.returns) => {
                matches!(wrapper.unit.resolve(&wrapper.unit.pointee(&wrapper.returns)?), Type::Void)
                    .then(|| Returned::Block(size.clone()))
            }
            _ => None,
        });
        let parameters = wrapper.parameters.len();
        requires.iter().any(is_sized).then(|| Contract {
            parameters,
            requires,
            result,
            ..Contract::default()
        })
    }
}

/// An allocator that gets its memory elsewhere shows only in its name and its prototype.
fn of_allocator(caller: &Function, call: ExprId, name: Name) -> Option<Contract> {
    let (unit, signature) = (&caller.unit, caller.signature(call)?);
    let returns_bytes = unit.resolve(&unit.pointee(&signature.returns)?) == Type::Void;
    let sizes = Vec::from_iter(
        (0..signature.parameters.len()).filter(|&it| is_size(caller, &signature.parameters[it])),
    );
    let name = name.to_lowercase();
    let is_product = sizes.len() == 2 && (name.contains("calloc") || name.contains("array"));
    (returns_bytes && name.contains("alloc") && (sizes.len() == 1 || is_product)).then_some(())?;
    Contract::of_allocator(signature.parameters.len(), sizes.into_iter())
}

/// Whether the type is `size_t` or `ssize_t`, or what `size_t` stands for.
pub(super) fn is_size(function: &Function, ty: &Type) -> bool {
    matches!(ty, Type::Typedef(name) if name.ends_with("size_t"))
        || matches!(function.unit.resolve(ty), Type::Number(it) if it.spelling == "unsigned long")
}

impl<'f> Call<'f> {
    /// A call of the C library or of an oracle. A project's own function of such a name has to look like it.
    pub fn built_in(function: &'f Function, expr: ExprId) -> Option<Self> {
        let name = function.callee(expr)?;
        let call = Self { function, expr, contract: profile::built_in(&name)? };
        let is_own = function.unit.object(name).is_some_and(|it| it.declared_in.is_in_project);
        let count = function.arguments(expr).len();
        let is_variadic = || function.signature(expr).is_none_or(|it| it.is_variadic);
        let fits = count == call.contract.parameters || (count > call.contract.parameters && is_variadic());
        (fits && (!is_own || call.fits_prototype())).then_some(call)
    }

    fn fits_prototype(&self) -> bool {
        let (unit, Some(signature)) = (&self.function.unit, self.function.signature(self.expr)) else {
            return true;
        };
        let ends_in_format = matches!(self.contract.format, Some(Format::Print(it) | Format::Scan(it)) if it + 1 == self.contract.parameters);
        (signature.is_variadic || !ends_in_format)
            && signature.parameters.iter().enumerate().all(|(index, ty)| {
                match self.contract.parameter(index) {
                    _ if unit.resolve(ty) == Type::Unknown => true,
                    Some(Parameter::Memory(Shape::String | Shape::Prefix | Shape::Format)) => {
                        unit.is_string(ty)
                    }
                    Some(Parameter::Memory(Shape::Descriptor) | Parameter::Length | Parameter::Size) => {
                        unit.is_integer(ty)
                    }
                    Some(Parameter::Memory(_)) => unit.is_pointer(&unit.adjust_parameter(ty)),
                    _ => true,
                }
            })
    }

    pub fn argument(&self, index: usize) -> Option<ExprId> {
        self.function.arguments(self.expr).get(index).copied()
    }

    pub fn amount(&self, amount: &Amount<usize>) -> Option<Amount> {
        amount.map(&|leaf| self.leaf(leaf))
    }

    fn leaf(&self, leaf: &Amount<usize>) -> Option<Amount> {
        match *leaf {
            Amount::Printed(_) => {
                let printed = self.directives().and_then(|it| it.printed?.map(&|it| self.variable_leaf(it)));
                Some(printed.unwrap_or(Amount::Unknown))
            }
            _ => Some(leaf.with(self.argument(leaf.operand()?)?)),
        }
    }

    /// For a leaf whose operand counts among the variable arguments.
    fn variable_leaf(&self, leaf: &Amount<usize>) -> Option<Amount> {
        match leaf.operand()? {
            format::INPUT if self.contract.parameter(0) == Some(Parameter::Memory(Shape::String)) => {
                Some(leaf.with(self.argument(0)?))
            }
            format::INPUT => Some(Amount::Number(u32::MAX.into())),
            index => Some(leaf.with(self.argument(self.contract.parameters + index)?)),
        }
    }

    fn directives(&self) -> Option<Directives> {
        let text = |index| literal_format(self.function, self.argument(index)?);
        Some(match self.contract.format? {
            Format::Print(index) => format::print_directives(&text(index)?),
            Format::Scan(index) => format::scan_directives(&text(index)?),
        })
    }

    /// Where the argument's value shows afterwards.
    pub fn flows_of(&self, argument: ExprId) -> Vec<Flow> {
        let depends = |it: &Amount<usize>| self.amount(it).is_some_and(|it| it.depends_on(argument));
        let is = |&index: &usize| self.argument(index) == Some(argument);
        let measures = |it: &Amount<usize>| {
            self.amount(it).is_some_and(|it| it.leaves().contains(&&Amount::Length(argument)))
        };
        let result = self.contract.result.iter().filter_map(|result| match result {
            // The few digits of a number are left out.
            Returned::Exactly(it @ Amount::Printed(_)) => measures(it).then_some(Flow::Result),
            Returned::Exactly(it) | Returned::AtMost(it) => depends(it).then_some(Flow::Result),
            Returned::Inside(it)
            | Returned::Magnitude(it)
            | Returned::MadeFrom(it)
            | Returned::Counted(it, _)
            | Returned::StringOr(it, _) => is(it).then_some(Flow::Result),
            Returned::Duplicate(it) => measures(it).then_some(Flow::Text(None)),
            Returned::Overflows(to, it) => depends(it).then_some(Flow::Number(*to)),
            Returned::Block(_) | Returned::Token(_) => None,
        });
        let effects = self.contract.ensures.iter().filter_map(|effect| match effect {
            Effect::HasLength { to, length } => measures(length).then_some(Flow::Text(Some(*to))),
            Effect::CopiesPrefix { to, from, .. } => is(from).then_some(Flow::Text(Some(*to))),
            Effect::Copies { .. } => None,
        });
        result.chain(effects).collect()
    }

    /// Whether it has a format, and the source does not show which.
    pub fn has_unknown_format(&self) -> bool {
        self.contract.format.is_some() && self.directives().is_none()
    }

    /// With what a literal format requires of the variable arguments.
    pub fn requires(&self) -> Vec<Requirement> {
        let own = self.contract.requires.iter().filter_map(|it| it.map(&|leaf| self.leaf(leaf)));
        let variable = self.directives().unwrap_or_default().requires;
        own.chain(variable.iter().filter_map(|it| it.map(&|leaf| self.variable_leaf(leaf)))).collect()
    }

    /// The same, where a search for the NUL needs no more of the pointer `argument` than a string's prefix.
    pub fn requires_of(&self, argument: ExprId) -> Vec<Requirement> {
        let sought = self.contract.stops_at.and_then(|it| self.function.constant(self.argument(it)?));
        let mut all = self.requires();
        for requirement in all.iter_mut().filter(|it| sought == Some(0) && it.shape_of(argument).is_some()) {
            if let Requirement::Memory { shape: shape @ Shape::Readable, .. } = requirement {
                *shape = Shape::Prefix;
            }
        }
        all
    }

    /// What holds if the call returns non-zero.
    pub fn proves(&self) -> Vec<Requirement> {
        let bound = self.contract.proves.iter().filter_map(|it| it.map(&|leaf| self.leaf(leaf)));
        let by_kind = |requirement| match requirement {
            Requirement::Memory { shape: Shape::Handle, at, size, or_null } => {
                // The kind has no value while the header is not included.
                let kind = size?.operand()?;
                let shape = match (self.function.constant(kind), &*self.function.text(kind)) {
                    (Some(1), _) | (None, "CIVGUARD_STREAM") => Shape::Stream,
                    (Some(2), _) | (None, "CIVGUARD_DESCRIPTOR") => Shape::Descriptor,
                    _ => Shape::Opaque,
                };
                Some(Requirement::Memory { shape, at, size: None, or_null })
            }
            other => Some(other),
        };
        bound.filter_map(by_kind).collect()
    }
}

/// A translated format takes the arguments of the original.
fn literal_format(function: &Function, argument: ExprId) -> Option<Vec<u8>> {
    let argument = function.uncast(argument);
    let inner = function.arguments(argument).iter().rev().chain([&argument]);
    inner.map(|&it| &function[function.uncast(it)].kind).find_map(|it| match it {
        ExprKind::String(text) => Some(format::literal_bytes(text)),
        _ => None,
    })
}

/// What the literal format of any function says, and the position of the first argument that it speaks of.
pub(super) fn directives(function: &Function, call: ExprId) -> Option<(Directives, usize)> {
    if let Some(known) = Call::built_in(function, call) {
        return Some((known.directives()?, known.contract.parameters));
    }
    let arguments = function.arguments(call);
    let literal = |&it: &ExprId| literal_format(function, it).filter(|it| it.contains(&b'%'));
    let format = match function.signature(call) {
        Some(signature) if signature.is_variadic => signature.parameters.len().checked_sub(1)?,
        Some(_) => return None,
        None => arguments.iter().position(|it| literal(it).is_some())?,
    };
    Some((format::print_directives(&literal(arguments.get(format)?)?), format + 1))
}

/// What a literal format before the variable arguments of any function says about one of them.
pub fn conversion(function: &Function, call: ExprId, argument: usize) -> Option<Conversion> {
    let (directives, first) = directives(function, call)?;
    directives.conversions.iter().find(|(index, _)| first + index == argument).map(|&(_, it)| it)
}

/// What the C library does with an argument, where the callee is one of its functions.
pub fn library_parameter(function: &Function, call: ExprId, argument: usize) -> Option<Parameter> {
    Call::built_in(function, call).filter(|it| !it.contract.is_check())?.contract.parameter(argument)
}
