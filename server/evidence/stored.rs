//! The files in which civguard's own fuzzer keeps its findings, one to a file.

use std::path::Path;

use bstr::ByteSlice;
use serde::{Deserialize, Serialize};

use super::{Origin, Reports};
use crate::disk;
use crate::finding::plan::{Injection, Plan};
use crate::finding::{Access, Carrier, Class, Crash, Fault, Frame};

/// Relative to the root.
pub const FOLDER: &str = ".civguard/findings";
const VERSION: u32 = 1;
const MOST_BYTES: u64 = 1 << 20;

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u32,
    plan: Plan,
    is_callback: bool,
    carrier: Option<Carrier>,
    class: Option<Class>,
    value: Option<Hex>,
    call: Option<StoredFrame>,
    reproduces: Option<bool>,
    controls_address: Option<bool>,
    fault: Fault,
    error: Option<String>,
    access: Option<Access>,
    address: Option<Hex>,
    size: Option<Hex>,
    stack: Vec<StoredFrame>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct StoredFrame {
    #[serde(skip_serializing_if = "Option::is_none")]
    function: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    file: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    column: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    module: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    is_sanitizer: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    landmark: Option<String>,
}

/// A string, since many readers of JSON round a number of 64 bits.
#[derive(Clone, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
struct Hex(u64);

impl TryFrom<String> for Hex {
    type Error = std::num::ParseIntError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        u64::from_str_radix(text.trim_start_matches("0x"), 16).map(Self)
    }
}

impl From<Hex> for String {
    fn from(Hex(number): Hex) -> Self {
        format!("{number:#x}")
    }
}

impl From<Frame> for StoredFrame {
    fn from(Frame { function, file, line, column, module, is_sanitizer, landmark, .. }: Frame) -> Self {
        Self { function, file, line, column, module, is_sanitizer, landmark }
    }
}

impl From<StoredFrame> for Frame {
    fn from(
        StoredFrame { function, file, line, column, module, is_sanitizer, landmark }: StoredFrame,
    ) -> Self {
        Self { function, file, line, column, module, is_sanitizer, landmark, ..Self::default() }
    }
}

/// The text of the file. `None` for a crash that civguard's own fuzzer did not cause.
pub fn text(crash: &Crash) -> Option<String> {
    let Crash { injection, fault, error, access, address, size, stack, .. } = crash.clone();
    let Injection { plan, is_callback, carrier, class, value, call, reproduces, controls_address } =
        injection?;
    let stored = Stored {
        version: VERSION,
        plan,
        is_callback,
        carrier,
        class,
        value: value.map(Hex),
        call: call.map(Into::into),
        reproduces,
        controls_address,
        fault,
        error,
        access,
        address: address.map(Hex),
        size: size.map(Hex),
        stack: stack.into_iter().map(Into::into).collect(),
    };
    Some(serde_json::to_string_pretty(&stored).ok()? + "\n")
}

/// Reads the file if it is a stored finding, or lies where only those do. Returns whether it was taken.
pub(super) fn read(origin: &Origin, reports: &mut Reports) -> bool {
    if origin.path.extension().is_none_or(|it| !it.eq_ignore_ascii_case("json")) {
        return false;
    }
    let is_in_store = origin.path.parent().is_some_and(|folder| folder.ends_with(Path::new(FOLDER)));
    let text = disk::open(&origin.path).and_then(|file| disk::text(file, MOST_BYTES));
    let says = |word: &str| text.as_ref().is_ok_and(|text| text.contains_str(word));
    if !(is_in_store || (says("\"plan\"") && says("\"alterations\""))) {
        return false;
    }
    let document =
        text.map_err(serde_json::Error::io).and_then(|it| serde_json::from_slice::<serde_json::Value>(&it));
    let version = document.as_ref().ok().and_then(|it| it["version"].as_u64());
    if let Some(version) = version.filter(|&version| version > VERSION.into()) {
        reports.warn(
            origin,
            format!("is a stored finding of the later version {version}"),
            "update civguard",
        );
        return true;
    }
    match document.and_then(serde_json::from_value::<Stored>) {
        Ok(stored) => reports.crashes.push(stored.into_crash(origin.text())),
        Err(error) => {
            let remedy = "restore the file, or remove it and run `civguard fuzz` again";
            reports.warn(origin, format!("is not a whole stored finding: {error}"), remedy);
        }
    }
    true
}

impl Stored {
    fn into_crash(self, origin: String) -> Crash {
        let Self { plan, is_callback, carrier, class, reproduces, controls_address, .. } = self;
        let (value, call) = (self.value.map(|it| it.0), self.call.map(Into::into));
        Crash {
            origin,
            fault: self.fault,
            error: self.error,
            access: self.access,
            address: self.address.map(|it| it.0),
            size: self.size.map(|it| it.0),
            stack: self.stack.into_iter().map(Into::into).collect(),
            injection: Some(Injection {
                plan,
                is_callback,
                carrier,
                class,
                value,
                call,
                reproduces,
                controls_address,
            }),
            ..Crash::default()
        }
    }
}
