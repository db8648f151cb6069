//! Bootstrap multipliers as a function of (seed, key, replica), so that no generator state exists to replay.

#[derive(Clone, Copy, Debug)]
pub enum Law {
    /// A multiplier of 0 or 2, less its mean of 1.
    Sign,
    /// U(1 − √3, 1 + √3); replica 0 is the estimate itself and always gets 1.
    Uniform,
}

#[derive(Clone, Copy, Debug)]
pub struct Multipliers {
    pub law: Law,
    pub seed: u64,
}

/// SplitMix64's output function: a bijection whose every bit depends on every input bit.
#[inline(always)]
pub fn mix(value: u64) -> u64 {
    let x = value.wrapping_add(0x9E37_79B9_7F4A_7C15);
    let x = (x ^ (x >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    let x = (x ^ (x >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
    x ^ (x >> 31)
}

/// A keyed 32-bit hash, because vector units multiply 32-bit integers well and 64-bit ones badly.
#[inline(always)]
fn bits(stream: u64, replica: u32) -> i32 {
    let x = replica.wrapping_mul(0x9E37_79B9).wrapping_add(stream as u32);
    let x = (x ^ (x >> 16)).wrapping_mul(0x21F0_AAAD) ^ (stream >> 32) as u32;
    let x = (x ^ (x >> 15)).wrapping_mul(0x735A_2D97);
    (x ^ (x >> 15)) as i32
}

impl Multipliers {
    /// Multiplies `values[r]` by the multiplier of replica `first + r` for this key.
    #[inline(always)]
    pub fn apply(self, key: u64, first: usize, values: &mut [f64]) {
        let stream = mix(mix(self.seed) ^ key);
        let estimate = values[0];
        let replicas =
            values.iter_mut().enumerate().map(|(r, value)| (bits(stream, (first + r) as u32), value));
        match self.law {
            Law::Sign => replicas.for_each(|(bits, value)| *value *= f64::from((bits >> 31) | 1)),
            Law::Uniform => {
                let spacing = 3.0_f64.sqrt() / f64::from(1_u32 << 31);
                replicas.for_each(|(bits, value)| *value *= 1.0 + spacing * f64::from(bits));
                if first == 0 {
                    values[0] = estimate;
                }
            }
        }
    }
}
