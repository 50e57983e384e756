//! The platforms for which a profile is shipped, each known by names that only its users spell.

use rayon::prelude::*;

use super::census::{Census, is_side_file};
use super::{Candidate, Kind, Names};
use crate::c::{Name, Word};
use crate::paths::base_name;
use crate::policy::PROFILES;

/// A project is on the platform if one of its files spells all the words of one entry. Those that a project is come
/// before those that it may only use, or carry a copy of.
const SIGNS: [(&str, &[&str]); 23] = [
    ("optee-core", &["syscall_open_ta_session", "TEE_Result"]),
    ("tf-a", &["DECLARE_RT_SVC"]),
    ("opensbi", &["sbi_ecall_extension"]),
    ("zephyr", &["K_SYSCALL_MEMORY_WRITE"]),
    ("zephyr", &["Z_SYSCALL_MEMORY_WRITE"]),
    ("freertos", &["xPortIsAuthorizedToAccessBuffer", "IS_EXTERNAL_INDEX_VALID"]),
    ("tf-m", &["psa_get", "psa_reply"]),
    ("open-enclave", &["oe_is_outside_enclave"]),
    ("wamr", &["NativeSymbol", "wasm_exec_env_t"]),
    ("wasm3", &["m3_LinkRawFunction"]),
    ("vhost-user", &["read_vhost_message"]),
    ("vfio-user", &["vfu_msg_t"]),
    ("httpd", &["ap_run_handler", "ap_run_insert_filter"]),
    ("lighttpd", &["plugins_call_set_defaults"]),
    ("nginx", &["ngx_http_phase_handler_t"]),
    ("optee-ta", &["TA_InvokeCommandEntryPoint", "TA_OpenSessionEntryPoint", "TA_CreateEntryPoint"]),
    ("sgx", &["g_ecall_table"]),
    ("sgx", &["sgx_is_outside_enclave"]),
    ("imsg", &["imsg_get"]),
    ("imsg", &["imsgbuf_get"]),
    ("rpmsg", &["rpmsg_create_ept"]),
    ("virtio", &["vring_desc"]),
    ("virtio", &["virtq_desc"]),
];

/// In the order of the signs.
pub fn candidates(census: &Census) -> Vec<Candidate> {
    let is_spelled = |words: &[&str]| {
        census.files.par_iter().filter(|(name, _)| !is_side_file(name)).any(|(_, file)| {
            let (source, own) = (&file.source, file.source.words());
            words.iter().map(|&it| Name::from(it)).all(|it| {
                source.mentions(it)
                    || own
                        .functions(Word::Plain(it))
                        .chain(own.initializers(Word::Plain(it)))
                        .next()
                        .is_some()
            })
        })
    };
    let mut names = Vec::from_iter(SIGNS.iter().filter(|it| is_spelled(it.1)).map(|it| it.0));
    names.dedup();
    let found = names.into_iter().filter_map(|name| PROFILES.iter().find(|it| it.0 == name));
    let candidate = |&(name, text): &(&'static str, &'static str)| Candidate {
        name: name.into(),
        kind: Kind::Platform { profile: name, summary: summary(text) },
        called: Names::new(),
        public: Names::new(),
        offered: Names::new(),
        sources: Names::new(),
        headers: Default::default(),
    };
    found.map(candidate).collect()
}

/// Whether the profile is of a host against its modules.
pub fn has_modules(profile: &str) -> bool {
    PROFILES.iter().any(|it| it.0 == profile && it.1.contains("\nhooks = "))
}

/// On such a platform any C file can be a module, and goes by its name.
pub fn modules(census: &Census, candidates: &[Candidate]) -> Vec<Candidate> {
    let host = candidates
        .iter()
        .find(|it| matches!(it.kind, Kind::Platform { profile, .. } if has_modules(profile)));
    let module = |&file: &&'static str| {
        Some(Candidate {
            name: base_name(file).strip_suffix(".c")?.into(),
            kind: host?.kind.clone(),
            called: Names::new(),
            public: Names::new(),
            offered: Names::new(),
            sources: Names::from([file]),
            headers: Default::default(),
        })
    };
    census.files.keys().filter(|it| !is_side_file(it)).filter_map(module).collect()
}

/// The first sentence of a profile's first comment.
fn summary(profile: &'static str) -> &'static str {
    profile.trim_start_matches("# ").split(['.', '\n']).next().unwrap_or_default()
}
