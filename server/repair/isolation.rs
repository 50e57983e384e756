//! Writes a compartment's own header, which gives the checks of ownership their back end.

use super::context::Context;
use super::header;
use crate::paths::{base_name, folder_of};
use crate::policy::Isolation;

const OPENING: &str = "/* Tells civguard.h which memory is the other side's own.";

/// Whether it is such a header.
pub fn is_owner_header(file: &str, text: &[u8]) -> bool {
    base_name(file).starts_with("civguard_") && text.starts_with(OPENING.as_bytes())
}

/// Its path, which is beside that of the `oracles`, and its text. The context has an isolation.
pub fn header(context: &Context, oracles: &str) -> (String, String) {
    let (compartment, isolation) =
        context.isolation().expect("a guard names an owner only with an isolation");
    let (name, owner, folder) = (compartment.identifier(), compartment.owner(), folder_of(oracles));
    let file = format!("{folder}{}civguard_{name}.h", if folder.is_empty() { "" } else { "/" });
    let body = match isolation {
        Isolation::Wasm2c => format!(
            "#include \"wasm-rt.h\"\n\n\
             CIVGUARD_FUNCTION struct civguard_owner {owner}(const wasm_rt_memory_t *memory)\n{{\n    \
             struct civguard_owner owner = {{0, 0, 0}};\n\n    \
             owner.start = memory->data;\n    owner.size = CIVGUARD_CAST(size_t, memory->size);\n    return owner;\n}}\n"
        ),
        Isolation::Tracker => unreachable!("a layer has a header of its own"),
        Isolation::Function(function) => {
            let is_declaring = |it: &&_| declares(it, function) && !context.is_in_attackers_folder(&it.name);
            let declaring = context
                .program
                .summed_up()
                .map(|it| &**it)
                .filter(is_declaring)
                .min_by_key(|it| it.name.as_str());
            let declaration = match declaring {
                Some(source) => format!("#include \"{}\"", header::relative(&file, &source.name)),
                None => format!("\nsize_t {function}(const void *at, int access);"),
            };
            format!("{declaration}\n\nstatic const struct civguard_owner {owner} = {{{function}, 0, 0}};\n")
        }
    };
    let (guard, oracles) = (format!("CIVGUARD_{}_H", name.to_uppercase()), base_name(oracles));
    let text = format!(
        "{OPENING}\n * `civguard fix` writes it from `isolation` in civguard.toml. */\n\
         #ifndef {guard}\n#define {guard}\n\n#include \"{oracles}\"\n{body}\n#endif\n"
    );
    (file, text)
}

/// Whether `source` is a header of the project's own that declares or defines `function`.
fn declares(source: &crate::c::Source, function: &str) -> bool {
    source.name.ends_with(".h")
        && !is_owner_header(&source.name, source.text())
        && (source.defines(function.into()) || source.declared_names().any(|it| it == function))
}
