//! The policy's JSON Schema, for editors that complete and check TOML.

use schemars::generate::SchemaSettings;
use serde_json::json;

use super::{Entries, Policy};

const COMPARTMENT: &str = "/properties/compartment/items";
/// Each table's place in the schema, and the keys that it cannot do without.
const REQUIRED: [(&str, &[&str]); 10] = [
    ("", &["compartment"]),
    (COMPARTMENT, &[]),
    ("/properties/contract/items", &["functions"]),
    ("/properties/findings", &[]),
    ("/properties/c", &[]),
    ("/properties/static", &[]),
    ("/properties/fix", &[]),
    ("/properties/run", &[]),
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
    let ways =
        ["interface"].into_iter().chain(Entries::KEYS).map(|it| json!({ "required": ["name", "model", it] }));
    schema.pointer_mut(COMPARTMENT).expect("the table is in the schema")["anyOf"] =
        ways.chain([json!({ "required": ["profile"] })]).collect();
    format!("{schema:#}\n")
}
