//! The C of a module's layer: a table of fields for each struct, and the checks of each import's arguments.

use std::fmt::Write;

use super::Module;
use super::source::record_behind;
use super::structs::Struct;
use crate::c::{Function, Program};
use crate::paths::base_name;
use crate::policy::layer::{Clause, Contract, Rule, Subject};
use crate::policy::{Compartment, Probes};
use crate::repair::layer::files::ENFORCED;
use crate::repair::layer::wrapper::message;

/// The structs that are checked. A struct's kind is its place here, from 1.
type Kinds<'a> = Vec<(&'a Struct, &'a Contract)>;

impl Module {
    /// The error names a clause that does not fit.
    pub fn code(
        &self,
        program: &Program,
        compartment: &Compartment,
        contracts: &[Contract],
    ) -> Result<String, String> {
        let id = compartment.identifier();
        let mut kinds = Kinds::new();
        for contract in contracts.iter().filter(|it| it.is_struct() && it.checks().next().is_some()) {
            let own = self.structs.iter().find(|it| contract.is_of_struct(&it.names[0]));
            kinds.push((
                own.ok_or(format!("the module is not lent `{}`; remove its line", contract.function))?,
                contract,
            ));
        }
        kinds.sort_by_key(|it| &it.1.function);
        let mut out = include_str!("../../../../snippets/layer/modules.h").replace("@NAME@", &id);
        out += &self.kind_of(program, &kinds);
        out.extend(compartment.entries.probes.as_ref().map(probes));
        for (name, import) in &self.imports {
            let contract = contracts
                .iter()
                .find(|it| it.function == *name)
                .ok_or(format!("`{name}` has no contract"))?;
            let _ = write!(out, "\n{ENFORCED}{contract} */\n#define CIVGUARD_ARGUMENTS_{name}");
            for clause in &contract.clauses {
                out.extend(test(import, contract, clause, &kinds)?.map(|test| {
                    let text = message(compartment, contract, clause);
                    format!(" \\\n    if (!({test})) \\\n        civguard_layer_refusal(\"{text}\");")
                }));
            }
            out += "\n";
        }
        out += "\n#ifdef CIVGUARD_HOME\n";
        let mut rows = String::new();
        for (own, contract) in &kinds {
            let (name, fields) = (own.names[0], fields(compartment, own, contract, &kinds)?);
            let _ = write!(
                out,
                "\n{ENFORCED}{contract} */\nstatic const struct civguard_field civguard_fields_{name}[] = {{\n"
            );
            let _ = writeln!(out, "{}}};", fields.concat());
            let _ = writeln!(rows, "    {{civguard_fields_{name}, {}}},", fields.len());
        }
        let libraries = libraries(compartment)?;
        let _ = write!(
            out,
            "\nstatic const struct civguard_struct civguard_structs[] = {{\n{rows}    {{0, 0}}\n}};\n\
             static const char *const civguard_libraries[] = {{{libraries}0}};\n\
             const struct civguard_loans civguard_loans_of_{id} = {{civguard_structs, civguard_libraries}};\n#endif\n#endif\n"
        );
        Ok(out)
    }

    /// The macro that tells an argument's kind by its type. A struct without a tag cannot be declared where it is unknown.
    fn kind_of(&self, program: &Program, kinds: &Kinds) -> String {
        let is_known = |own: &Struct| {
            own.tag.is_some()
                || self
                    .hooks
                    .iter()
                    .all(|it| program.unit_of(&it.0.source).type_called(own.names[0]).is_some())
        };
        let declared =
            kinds.iter().filter(|it| it.0.tag.is_some()).map(|it| format!("{};\n", it.0.spelling()));
        let tests = kinds.iter().zip(1..).filter(|it| is_known(it.0.0)).map(|((own, _), kind)| {
            format!("    CIVGUARD_POINTS_TO(type, {}) ? {kind} : \\\n", own.spelling())
        });
        format!(
            "\n{}#define CIVGUARD_KIND_OF(type) ( \\\n{}    0)\n",
            String::from_iter(declared),
            String::from_iter(tests)
        )
    }
}

