//! A file gets the same fix however it is saved, and keeps every other byte.

use std::fs;

use super::Case;
use super::program::APP;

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
