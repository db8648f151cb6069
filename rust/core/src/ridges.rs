//! Ridge regression at many strengths from one reduction to tridiagonal form, which costs a tenth as much as
//! finding eigenvectors.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::evd::tridiag::{tridiag_in_place, tridiag_in_place_scratch};
use faer::{Mat, MatMut, MatRef, Par};

use crate::error::{Result, require};
use crate::linalg::{add_gram, add_scaled, dot, vectorised};
use crate::threads;

/// For each row of `weights`, reduces `rootᵀ diag(weights)⁻¹ root`.
///
/// A form is a column-major square with one more column. It has the tridiagonal matrix on its diagonal and just
/// below, the reflections that lead to it further below, and their divisors in the last column.
pub fn reduce(root: MatRef<f64>, weights: MatRef<f64>, threads: usize) -> Result<Vec<Vec<f64>>> {
    let (count, rank) = root.shape();
    require(weights.ncols() == count && (1..=count).contains(&rank), "the weights do not fit the root")?;
    threads::try_map(threads, 4 * weights.nrows() * count * rank * rank, weights.row_iter(), |weights| {
        let scales: Vec<f64> = weights.iter().map(|weight| weight.sqrt().recip()).collect();
        let shaped = Mat::from_fn(rank, count, |j, i| root[(i, j)] * scales[i]);
        let mut form = vec![0.0; rank * (rank + 1)];
        let (mut square, last) =
            MatMut::from_column_major_slice_mut(&mut form, rank, rank + 1).split_at_col_mut(rank);
        add_gram(square.as_mut(), shaped.as_ref(), 1);
        let mut memory = MemBuffer::new(tridiag_in_place_scratch::<f64>(rank, Par::Seq, Default::default()));
        let divisors = last.subrows_mut(0, rank - 1).transpose_mut();
        tridiag_in_place(square, divisors, Par::Seq, MemStack::new(&mut memory), Default::default());
        Ok(form)
    })
}

/// With the form's matrix G and S = λ (G + λ)⁻¹, these are `−log det S`, `trace S`, `zᵀSz` and `zᵀS²z`.
///
/// Each has a value for every one of the `strengths` λ, which must exceed the rounding errors in G.
pub fn sums(form: &[f64], z: &[f64], strengths: &[f64]) -> Result<[Vec<f64>; 4]> {
    let (rank, count) = (z.len(), strengths.len());
    require(rank > 0 && count > 0 && form.len() == rank * (rank + 1), "the form does not fit the vector")?;
    let mut z = z.to_vec();
    let mut sums: [Vec<f64>; 4] = std::array::from_fn(|_| vec![0.0; count]);
    let mut steps = vec![0.0; 2 * rank * count];
    vectorised(
        #[inline(always)]
        || {
            for j in 0..rank - 1 {
                let reflection = &form[j * rank..][j + 2..rank];
                let length = (z[j + 1] + dot(reflection, &z[j + 2..])) / form[rank * rank + j];
                z[j + 1] -= length;
                add_scaled(&mut z[j + 2..], -length, reflection);
            }
            // G + λ = L D Lᵀ, for all strengths side by side. The trace is the log-determinant's derivative.
            let [logs, traces, firsts, seconds] = sums.each_mut().map(|sum| &mut sum[..count]);
            let mut state = [0.0, 0.0, 0.0, 1.0].map(|value| vec![value; count]);
            let [inverses, slopes, solved, products] = state.each_mut().map(|own| &mut own[..count]);
            for (j, step) in steps.chunks_exact_mut(2 * count).enumerate() {
                let (diagonal, below) =
                    (form[j * (rank + 1)], if j > 0 { form[j * (rank + 1) - rank] } else { 0.0 });
                let (factors, scaled) = step.split_at_mut(count);
                for (i, &strength) in strengths.iter().enumerate() {
                    factors[i] = below * inverses[i];
                    let pivot = strength + (diagonal - below * factors[i]).max(0.0);
                    inverses[i] = pivot.recip();
                    slopes[i] = 1.0 + factors[i] * factors[i] * slopes[i];
                    solved[i] = z[j] - factors[i] * solved[i];
                    let shrinkage = strength * inverses[i];
                    scaled[i] = shrinkage * solved[i];
                    products[i] *= shrinkage;
                    traces[i] += shrinkage * slopes[i];
                    firsts[i] += scaled[i] * solved[i];
                }
                if j % 16 == 15 || j == rank - 1 {
                    for (log, product) in logs.iter_mut().zip(&mut *products) {
                        *log -= std::mem::replace(product, 1.0).ln();
                    }
                }
            }
            solved.fill(0.0);
            for step in steps.chunks_exact(2 * count).rev() {
                let (factors, scaled) = step.split_at(count);
                for i in 0..count {
                    let value = scaled[i] - solved[i];
                    seconds[i] += value * value;
                    solved[i] = factors[i] * value;
                }
            }
        },
    );
    Ok(sums)
}