fn probes(Probes { before, after, function }: &Probes) -> String {
    let [first, second] = [before, after].map(|it| it.split('(').next().unwrap_or_default());
    format!(
        "\n/* The platform's macros make their calls between these two. */\n#undef {first}\n#undef {second}\n\
         #define {before} {{ CIVGUARD_BEFORE_HOOK({function}, arguments)\n#define {after} }}\n"
    )
}

/// As C strings, each with a comma.
fn libraries(compartment: &Compartment) -> Result<String, String> {
    let is_plain = |it: &&str| it.chars().all(|it| it.is_ascii_alphanumeric() || "_-+.*[]".contains(it));
    let names: Option<Vec<&str>> =
        compartment.libraries().map(|it| Some(base_name(it)).filter(is_plain)).collect();
    let remedy = format!(
        "the layer knows the module by its binary's name; give that in the `libraries` of `{}`, with no wildcard but `*`",
        compartment.name
    );
    Ok(names.filter(|it| !it.is_empty()).ok_or(remedy)?.iter().map(|it| format!("\"{it}\", ")).collect())
}

/// The rows of a struct's table, in the order of its fields.
fn fields(
    compartment: &Compartment,
    own: &Struct,
    contract: &Contract,
    kinds: &Kinds,
) -> Result<Vec<String>, String> {
    let mut rows = Vec::new();
    for clause in contract.checks() {
        let (path, ty) = (contract.spell(&clause.subject), own.spelling());
        let found = own.fields.iter().enumerate().find(|it| it.1.path == path);
        let (position, field) = found.ok_or(format!("`{ty}` has no field `{path}` that can be checked"))?;
        let (rule, target) = match clause.rule {
            Rule::Unchanged => ("UNCHANGED", field.target),
            Rule::Literal if field.is_string => {
                (if clause.or_null { "LITERAL_OR_NULL" } else { "LITERAL" }, None)
            }
            _ => {
                return Err(format!(
                    "`{path}` of `{ty}` can be `unchanged`, `unchecked`, or if it is a string, `literal`"
                ));
            }
        };
        let leads_to = kinds.iter().position(|it| Some(it.0.key) == target).map_or(0, |it| it + 1);
        let text = message(compartment, contract, clause);
        rows.push((position, format!("    CIVGUARD_FIELD({ty}, {path}, {rule}, {leads_to}, \"{text}\"),\n")));
    }
    rows.sort();
    Ok(rows.into_iter().map(|it| it.1).collect())
}

/// An expression that is true if an argument keeps its clause. `None` if there is nothing to test.
fn test(
    import: &Function,
    contract: &Contract,
    clause: &Clause,
    kinds: &Kinds,
) -> Result<Option<String>, String> {
    let (value, unit) = (contract.spell(&clause.subject), &import.unit);
    let ty = match clause.subject {
        Subject::Parameter(index) => {
            import.parameters.get(index).map(|&it| unit.adjust_parameter(&import[it].ty))
        }
        _ => None,
    };
    let test = match (&clause.rule, ty) {
        (Rule::Unchecked, _) => return Ok(None),
        (Rule::Given, Some(ty)) => {
            match kinds.iter().position(|it| Some(it.0.key) == record_behind(unit, &ty)) {
                Some(index) => format!("civguard_is_lent(civguard_own_visit, {value}, {})", index + 1),
                None => {
                    return Err(format!(
                        "`{value}` of `{}` points to no struct that has a line",
                        import.name
                    ));
                }
            }
        }
        (Rule::Literal, Some(ty)) if unit.is_string(&ty) => {
            format!("civguard_is_literal(civguard_own_visit->loans, {value})")
        }
        (Rule::Null, Some(ty)) if unit.is_pointer(&ty) => format!("!{value}"),
        (Rule::Range(least, most), Some(ty)) if unit.is_integer(&ty) => {
            format!("is_in_domain({value}, {}, {})", contract.spell_term(least), contract.spell_term(most))
        }
        _ => {
            return Err(format!(
                "`{value}` of `{}` can be `given`, `literal`, `null`, `from a to b` or `unchecked`, as fits its type",
                import.name
            ));
        }
    };
    Ok(Some(if clause.or_null { format!("!{value} || {test}") } else { test }))
}
