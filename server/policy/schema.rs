//! The policy's JSON Schema, for editors that complete and check TOML.

use schemars::generate::SchemaSettings;
use serde_json::json;

use super::Policy;

/// The keys of `[run]`, each with its description.
pub(super) const RUN_KEYS: [(&str, &str); 3] = [
    ("build", "The shell command that builds the project."),
    ("workload", "A shell command that makes the built program cross the interface."),
    ("test", "The shell command that runs the project's tests."),
];

/// Each table's place in the schema, and the keys that it cannot do without.
const REQUIRED: [(&str, &[&str]); 7] = [
    ("", &["compartment"]),
    ("/properties/compartment/items", &["name", "model", "interface"]),
    ("/properties/findings", &[]),
    ("/properties/c", &[]),
    ("/properties/fix", &[]),
    ("/properties/fix/properties/validator/items", &["function", "checks"]),
    ("/properties/fix/properties/bound/items", &["function", "unit", "min", "max"]),
];

pub fn schema() -> String {
    // Draft 7 is the one that TOML language servers understand.
    let settings = SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true);
    let mut schema = settings.into_generator().into_root_schema_for::<Policy>().to_value();
    for (table, keys) in REQUIRED {
        schema.pointer_mut(table).expect("the table is in the schema")["required"] = json!(keys);
    }
    let mut run = json!({
        "description": "How to build and exercise the project.",
        "type": "object",
        "additionalProperties": false,
    });
    for (key, description) in RUN_KEYS {
        run["properties"][key] = json!({ "description": description, "type": "string" });
    }
    schema["properties"]["run"] = run;
    format!("{schema:#}\n")
}
