//! The layer's C: a wrapper for each interface function, and the checks that each callback's first line makes.

use std::collections::BTreeMap;
use std::fmt::Write;

use super::condition::Speller;
use super::files::ENFORCED;
use super::prototype::Prototype;
use super::survey::{Called, Survey};
use crate::c::Type;
use crate::c::library::WRAPPER_PREFIX;
use crate::policy::Compartment;
use crate::policy::layer::{Clause, Contract, Failure, Rule, Subject};

/// How many objects one call can compare with what they were. The tracker has this number too.
const MOST_SAVED: usize = 4;

/// What holds for all of one layer.
struct Writer<'a> {
    compartment: &'a Compartment,
    /// The addresses of its `struct civguard_side` and its `struct civguard_compartment`.
    side: String,
    state: String,
    /// The host has copies, which it may hand back.
    has_copies: bool,
    /// A callback compares an object with what it was at the call.
    saves_objects: bool,
}

pub fn name(function: &str) -> String {
    format!("{WRAPPER_PREFIX}{function}")
}

/// What the program prints when it refuses a value.
pub fn message(compartment: &Compartment, contract: &Contract, clause: &Clause) -> String {
    format!(
        "{} broke a contract at {}: {}.",
        compartment.identifier(),
        contract.function,
        contract.spell_clause(clause)
    )
}

/// The error names a clause that does not fit its function.
pub fn layer(compartment: &Compartment, survey: &Survey, contracts: &[Contract]) -> Result<String, String> {
    let (id, clauses) = (compartment.identifier(), || contracts.iter().flat_map(|it| &it.clauses));
    let writer = Writer {
        compartment,
        side: format!("&civguard_side_{id}"),
        state: format!("&civguard_compartment_{id}"),
        has_copies: clauses().any(Clause::is_copied),
        saves_objects: contracts
            .iter()
            .any(|it| it.is_callback && it.clauses.iter().any(|it| it.rule == Rule::Unchanged)),
    };
    let lends_constants = u8::from(clauses().any(|it| it.rule == Rule::LentTable));
    let mut out = include_str!("../../../snippets/layer/start.c")
        .replace("@NAME@", &id)
        .replace("@CONSTANTS@", &lends_constants.to_string());
    let contract = |name: &str| {
        contracts.iter().find(|it| it.function == name).ok_or(format!("`{name}` has no contract"))
    };
    for (name, function) in &survey.callbacks {
        out += &writer.callback(contract(name)?, &Prototype::of_callback(function))?;
    }
    out += "#endif\n";
    let mut sections: BTreeMap<Vec<String>, String> = BTreeMap::new();
    for (name, called) in &survey.functions {
        let guard = called.prototype.guard.iter().map(|it| format!("defined({it})"));
        let conditions = guard.chain(called.conditions()).collect();
        *sections.entry(conditions).or_default() += &writer.function(contract(name)?, called)?;
    }
    for (index, (conditions, wrappers)) in sections.into_iter().enumerate() {
        let done = format!("CIVGUARD_WRAPPED_{id}_{index}");
        let condition =
            Vec::from_iter(conditions.into_iter().chain([format!("!defined({done})")])).join(" && ");
        let _ = write!(out, "\n#if {condition}\n#define {done}\n{wrappers}#endif\n");
    }
    Ok(out + "#endif\n")
}

fn indented(lines: &[String], indent: &str, end: &str) -> String {
    lines
        .iter()
        .map(|it| if it.is_empty() { format!("{end}\n") } else { format!("{indent}{it}{end}\n") })
        .collect()
}

