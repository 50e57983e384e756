//! The check for a pointer that arrives: what it has to lead to, and whether NULL is honest.

use std::sync::Arc;

use super::{Entry, words};
use crate::analysis::{Part, Reliance};
use crate::c::names;
use crate::c::{ExprId, ExprKind, Function, Record, StmtKind, Type, UseKind};
use crate::checks::{Amount, Requirement, Shape};
use crate::finding::Carrier;
use crate::policy::layer::{Clause, Count, Rule, Subject, Term};
use crate::repair::syntax;
use crate::text::Span;

/// What the host does with one pointer.
pub struct Usage {
    shapes: Vec<Shape>,
    /// It goes through the elements, or hands some number of them on.
    pub is_walked: bool,
    /// A function such as `strcpy` fills it, so it is a buffer, whatever it holds now.
    is_filled: bool,
    /// It is dereferenced in the host's own code.
    is_read: bool,
    /// A callee without source gets it, or only a crash shows that it is used.
    is_unknown: bool,
}

impl Usage {
    pub fn of(uses: &[&Reliance], has_crashed: bool) -> Self {
        let known = || uses.iter().filter(|it| !it.is_number && !it.is_assumed);
        let shapes = known().flat_map(|own| {
            let operand = match own.used.kind {
                UseKind::Argument(index) => Some(own.function.passed(own.used, index)),
                _ => None,
            };
            own.requirements.iter().filter_map(move |it| match (it, operand) {
                (_, Some(operand)) => it.shape_of(operand),
                (Requirement::Memory { shape, .. }, None) => Some(*shape),
                _ => None,
            })
        });
        let shapes = Vec::from_iter(shapes);
        let is_access = |it: &&&Reliance| matches!(it.used.kind, UseKind::Deref { .. });
        let is_plain = |it: &&Reliance| {
            !it.used.is_changed && !matches!(it.function[it.used.at].kind, ExprKind::Index { .. })
        };
        let has_bytes =
            shapes.iter().any(|it| matches!(it, Shape::Readable | Shape::Writable | Shape::Prefix));
        Self {
            is_walked: has_bytes
                && !known().all(|it| {
                    is_access(&it)
                        && is_plain(it)
                        && matches!(it.function[it.used.at].kind, ExprKind::Member { .. })
                }),
            is_read: known().any(|it| is_access(&it)),
            is_filled: known().any(|it| is_filled(it)),
            is_unknown: shapes.iter().all(|it| matches!(it, Shape::Opaque | Shape::Block))
                && (has_crashed || uses.iter().any(|it| !it.is_number)),
            shapes,
        }
    }

    pub fn has(&self, shapes: &[Shape]) -> bool {
        self.shapes.iter().any(|it| shapes.contains(it))
    }

    pub fn is_string(&self) -> bool {
        self.has(&[Shape::String, Shape::Format])
    }

    fn is_any(&self) -> bool {
        self.is_unknown || !self.shapes.is_empty()
    }
}

