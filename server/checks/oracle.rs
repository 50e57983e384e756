//! The functions of civguard.h, as their profile describes them.

use std::sync::LazyLock;

use super::profile;
use super::requirement::Shape;

static NAMES: LazyLock<Vec<String>> = LazyLock::new(|| {
    let all = profile::entries(profile::ORACLES).expect("a test reads each profile");
    all.into_iter().flat_map(|it| it.functions).collect()
});

/// The oracles, and the helpers that come with them.
pub fn header_functions() -> impl Iterator<Item = &'static str> {
    NAMES.iter().map(String::as_str)
}

pub fn is_oracle(function: &str) -> bool {
    profile::built_in(function).is_some_and(|it| it.is_check())
}

/// The oracle that proves exactly this shape of its first argument, and takes so many besides any owner.
pub fn oracle_for(shape: Shape, parameters: usize, has_owner: bool) -> Option<&'static str> {
    header_functions().find(|name| {
        profile::built_in(name).is_some_and(|it| {
            it.owner.is_some() == has_owner
                && it.parameters == parameters + usize::from(has_owner)
                && it.proves.iter().any(|it| it.shape_of(0) == Some(shape))
        })
    })
}
