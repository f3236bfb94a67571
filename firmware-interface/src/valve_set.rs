//! A set of valves, one bit each.

use crate::MAX_VALVES;

/// A bit set of valve indices below `MAX_VALVES`. Valve 0 is the lowest bit of the first word.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct ValveSet(pub [u32; MAX_VALVES / 32]);

impl ValveSet {
    /// Adds `valve` to the set. Panics if `valve >= MAX_VALVES`.
    pub fn insert(&mut self, valve: usize) {
        self.0[valve / 32] |= 1 << (valve % 32);
    }

    /// Returns whether `valve` is in the set. Panics if `valve >= MAX_VALVES`.
    pub fn contains(&self, valve: usize) -> bool {
        self.0[valve / 32] >> (valve % 32) & 1 == 1
    }

    /// Returns the valves that are in exactly one of the two sets, in increasing order.
    pub fn symmetric_difference(self, other: Self) -> impl Iterator<Item = usize> {
        (0..self.0.len()).flat_map(move |word| {
            let mut bits = self.0[word] ^ other.0[word];
            core::iter::from_fn(move || {
                let bit = (bits != 0).then(|| bits.trailing_zeros() as usize)?;
                bits &= bits - 1;
                Some(32 * word + bit)
            })
        })
    }
}
