//! What an editor shows under the pointer.

use super::{escape, sentences};
use crate::finding::{Finding, InterfaceMention, Step};
use crate::policy::Model;

/// All that is known of a finding, as Markdown, for a hover.
pub fn markdown(finding: &Finding) -> String {
    render(finding, escape::markdown, "**")
}

/// All that is known of a finding, as plain text.
pub fn plain(finding: &Finding) -> String {
    render(finding, escape::printable, "")
}

fn render(finding: &Finding, escape: fn(&str) -> String, bold: &str) -> String {
    let mut out = escape(&sentences::summary(finding, "this function")) + "\n\n";
    for (label, text) in sentences::facts(finding) {
        out += &format!("- {bold}{label}:{bold} {}\n", escape(&text));
    }
    for (index, Step { function, role, action, place }) in finding.path.iter().enumerate() {
        let gap = if index == 0 { "\n" } else { "" };
        let at = place.as_ref().map_or(String::new(), |place| format!(" ({}:{})", place.file, place.line));
        out += &format!("{gap}{}. {role}: {}\n", index + 1, escape(&format!("`{function}` {action}{at}")));
    }
    out + "\n" + &escape(&format!("ID `{}`", finding.id))
}

/// What it means that a function is a trust boundary, as Markdown.
pub fn interface_markdown(mention: &InterfaceMention) -> String {
    let InterfaceMention { function, compartment, model, .. } = mention;
    let outward = "its result, whatever it writes through its arguments or to shared memory, and the arguments of callbacks";
    let inward = "its arguments, the memory that they reach, and the results of callbacks";
    let danger = match model {
        Model::Sandbox => format!("Callers must check {outward}."),
        Model::Safebox => format!("It must check {inward}."),
        Model::Mutual => format!("Callers must check {outward}. It must check {inward}."),
    };
    let arrow = match model {
        Model::Sandbox => format!("{compartment} (sandbox) → host"),
        Model::Safebox => format!("host → {compartment} (safebox)"),
        Model::Mutual => format!("{compartment} (mutual) ↔ host"),
    };
    format!("**Trust boundary:** {}\n\n{danger}", escape::markdown(&format!("`{function}`, {arrow}")))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::finding::*;
    use crate::policy::Goal;
    use crate::report::headline;

    fn finding() -> Finding {
        let site = Place {
            file: "src/log.c".into(),
            line: 8,
            column: 3,
            end_line: 8,
            end_column: 8,
            function: "log_entry".into(),
            role: Role::Forward,
            unit: Some("table".into()),
            span: Default::default(),
        };
        let step = |function: &str, role, action: &str, place| Step {
            function: function.into(),
            role,
            action: action.into(),
            place,
        };
        Finding {
            id: "1a2b".into(),
            origins: vec!["a".into(), "b".into()],
            class: Some(Class::Structured),
            entry: Some("render".into()),
            attacker: Some("mod_page".into()),
            victim: Some("host".into()),
            model: Some(Model::Sandbox),
            carrier: Some(Carrier::Field { record: "request".into(), field: Some("headers".into()) }),
            value: Some("0x41??".into()),
            usage: Some(Usage::Pass { callee: "table_get".into() }),
            check: Some(Check::Mapped),
            error: Some("SEGV".into()),
            capabilities: vec![Capability::Read, Capability::ArbitraryRead],
            impact: vec![Goal::Confidentiality, Goal::Integrity],
            confidence: Confidence::High,
            notes: vec!["The address is the altered value.".into()],
            path: vec![
                step("render", Role::Commit, "writes `r->headers`", None),
                step("log_entry", Role::Forward, "passes `table` on", Some(site.clone())),
            ],
            site: Some(site),
            ..Finding::default()
        }
    }

    #[test]
    fn the_hover_describes_the_whole_finding() {
        let expected = "\
structured CIV, mod_page (sandbox) → host, planted by `render`, this function FORWARDs it to `table_get`.

- **Hostile value:** `0x41??`, written to the field `headers` of `request`
- **Gain:** mod_page can make the host read any of its own memory, such as its secrets.
- **Impact:** confidentiality, integrity (arbitrary read)
- **Check needed:** `is_pointer_mapped` (it must point to readable memory)
- **Evidence:** 2 crashes, SEGV
- **Confidence:** high. The address is the altered value.

1. COMMIT: `render` writes `r->headers`
2. FORWARD: `log_entry` passes `table` on (src/log.c:8)

ID `1a2b`";
        assert_eq!(markdown(&finding()), expected);
        assert_eq!(plain(&finding()), expected.replace("**", ""));
    }

    #[test]
    fn the_model_stays_with_the_compartment() {
        let (attacker, victim) = (finding().victim, finding().attacker);
        let inward = Finding { attacker, victim, model: Some(Model::Mutual), ..finding() };
        assert!(plain(&inward).contains("host → mod_page (mutual)"));
        assert_eq!(headline(&inward), "structured CIV: the host controls `table` through `render`");
    }

    #[test]
    fn a_headline_claims_no_more_than_is_known() {
        let doubtful = Finding { confidence: Confidence::Low, class: None, entry: None, ..finding() };
        assert_eq!(headline(&doubtful), "possible CIV: mod_page may control `table`");
        let guarded = Finding { status: Status::Guarded, ..finding() };
        assert_eq!(headline(&guarded), "structured CIV in `table` is guarded, and not yet verified");
    }

    #[test]
    fn no_text_of_a_finding_becomes_markup() {
        let text = || "`[a](b)`\n\n<i>[a](b)".to_owned();
        let mut finding =
            Finding { attacker: Some(text()), error: Some(text()), notes: vec![text()], ..finding() };
        (finding.status, finding.reason) = (Status::Suppressed, Some(text()));
        (finding.path[0].function, finding.path[0].action) = (text(), text());
        let hover = markdown(&finding);
        assert_eq!(hover.lines().count(), 14, "{hover}");
        let outside_code: String = hover.replace("\\`", "").split('`').step_by(2).collect();
        assert!(!outside_code.contains("<i>") && !outside_code.contains("[a]"), "{hover}");
    }
}