impl Entry<'_> {
    /// The check for `subject`, and for its first word where that is a context.
    pub(super) fn pointer(&self, subject: &Subject) -> Vec<Clause> {
        let (prototype, uses) = (self.prototype, self.uses(subject));
        let is_declared = |index: usize| {
            prototype.target(&prototype.parameters[index]).is_some_and(|it| matches!(it, Type::Pointer(_)))
        };
        let ty = prototype.type_of(subject).filter(|it| prototype.unit.is_pointer(it));
        let Some(ty) = ty.filter(
            |_| !matches!(*subject, Subject::Target(index) if !is_declared(index) || !self.is_single(index)),
        ) else {
            return Vec::new();
        };
        // A check takes the address of a parameter that it copies.
        let callback = self.needs.first().map(|it| &it.function).filter(|_| self.is_callback);
        if callback.is_some_and(|it| {
            it.source.lexemes(Span { end: it[it.body].span.start, ..it.span }).any(|it| it.1 == b"register")
        }) && (prototype.is_buffer(&ty) && !prototype.is_untyped(&ty)
            || matches!(prototype.target(&ty), Some(Type::Pointer(_))))
        {
            return Vec::new();
        }
        let usage = Usage::of(&uses, self.has_crashed(subject));
        let Some(rule) = usage.is_any().then(|| self.rule(subject, &ty, &usage)).flatten() else {
            return Vec::new();
        };
        let elements = self.needs_of(subject).flat_map(|it| &it.uses).filter(|it| it.part == Part::Element);
        let is_written = usage.has(&[Shape::Writable]);
        let clause = Clause {
            is_writable: match rule {
                Rule::Strings => {
                    Usage::of(&Vec::from_iter(elements), false).has(&[Shape::Writable]) || is_written
                }
                Rule::String | Rule::Array(_) | Rule::Object => is_written,
                _ => false,
            },
            is_freed: matches!(rule, Rule::String | Rule::Array(_) | Rule::Object)
                && usage.has(&[Shape::Block]),
            is_shared: match rule {
                Rule::String if (self.is_callback && is_written) || self.is_read_past_end(subject) => true,
                Rule::String | Rule::Strings => self.is_callback && prototype.unit.is_const(&ty),
                _ => false,
            },
            is_paired: rule == Rule::Strings && self.is_stepped_by_two(subject),
            or_null: self.may_be_null(subject, &rule),
            ..Clause::new(subject.clone(), rule)
        };
        let reads_context = |it: &&Reliance| {
            matches!(it.function[it.used.at].kind, ExprKind::Deref(_))
                && prototype.is_untyped(&it.function.type_of(it.used.at))
        };
        let is_handle = prototype.unit.pointee(&ty).is_some_and(|it| !prototype.unit.is_complete(&it));
        let word = subject.parameter().filter(|_| {
            self.is_callback && is_handle && clause.rule == Rule::Object && uses.iter().any(reads_context)
        });
        [clause]
            .into_iter()
            .chain(word.map(|it| Clause::new(Subject::Target(it), Rule::Context { is_own: false })))
            .collect()
    }

    /// Whether the host passes the address of one pointer, and no array of its own.
    fn is_single(&self, index: usize) -> bool {
        self.arguments(index).all(|(function, it)| match function[it].kind {
            ExprKind::AddressOf(inner) => !matches!(function[inner].kind, ExprKind::Index { .. }),
            _ => !matches!(function.unit.resolve(&function.type_of(it)), Type::Array(..)),
        }) && !names::is_vector(&self.prototype.names[index])
    }

    fn rule(&self, subject: &Subject, ty: &Type, usage: &Usage) -> Option<Rule> {
        let (prototype, unit) = (self.prototype, &self.prototype.unit);
        let target = prototype.target(ty)?;
        let count = || self.count(subject, usage, unit.record(&target).is_some());
        match target {
            // Only a library of its own has code that can be told from the host's.
            Type::Function(_) => {
                self.interface.attack.compartment.patterns().1.is_empty().then_some(Rule::Code)
            }
            Type::Pointer(_) if unit.is_string(&target) && count().is_none() => {
                (usage.has(&[Shape::Vector, Shape::Strings, Shape::WritableStrings])
                    || self.is_end_tested(subject))
                .then_some(Rule::Strings)
            }
            _ if unit.is_stream(&target) => None,
            _ if prototype.is_untyped(ty) && !usage.is_string() => {
                count().map(Rule::Array).or_else(|| self.untyped(subject))
            }
            _ if prototype.is_buffer(ty) => {
                let is_terminated = !usage.is_filled && (usage.is_string() || self.is_end_tested(subject));
                let is_text = is_terminated
                    || (unit.is_string(ty)
                        && !usage.is_filled
                        && count().is_none()
                        && (usage.is_unknown || usage.has(&[Shape::Prefix])));
                // The result may be a buffer of the host's whose size nothing tells.
                let is_unsized = |index: usize| {
                    let own = &prototype.parameters[index];
                    !self.is_callback
                        && unit.is_string(own)
                        && !prototype.is_read_only(own)
                        && self.length_after(index).is_none()
                };
                if is_text {
                    (!(0..prototype.parameters.len()).any(is_unsized)).then_some(Rule::String)
                } else {
                    count().map(Rule::Array)
                }
            }
            _ if self.is_callback && self.is_held(&target) => Some(Rule::Given),
            _ if let Some(count) = count() => Some(Rule::Array(count)),
            _ if !unit.is_complete(&target) => usage.is_read.then_some(Rule::Object),
            _ => (usage.is_read || (usage.is_unknown && self.has_crashed(subject))).then_some(Rule::Object),
        }
    }

    /// Whether it is a struct of the host's, or the common start of some.
    pub(super) fn is_held(&self, target: &Type) -> bool {
        let (unit, held) = (&self.prototype.unit, &self.interface.held);
        let starts_alike = |own: &Record, key| {
            let other = unit.type_called(key).and_then(|it| unit.record(&it));
            other.is_some_and(|it| own.fields.len() > 1 && it.fields.starts_with(&own.fields))
        };
        unit.record(target)
            .is_some_and(|own| held.contains(&own.key) || held.iter().any(|&it| starts_alike(&own, it)))
    }

    /// A `void *` is the host's context, unless the host takes it for something of the library's.
    fn untyped(&self, subject: &Subject) -> Option<Rule> {
        let (interface, prototype) = (self.interface, self.prototype);
        let reads = self.needs_of(subject).flat_map(|it| &it.reads);
        let casts = reads.flat_map(|(function, read)| {
            let casts = function
                .ancestors(*read)
                .take_while(|&it| it == *read || matches!(function[it].kind, ExprKind::Cast(..)));
            casts
                .filter_map(|it| function.unit.pointee(&function.type_of(it)))
                .map(move |it| (&function.unit, it))
        });
        let (mut is_own, mut is_theirs) = (false, false);
        for (unit, ty) in casts {
            match (unit.resolve(&ty), unit.record(&ty)) {
                _ if unit.is_stream(&ty) => is_own = true,
                (_, Some(record))
                    if interface.attack.knows_record(unit, &record)
                        && !interface.held.contains(&record.key) =>
                {
                    is_theirs = true
                }
                (_, Some(_)) => is_own = true,
                (Type::Record { .. }, None) => is_theirs = true,
                _ => {}
            }
        }
        let name = subject.parameter().map_or(prototype.name.as_str(), |it| &prototype.names[it]);
        let takes_size = || {
            prototype
                .parameters
                .iter()
                .zip(&prototype.names)
                .any(|(ty, name)| prototype.unit.is_integer(ty) && names::is_length(name))
        };
        match () {
            () if is_theirs => Some(Rule::Object),
            () if self.interface.has_hidden_contexts() => None,
            () if self.is_callback && (is_own || names::is_context(name)) => {
                Some(Rule::Context { is_own: self.is_given_with_context() })
            }
            () => (!self.is_callback && is_own && names::is_context(name) && !takes_size())
                .then_some(Rule::Context { is_own: false }),
        }
    }

    /// Whether the host names this callback only in calls that also take a context.
    fn is_given_with_context(&self) -> bool {
        let (survey, name) = (self.interface.survey, self.prototype.name);
        let calls = survey.needs.iter().filter(|it| it.carrier == Carrier::Result);
        let with_context = calls.filter(|need| {
            let (function, Some(call)) = (&need.function, need.call) else { return false };
            let is_own = |&it: &ExprId| matches!(function[function.uncast(it)].kind, ExprKind::Global(own) if own == name);
            let called = survey.functions.get(need.entry.as_str()).map(|it| &it.prototype);
            function.arguments(call).iter().any(is_own) && called.is_some_and(|it| !it.is_variadic && it.parameters.iter().any(|own| it.is_untyped(own)))
        });
        let taken: usize =
            self.interface.program.files_mentioning(name).map(|it| it.addresses_taken(name)).sum();
        taken > 0 && with_context.count() == taken
    }

    /// Whether the host asks if an element is 0, as it does at the end of a string or a vector.
    fn is_end_tested(&self, subject: &Subject) -> bool {
        let is_element = |function: &Function, outer: ExprId| {
            matches!(function[outer].kind, ExprKind::Deref(_) | ExprKind::Index { .. })
        };
        let is_tested = |function: &Function, element: ExprId| {
            let is_case = |it: ExprId| function.constant(it) == Some(0);
            let switched = function[element].stmt.filter(
                |&it| matches!(function[it].kind, StmtKind::Switch { value, .. } if value == element),
            );
            syntax::is_null_tested(function, element)
                || switched.is_some_and(|own| {
                    function.ast.stmts().any(|(_, it)| {
                        function[own].span.contains(it.span)
                            && matches!(it.kind, StmtKind::Case(Some(it)) if is_case(it))
                    })
                })
        };
        let is_counted =
            subject.parameter().is_some_and(|it| self.is_callback && self.length_after(it).is_some());
        !is_counted
            && self
                .uses(subject)
                .iter()
                .any(|it| is_element(&it.function, it.used.at) && is_tested(&it.function, it.used.at))
    }

    /// Whether the host reads by a number of the library's, or steps over the NUL. A copy would end too soon.
    fn is_read_past_end(&self, subject: &Subject) -> bool {
        let (uses, all) = (self.uses(subject), &self.interface.survey.needs);
        // A helper that other callbacks use too says nothing of this one's string.
        let counts = all.iter().filter(|it| it.call.is_some() || it.entry == self.prototype.name);
        // Nor does the length of another buffer, or one that the host has measured.
        let counts = counts.filter(|it| match it.carrier {
            Carrier::Argument { argument: number @ 2.. } => {
                subject.parameter() == Some(number - 2)
                    || !self.prototype.is_buffer(&self.prototype.parameters[number - 2])
            }
            _ => true,
        });
        let counts =
            counts.filter(|it| it.reads.iter().all(|(own, read)| !own.unit.is_pointer(&own.type_of(*read))));
        let is_shared = |number: &Reliance| {
            uses.iter().any(|it| {
                !it.is_number && Arc::ptr_eq(&it.function, &number.function) && it.used.at == number.used.at
            })
        };
        let is_sized = counts.flat_map(|it| &it.uses).any(|it| {
            it.is_number
                && !it.is_assumed
                && it.part == Part::Whole
                && it.function.unit.is_integer(&it.function.type_of(it.used.operand))
                && is_shared(it)
        });
        let steps_over = |it: &&Reliance| {
            let function = &it.function;
            let sums = Vec::from_iter(function.ancestors(it.used.at).skip(1).take_while(|&it| {
                matches!(
                    function[it].kind,
                    ExprKind::Binary("+", ..) | ExprKind::Assign { operator: "+=", .. }
                )
            }));
            let adds_one = sums
                .iter()
                .any(|&it| function[it].kind.children().iter().any(|&it| function.constant(it) == Some(1)));
            function.callee(it.used.at).is_some_and(|it| it == "strlen")
                && adds_one
                && sums.iter().any(|&it| function.unit.is_pointer(&function.type_of(it)))
        };
        is_sized || uses.iter().any(steps_over)
    }

    /// Whether a loop over the vector goes on by two.
    fn is_stepped_by_two(&self, subject: &Subject) -> bool {
        self.uses(subject).iter().any(|Reliance { function, used, .. }| {
            let roots = Vec::from_iter(syntax::parts(function, used.at).into_iter().filter_map(|it| function.path(it)).filter(|it| it.steps.is_empty()));
            function.ast.exprs().any(|(_, it)| {
                matches!(it.kind, ExprKind::Assign { operator: "+=", target, value } if function.constant(value) == Some(2) && function.path(target).is_some_and(|it| roots.contains(&it)))
            })
        })
    }

    /// The integer parameter after `index`, if it is called a length.
    pub(super) fn length_after(&self, index: usize) -> Option<usize> {
        let prototype = self.prototype;
        let is_length = prototype.unit.is_integer(prototype.parameters.get(index + 1)?)
            && names::is_length(&prototype.names[index + 1]);
        (is_length && !prototype.names.get(index + 2).is_some_and(|it| names::is_vector(it)))
            .then_some(index + 1)
    }

    /// Whether a size and a count follow, as for `fwrite`.
    pub(super) fn has_two_lengths(&self, index: usize) -> bool {
        self.length_after(index)
            .is_some_and(|it| self.prototype.names[it] == "size" && self.length_after(it).is_some())
    }

    /// The values of the same call that count the elements.
    fn count(&self, subject: &Subject, usage: &Usage, is_record: bool) -> Option<Count> {
        let (prototype, unit) = (self.prototype, &self.prototype.unit);
        let is_integer = |it: &Subject| {
            prototype.type_of(it).is_some_and(|it| unit.is_integer(&it) && unit.enumerators(&it).is_none())
        };
        let is_named = |it: &Subject| {
            it.parameter().and_then(|it| prototype.names.get(it)).is_some_and(|it| names::is_length(it))
        };
        let counts = |it: &Subject| {
            self.uses(it).iter().any(|it| it.is_number && !it.is_assumed) || self.has_crashed(it)
        };
        // A host that tests for a negative length takes it to mean something else.
        let is_count = |it: &Subject| {
            is_integer(it)
                && (is_named(it) || (counts(it) && !is_record))
                && !(self.is_callback && self.is_sign_tested(it))
        };
        if !(usage.is_walked || (usage.is_unknown && !is_record)) {
            return None;
        }
        let all = 0..prototype.parameters.len();
        let found = match *subject {
            Subject::Parameter(index) => {
                let [next, second] = [1, 2].map(|it| Subject::Parameter(index + it));
                let previous = index.checked_sub(1).map(Subject::Parameter).filter(|it| {
                    is_count(it) && is_named(it) && !prototype.is_buffer(&prototype.parameters[index])
                });
                let is_context =
                    prototype.is_untyped(&prototype.parameters[index]) && !(is_named(&next) && counts(&next));
                match () {
                    () if is_context => return None,
                    () if self.has_two_lengths(index) && is_count(&next) && is_count(&second) => {
                        vec![next, second]
                    }
                    () => vec![Some(next).filter(is_count).or(previous)?],
                }
            }
            Subject::Target(index) => {
                let result = Some(Subject::Result).filter(|it| is_integer(it) && counts(it) && !is_record);
                vec![Some(Subject::Target(index + 1)).filter(is_count).or(result)?]
            }
            _ => {
                let only = |mut all: Vec<Subject>| all.pop().filter(|_| all.is_empty());
                let stored = only(
                    all.clone()
                        .map(Subject::Target)
                        .filter(|it| {
                            is_count(it)
                                && !prototype.is_buffer(&prototype.parameters[it.parameter().unwrap_or(0)])
                        })
                        .collect(),
                );
                let has_input = prototype.parameters.iter().any(|it| prototype.is_buffer(it));
                let asked = || {
                    only(all.map(Subject::Parameter).filter(|it| is_integer(it) && is_named(it)).collect())
                };
                vec![stored.or_else(|| asked().filter(|_| usage.has(&[Shape::Writable]) && !has_input))?]
            }
        };
        Some(found.into_iter().map(Term::Value).collect())
    }

    fn is_sign_tested(&self, subject: &Subject) -> bool {
        self.needs_of(subject).flat_map(|it| &it.reads).any(|(function, read)| {
            function[*read].parent.is_some_and(|it| match function[it].kind {
                ExprKind::Binary("<" | ">=", left, right) => {
                    left == *read && function.constant(right) == Some(0)
                }
                ExprKind::Binary("==" | "!=", _, right) => function.constant(right) == Some(-1),
                _ => false,
            })
        })
    }

    /// NULL is refused only where it would crash the host anyway. A context or an array also where the host never tests
    /// for it, since the first is the host's own choice, and the second is NULL only if it is empty.
    fn may_be_null(&self, subject: &Subject, rule: &Rule) -> bool {
        let mut needs = self.needs_of(subject);
        let is_tested = needs
            .clone()
            .flat_map(|it| &it.reads)
            .any(|(function, read)| syntax::is_null_tested(function, *read));
        let called =
            self.interface.survey.functions.get(self.prototype.name.as_str()).filter(|_| !self.is_callback);
        let is_in_cpp = called.map_or(self.needs.is_empty(), words::is_called_in_cpp);
        match rule {
            Rule::Array(_) if subject.is_indirect() => is_tested,
            Rule::Context { .. } | Rule::Given | Rule::Array(_) if self.is_callback => is_tested,
            _ if self.is_callback && is_in_cpp => true,
            _ => {
                is_tested
                    || called.is_some_and(|it| words::may_test_for_null(it, subject.parameter()))
                    || !needs.all(|it| it.is_always_used)
            }
        }
    }
}

/// Whether a callee writes more than one byte at the very pointer.
fn is_filled(Reliance { function, used, requirements, .. }: &Reliance) -> bool {
    let UseKind::Argument(index) = used.kind else { return false };
    let fills = |it: &Requirement| {
        matches!(it, Requirement::Memory { size: Some(size), .. } if *size != Amount::Number(1))
            && it.shape_of(function.arguments(used.at)[index]) == Some(Shape::Writable)
    };
    !used.is_changed && requirements.iter().any(fills)
}
