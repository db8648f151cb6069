//! The few dense operations that the learners share, on top of faer.

pub use faer::MatRef;
use std::array::from_fn;

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::llt::factor::{LltParams, cholesky_in_place, cholesky_in_place_scratch};
use faer::linalg::cholesky::llt::solve::solve_in_place;
use faer::linalg::matmul::triangular::{self, BlockStructure};
use faer::prelude::ReborrowMut;
use faer::{Accum, Auto, Mat, MatMut, Par};
use pulp::{Arch, Simd, WithSimd};

use crate::base::error::{Error, Result, require};
use crate::base::threads;
use crate::kernels::product::SmallProduct;

/// Columns of a wide Gram matrix that one thread takes at a time.
const PANEL: usize = 96;

/// Views a row-major slice as a matrix.
pub fn matrix(values: &[f64], rows: usize, columns: usize) -> Result<MatRef<'_, f64>> {
    require(rows.checked_mul(columns) == Some(values.len()), "an array does not have its stated shape")?;
    Ok(MatRef::from_row_major_slice(values, rows, columns))
}

/// `out += left × right`, on the calling thread. With `lower`, only the lower triangle of `out` is meaningful.
fn multiply(mut out: MatMut<f64>, left: MatRef<f64>, right: MatRef<f64>, lower: bool) {
    let small = SmallProduct { out: out.rb_mut(), left, right, lower };
    if small.applies() {
        return Arch::new().dispatch(small);
    }
    let full = BlockStructure::Rectangular;
    let wanted = if lower { BlockStructure::TriangularLower } else { full };
    triangular::matmul(out, wanted, Accum::Add, left, full, right, full, 1.0, Par::Seq);
}

/// `out += left × right`, on the calling thread.
pub fn add_product(out: MatMut<f64>, left: MatRef<f64>, right: MatRef<f64>) {
    multiply(out, left, right, false);
}

/// Cuts a matrix into runs of at most `width` columns, each with the index of its first.
pub fn panels(mut matrix: MatMut<f64>, width: usize) -> Vec<(usize, MatMut<f64>)> {
    let mut panels = Vec::new();
    for first in (0..matrix.ncols()).step_by(width) {
        let taken = width.min(matrix.ncols());
        let (panel, rest) = matrix.split_at_col_mut(taken);
        panels.push((first, panel));
        matrix = rest;
    }
    panels
}

/// Adds `columns × columnsᵀ` to the lower triangle of `out`, and leaves the upper one meaningless.
pub fn add_gram(out: MatMut<f64>, columns: MatRef<f64>, threads: usize) {
    let work = columns.nrows().pow(2) * columns.ncols() / 2;
    threads::map(threads, work, panels(out, PANEL), |(first, panel)| {
        let width = panel.ncols();
        let (square, below) = panel.get_mut(first.., ..).split_at_row_mut(width);
        let (own, rest) = columns.get(first.., ..).split_at_row(width);
        multiply(square, own, own.transpose(), true);
        add_product(below, rest, own.transpose());
    });
}

/// Sets `out` to the transpose of `from`. Both are column-major.
pub fn transpose(mut out: MatMut<f64>, from: MatRef<f64>) {
    assert!(out.shape() == from.transpose().shape() && out.row_stride() == 1 && from.row_stride() == 1);
    let (rows, columns) = (out.nrows() / 4 * 4, out.ncols() / 4 * 4);
    vectorised(
        #[inline(always)]
        || {
            for j in (0..columns).step_by(4) {
                for i in (0..rows).step_by(4) {
                    // SAFETY: this square of four lies within both matrices, whose columns are contiguous.
                    unsafe {
                        let square: [[f64; 4]; 4] =
                            from_fn(|k| from.ptr_inbounds_at(j, i + k).cast::<[f64; 4]>().read());
                        for k in 0..4 {
                            out.rb_mut()
                                .ptr_inbounds_at_mut(i, j + k)
                                .cast::<[f64; 4]>()
                                .write(square.map(|own| own[k]));
                        }
                    }
                }
            }
        },
    );
    out.rb_mut().get_mut(rows.., ..).copy_from(from.transpose().get(rows.., ..));
    out.get_mut(.., columns..).copy_from(from.transpose().get(.., columns..));
}

/// Copies the lower triangle over the upper one.
pub fn mirror(mut matrix: MatMut<f64>) {
    while matrix.ncols() > 1 {
        let side = matrix.ncols().min(4);
        let (mut square, right, below, corner) = matrix.split_at_mut(side, side);
        for (i, j) in (1..side).flat_map(|j| (0..j).map(move |i| (i, j))) {
            square[(i, j)] = square[(j, i)];
        }
        transpose(right, below.as_ref());
        matrix = corner;
    }
}

