//! An altered value, of which only some bytes may be known, and how well it explains a fault.

use super::weights;
use crate::finding::{Alteration, Crash, Fault};

/// The furthest that an access is taken to be from the pointer behind it, and before it.
const MOST_OFFSET: u64 = 8192;
const MOST_HEADER: u64 = 32;
/// Where ASan keeps the state of address 0, on x86-64 and on AArch64.
const SHADOW_OFFSETS: [u64; 2] = [0x7fff_8000, 1 << 36];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Value {
    pub bits: u64,
    /// The bits that are known.
    pub mask: u64,
    pub bytes: u32,
}

fn low_bytes(count: u32) -> u64 {
    u64::MAX.checked_shr(64 - 8 * count.min(8)).unwrap_or(0)
}

impl Value {
    pub fn whole(bits: u64) -> Self {
        Self { bits, mask: u64::MAX, bytes: 8 }
    }

    /// What a write may have left in an object of `size` bytes that starts `distance` bytes after the write.
    /// The log gives no width, so each width that fits the logged values is one reading.
    pub fn readings(write: &Alteration, distance: i64, size: u64) -> Vec<Self> {
        let bytes = size.clamp(1, 8) as u32;
        let place = |bits: u64| match u32::try_from(distance.unsigned_abs() * 8) {
            Ok(shift) if distance >= 0 => bits.checked_shr(shift).unwrap_or(0),
            Ok(shift) => bits.checked_shl(shift).unwrap_or(0),
            Err(_) => 0,
        } & low_bytes(bytes);
        let mut readings = Vec::new();
        for width in (1..=8).filter(|&width| write.old & !low_bytes(width) == 0) {
            let shifted = (write.new & low_bytes(8 - width) == 0).then(|| write.new >> (8 * (8 - width)));
            let plain = (write.new & !low_bytes(width) == 0).then_some(write.new);
            for new in shifted.into_iter().chain(plain) {
                let reading = Self { bits: place(new), mask: place(low_bytes(width)), bytes };
                if reading.bits != place(write.old) && !readings.contains(&reading) {
                    readings.push(reading);
                }
            }
        }
        readings
    }

    pub fn exact(self) -> Option<u64> {
        (self.mask == low_bytes(self.bytes)).then_some(self.bits)
    }

    /// How far `address` lies after this pointer, if it can be an access through it.
    pub fn offset_of(self, address: u64) -> Option<i64> {
        let near = [address, address.wrapping_sub(MOST_OFFSET)].into_iter();
        let offsets = near.map(|near| address.wrapping_sub((near & !self.mask) | self.bits) as i64);
        offsets.into_iter().find(|offset| (-(MOST_HEADER as i64)..MOST_OFFSET as i64).contains(offset))
    }

    /// From 0, for no sign that this value caused the crash, to about 6.
    pub fn fit(self, crash: &Crash, may_be_pointer: bool, may_be_number: bool) -> f32 {
        let as_pointer = if may_be_pointer { self.fit_as_pointer(crash) } else { 0.0 };
        let is_quoted = |number: u64| {
            let bytes = if self.bytes == 8 && (self.bits as i32 as u64 == self.bits || self.bits >> 32 == 0) {
                4
            } else {
                self.bytes
            };
            self.exact().is_some()
                && [self.bytes, bytes].iter().any(|&it| (number ^ self.bits) & low_bytes(it) == 0)
        };
        let is_sized = matches!(crash.fault, Fault::BadSize) || crash.size.is_some_and(|size| size > 16);
        let quoted = crash.operands.iter().map(|&it| it as u64).chain(crash.size.filter(|_| is_sized));
        if may_be_number && quoted.into_iter().any(is_quoted) { weights::QUOTED_NUMBER } else { as_pointer }
    }

    fn fit_as_pointer(self, crash: &Crash) -> f32 {
        let top = self.bits >> 47;
        let is_non_canonical = top != 0 && top != u64::MAX >> 47;
        let address = match crash.address {
            // The processor reports no address for these.
            None | Some(0) if crash.fault == Fault::BadAddress && is_non_canonical => {
                return weights::AT_FAULT;
            }
            None => return 0.0,
            Some(address) => address,
        };
        // The lowest byte fits any address, and a high byte of zero fits most.
        let weight = |byte: u32| match (self.mask >> (8 * byte) & 0xff, self.bits >> (8 * byte) & 0xff) {
            (0, _) => 0.0,
            (_, 0) if byte >= 6 => weights::HIGH_ZERO_BYTE,
            _ if byte < 2 => weights::LOW_BYTE,
            _ => weights::OTHER_BYTE,
        };
        let known = (0..8).map(weight).sum::<f32>().min(weights::MOST_FOR_BYTES);
        let shadowed = SHADOW_OFFSETS.map(|offset| address.wrapping_sub(offset) << 3);
        let offsets = [address].into_iter().chain(shadowed).filter_map(|address| self.offset_of(address));
        offsets
            .map(|offset| known * (1.0 - (1.0 + offset.abs() as f32).log2() / weights::OFFSET_BITS_TO_ZERO))
            .fold(0.0, f32::max)
    }
}

impl std::fmt::Display for Value {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        if let Some(bits) = self.exact() {
            return write!(out, "{bits:#x}");
        }
        out.write_str("0x")?;
        (0..self.bytes).rev().try_for_each(|byte| match self.mask >> (8 * byte) & 0xff {
            0 => out.write_str("??"),
            _ => write!(out, "{:02x}", self.bits >> (8 * byte) & 0xff),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::finding::Target;

    fn readings(old: u64, new: u64, distance: i64) -> Vec<String> {
        let write = Alteration { target: Target::Memory(0), type_name: None, old, new, order: 0 };
        Value::readings(&write, distance, 8).iter().map(Value::to_string).collect()
    }

    #[test]
    fn a_write_that_straddles_two_fields_leaves_bytes_in_each() {
        assert_eq!(readings(0, 0xabcd_0000_0000_0000, 1)[0], "0x??????????????ab");
        assert_eq!(readings(0, 0xabcd_0000_0000_0000, -7)[0], "0xcd??????????????");
    }

    #[test]
    fn the_old_value_rules_out_narrow_writes() {
        assert_eq!(readings(0x0100_0000_0000_0000, 0x11, 0), ["0x11"]);
    }
}
