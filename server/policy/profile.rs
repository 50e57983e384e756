//! Profiles: policies for whole platforms, on which a compartment builds with `profile`.

use super::table::{Table, Written};
use super::{Mistake, Policy, closest, read};
use crate::text::Span;

macro_rules! profiles {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("../../profiles/", $name, ".toml")))),*] };
}

/// The name and the text of each that civguard ships.
pub const PROFILES: &[(&str, &str)] = &profiles!(
    "freertos",
    "httpd",
    "imsg",
    "lighttpd",
    "nginx",
    "open-enclave",
    "opensbi",
    "optee-core",
    "optee-ta",
    "rpmsg",
    "sgx",
    "tf-a",
    "tf-m",
    "vfio-user",
    "vhost-user",
    "virtio",
    "wamr",
    "wasm3",
    "zephyr"
);

/// The hooks of all the module platforms that have a profile.
pub fn shipped_hooks() -> Vec<String> {
    let profiles = PROFILES.iter().filter(|it| it.1.contains("\nhooks = "));
    let compartments = profiles.flat_map(|it| read::with_loader(it.1.as_bytes(), None).0.compartments);
    compartments.flat_map(|it| it.entries.hooks).collect()
}

/// Gives the bytes of a file of the project's, or says why not.
pub type Loader<'a> = &'a dyn Fn(&str) -> Result<Vec<u8>, String>;

/// The profile as a policy, with one compartment. All its parts count as written at `span`.
pub(super) fn load(table: &mut Table, (name, span): Written, loader: Option<Loader>) -> Option<Policy> {
    let shipped = PROFILES.iter().find(|it| it.0.eq_ignore_ascii_case(name));
    let text = match (shipped, loader) {
        (_, None) => Err(Mistake::new(span, "a profile cannot build on another", "copy what it needs")),
        (Some((_, text)), _) => Ok(text.as_bytes().to_vec()),
        (_, Some(loader)) if name.to_lowercase().ends_with(".toml") => {
            let path = read::inside_project(table, (name, span))?;
            loader(&path).map_err(|it| {
                Mistake::new(
                    span,
                    format!("cannot read `{path}`: {it}"),
                    "paths are relative to the project's root",
                )
            })
        }
        _ => {
            let names = Vec::from_iter(PROFILES.iter().map(|it| it.0));
            let remedy = match closest(name, names.iter().copied()) {
                Some(near) => format!("did you mean `{near}`?"),
                None => format!("name a `.toml` file of yours, or one of `{}`", names.join("`, `")),
            };
            Err(Mistake::new(span, format!("unknown profile `{name}`"), remedy))
        }
    };
    let text = text.map_err(|it| table.mistakes.push(it)).ok()?;
    let (mut profile, mistakes) = read::with_loader(&text, None);
    let inside = |it: Mistake| {
        let line = 1 + text[..it.span.start as usize].iter().filter(|&&it| it == b'\n').count();
        Mistake { span, message: format!("{name}:{line}: {}", it.message), ..it }
    };
    let is_whole = mistakes.is_empty();
    table.mistakes.extend(mistakes.into_iter().map(inside));
    if is_whole && (profile.compartments.len() != 1 || !profile.has_only_knowledge()) {
        let remedy = "keep one `[[compartment]]`, and `[[contract]]`, `[c]` and `[fix]` without its `header`";
        table.note(span, format!("`{name}` holds more than a profile can"), remedy);
    }
    profile.move_to(span);
    profile.profiles.push((name.into(), span));
    Some(profile)
}

impl Policy {
    /// Above all, a profile runs no command.
    fn has_only_knowledge(&self) -> bool {
        self.run == Default::default()
            && self.findings.paths.is_empty()
            && self.c.compile_commands.is_none()
            && self.fix.header.is_none()
    }

    fn move_to(&mut self, span: Span) {
        for contract in &mut self.contracts {
            contract.functions.list.iter_mut().for_each(|it| it.span = span);
            let clauses =
                [&mut contract.requires, &mut contract.nullable, &mut contract.ensures, &mut contract.proves];
            clauses.into_iter().flatten().chain(&mut contract.result).for_each(|it| it.1 = span);
        }
    }

    /// Adds what a profile knows, after what the policy itself says. Of macros, the last definition counts.
    pub(super) fn build_on(&mut self, profile: Self) {
        self.contracts.extend(profile.contracts);
        self.c.include_dirs.extend(profile.c.include_dirs);
        self.c.defines.splice(0..0, profile.c.defines);
        self.fix.validators.extend(profile.fix.validators);
        self.fix.bounds.extend(profile.fix.bounds);
        self.fix.on_failure = self.fix.on_failure.take().or(profile.fix.on_failure);
        self.fix.stop = self.fix.stop.take().or(profile.fix.stop);
        self.fix.error_codes.extend(profile.fix.error_codes);
        self.profiles.extend(profile.profiles);
    }
}
