//! Reads one file through whatever packs it: gzip, xz and tar, told by their content. Everything is
//! streamed, and nothing is written to disk.

use std::cell::Cell;
use std::io::{self, BufReader, Read};

use flate2::read::MultiGzDecoder;
use lzma_rust2::XzReader;

use super::conffuzz::{CrashFolder, Packed, name};
use super::limits::{self, EXPANDED_BYTES, MEMBER_HEADER_BYTES, PACKING_LAYERS, XZ_MEMORY_KIB};
use super::lines::{Lines, looks_binary};
use super::log::Log;
use super::{Origin, Reports, Unread, sarif};

const TAR_BLOCK: usize = 512;
const TAR_MAGIC_AT: usize = 257;

/// Adds the file's crashes to `reports`, also those that came before an error. A file that the user
/// named is read even where it looks binary.
pub fn read(file: impl Read, origin: &Origin, is_named: bool, reports: &mut Reports) -> io::Result<()> {
    let mut packed = Packed::default();
    if origin.path.ends_with(name::PACKED_RUNS) {
        packed.insert(origin, CrashFolder::new(origin.text(), ""));
    }
    let result = unpack(file, origin, is_named, &mut packed, reports);
    packed.finish(reports);
    result
}

/// Offers the runs in a crash folder's archive to that folder.
pub fn read_runs(archive: &Origin, folder: CrashFolder, reports: &mut Reports) -> CrashFolder {
    let mut packed = Packed::default();
    packed.insert(archive, folder);
    reports.read_file(archive, |file, reports| unpack(file, archive, false, &mut packed, reports));
    let folder = packed.take(archive, reports);
    packed.finish(reports);
    folder
}

fn unpack(
    mut file: impl Read,
    origin: &Origin,
    is_named: bool,
    packed: &mut Packed,
    reports: &mut Reports,
) -> io::Result<()> {
    let expansion_left = &Cell::new(EXPANDED_BYTES);
    Unpacker { expansion_left, is_named, packed, reports }.stream(&mut file, origin, 0)
}

struct Unpacker<'a> {
    expansion_left: &'a Cell<u64>,
    is_named: bool,
    packed: &'a mut Packed,
    reports: &'a mut Reports,
}

impl Unpacker<'_> {
    fn stream(&mut self, input: &mut dyn Read, origin: &Origin, layers: usize) -> io::Result<()> {
        if layers > PACKING_LAYERS {
            return Err(too_large(format!("past the limit of {PACKING_LAYERS} layers of packing")));
        }
        let mut head = Vec::with_capacity(TAR_BLOCK);
        input.take(TAR_BLOCK as u64).read_to_end(&mut head)?;
        let input = head.as_slice().chain(input);
        let expanded: Box<dyn Read> = if head.starts_with(b"\x1f\x8b\x08") {
            Box::new(MultiGzDecoder::new(input))
        } else if head.starts_with(b"\xfd7zXZ\0") {
            Box::new(XzReader::new_mem_limit(BufReader::new(input), true, XZ_MEMORY_KIB))
        } else if matches!(head.get(TAR_MAGIC_AT..TAR_MAGIC_AT + 6), Some(b"ustar\0" | b"ustar ")) {
            return self.tar(input, origin, layers);
        } else {
            let mut lines = Lines::new(input);
            let start = lines.peek()?;
            if sarif::starts(&start) {
                return sarif::read(lines.input, origin, self.reports);
            }
            let is_named = self.is_named && origin.member_name().is_empty();
            if start.is_empty() {
                return Ok(());
            } else if !is_named && looks_binary(&start) {
                let unread = Unread { origin: origin.clone(), holds: None };
                self.reports.unread.extend(origin.is_named_as_log().then_some(unread));
                return Ok(());
            }
            let mut log = Log::default();
            let result = log.read(lines);
            log.file_under(origin, is_named, self.reports);
            return result;
        };
        let limit = || format!("past the limit of {} GiB unpacked", EXPANDED_BYTES >> 30);
        self.stream(&mut Metered { input: expanded, left: self.expansion_left, limit }, origin, layers + 1)
    }

    fn tar(&mut self, input: impl Read, archive: &Origin, layers: usize) -> io::Result<()> {
        let left = &Cell::new(MEMBER_HEADER_BYTES);
        let limit = || format!("past the limit of {} MiB for a member's header", MEMBER_HEADER_BYTES >> 20);
        let mut tar = tar::Archive::new(Metered { input, left, limit });
        let (mut counted, mut stack_bytes) = (0, 0);
        for entry in tar.entries()? {
            let mut entry = entry?;
            left.set(u64::MAX);
            let crashes = &self.reports.crashes;
            stack_bytes += crashes.iter().skip(counted).map(limits::stack_bytes).sum::<usize>();
            counted = crashes.len();
            if let Some(reason) = limits::full(counted + self.packed.len(), stack_bytes) {
                return Err(too_large(reason));
            }
            let member = archive.member(&String::from_utf8_lossy(&entry.path_bytes()));
            let kind = entry.header().entry_type();
            let mut result = Ok(());
            if kind.is_dir() {
                self.packed.notice_folder(&member);
            } else if kind.is_file() {
                result = self.member(entry.size(), &mut entry, &member, layers);
            }
            // Where the archive itself is at fault this fails too, so only the archive is blamed.
            if !kind.is_gnu_sparse() {
                io::copy(&mut entry, &mut io::sink())?;
            }
            if let Err(error) = result {
                self.reports.unreadable(&member, &error);
            }
            left.set(MEMBER_HEADER_BYTES);
        }
        Ok(())
    }

    fn member(&mut self, size: u64, input: &mut dyn Read, member: &Origin, layers: usize) -> io::Result<()> {
        if member.member_name() == name::PACKED_RUNS {
            let folder = member.parent_in_archive();
            if self.packed.folder(&folder).runs.has_minimal() {
                return Ok(());
            }
            return self.stream(input, &folder, layers + 1);
        }
        match self.packed.read(member, size, input, self.reports) {
            Some(result) => result,
            None => self.stream(input, member, layers + 1),
        }
    }
}

/// Fails once it has given what `left` allows, which several readers can share.
struct Metered<'a, R> {
    input: R,
    left: &'a Cell<u64>,
    limit: fn() -> String,
}

impl<R: Read> Read for Metered<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.left.get() == 0 {
            return Err(too_large((self.limit)()));
        }
        let count = self.input.read(buffer)?;
        self.left.set(self.left.get().saturating_sub(count as u64));
        Ok(count)
    }
}

fn too_large(message: String) -> io::Error {
    io::Error::new(io::ErrorKind::FileTooLarge, message)
}
