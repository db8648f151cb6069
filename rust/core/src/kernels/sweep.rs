//! The vector loops of the projection.
//!
//! Each lane of a vector is one curve. A window of sums slides along the outputs and stays in registers, so a
//! value is loaded once, and a curve's sums have the same bits in any layout and among any neighbours.

use std::array::from_fn;
use std::ops::Range;

use bytemuck::cast;
use ndarray::ArrayViewMut2;
use pulp::{Simd, WithSimd};

use crate::data::curves::{GROUP, Group, Lanes, lanes_of_pairs, zip};

/// Outputs that a point can feed at once: as many as cubic splines overlap.
pub const WINDOW: usize = 4;

/// The weights of a point, and of the next, for the outputs from `output` on.
pub struct Step {
    pub output: usize,
    pub point: usize,
    pub weights: [[f64; WINDOW]; 2],
}

/// Reads all of a group's points, of which it has two or more.
pub struct Turn<G> {
    pub group: G,
    pub points: usize,
}

impl<G: Group> WithSimd for Turn<G> {
    type Output = Vec<Lanes>;

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> Vec<Lanes> {
        let mut turned = vec![[0.0; GROUP]; self.points];
        for turn in 0..self.points.div_ceil(2) {
            let point = (2 * turn).min(self.points - 2);
            // SAFETY: this point and the next are below `points`.
            turned[point..point + 2].copy_from_slice(&unsafe { self.group.at(simd, point, turn) });
        }
        turned
    }
}

/// Turns a group's sums into rows of `out`, and returns their largest magnitude, or NaN if there is one.
pub struct Write<'a, 'b> {
    pub sums: &'a [Lanes],
    pub out: ArrayViewMut2<'b, f64>,
}

impl WithSimd for Write<'_, '_> {
    type Output = f64;

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> f64 {
        let Self { sums, mut out } = self;
        assert!(!out.is_empty() && (out.ncols() == 1 || out.strides()[1] == 1));
        let (sums, start, stride, last) =
            (&sums[..out.ncols()], out.as_mut_ptr(), out.strides()[0], out.nrows() - 1);
        // Lanes past the last row repeat it.
        let row = |lane: usize| start.wrapping_offset(lane.min(last) as isize * stride);
        let (rows, (twos, odd)) = (lanes_of_pairs(simd).map(row), sums.as_chunks::<2>());
        for (index, two) in twos.iter().enumerate() {
            let pairs = zip(simd, two);
            for slot in 0..GROUP {
                // SAFETY: this is a contiguous row of `out`, which has a place for each of the sums.
                unsafe { rows[slot].cast::<[f64; 2]>().add(index).write(pairs[slot]) };
            }
        }
        for (lane, &sum) in odd.as_flattened().iter().enumerate() {
            // SAFETY: as above.
            unsafe { row(lane).add(sums.len() - 1).write(sum) };
        }
        // Magnitudes are ordered as their bits are, with NaN on top.
        let bits = sums.as_flattened().iter().map(|sum| sum.abs().to_bits() as i64);
        f64::from_bits(bits.max().unwrap_or(0) as u64)
    }
}

/// Takes some steps for each group, and finishes these `outputs`, which no later step feeds.
///
/// Between sweeps, the window waits in the sums that follow the finished ones.
pub struct Sweep<'a, I> {
    pub groups: I,
    pub steps: &'a [Step],
    pub outputs: Range<usize>,
}

impl<'a, G: Group, I: Iterator<Item = (G, &'a mut [Lanes])>> WithSimd for Sweep<'_, I> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Self { groups, steps, outputs } = self;
        for (group, sums) in groups {
            match S::F64_LANES {
                8 => sweep::<S, 1>(simd, group, steps, outputs.clone(), sums),
                4 => sweep::<S, 2>(simd, group, steps, outputs.clone(), sums),
                2 => sweep::<S, 4>(simd, group, steps, outputs.clone(), sums),
                _ => sweep::<S, 8>(simd, group, steps, outputs.clone(), sums),
            }
        }
    }
}

#[inline(always)]
fn sweep<S: Simd, const V: usize>(
    simd: S,
    group: impl Group,
    steps: &[Step],
    outputs: Range<usize>,
    sums: &mut [Lanes],
) {
    let mut window: [[S::f64s; V]; WINDOW] = from_fn(|k| cast(sums[outputs.start + k]));
    let (mut steps, mut turn, mut done) = (steps, 0, outputs.start);
    loop {
        while let [step, later @ ..] = steps
            && step.output == done
        {
            // SAFETY: steps hold only points of the grid, or 0 and 1, and the curves were checked against those.
            let values: [[S::f64s; V]; 2] = cast(unsafe { group.at(simd, step.point, turn) });
            for (values, weights) in values.iter().zip(&step.weights) {
                for k in 0..WINDOW {
                    let weight = simd.splat_f64s(weights[k]);
                    for v in 0..V {
                        window[k][v] = simd.mul_add_e_f64s(values[v], weight, window[k][v]);
                    }
                }
            }
            (steps, turn) = (later, turn + 1);
        }
        if done == outputs.end {
            break;
        }
        sums[done] = cast(window[0]);
        (window, done) = ([window[1], window[2], window[3], [simd.splat_f64s(0.0); V]], done + 1);
    }
    for k in 0..WINDOW {
        sums[outputs.end + k] = cast(window[k]);
    }
}

#[cfg(test)]
mod tests {
    use ndarray::{Array2, array};

    use super::*;
    use crate::data::curves::RowGroup;

    fn product<S: Simd>(simd: S, curves: &Array2<f64>) -> Array2<f64> {
        let weights = [[1.0, 2.0, 0.0, 0.0], [0.0, 3.0, 0.0, 0.0]];
        let steps = [Step { output: 0, point: 0, weights }, Step { output: 1, point: 1, weights }];
        let (mut sums, mut out) = ([[0.0; GROUP]; 3 + WINDOW], Array2::zeros((curves.nrows(), 3)));
        let groups = std::iter::once((RowGroup::new(curves.view()).unwrap(), &mut sums[..]));
        Sweep { groups, steps: &steps, outputs: 0..3 }.with_simd(simd);
        Write { sums: &sums, out: out.view_mut() }.with_simd(simd);
        out
    }

    /// The other tests reach only the widths that this processor has.
    #[test]
    fn every_vector_width_keeps_curves_apart() {
        let curves = Array2::from_shape_fn((7, 3), |(i, j)| (10 * i + j) as f64);
        let expected = curves.dot(&array![[1.0, 2.0, 0.0], [0.0, 4.0, 2.0], [0.0, 0.0, 3.0]]);
        assert_eq!(product(pulp::Scalar128b, &curves), expected);
        assert_eq!(product(pulp::Scalar512b, &curves), expected);
    }
}