/// Solves with a matrix that is positive definite but for rounding or collinearity.
///
/// Only the lower triangle of `entry` is read. `size(j)` is what the j-th diagonal entry is
/// measured against: a tiny share of it is added, and more if needed.
pub fn solve_definite(
    entry: impl Fn(usize, usize) -> f64,
    size: impl Fn(usize) -> f64,
    mut right: MatMut<f64>,
) -> Result<()> {
    let side = right.nrows();
    let mut matrix = Mat::zeros(side, side);
    // faer's innermost factorisation waits on its own sums, so it is left only small blocks.
    let parameters = LltParams { recursion_threshold: 32, ..Auto::<f64>::auto() }.into();
    let mut memory = MemBuffer::new(cholesky_in_place_scratch::<f64>(side, Par::Seq, parameters));
    for share in [1e-13, 1e-10, 1e-7] {
        for j in 0..side {
            matrix.col_as_slice_mut(j)[j..].iter_mut().zip(j..).for_each(|(out, i)| *out = entry(i, j));
            matrix[(j, j)] += if size(j) > 0.0 { share * size(j) } else { 1.0 };
        }
        let stack = MemStack::new(&mut memory);
        if cholesky_in_place(matrix.as_mut(), Default::default(), Par::Seq, stack, parameters).is_ok() {
            solve_in_place(matrix.as_ref(), right.rb_mut(), Par::Seq, stack);
            return Ok(());
        }
    }
    Err(Error::Singular)
}

/// Runs a closure, marked `#[inline(always)]`, compiled for the best vector instructions that are present.
///
/// pulp accepts closures itself, but through a shim that is not inlined and so is left without them.
pub fn vectorised<R>(run: impl FnMut() -> R) -> R {
    struct Inlined<F>(F);
    impl<R, F: FnMut() -> R> WithSimd for Inlined<F> {
        type Output = R;

        #[inline(always)]
        fn with_simd<S: Simd>(mut self, _: S) -> R {
            (self.0)()
        }
    }
    Arch::new().dispatch(Inlined(run))
}

/// A dot product with independent partial sums, so that it vectorises.
#[inline(always)]
pub fn dot<T: Copy + Into<f64>>(left: &[T], right: &[f64]) -> f64 {
    let ((left, left_rest), (right, right_rest)) = (left.as_chunks::<8>(), right.as_chunks::<8>());
    let mut sums = [0.0; 8];
    for (a, b) in left.iter().zip(right) {
        for lane in 0..8 {
            sums[lane] += a[lane].into() * b[lane];
        }
    }
    let rest: f64 = left_rest.iter().zip(right_rest).map(|(&a, b)| a.into() * b).sum();
    // Summed as a tree, they would lead the compiler to half-width vectors and shuffles.
    (0..4).fold(rest, |total, lane| total + (sums[lane] + sums[lane + 4]))
}

/// `out += factor × values`.
#[inline(always)]
pub fn add_scaled(out: &mut [f64], factor: f64, values: &[f64]) {
    for (out, value) in out.iter_mut().zip(values) {
        *out += factor * value;
    }
}

/// Adds to each of `counts` the number of rows that differ from `usual` in that column.
pub fn count_differences(rows: &[&[f64]], usual: &[f64], counts: &mut [f64]) {
    struct Count<'a>(&'a [&'a [f64]], &'a [f64], &'a mut [f64]);
    impl WithSimd for Count<'_> {
        type Output = ();

        #[inline(always)]
        fn with_simd<S: Simd>(self, simd: S) {
            let Self(rows, usual, counts) = self;
            let ((usual, usual_rest), (counts, counts_rest)) =
                (S::as_simd_f64s(usual), S::as_mut_simd_f64s(counts));
            let (zero, one, whole) = (simd.splat_f64s(0.0), simd.splat_f64s(1.0), usual.len() * S::F64_LANES);
            for row in rows {
                let values = S::as_simd_f64s(&row[..whole]).0;
                for ((count, &value), &usual) in counts.iter_mut().zip(values).zip(usual) {
                    *count =
                        simd.add_f64s(*count, simd.select_f64s(simd.equal_f64s(value, usual), zero, one));
                }
                for ((count, value), usual) in counts_rest.iter_mut().zip(&row[whole..]).zip(usual_rest) {
                    *count += f64::from(value != usual);
                }
            }
        }
    }
    Arch::new().dispatch(Count(rows, usual, counts));
}
