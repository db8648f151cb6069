//! What is noticed of a block of values on the way through it.

use crate::data::curves::Value;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Survey {
    pub low: f64,
    pub high: f64,
    /// The curves that have gaps, their missing points, and the most of those in a row.
    pub gappy: usize,
    pub missing: usize,
    pub longest_gap: usize,
}

impl Survey {
    pub const NONE: Self =
        Self { low: f64::INFINITY, high: f64::NEG_INFINITY, gappy: 0, missing: 0, longest_gap: 0 };

    pub fn and(self, other: Self) -> Self {
        Self {
            low: self.low.min(other.low),
            high: self.high.max(other.high),
            gappy: self.gappy + other.gappy,
            missing: self.missing + other.missing,
            longest_gap: self.longest_gap.max(other.longest_gap),
        }
    }

    /// The range of the values in some slices, leaving out NaN.
    #[inline(always)]
    pub fn of<'a, T: Value + 'a>(slices: impl Iterator<Item = &'a [T]>) -> Self {
        const WIDE: usize = 16;
        let (mut low, mut high) = ([f64::INFINITY; WIDE], [f64::NEG_INFINITY; WIDE]);
        for values in slices {
            let (whole, rest) = values.as_chunks::<WIDE>();
            // The last chunk overlaps those before, so that every step is of the full width.
            let last = values.last_chunk().copied().or_else(|| {
                rest.first().map(|first| std::array::from_fn(|lane| *rest.get(lane).unwrap_or(first)))
            });
            for chunk in whole.iter().chain(&last) {
                for lane in 0..WIDE {
                    let value: f64 = chunk[lane].into();
                    low[lane] = if value < low[lane] { value } else { low[lane] };
                    high[lane] = if value > high[lane] { value } else { high[lane] };
                }
            }
        }
        let (low, high) = (low.into_iter().reduce(f64::min), high.into_iter().reduce(f64::max));
        Self { low: low.unwrap_or(f64::INFINITY), high: high.unwrap_or(f64::NEG_INFINITY), ..Self::NONE }
    }

    pub fn with(self, value: f64) -> Self {
        Self { low: self.low.min(value), high: self.high.max(value), ..self }
    }
}
