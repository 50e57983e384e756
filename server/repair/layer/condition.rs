//! The C that tests one clause of a contract, or makes one loan.

use super::prototype::Prototype;
use crate::c::Type;
use crate::policy::layer::{Clause, Contract, Count, Rule, Subject, Term};

pub struct Speller<'a> {
    pub contract: &'a Contract,
    pub prototype: &'a Prototype,
    /// The address of the compartment's `struct civguard_side`.
    pub side: &'a str,
    /// The address of the call's `struct civguard_call`.
    pub call: &'a str,
}

impl Speller<'_> {
    /// As an lvalue.
    pub fn value(&self, subject: &Subject) -> String {
        match subject.parameter().filter(|_| self.is_first_word(subject)) {
            Some(index) => format!("*(void **){}", self.contract.parameters[index]),
            None => self.contract.spell(subject),
        }
    }

    fn is_first_word(&self, subject: &Subject) -> bool {
        let Prototype { unit, parameters, .. } = self.prototype;
        matches!(*subject, Subject::Target(it) if unit.pointee(&parameters[it]).is_some_and(|it| !unit.is_complete(&it)))
    }

    fn term(&self, term: &Term) -> String {
        match term {
            Term::Number(number) => number.to_string(),
            Term::Value(subject) => self.value(subject),
        }
    }

    /// The count and the size of the elements.
    fn extent(&self, subject: &Subject, ty: &Type, count: &Count) -> (String, String) {
        let is_sized = self.prototype.unit.pointee(ty).is_some_and(|it| self.prototype.unit.is_complete(&it));
        let size = if is_sized { format!("sizeof *{}", self.value(subject)) } else { "1".into() };
        let factors = count.iter().map(|it| self.term(it));
        let count = factors.reduce(|a, b| format!("civguard_times({a}, {b})"));
        (count.unwrap_or("1".into()), size)
    }

    /// Why the clause cannot be checked, as its values are declared.
    pub fn fault(&self, clause: &Clause) -> Option<String> {
        let (unit, rule) = (&self.prototype.unit, &clause.rule);
        let lacks = |subject: &Subject, kind: &str, is_fit: &dyn Fn(&Type) -> bool| {
            let (value, function) = (self.contract.spell(subject), &self.contract.function);
            (!self.prototype.type_of(subject).is_some_and(|it| is_fit(&it)))
                .then(|| format!("`{value}` of `{function}` is no {kind}"))
        };
        let own = match rule {
            Rule::Unchecked => None,
            Rule::Literal | Rule::Null => {
                Some(format!("`{}` is for a module's layer", self.contract.spell_clause(clause)))
            }
            Rule::Unchanged => lacks(&clause.subject, "value", &|_| true),
            Rule::AtMost(_) | Rule::Range(..) | Rule::NoMoreThanBefore => {
                lacks(&clause.subject, "integer", &|it| unit.is_integer(it))
            }
            _ => lacks(&clause.subject, "pointer", &|it| unit.is_pointer(it)),
        };
        own.or_else(|| rule.operands().find_map(|it| lacks(it, "integer", &|it| unit.is_integer(it))))
    }

    /// The parameters through which the clause reads, and which the host may have left NULL.
    pub fn holders(&self, clause: &Clause) -> Vec<&str> {
        let mut all = Vec::from_iter(
            [&clause.subject]
                .into_iter()
                .chain(clause.rule.operands())
                .filter(|it| it.is_indirect())
                .filter_map(Subject::parameter),
        );
        all.dedup();
        all.into_iter().map(|it| self.contract.parameters[it].as_str()).collect()
    }

    /// An expression that is true if the value keeps its clause.
    pub fn test(&self, clause: &Clause) -> Option<String> {
        let (call, subject) = (self.call, &clause.subject);
        let side = if clause.or_static { format!("{}_or_static", self.side) } else { self.side.into() };
        let (value, ty) = (self.value(subject), self.prototype.type_of(subject)?);
        let is_untyped = self.prototype.is_untyped(&ty) && matches!(clause.rule, Rule::String | Rule::Object);
        let flags = [
            (clause.or_null, "CIVGUARD_OR_NULL"),
            (clause.is_writable, "CIVGUARD_WRITABLE"),
            (clause.is_freed, "CIVGUARD_FREED"),
            (clause.is_shared || clause.or_static, "CIVGUARD_IN_PLACE"),
            (clause.is_paired, "CIVGUARD_PAIRED"),
            (is_untyped, "CIVGUARD_OR_CONTEXT"),
            (
                clause.rule == Rule::String && clause.is_copied() && !self.contract.is_callback,
                "CIVGUARD_RETURNED",
            ),
        ];
        let flags = Vec::from_iter(flags.into_iter().filter(|it| it.0).map(|it| it.1));
        let flags = if flags.is_empty() { "0".into() } else { flags.join(" | ") };
        let unchanged = |subject| format!("civguard_is_unchanged({call}, {})", self.value(subject));
        let no_more =
            |subject| format!("civguard_is_at_most({0}, civguard_old({call}, {0}))", self.value(subject));
        let test = match &clause.rule {
            Rule::String => format!("civguard_take_string({side}, &{value}, {flags})"),
            Rule::Strings => format!("civguard_take_strings({side}, &{value}, {flags})"),
            Rule::Object => format!(
                "civguard_is_array({side}, {value}, 1, {}, {flags})",
                self.size_of_object(subject, &ty)
            ),
            Rule::Array(count) => {
                let (count, size) = self.extent(subject, &ty, count);
                format!("civguard_is_array({side}, {value}, {count}, {size}, {flags})")
            }
            Rule::Code => format!("civguard_is_code({side}, (uintptr_t){value}, {flags})"),
            Rule::Context { is_own } => {
                format!(
                    "civguard_is_context({side}, {value}, {}, {flags})",
                    if *is_own { "civguard_callback.function" } else { "0" }
                )
            }
            Rule::Given => {
                format!("civguard_is_given({side}, {value}, {}, {flags})", self.size_of_object(subject, &ty))
            }
            Rule::Unchanged => unchanged(subject),
            Rule::NoMoreThanBefore => no_more(subject),
            Rule::AtMost(most) => format!("civguard_is_at_most({value}, {})", self.term(most)),
            Rule::Range(least, most) => {
                format!(
                    "civguard_is_at_most({}, {value}) && civguard_is_at_most({value}, {})",
                    self.term(least),
                    self.term(most)
                )
            }
            Rule::Cursor(left) => format!("civguard_has_advanced({call}, {value}, {})", self.value(left)),
            _ => return None,
        };
        if !subject.is_indirect()
            || self.contract.is_callback
            || matches!(clause.rule, Rule::Unchanged | Rule::NoMoreThanBefore | Rule::Cursor(_))
        {
            return Some(test);
        }
        // What the library has left alone is the host's own value, which may be unset.
        let counts =
            clause.rule.operands().filter(|_| clause.rule.is_of_pointer()).filter_map(|it| match it {
                Subject::Result => Some("civguard_is_at_most(result, 0)".into()),
                _ => it.is_indirect().then(|| no_more(it)),
            });
        let same = Vec::from_iter([unchanged(subject)].into_iter().chain(counts));
        Some(if same.len() > 1 {
            format!("({}) || {test}", same.join(" && "))
        } else {
            format!("{} || ({test})", same[0])
        })
    }

    fn size_of_object(&self, subject: &Subject, ty: &Type) -> String {
        let unit = &self.prototype.unit;
        match unit.pointee(ty).is_some_and(|it| unit.is_complete(&it)) {
            true => format!("sizeof *{}", self.value(subject)),
            false => "sizeof(void *)".into(),
        }
    }

    /// The statements that make a loan.
    pub fn loan(&self, clause: &Clause) -> Option<Vec<String>> {
        let (call, subject) = (self.call, &clause.subject);
        let (value, ty) = (self.value(subject), self.prototype.type_of(subject)?);
        let access = if self.prototype.is_read_only(&ty) {
            "CIVGUARD_LENT_READABLE"
        } else {
            "CIVGUARD_LENT_WRITABLE"
        };
        let fixed = if clause.is_fixed { " | CIVGUARD_FIXED" } else { "" };
        Some(match &clause.rule {
            Rule::LentContext => {
                let parameters = self.prototype.parameters.iter().zip(&self.contract.parameters);
                let takers = parameters.filter(|it| self.prototype.unit.signature(it.0).is_some());
                let takers = Vec::from_iter(takers.map(|it| format!("(uintptr_t){}", it.1)));
                let takers = if takers.is_empty() { vec!["0".into()] } else { takers };
                takers
                    .iter()
                    .map(|it| format!("civguard_give({call}, {value}, 0, CIVGUARD_AS_CONTEXT, {it});"))
                    .collect()
            }
            Rule::LentObject | Rule::LentTable => {
                vec![format!(
                    "civguard_lend_object({call}, {value}, {}, {access});",
                    self.size_of_object(subject, &ty)
                )]
            }
            Rule::LentArray(count) => {
                let (count, size) = self.extent(subject, &ty, count);
                vec![format!(
                    "civguard_lend({call}, {value}, (size_t)civguard_times({count}, {size}), {access}{fixed});"
                )]
            }
            Rule::LentString => {
                vec![format!("civguard_lend({call}, {value}, 0, CIVGUARD_LENT_STRING{fixed});")]
            }
            Rule::LentStrings(count) => {
                vec![format!(
                    "civguard_lend_strings({call}, {value}, {});",
                    count.first().map_or("-1".into(), |it| self.term(it))
                )]
            }
            Rule::LentStream => vec![format!("civguard_lend_stream({call}, {value});")],
            _ => return None,
        })
    }
}
