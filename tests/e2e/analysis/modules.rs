//! Hosts that run their modules through hooks.

use serde_json::Value;

use crate::support::Project;

const SERVER: &str = "#include <string.h>\n#include \"server.h\"\n\
    int serve(struct request *r) { return ap_run_handler(r) + ap_run_logger(r); }\n\
    int peek(const struct request *r) { return ap_run_peek(r); }\n\
    static size_t measure(const char *text) { return strlen(text); }\n\
    size_t reply(struct request *r) { return measure(r->type) + *r->peer + r->status; }\n\
    char first(struct request *r) { return r->type[0]; }\n";
const HEADER: &str = "struct request { const char *type; int *peer, status; };\n\
    int ap_run_handler(struct request *), ap_run_logger(struct request *), ap_run_peek(const struct request *);\n";

fn findings(policy: &str, files: &[(&str, &str)]) -> Vec<Value> {
    let policy = format!("[[compartment]]\nname = 'module'\nmodel = 'sandbox'\n{policy}\n");
    let project = Project::new(&[&[("civguard.toml", &*policy), ("server.h", HEADER)], files].concat());
    let ran = project.civguard(&["check", "--only", "static", "--format", "json"]);
    assert_eq!(ran.status, Some(1), "{ran:?}");
    ran.json()["findings"].as_array().unwrap().clone()
}

/// Each finding as its entry, and the functions and units of its uses.
fn described(findings: &[Value]) -> Vec<String> {
    let describe = |finding: &Value| {
        let uses = finding["uses"].as_array().unwrap().iter();
        let mut uses = Vec::from_iter(uses.map(|it| format!("{}:{}", it["function"], it["unit"])));
        uses.sort();
        format!("{} {}", finding["entry"], uses.join(" ")).replace('"', "")
    };
    findings.iter().map(describe).collect()
}

#[test]
fn each_hook_has_one_finding_and_the_first_lists_every_use() {
    let all = described(&findings("hooks = ['ap_run_*']", &[("server.c", SERVER)]));
    assert_eq!(all[0], "ap_run_handler first:r->type measure:text reply:r->peer");
    assert_eq!((all.len(), all[1].starts_with("ap_run_logger"), all[1].matches(':').count()), (2, true, 2));
}

#[test]
fn a_module_without_source_is_found_at_the_hooks_of_a_known_platform() {
    let all = findings("interface = ['render']", &[("server.c", SERVER)]);
    assert_eq!(Vec::from_iter(all.iter().map(|it| it["entry"].as_str())), [Some("render"); 2]);
}

#[test]
fn a_use_behind_a_check_is_left_out() {
    let server = SERVER
        .replace("return r->type[0];", "const char *type = r->type; return owned(type, 1) ? *type : 0;");
    let policy = "hooks = ['ap_run_handler']\n[[contract]]\nfunctions = ['owned']\nparameters = ['p', 'n']\nproves = ['readable(p, n)']";
    assert_eq!(
        described(&findings(policy, &[("server.c", &server)])),
        ["ap_run_handler measure:text reply:r->peer"]
    );
}

#[test]
fn an_entry_is_found_where_dlsym_gives_a_function_of_its_type() {
    let host = "#include <dlfcn.h>\n#include \"server.h\"\n\
        int load(void *library, const char *name, struct request *r) { int (*start)(struct request *) = dlsym(library, name); return start(r); }\n\
        int reply(struct request *r) { return *r->peer; }\n";
    let module = "#include \"server.h\"\nint zip_level(int at) { return at; }\nint zip_start(struct request *r) { return 0; }\n";
    let all =
        findings("interface = ['zip_*']\nsources = ['zip.c']", &[("server.c", host), ("zip.c", module)]);
    assert_eq!(described(&all), ["zip_start reply:r->peer"]);
}
