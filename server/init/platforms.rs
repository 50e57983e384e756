//! The platforms for which a profile is shipped, each known by names that only its users spell.

use rayon::prelude::*;

use super::census::{Census, is_side_file};
use super::{Candidate, Kind, Names};
use crate::c::{Name, Word};
use crate::policy::PROFILES;

/// A project is on the platform if one of its files spells all the words of one entry.
const SIGNS: [(&str, &[&str]); 17] = [
    ("freertos", &["xPortIsAuthorizedToAccessBuffer", "IS_EXTERNAL_INDEX_VALID"]),
    ("imsg", &["imsg_get"]),
    ("imsg", &["imsgbuf_get"]),
    ("open-enclave", &["oe_is_outside_enclave"]),
    ("opensbi", &["sbi_ecall_extension"]),
    ("optee-core", &["syscall_open_ta_session", "TEE_Result"]),
    ("optee-ta", &["TA_InvokeCommandEntryPoint", "TA_OpenSessionEntryPoint", "TA_CreateEntryPoint"]),
    ("rpmsg", &["rpmsg_create_ept"]),
    ("sgx", &["g_ecall_table"]),
    ("sgx", &["sgx_is_outside_enclave"]),
    ("tf-a", &["DECLARE_RT_SVC"]),
    ("tf-m", &["psa_get", "psa_reply"]),
    ("vfio-user", &["vfu_msg_t"]),
    ("vhost-user", &["read_vhost_message"]),
    ("wamr", &["NativeSymbol", "wasm_exec_env_t"]),
    ("zephyr", &["K_SYSCALL_MEMORY_WRITE"]),
    ("zephyr", &["Z_SYSCALL_MEMORY_WRITE"]),
];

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
    let found = PROFILES.iter().filter(|(name, _)| SIGNS.iter().any(|it| it.0 == *name && is_spelled(it.1)));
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

/// The first sentence of a profile's first comment.
fn summary(profile: &'static str) -> &'static str {
    profile.trim_start_matches("# ").split(['.', '\n']).next().unwrap_or_default()
}
