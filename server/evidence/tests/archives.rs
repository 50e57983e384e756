//! Packed reports, which must give what the loose ones give.

use std::io::Write;
use std::process::Command;

use flate2::Compression;
use flate2::write::GzEncoder;

use super::conffuzz::campaign;
use super::*;
use crate::evidence::limits::{MEMBER_HEADER_BYTES, PACKING_LAYERS};

fn shell(scratch: &Scratch, command: &str) {
    assert!(
        Command::new("sh").args(["-ec", command]).current_dir(scratch.0.path()).status().unwrap().success()
    );
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// Writes the names as they are, which `tar::Builder` would refuse to.
pub fn tar(members: &[(&str, tar::EntryType, &[u8])]) -> Vec<u8> {
    let mut builder = tar::Builder::new(Vec::new());
    for (name, kind, bytes) in members {
        let mut header = tar::Header::new_gnu();
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_entry_type(*kind);
        header.set_size(bytes.len() as u64);
        header.set_cksum();
        builder.append(&header, *bytes).unwrap();
    }
    builder.into_inner().unwrap()
}

const FILE: tar::EntryType = tar::EntryType::Regular;
const PACK_RUNS: &str = "cd out/bugs/crash2; tar czf compressed_runs.tar.gz run*; rm -r run*";

#[test]
fn packed_runs_give_the_same_crash() {
    let scratch = campaign();
    let loose = scratch.crash("out/bugs/crash2");
    assert_eq!(loose.address, Some(12));
    shell(&scratch, PACK_RUNS);
    assert_eq!(scratch.crash("out/bugs/crash2"), loose);
    assert_eq!(scratch.crash("out/bugs/crash2/compressed_runs.tar.gz").stack, loose.stack);
}

#[test]
fn an_archive_gives_what_its_folder_gives() {
    let scratch = campaign();
    scratch.write("out/ci/run1/app.log", segv(1)).write("out/more.gz", gzip(fixture("gcc.log").as_bytes()));
    let loose = scratch.crashes("out");
    shell(&scratch, PACK_RUNS);
    for command in [
        "tar cf packed out",
        "tar czf packed ./out",
        "tar cJf packed --format=pax out",
        // Sorted by their last letters, the files of one run lie far apart.
        "find out | rev | sort | rev | tar cf packed --no-recursion -T -",
    ] {
        shell(&scratch, command);
        let mut packed = scratch.crashes("packed");
        for crash in &mut packed {
            crash.origin = crash.origin.strip_prefix("packed/").unwrap().to_owned();
        }
        assert_eq!(packed, loose, "{command}");
    }
}

#[test]
fn a_members_path_is_only_a_name() {
    let scratch = Scratch::new();
    let log = segv(1);
    let link = tar::EntryType::Symlink;
    scratch.write(
        "in/a.tar",
        tar(&[("../up", FILE, log.as_bytes()), ("/top", FILE, log.as_bytes()), ("link", link, b"")]),
    );
    assert_eq!(origins(&scratch.crashes("in")), ["in/a.tar/top", "in/a.tar/up"]);
    assert!(!scratch.path("up").exists());
}

#[test]
fn damage_hides_only_what_it_destroys() {
    let scratch = Scratch::new();
    let (log, packed) = (segv(1), gzip(segv(2).as_bytes()));
    let whole = tar(&[
        ("bad.gz", FILE, &packed[..20]),
        ("good", FILE, log.as_bytes()),
        ("last", FILE, &[b'x'; 4096]),
    ]);
    let reports = scratch.write("whole", &whole).read("whole");
    assert_eq!(origins(&reports.crashes), ["whole/good"]);
    assert_only_problem(&reports, "bad.gz: cannot be read");

    let reports = scratch.write("cut", &whole[1024..3000]).read("cut");
    assert_eq!(origins(&reports.crashes), ["cut/good"]);
    assert_only_problem(&reports, "cannot be read to its end");
}

#[test]
fn limits_of_packing_are_named() {
    let scratch = Scratch::new();
    let nested = |layers| (0..layers).fold(segv(1).into_bytes(), |bytes, _| gzip(&bytes));
    assert_eq!(scratch.write("deep", nested(PACKING_LAYERS)).crash("deep").address, Some(1));
    assert_only_problem(&scratch.write("deep", nested(PACKING_LAYERS + 1)).read("deep"), "8 layers");

    let name = vec![b'a'; 2 * MEMBER_HEADER_BYTES as usize];
    let archive = tar(&[("././@LongLink", tar::EntryType::GNULongName, &name), ("a", FILE, b"")]);
    assert_only_problem(&scratch.write("named", archive).read("named"), "member's header");
}

#[test]
fn expansion_is_bounded() {
    let mut bomb = tar::Header::new_gnu();
    bomb.set_path("zeros").unwrap();
    bomb.set_size(3 << 30);
    bomb.set_cksum();
    let start = tar(&[("log", FILE, segv(1).as_bytes())]);
    // gzip streams can be joined, so one block of zeros serves many times.
    let archive =
        [gzip(&start[..1024]), gzip(bomb.as_bytes()), gzip(&vec![0; 16 << 20]).repeat(130)].concat();
    let reports = Scratch::new().write("bomb", archive).read("bomb");
    assert_only_problem(&reports, "2 GiB unpacked");
    assert_eq!(origins(&reports.crashes), ["bomb/log"]);
}
