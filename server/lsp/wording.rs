//! Remedies in an editor's terms. The other modules write them for the command line, with its flags and variables.

use std::sync::LazyLock;

use regex::Regex;

use super::capabilities::Abilities;

/// A phrase for the command line, and what an editor says in its place. A phrase comes before any part of it.
const ACTIONS: &[(&str, &str)] = &[
    ("run `civguard fuzz`", "choose \"Fuzz this interface\""),
    ("`civguard fuzz`", "\"Fuzz this interface\""),
    ("run `civguard verify --all`", "choose \"Verify my edit\" on its finding"),
    ("run `civguard layer --apply`", "choose \"Update the boundary layer\""),
    ("`civguard contain --id`", "the action \"Mitigate\""),
    ("`civguard contain`", "The action \"Mitigate\""),
    ("correct it in `--findings`", "correct it in the setting `civguard.findings`"),
    (
        "Give the edit with `--patch`, on that code.",
        "Save the code without the check, add the check again, and verify before you save.",
    ),
    (
        "name a call with `--around FUNCTION`, and its caller with `--in`",
        "move the use into a function of its own, and call that by name",
    ),
    (", or set CIVGUARD_UNCONFINED=1 to let the commands reach your files and the network", ""),
];

/// The same for the choice of a model: the phrase, then the words for any editor, then those for the extension.
const MODEL: &[(&str, &str, &str)] = &[
    (
        "Set CIVGUARD_MODEL, and either CIVGUARD_BASE_URL (for Ollama, http://localhost:11434/v1) or CIVGUARD_PROVIDER \
         (openai or anthropic) with CIVGUARD_API_KEY. Or give",
        "Give",
        "Run \"civguard: Choose a Model\", and fill in the name, and the address or the provider. Or give",
    ),
    ("Set CIVGUARD_API_KEY, or", "Give", "Run \"civguard: Set the API Key\", or give"),
    (
        "Set CIVGUARD_BASE_URL or CIVGUARD_PROVIDER.",
        "Give `base_url` or `provider` under `[model]`.",
        "Set `civguard.model.baseUrl` or `civguard.model.provider`.",
    ),
    ("Use CIVGUARD_API_KEY.", "Give `api_key` under `[model]`.", "Run \"civguard: Set the API Key\"."),
    ("Check the API key.", "Check the API key.", "Run \"civguard: Set the API Key\" for this address."),
    (
        "under `[model]`.",
        "under `[model]` in your civguard/config.toml.",
        "under `[model]` in your civguard/config.toml.",
    ),
];

pub fn for_editor(abilities: Abilities, text: &str) -> String {
    static BOUNDS: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"Give them with `--id \w+ --min MIN --max MAX`, or add").expect("it is a fixed pattern")
    });
    let model = MODEL
        .iter()
        .map(|&(phrase, any, own)| (phrase, if abilities.has_model_settings { own } else { any }));
    let text = BOUNDS.replace_all(text, "Add");
    ACTIONS
        .iter()
        .copied()
        .chain(model)
        .fold(text.into_owned(), |text, (phrase, words)| text.replace(phrase, words))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Files whose sentences only the command line prints, or that write comments into files.
    const NOT_SHOWN: [&str; 8] = [
        "cli/",
        "report/",
        "init/text.rs",
        "fix/intent.rs",
        "fix/outcome.rs",
        "verify/diff_names.rs",
        "repair/isolation.rs",
        "lsp/wording.rs",
    ];

    #[test]
    fn no_sentence_that_an_editor_can_show_names_a_flag_a_variable_or_a_subcommand() {
        let literal = Regex::new(r#"(?s)//[^\n]*|'\\?"'|"(?:[^"\\]|\\.)*""#).unwrap();
        let continuation = Regex::new(r"\\\n\s*").unwrap();
        // The key's variable is named through a constant.
        let key = Regex::new(r"(Set|Use) \{\}").unwrap();
        let forbidden =
            Regex::new(r"`--[a-z]|`civguard [a-z]| CIVGUARD_(MODEL|BASE_URL|PROVIDER|API_KEY|REVIEWER)")
                .unwrap();
        let abilities = Abilities::of(&Default::default());
        let (folder, mut reworded) = (concat!(env!("CARGO_MANIFEST_DIR"), "/server"), 0);
        for entry in ignore::Walk::new(folder).flatten() {
            let file = entry.path().strip_prefix(folder).unwrap().to_string_lossy().replace('\\', "/");
            if !file.ends_with(".rs")
                || file.contains("tests")
                || NOT_SHOWN.iter().any(|it| file.starts_with(it))
            {
                continue;
            }
            let source = std::fs::read_to_string(entry.path()).unwrap();
            let code = source.split("#[cfg(test)]\nmod tests {").next().unwrap();
            let sentences = literal.find_iter(code).map(|it| it.as_str());
            for sentence in sentences.filter(|it| it.starts_with('"') && !it.starts_with("\"/*")) {
                let sentence = continuation.replace_all(sentence, "").replace("{id}", "3fa1");
                let sentence = key.replace_all(&sentence, "$1 CIVGUARD_API_KEY");
                let shown = for_editor(abilities, &sentence);
                assert!(!forbidden.is_match(&shown), "{file} needs words for an editor: {shown}");
                reworded += usize::from(shown != sentence);
            }
        }
        assert!(reworded >= ACTIONS.len() + MODEL.len());
    }
}