impl Writer<'_> {
    fn speller<'a>(
        &'a self,
        contract: &'a Contract,
        prototype: &'a Prototype,
        call: &'a str,
    ) -> Result<Speller<'a>, String> {
        let speller = Speller { contract, prototype, side: &self.side, call };
        contract.clauses.iter().find_map(|it| speller.fault(it)).map_or(Ok(speller), Err)
    }

    /// The head of the `if` that refuses a value.
    fn refusal(speller: &Speller, clause: &Clause) -> Option<String> {
        let holders = String::from_iter(speller.holders(clause).into_iter().map(|it| format!("{it} && ")));
        let test = speller.test(clause)?;
        let is_call = !test.contains("||") && !test.contains("&&");
        Some(if is_call { format!("if ({holders}!{test})") } else { format!("if ({holders}!({test}))") })
    }

    fn callback(&self, contract: &Contract, prototype: &Prototype) -> Result<String, String> {
        let speller = self.speller(contract, prototype, "civguard_callback.lender")?;
        let mut clauses = Vec::from_iter(contract.checks());
        // A pointer is checked before what it leads to.
        clauses.sort_by_key(|it| it.subject.is_indirect());
        let mut lines = Vec::new();
        for clause in clauses {
            lines.extend(Self::refusal(&speller, clause));
            lines.push(format!("    civguard_stop(\"{}\");", message(self.compartment, contract, clause)));
        }
        let (name, function, state) = (&contract.function, prototype.name, &self.state);
        let head = format!(
            "\n{ENFORCED}{contract} */\n#define CIVGUARD_CHECK_{name} \\\n    if (civguard_is_called_by({state}, {function})) {{"
        );
        Ok(format!("{head} \\\n{}    }}\n", indented(&lines, "        ", " \\")))
    }

    fn function(&self, contract: &Contract, called: &Called) -> Result<String, String> {
        let (prototype, function) = (&called.prototype, &contract.function);
        let speller = self.speller(
            contract,
            prototype,
            if prototype.is_variadic { "&civguard_call" } else { "&call" },
        )?;
        let declare = |ty: &Type, name: &str| {
            if let Type::Const(ty) = ty { ty.declare(name) } else { ty.declare(name) }
        };
        let parameters =
            prototype.parameters.iter().zip(&contract.parameters).map(|(ty, name)| declare(ty, name));
        let has_result = prototype.unit.resolve(&prototype.returns) != Type::Void;
        let Some((parameters, result)) =
            parameters.collect::<Option<Vec<_>>>().zip(declare(&prototype.returns, "result"))
        else {
            return Err(format!("a type of `{function}` has no name that a wrapper could use"));
        };
        let mut lines = vec![format!("struct civguard_call {};", &speller.call[1..])];
        lines.extend(has_result.then(|| format!("{result};")));
        lines.extend(self.body(&speller, has_result)?);
        let start = format!("\n{ENFORCED}{contract} */\n");
        if prototype.is_variadic {
            lines.push(if has_result { "result;" } else { "(void)0;" }.into());
            return Ok(start + &variadic(function, prototype, &parameters, &lines));
        }
        lines.extend(has_result.then(|| "return result;".into()));
        let list = prototype.spelling.clone().unwrap_or(if parameters.is_empty() {
            "void".into()
        } else {
            parameters.join(", ")
        });
        let head = declare(&prototype.returns, &format!("{}({list})", name(function))).unwrap_or_default();
        let attribute = if prototype.never_returns { "__attribute__((__noreturn__)) " } else { "" };
        let (body, wrapper) = (indented(&lines, "    ", ""), name(function));
        // A macro with parameters renames the calls alone.
        let list = if prototype.is_also_tag() {
            format!("({})", contract.parameters.join(", "))
        } else {
            String::new()
        };
        Ok(format!(
            "{start}static CIVGUARD_INLINE {attribute}{head}\n{{\n{body}}}\n#undef {function}\n#define {function}{list} {wrapper}{list}\n"
        ))
    }

    /// From the last declarations to the last check.
    fn body(&self, speller: &Speller, has_result: bool) -> Result<Vec<String>, String> {
        let Speller { contract, prototype, call, .. } = speller;
        let (function, names) = (&contract.function, &contract.parameters);
        let compared = contract
            .checks()
            .flat_map(|it| it.rule.operands().chain([&it.subject]))
            .filter(|it| it.is_indirect());
        let lent = contract
            .clauses
            .iter()
            .filter(|it| self.saves_objects && matches!(it.rule, Rule::LentObject | Rule::LentTable))
            .map(|it| &it.subject);
        let mut saved = Vec::from_iter(compared.chain(lent).filter_map(Subject::parameter));
        saved.sort_unstable();
        saved.dedup();
        if saved.len() > MOST_SAVED {
            return Err(format!("`{function}` has checks behind more than {MOST_SAVED} parameters"));
        }
        let size = |index: usize| format!("sizeof {}", speller.value(&Subject::Target(index)));
        let mut lines = Vec::from_iter(
            saved.iter().map(|&it| format!("CIVGUARD_ROOM(saved_{}, {});", names[it], size(it))),
        );
        lines.extend([String::new(), format!("civguard_begin({call}, {}, \"{function}\");", self.state)]);
        let is_text = |ty: &Type| {
            prototype.is_buffer(ty)
                || prototype.unit.pointee(ty).is_some_and(|it| prototype.unit.is_string(&it))
        };
        let restored = prototype
            .parameters
            .iter()
            .zip(names)
            .filter(|it| self.has_copies && is_text(it.0) && !prototype.unit.is_const(it.0));
        lines.extend(restored.map(|it| format!("civguard_restore(&{});", it.1)));
        for clause in &contract.clauses {
            let (holders, statements) = (speller.holders(clause), speller.loan(clause).unwrap_or_default());
            let head =
                if holders.is_empty() { String::new() } else { format!("if ({}) ", holders.join(" && ")) };
            lines.extend(statements.into_iter().map(|it| format!("{head}{it}")));
        }
        lines.extend(
            saved
                .iter()
                .map(|&it| format!("civguard_save({call}, {0}, {1}, saved_{0});", names[it], size(it))),
        );
        let more = if prototype.is_variadic { " CIVGUARD_EACH(CIVGUARD_PASS, ##__VA_ARGS__)" } else { "" };
        lines.extend(prototype.is_variadic.then(|| "CIVGUARD_EACH(CIVGUARD_GIVE, ##__VA_ARGS__)".into()));
        lines.push(format!("civguard_enter({call});"));
        lines.push(format!(
            "{}{function}({}{more});",
            if has_result { "result = " } else { "" },
            names.join(", ")
        ));
        lines.push(format!("civguard_leave({call});"));
        let mut clauses = Vec::from_iter(contract.checks());
        clauses.sort_by_key(|it| it.subject == Subject::Result);
        lines.extend(clauses.into_iter().flat_map(|it| self.check(speller, it)));
        Ok(lines)
    }

    /// A bad result becomes the call's own failure, where the host tests for one. A call that has failed anyway may
    /// leave anything in an out-parameter.
    fn check(&self, speller: &Speller, clause: &Clause) -> Vec<String> {
        let (Some(head), contract) = (Self::refusal(speller, clause), speller.contract) else {
            return Vec::new();
        };
        let text = message(self.compartment, contract, clause);
        let (stop, value) = (format!("civguard_stop(\"{text}\");"), speller.value(&clause.subject));
        let fail = |value: String| {
            let (report, result) = (
                format!("    civguard_report(\"{text}\");"),
                format!("    result = (__typeof__(result)){value};"),
            );
            vec![format!("{head} {{"), report, result, "}".into()]
        };
        match (&clause.subject, contract.fails) {
            (Subject::Result, Some(Failure::Null)) => fail("0".into()),
            (Subject::Result, Some(Failure::Negative)) => fail("-1".into()),
            (Subject::Result, Some(Failure::Equal(number))) => fail(number.to_string()),
            (Subject::Target(_), Some(fails)) => {
                let mut lines = vec![
                    format!("{head} {{"),
                    format!("    if (!(result {fails}))"),
                    format!("        {stop}"),
                ];
                lines.extend(clause.rule.is_of_pointer().then(|| format!("    {value} = 0;")));
                [lines, vec!["}".into()]].concat()
            }
            _ => vec![head, format!("    {stop}")],
        }
    }
}

