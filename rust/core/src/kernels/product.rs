//! A matrix product for operands that fit in the first-level cache, where packing them would cost half the time.

use std::array::from_fn;

use faer::prelude::ReborrowMut;
use faer::{MatMut, MatRef};
use pulp::{Simd, WithSimd};

/// Columns of the output that are summed together.
const COLUMNS: usize = 6;
/// Bytes of the left operand that are passed over again and again.
const RESIDENT: usize = 33_000;

/// Eight lanes that clear a value, then eight that keep it.
static KEEP: [f64; 16] = {
    let (no, yes) = (0.0, f64::from_bits(u64::MAX));
    [no, no, no, no, no, no, no, no, yes, yes, yes, yes, yes, yes, yes, yes]
};

/// `out += left × right`. With `lower`, entries above the diagonal may be left out or not.
pub struct SmallProduct<'a> {
    pub out: MatMut<'a, f64>,
    pub left: MatRef<'a, f64>,
    pub right: MatRef<'a, f64>,
    pub lower: bool,
}

impl SmallProduct<'_> {
    pub fn applies(&self) -> bool {
        let (rows, columns) = self.out.shape();
        let fits = self.left.shape() == (rows, self.right.nrows()) && self.right.ncols() == columns;
        let contiguous = self.out.row_stride() == 1 && self.left.row_stride() == 1;
        fits && contiguous && (8..=128).contains(&rows) && columns >= COLUMNS
    }
}

/// Adds the product of `V` vectors of rows, from `row` on, with `COLUMNS` columns, from `column` on.
///
/// A tile that would overhang the output is moved back inside it, and the part done twice is dropped.
#[inline(always)]
fn tile<S: Simd, const V: usize>(
    simd: S,
    mut out: MatMut<f64>,
    left: MatRef<f64>,
    right: MatRef<f64>,
    (row, column): (usize, usize),
) {
    let starts: [usize; V] = from_fn(|v| (row + v * S::F64_LANES).min(out.nrows() - S::F64_LANES));
    let first = column.min(out.ncols() - COLUMNS);
    let mut sums = [[simd.splat_f64s(0.0); V]; COLUMNS];
    for k in 0..left.ncols() {
        // SAFETY: `applies` holds, so a column of `left` is contiguous and has a whole vector from each start.
        let values: [S::f64s; V] =
            from_fn(|v| unsafe { left.ptr_inbounds_at(starts[v], k).cast::<S::f64s>().read_unaligned() });
        for (j, sums) in sums.iter_mut().enumerate() {
            // SAFETY: `applies` holds, so `right` has as many rows as `left` has columns, and these columns.
            let factor = simd.splat_f64s(unsafe { *right.ptr_inbounds_at(k, first + j) });
            for (sum, &value) in sums.iter_mut().zip(&values) {
                *sum = simd.mul_add_e_f64s(value, factor, *sum);
            }
        }
    }
    // Arithmetic on whole vectors, with no branch, keeps the sums in registers.
    let masks: [S::f64s; V] = from_fn(|v| {
        let done = row + v * S::F64_LANES - starts[v];
        S::as_simd_f64s(&KEEP[8 - done..][..S::F64_LANES]).0[0]
    });
    for (j, sums) in sums.into_iter().enumerate() {
        let wanted = simd.splat_f64s(KEEP[7 + usize::from(first + j >= column)]);
        for v in 0..V {
            let sum = simd.and_f64s(sums[v], simd.and_f64s(masks[v], wanted));
            // SAFETY: `applies` holds, so this column of `out` is contiguous and has a whole vector here.
            unsafe {
                let place = out.rb_mut().ptr_inbounds_at_mut(starts[v], first + j).cast::<S::f64s>();
                place.write_unaligned(simd.add_f64s(place.read_unaligned(), sum));
            }
        }
    }
}

impl WithSimd for SmallProduct<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        assert!(self.applies());
        let Self { mut out, left, right, lower } = self;
        let (rows, depth) = left.shape();
        let step = depth.div_ceil((8 * rows * depth).div_ceil(RESIDENT).max(1)).max(1);
        for k in (0..depth).step_by(step) {
            let (left, right) = (left.subcols(k, step.min(depth - k)), right.subrows(k, step.min(depth - k)));
            for column in (0..out.ncols()).step_by(COLUMNS) {
                for row in (if lower { column } else { 0 }..rows).step_by(2 * S::F64_LANES) {
                    if rows - row > S::F64_LANES {
                        tile::<S, 2>(simd, out.rb_mut(), left, right, (row, column));
                    } else {
                        tile::<S, 1>(simd, out.rb_mut(), left, right, (row, column));
                    }
                }
            }
        }
    }
}
