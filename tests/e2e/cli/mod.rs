//! The command line, mostly on the example project and its real sanitizer logs.

mod check;
mod explain;
mod generated;
mod machine;
mod sarif;
mod suppress;

use serde_json::Value;

use crate::support::Project;

fn example() -> Project {
    Project::with_logs()
}

/// The finding behind one of the example's logs.
fn finding(project: &Project, log: &str) -> Value {
    let is_from_log = |finding: &Value| finding["origins"].to_string().contains(&format!("crashes/{log}."));
    project.findings().into_iter().find(is_from_log).unwrap_or_else(|| panic!("no finding for {log}"))
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is no string"))
}