/// A function cannot pass its variable arguments on, so this wrapper is a macro. All arguments are evaluated before any
/// name of a parameter is declared.
fn variadic(function: &str, prototype: &Prototype, parameters: &[String], body: &[String]) -> String {
    let numbered =
        |prefix: &str| Vec::from_iter((1..=parameters.len()).map(|it| format!("civguard_{prefix}{it}")));
    let (arguments, values) = (numbered("argument_"), numbered("value_"));
    let evaluated = prototype.parameters.iter().zip(&values).zip(&arguments);
    let mut lines =
        Vec::from_iter(evaluated.map(|((ty, value), argument)| {
            format!("{} = ({argument});", ty.declare(value).unwrap_or_default())
        }));
    lines.push("CIVGUARD_EACH(CIVGUARD_EVALUATE, ##__VA_ARGS__)".into());
    lines.push(format!(
        "(void)sizeof({function}({}, ##__VA_ARGS__), 0); /* for the compiler's check of a format */",
        arguments.join(", ")
    ));
    lines.push("({".into());
    lines.extend(
        parameters.iter().zip(&values).map(|(parameter, value)| format!("    {parameter} = {value};")),
    );
    lines.extend(body.iter().filter(|it| !it.is_empty()).map(|it| format!("    {it}")));
    lines.push("});".into());
    format!(
        "#undef {function}\n#define {function}({}, ...) __extension__({{ \\\n{}}})\n",
        arguments.join(", "),
        indented(&lines, "    ", " \\")
    )
}
