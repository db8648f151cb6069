//! Ridge regression at many values of λ from one reduction to tridiagonal form, with no eigenvectors.

use std::array::from_fn;

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::evd::tridiag::{tridiag_in_place, tridiag_in_place_scratch};
use faer::{Mat, MatMut, MatRef, Par};

use crate::base::error::{Result, require};
use crate::base::threads;
use crate::kernels::linalg::{add_gram, add_scaled, dot, vectorised};

/// Values of λ that are taken together, so that they hide one another's divisions.
const LANES: usize = 16;
type Lanes = [f64; LANES];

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
/// Each has a value for every one of the `lambdas`, which must exceed the rounding errors in G.
pub fn sums(form: &[f64], z: &[f64], lambdas: &[f64]) -> Result<[Vec<f64>; 4]> {
    let rank = z.len();
    require(rank > 0 && form.len() == rank * (rank + 1), "the form does not fit the vector")?;
    let (mut z, mut steps) = (z.to_vec(), vec![[[0.0; LANES]; 2]; rank]);
    let mut sums: [Vec<f64>; 4] = Default::default();
    vectorised(
        #[inline(always)]
        || {
            for j in 0..rank - 1 {
                let reflection = &form[j * rank..][j + 2..rank];
                let length = (z[j + 1] + dot(reflection, &z[j + 2..])) / form[rank * rank + j];
                z[j + 1] -= length;
                add_scaled(&mut z[j + 2..], -length, reflection);
            }
            for some in lambdas.chunks(LANES) {
                let found = side_by_side(form, &z, from_fn(|i| some[i.min(some.len() - 1)]), &mut steps);
                sums.iter_mut().zip(found).for_each(|(sum, own)| sum.extend(&own[..some.len()]));
            }
        },
    );
    Ok(sums)
}

/// Factors the tridiagonal matrix plus each λ as L D Lᵀ. The trace is the log-determinant's derivative.
#[inline(always)]
fn side_by_side(form: &[f64], z: &[f64], lambdas: Lanes, steps: &mut [[Lanes; 2]]) -> [Lanes; 4] {
    let [mut logs, mut traces, mut firsts, mut seconds, mut inverses, mut slopes, mut solved] =
        [[0.0; LANES]; 7];
    let (rank, mut products) = (z.len(), [1.0; LANES]);
    for (j, [factors, scaled]) in steps.iter_mut().enumerate() {
        let (diagonal, own) = (form[j * (rank + 1)], z[j]);
        let below = if j > 0 { form[j * (rank + 1) - rank] } else { 0.0 };
        for i in 0..LANES {
            factors[i] = below * inverses[i];
            let rest = diagonal - below * factors[i];
            inverses[i] = (lambdas[i] + if rest > 0.0 { rest } else { 0.0 }).recip();
            slopes[i] = 1.0 + factors[i] * factors[i] * slopes[i];
            solved[i] = own - factors[i] * solved[i];
            let shrinkage = lambdas[i] * inverses[i];
            scaled[i] = shrinkage * solved[i];
            products[i] *= shrinkage;
            traces[i] += shrinkage * slopes[i];
            firsts[i] += scaled[i] * solved[i];
        }
        // Twenty factors of 1e-15 or more cannot underflow.
        if j % 20 == 19 || j == rank - 1 {
            (logs, products) = (from_fn(|i| logs[i] - products[i].ln()), [1.0; LANES]);
        }
    }
    let mut carried = [0.0; LANES];
    for [factors, scaled] in steps.iter().rev() {
        for i in 0..LANES {
            let value = scaled[i] - carried[i];
            seconds[i] += value * value;
            carried[i] = factors[i] * value;
        }
    }
    [logs, traces, firsts, seconds]
}
