//! Evaluates expressions, as values, as places and as tests.

use std::mem::{replace, take};

use smallvec::{SmallVec, smallvec};

use super::judge::Operands;
use super::key::Key;
use super::linear::{Linear, Range};
use super::memory::{Place, size_of};

use super::route::WrappedTest;
use super::run::Run;
use super::state::{Path, Paths, Results, Scalar, Value};
use super::symbols::Trust;
use crate::c::{ExprId, ExprKind, Function, StmtKind, Type};

/// How many rows of an elimination take the time of one step.
const ROWS_A_STEP: u32 = 8;

fn is_comparison(operator: &str) -> bool {
    matches!(operator, "==" | "!=" | "<" | ">" | "<=" | ">=")
}

impl Run<'_> {
    /// Goes on from each result.
    pub fn then<T, U>(
        &mut self,
        results: Results<T>,
        mut next: impl FnMut(&mut Self, Path, T) -> Results<U>,
    ) -> Results<U> {
        let mut all = Results::new();
        for (path, value) in results {
            let own = next(self, path, value);
            if all.is_empty() { all = own } else { all.extend(own) }
        }
        all
    }

    /// The same, for a step that does not split the path.
    pub fn map<T, U>(
        &mut self,
        results: Results<T>,
        mut next: impl FnMut(&mut Self, &mut Path, T) -> U,
    ) -> Results<U> {
        let mut all = Results::new();
        for (mut path, value) in results {
            let value = next(self, &mut path, value);
            all.push((path, value));
        }
        all
    }

    /// Evaluates the operands in turn.
    pub fn evaluate_all(
        &mut self,
        function: &Function,
        operands: &[ExprId],
        path: Path,
    ) -> Results<Vec<Value>> {
        operands.iter().fold(smallvec![(path, Vec::with_capacity(operands.len()))], |results, &operand| {
            let most = (2 * self.most_paths() / results.len().max(1)).max(1);
            self.then(results, |run, path, mut values| {
                let results = run.evaluate(function, operand, path);
                let results = run.at_most(results, operand, most);
                let is_split = results.len() > 1;
                run.map(results, |_, _, value| {
                    let mut own = if is_split { values.clone() } else { take(&mut values) };
                    own.push(value);
                    own
                })
            })
        })
    }

    fn at_most(&mut self, results: Results, expr: ExprId, most: usize) -> Results {
        if results.len() <= most {
            return results;
        }
        let (slot, ty) = (self.slot(Some(expr)), results[0].1.ty);
        let paths = self
            .map(results, |run, path, value| run.put_slot(path, &slot, value))
            .into_iter()
            .map(|it| it.0)
            .collect();
        self.merge(paths, most).into_iter().map(|path| self.take_slot(path, &slot, ty)).collect()
    }

    /// With the conversion that an assignment to the type makes.
    pub fn evaluate_as(&mut self, function: &Function, expr: ExprId, ty: Scalar, path: Path) -> Results {
        if ty == Scalar::Bool {
            return self.truth(function, expr, Scalar::Bool, path);
        }
        let results = self.evaluate(function, expr, path);
        self.map(results, |run, path, value| run.convert(path, value, ty))
    }

    fn truth(&mut self, function: &Function, expr: ExprId, ty: Scalar, path: Path) -> Results {
        let (yes, no) = self.test(function, expr, path);
        let both = [(yes, 1), (no, 0)].into_iter();
        both.flat_map(|(paths, value)| paths.into_iter().map(move |path| (path, Value::new(value, ty))))
            .collect()
    }

    pub fn evaluate(&mut self, function: &Function, expr: ExprId, path: Path) -> Results {
        self.effort.steps += 1 + self.symbols.work.take() / ROWS_A_STEP;
        if self.effort.steps >= self.next_review {
            self.economize();
        }
        if self.roots_at(expr) != 0 {
            self.effort.note_arrival();
        }
        if self.effort.is_exhausted() {
            return Results::new();
        }
        let unit = &function.unit;
        let scalar = |expr| Scalar::of(unit, &function.type_of(expr));
        let results = match function[expr].kind {
            ExprKind::Global(name) if let Some(value) = unit.object(name).and_then(|it| it.constant()) => {
                self.map(
                    smallvec![(path, Value::new(i128::from(value), Scalar::LONG))],
                    |run, path, value| run.convert(path, value, scalar(expr)),
                )
            }
            ExprKind::Local(_)
            | ExprKind::Global(_)
            | ExprKind::Member { .. }
            | ExprKind::Index { .. }
            | ExprKind::Deref(_) => {
                let (places, ty) = (self.place(function, expr, path), unit.resolve(&function.type_of(expr)));
                let is_variable = matches!(function[expr].kind, ExprKind::Local(_));
                let results = self.map(places, |run, path, place| match ty {
                    Type::Array(..) => Self::decay(unit, place, &ty),
                    Type::Function(_) => place.pointer,
                    _ => run
                        .load_memory_field(function, expr, &place)
                        .unwrap_or_else(|| run.load(path, &place, expr)),
                });
                if !is_variable {
                    return results;
                }
                results
            }
            ExprKind::Constant(Some(integer)) => {
                let ty = Scalar::Integer {
                    bits: if integer.is_long { 64 } else { 32 },
                    is_signed: !integer.is_unsigned,
                };
                return smallvec![(path, Value::new(integer.value, ty))];
            }
            ExprKind::Constant(None) => {
                let text = function.text(expr);
                let ty = match text.starts_with(|it: char| it.is_ascii_digit() || it == '.') {
                    true => Scalar::Floating,
                    false if text.contains("sizeof") => Scalar::SIZE,
                    false => Scalar::INT,
                };
                return smallvec![(
                    path,
                    Value::new(self.unknown_layout(text.as_str().into(), Range::new(0, 1 << 30)), ty)
                )];
            }
            ExprKind::String(text) => return smallvec![(path, self.literal(text))],
            ExprKind::AddressOf(inner) => {
                let places = self.place(function, inner, path);
                self.map(places, |_, _, place| Value { ty: Scalar::Pointer, ..place.pointer })
            }
            ExprKind::Unary("!", _) | ExprKind::Binary("&&" | "||", ..) => {
                self.truth(function, expr, Scalar::INT, path)
            }
            ExprKind::Binary(operator, ..) if is_comparison(operator) => {
                self.truth(function, expr, Scalar::INT, path)
            }
            ExprKind::Unary(operator, inner) => {
                let results = self.evaluate(function, inner, path);
                self.map(results, |run, path, value| run.unary(path, operator, value))
            }
            ExprKind::Binary(operator, left, right) => {
                let operands = self.evaluate_all(function, &[left, right], path);
                self.then(operands, |run, path, values| {
                    run.operate(function, expr, operator, [left, right], &values, path)
                })
            }
            ExprKind::Step { target, is_up } => {
                let is_prefix = is_prefix(function, expr);
                let places = self.place(function, target, path);
                self.then(places, |run, mut path, place| {
                    let values = [run.load(&mut path, &place, target), Value::new(1, Scalar::INT)];
                    let results = run.operate(
                        function,
                        expr,
                        if is_up { "+" } else { "-" },
                        [target, expr],
                        &values,
                        path,
                    );
                    let results = run.assign(results, &place);
                    run.map(results, |_, _, new| if is_prefix { new } else { values[0].clone() })
                })
            }
            ExprKind::Assign { operator: "=", target, value } => {
                let values = self.evaluate_as(function, value, scalar(target), path);
                self.then(values, |run, path, value| {
                    let places = run.place(function, target, path);
                    run.then(places, |run, path, place| run.assign(smallvec![(path, value.clone())], &place))
                })
            }
            ExprKind::Assign { operator, target, value } => {
                let values = self.evaluate(function, value, path);
                self.then(values, |run, path, own| {
                    let places = run.place(function, target, path);
                    run.then(places, |run, mut path, place| {
                        let values = [run.load(&mut path, &place, target), own.clone()];
                        let results = run.operate(
                            function,
                            expr,
                            &operator[..operator.len() - 1],
                            [target, value],
                            &values,
                            path,
                        );
                        run.assign(results, &place)
                    })
                })
            }
            ExprKind::Cast(ref ty, inner) if matches!(function[inner].kind, ExprKind::List(_)) => {
                let pointer = Value::fresh(&mut self.symbols, Scalar::Pointer, Trust::Trusted);
                let place = Place { pointer, ty: Scalar::of(unit, ty), key: Key::Element };
                let paths = self.initialize(function, &place, ty, inner, path);
                paths
                    .into_iter()
                    .map(|path| (path, Value { ty: place.ty, ..place.pointer.clone() }))
                    .collect()
            }
            ExprKind::Cast(ref ty, inner) => self.evaluate_as(function, inner, Scalar::of(unit, ty), path),
            ExprKind::Conditional { condition, then, otherwise } => {
                self.choose(function, condition, then, otherwise, path)
            }
            ExprKind::Comma(first, second) => {
                let results = self.evaluate(function, first, path);
                self.then(results, |run, path, _| run.evaluate(function, second, path))
            }
            ExprKind::Call { .. } => {
                let (results, roots) = (self.call(function, expr, path), self.roots_at(expr));
                self.map(results, |run, path, value| run.stand_in(path, value, roots))
            }
            ExprKind::List(ref parts) => {
                let results = self.evaluate_all(function, parts, path);
                self.map(results, |run, _, values| {
                    run.made_from(Scalar::Unknown, &Vec::from_iter(values.iter().map(|it| &it.number)))
                })
            }
            ExprKind::Block(block) => {
                let next = self.symbols.next();
                let first_symbol = replace(&mut self.frame().first_symbol, next);
                let (slice, statements) = (take(&mut self.frame().slice), function[block].kind.children());
                let (last, before) =
                    match statements.split_last().map(|(&last, rest)| (&function[last].kind, rest)) {
                        Some((&StmtKind::Expr(last), before)) => (Some(last), before),
                        _ => (None, &statements[..]),
                    };
                let paths =
                    before.iter().fold(smallvec![path], |paths, &it| self.statement(function, it, paths));
                let value = |path| match last {
                    Some(last) => self.evaluate(function, last, path),
                    None => smallvec![(path, Value::new(0, Scalar::INT))],
                };
                let results = paths.into_iter().flat_map(value).collect();
                (self.frame().slice, self.frame().first_symbol) = (slice, first_symbol);
                results
            }
        };
        let mut results = self.at_most(results, expr, self.most_paths());
        // A pointer that is only computed, and not seen to be used, has to lie in its object.
        for (path, value) in results.iter_mut().filter(|it| it.1.ty == Scalar::Pointer) {
            self.judge(function, expr, path, Operands::Computed(expr, value));
        }
        results
    }

    fn assign(&mut self, values: Results, place: &Place) -> Results {
        self.map(values, |run, path, value| {
            let value = run.convert(path, value, place.ty);
            let value = run.shortened(path, value);
            run.store(path, place, value.clone());
            value
        })
    }

    fn choose(
        &mut self,
        function: &Function,
        condition: ExprId,
        then: Option<ExprId>,
        otherwise: ExprId,
        path: Path,
    ) -> Results {
        let (mut results, no): (Results, Paths) = match then {
            Some(then) => {
                let (yes, no) = self.test(function, condition, path);
                (yes.into_iter().flat_map(|path| self.evaluate(function, then, path)).collect(), no)
            }
            None => {
                let (values, mut no) = (self.evaluate(function, condition, path), Paths::new());
                let results = self.then(values, |run, path, value| {
                    let outcomes = run.compare("!=", &value, &Value::new(0, Scalar::INT), path);
                    no.extend(outcomes.1);
                    outcomes.0.into_iter().map(|path| (path, value.clone())).collect()
                });
                (results, no)
            }
        };
        results.extend(no.into_iter().flat_map(|path| self.evaluate(function, otherwise, path)));
        let declared = [then.unwrap_or(condition), otherwise]
            .map(|it| Scalar::of(&function.unit, &function.type_of(it)));
        let types =
            results.iter().map(|it| it.1.ty).chain(declared.into_iter().filter(|&it| it != Scalar::Unknown));
        let Some(ty) = types.reduce(Scalar::common).filter(|it| !matches!(it, Scalar::Record(_))) else {
            return results;
        };
        let numbers =
            results.iter().map(|it| &it.1.number).filter(|it| self.symbols.trust(it) == Trust::Subject);
        let roots = numbers.fold(0, |all, it| all | self.symbols.roots(it));
        self.map(results, |run, path, value| {
            let value = run.convert(path, value, ty);
            run.stand_in(path, value, roots)
        })
    }

    /// Applies a binary operator to the `values` of its `operands`.
    fn operate(
        &mut self,
        function: &Function,
        expr: ExprId,
        operator: &str,
        operands: [ExprId; 2],
        values: &[Value],
        mut path: Path,
    ) -> Results {
        let [left, right] = [&values[0], &values[1]];
        let mut element = |pointer: usize| self.element_size(function, operands[pointer]);
        let value = match (operator, left.ty == Scalar::Pointer, right.ty == Scalar::Pointer) {
            ("-", true, true) => {
                let size = Value::new(element(0), Scalar::LONG);
                let bytes = self.convert(
                    &mut path,
                    Value::new(&left.number - &right.number, Scalar::Unknown),
                    Scalar::LONG,
                );
                return self.arithmetic("/", &bytes, &size, path);
            }
            ("+" | "-", true, false) => {
                let size = &element(0) * if operator == "-" { -1 } else { 1 };
                self.advance(&mut path, left, right, &size)
            }
            ("+", false, true) => {
                let size = element(1);
                self.advance(&mut path, right, left, &size)
            }
            _ => {
                self.judge(function, expr, &mut path, Operands::Values(&operands, values));
                return self.arithmetic(operator, left, right, path);
            }
        };
        smallvec![(path, value)]
    }

    /// The size of what a pointer points to. For `void`, it is 1.
    fn element_size(&mut self, function: &Function, pointer: ExprId) -> Linear {
        let (unit, ty) = (&function.unit, function.type_of(pointer));
        match unit.pointee(&ty) {
            Some(it) if unit.resolve(&it) != Type::Void => size_of(unit, &it).unwrap_or_else(|| {
                self.unknown_layout(
                    it.declare("").unwrap_or_default().as_str().into(),
                    Range::new(1, 1 << 16),
                )
            }),
            _ => 1.into(),
        }
    }

    fn advance(&mut self, path: &mut Path, pointer: &Value, count: &Value, size: &Linear) -> Value {
        let count = path.facts.unwrapped(&self.symbols, &count.number);
        Value { ty: Scalar::Pointer, ..pointer.with(self.product(path, &count, size) + &pointer.number) }
    }

    /// The object that `expr` designates.
    pub fn place(&mut self, function: &Function, expr: ExprId, path: Path) -> Results<Place> {
        let (unit, ty) = (&function.unit, function.type_of(expr));
        let at = |pointer| Place { pointer, ty: Scalar::of(unit, &ty), key: Key::of(function, expr) };
        let mut places = match function[expr].kind {
            ExprKind::Local(var) => return smallvec![(path, self.variable(function, var))],
            ExprKind::Global(name) => return smallvec![(path, self.global(unit, name, &ty))],
            ExprKind::Member { base, field, is_arrow } => {
                let whole = function.type_of(base);
                let record =
                    unit.record(&if is_arrow { unit.pointee(&whole).unwrap_or_default() } else { whole });
                let wholes = match is_arrow {
                    true => self.evaluate(function, base, path),
                    false => self
                        .place(function, base, path)
                        .into_iter()
                        .map(|(path, it)| (path, it.pointer))
                        .collect(),
                };
                self.map(wholes, |run, _, whole| run.field(unit, &whole, record.as_deref(), field, &ty))
            }
            ExprKind::Index { base, index } => {
                let operands = self.evaluate_all(function, &[base, index], path);
                self.map(operands, |run, path, values| {
                    let is_swapped = values[1].ty == Scalar::Pointer;
                    let size = run.element_size(function, if is_swapped { index } else { base });
                    at(run.advance(
                        path,
                        &values[usize::from(is_swapped)],
                        &values[usize::from(!is_swapped)],
                        &size,
                    ))
                })
            }
            ExprKind::Deref(pointer) => {
                self.evaluate(function, pointer, path).into_iter().map(|(path, it)| (path, at(it))).collect()
            }
            // The value of a struct is its address.
            _ => {
                return self
                    .evaluate(function, expr, path)
                    .into_iter()
                    .map(|(path, it)| (path, at(it)))
                    .collect();
            }
        };
        for (path, place) in &mut places {
            self.judge(function, expr, path, Operands::Accessed(place, &ty));
        }
        places
    }

    pub fn test_all(&mut self, function: &Function, expr: ExprId, paths: Paths) -> (Paths, Paths) {
        let (mut yes, mut no) = (Paths::new(), Paths::new());
        for path in paths {
            let outcomes = self.test(function, expr, path);
            yes.extend(outcomes.0);
            no.extend(outcomes.1);
        }
        let most = self.most_paths();
        let mut few = |paths: Paths| if paths.len() > most { self.merge(paths, most) } else { paths };
        (few(yes), few(no))
    }

    /// `a + b < a` is the test for a wrap, and no mistake. An `assert` is no test.
    fn note_wrapped_test(&mut self, function: &Function, comparison: ExprId, values: &[Value], path: &Path) {
        let (Some(stage), [left, right]) = (self.frame().stage, values) else { return };
        let ExprKind::Binary(_, first, second) = function[comparison].kind else { return };
        if function.is_asserted(comparison) {
            return;
        }
        for (operand, own, other) in [(first, left, right), (second, right, left)] {
            let test = WrappedTest { stage, comparison, roots: self.symbols.roots(&own.number) };
            if test.roots != 0
                && matches!(function[function.uncast(operand)].kind, ExprKind::Binary(..))
                && test.roots & self.symbols.roots(&other.number) == 0
                && path.facts.can_have_wrapped(&self.symbols, &own.number)
                && !self.wrapped_tests.contains(&test)
            {
                self.wrapped_tests.push(test);
            }
        }
    }

    /// The paths on which `expr` is true, and those on which it is false.
    pub fn test(&mut self, function: &Function, expr: ExprId, path: Path) -> (Paths, Paths) {
        let (operator, mut operands): (_, SmallVec<[ExprId; 2]>) = match function[expr].kind {
            ExprKind::Unary("!", inner) => {
                let (yes, no) = self.test(function, inner, path);
                return (no, yes);
            }
            ExprKind::Binary(operator @ ("&&" | "||"), first, second) => {
                let (yes, no) = self.test(function, first, path);
                let (open, decided) = if operator == "&&" { (yes, no) } else { (no, yes) };
                let (mut yes, mut no) = self.test_all(function, second, open);
                if operator == "&&" { &mut no } else { &mut yes }.extend(decided);
                return (yes, no);
            }
            ExprKind::Binary(operator, left, right) if is_comparison(operator) => {
                (operator, smallvec![left, right])
            }
            _ => ("!=", smallvec![expr]),
        };
        // In `n-- > 0`, what the test shows of `n` is known before the step, which then need not wrap.
        let step = match function[operands[0]].kind {
            ExprKind::Step { target, .. }
                if matches!(function[target].kind, ExprKind::Local(_))
                    && !is_prefix(function, operands[0]) =>
            {
                Some(replace(&mut operands[0], target))
            }
            _ => None,
        };
        let (mut yes, mut no) = (Paths::new(), Paths::new());
        for (path, values) in self.evaluate_all(function, &operands, path) {
            self.note_wrapped_test(function, expr, &values, &path);
            let outcomes = self.compare(
                operator,
                &values[0],
                values.get(1).unwrap_or(&Value::new(0, Scalar::INT)),
                path,
            );
            yes.extend(outcomes.0);
            no.extend(outcomes.1);
        }
        let Some(step) = step else { return (yes, no) };
        [yes, no]
            .map(|paths| {
                paths.into_iter().flat_map(|it| self.evaluate(function, step, it)).map(|it| it.0).collect()
            })
            .into()
    }
}

/// Whether a `++` or a `--` stands before its operand.
fn is_prefix(function: &Function, step: ExprId) -> bool {
    function.leading_words(step).first().is_some_and(|it| matches!(it.as_str(), "++" | "--"))
}
