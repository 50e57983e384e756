//! The text of `civguard explain`: one value's way from the attacker to the crash.

use std::path::Path;

use annotate_snippets::Level;

use super::escape::printable;
use super::{Terminal, sentences};
use crate::finding::{Finding, Place, Status};

impl Terminal<'_> {
    /// All that is known about one finding.
    pub fn explanation(&self, finding: &Finding) -> String {
        let mut out = String::new();
        if let Some(site) = finding.site.as_ref().filter(|_| finding.status != Status::Dismissed) {
            out += &printable(&sentences::summary(finding, &format!("`{}`", site.function)));
            out += "\n\n";
        }
        for (label, text) in [("ID", printable(&finding.id))].into_iter().chain(sentences::facts(finding)) {
            out += &format!("{:15}{text}\n", format!("{label}:"));
        }
        out += "\n";

        let mut stop = |name: String, title: String, place: Option<&Place>| {
            let title = Level::NOTE.with_name(name).primary_title(printable(&title));
            out +=
                &self.render(title.elements(place.map(|place| self.place(place, self.part(finding, place)))));
        };
        for step in &finding.path {
            stop(step.role.to_string(), format!("`{}` {}", step.function, step.action), step.place.as_ref());
        }
        let is_new =
            |place: &&Place| !finding.path.iter().flat_map(|step| &step.place).any(|it| it.is_at(place));
        if let Some(site) = finding.site.as_ref().filter(is_new) {
            stop(
                site.role.to_string(),
                format!("`{}` {}", site.function, sentences::site_action(finding, site)),
                Some(site),
            );
        }
        let is_site = |place: &Place| finding.site.as_ref().is_some_and(|site| site.is_at(place));
        if let Some(place) = finding.boundary.as_ref().filter(is_new).filter(|place| !is_site(place)) {
            stop(
                "boundary".into(),
                format!("`{}` is the first to hold the value", place.function),
                Some(place),
            );
        }
        for place in &finding.uses {
            stop(
                "also".into(),
                format!("the value reaches `{}` ({})", place.function, place.role),
                Some(place),
            );
        }

        if !finding.stack.is_empty() {
            out += "Crash stack, innermost first:\n";
            let names: Vec<_> =
                finding.stack.iter().map(|it| printable(it.function.as_deref().unwrap_or("?"))).collect();
            let width = names.iter().map(|name| name.chars().count()).max().unwrap_or(0).min(40);
            for (index, (entry, name)) in finding.stack.iter().zip(names).enumerate() {
                let role = entry.role.map_or("-".into(), |role| role.to_string());
                let at = entry.place.as_ref().map(|place| self.line(place));
                let at = at.unwrap_or_else(|| printable(entry.reported.as_deref().unwrap_or_default()));
                out += format!("  #{index:<3}{role:10}{name:width$}  {at}").trim_end();
                out += "\n";
            }
            out += "\n";
        }
        out += if finding.origins.is_empty() { "" } else { "Origins:\n" };
        out.extend(finding.origins.iter().map(|origin| format!("  {}\n", self.path(Path::new(origin)))));
        out
    }

    /// The part that `place` plays, if a guard can go there.
    fn part(&self, finding: &Finding, place: &Place) -> &'static str {
        match [&finding.site, &finding.boundary].map(|it| it.as_ref().is_some_and(|it| it.is_at(place))) {
            [true, true] => "the site and the boundary",
            [true, false] => "the site",
            [false, true] => "the boundary",
            [false, false] => "",
        }
    }
}
