//! A file gets the same fix however it is saved, and keeps every other byte.

use std::fs;

use bstr::ByteSlice;

use super::Case;
use super::program::APP;
use crate::support::Project;

/// The ways in which an editor can have saved a file. None moves a line.
#[derive(Debug)]
struct Saving {
    crlf: bool,
    bom: bool,
    latin1_comment: bool,
    last_line_end: bool,
}

impl Saving {
    fn of(&self, text: &str) -> Vec<u8> {
        let text = if self.last_line_end { text } else { text.trim_end() };
        let text = text.replace('\n', if self.crlf { "\r\n" } else { "\n" });
        let bom: &[u8] = if self.bom { b"\xef\xbb\xbf" } else { b"" };
        let comment: &[u8] = if self.latin1_comment { b"run(/* caf\xe9 */ void)" } else { b"run(void)" };
        let (head, rest) = text.split_once("run(void)").unwrap();
        [bom, head.as_bytes(), comment, rest.as_bytes()].concat()
    }
}

#[test]
fn saving_and_fixing_commute() {
    let mut random = fastrand::Rng::with_seed(7);
    for name in ["braceless-if-else", "initializer-in-c89", "several-in-one-function", "style-tabs"] {
        let case = Case::record(name);
        let plain = case.project();
        case.fix(&plain, "site");
        assert_ne!(plain.read(APP), case.text);
        for crlf in [false, true] {
            let saving = Saving {
                crlf,
                bom: crlf == random.bool() || name == "style-tabs",
                latin1_comment: random.bool(),
                last_line_end: random.bool(),
            };
            let project = case.project();
            project.write(APP, saving.of(&case.text));
            case.fix(&project, "site");
            let (patched, expected) =
                (fs::read(project.root().join(APP)).unwrap(), saving.of(&plain.read(APP)));
            assert_eq!(bstr::BStr::new(&patched), bstr::BStr::new(&expected), "{name}, {saving:?}");
        }
    }
}

#[test]
fn a_call_that_is_moved_keeps_its_bytes_in_any_encoding() {
    let policy = "[[compartment]]\nname = 'lib'\nmodel = 'sandbox'\ninterface = ['lib_*']\n";
    // Latin-1, Shift JIS, and UTF-8 with a thin space.
    for key in [&b"caf\xe9 \xa0\x85"[..], b"\x93\xfa\x96\x7b", "a\u{2009}\u{e9}".as_bytes()] {
        let call = [b"lib_row(\"", key, b"\")"].concat();
        let code = [b"int *lib_row(const char *);\nint run(void)\n{\n    return *", &call[..], b";\n}\n"];
        let project = Project::new(&[("civguard.toml", policy)]);
        project.write("main.c", code.concat());
        project.civguard(&["fix", "--all", "--apply"]);
        let patched = fs::read(project.root().join("main.c")).unwrap();
        let fetch = [b"int *row = ", &call[..], b";\n"].concat();
        assert!(patched.contains_str(fetch) && patched.contains_str("return *row;"), "{}", patched.as_bstr());
    }
}
