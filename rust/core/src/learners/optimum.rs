//! Minimises a loss over rows plus a quadratic, by Newton's method with a line search.

use faer::MatMut;

use crate::base::error::{Result, require};
use crate::data::frame::Rows;
use crate::families::loss::{Expander, Loss, Tally};
use crate::kernels::linalg::{dot, solve_definite};
use crate::learners::moments::block_moments;

/// The term `θᵀ matrix θ / 2 − linearᵀ θ`: a penalty, or what is remembered of earlier rows.
pub struct Quadratic<'a> {
    pub matrix: &'a [f64],
    pub linear: &'a [f64],
}

impl Quadratic<'_> {
    fn times<'a>(&'a self, vector: &'a [f64]) -> impl Iterator<Item = f64> {
        self.matrix.chunks_exact(vector.len()).map(|row| dot(row, vector))
    }
}

/// Takes up to `steps` steps from `point`, which is as in `Expander`, and says whether they converged:
/// whether one more would gain less than `tolerance` in units of the loss's dispersion.
pub fn minimise(
    rows: Rows,
    loss: Loss,
    point: &mut [f64],
    prior: &Quadratic,
    (steps, tolerance): (usize, f64),
    threads: usize,
) -> Result<bool> {
    let size = prior.linear.len();
    require(!loss.is_squared() && point.len() == size + 2, "the point does not fit the quadratic")?;
    require(size > 0 && prior.matrix.len() == size * size, "the quadratic is not square")?;
    let order: Vec<usize> = (0..rows.count()).collect();
    let evaluate = |point: &[f64], damping: f64| -> Result<(Vec<f64>, Tally)> {
        let expander = Expander { damping, ..Expander::at(loss, point) };
        let block = block_moments(rows, expander, &order, &[0, order.len()], false, threads)?.swap_remove(0);
        Ok((block.matrix, block.tally))
    };
    let mut damping = 0.0;
    let (mut moments, mut tally) = evaluate(point, damping)?;
    for _ in 0..steps {
        let at = &point[..size];
        let pull: Vec<f64> = prior.times(at).zip(prior.linear).map(|(own, linear)| linear - own).collect();
        let row = |i: usize| &moments[i * (size + 1)..][..=size];
        let descent: Vec<f64> =
            (0..size).map(|i| pull[i] + row(i)[size] - dot(&row(i)[..size], at)).collect();
        let (mut step, entry) =
            (descent.clone(), |i: usize, j: usize| row(j)[i] + prior.matrix[j * size + i]);
        solve_definite(entry, |j| entry(j, j), MatMut::from_column_major_slice_mut(&mut step, size, 1))?;
        let moved = |length: f64| {
            let coefficients = point.iter().zip(&step).map(|(value, step)| value + length * step);
            coefficients.chain(point[size..].iter().copied()).collect::<Vec<f64>>()
        };
        let explained: f64 = (0..size).map(|i| row(i)[i] * at[i] * at[i]).sum();
        let negligible = tolerance * tally.dispersion(loss) * tally.weight / order.len() as f64;
        if dot(&descent, &step) <= negligible + 1e-22 * explained {
            let last = moved(1.0);
            point.copy_from_slice(&last);
            return Ok(true);
        }

        let (slope, bend) = (dot(&pull, &step), dot(&prior.times(&step).collect::<Vec<_>>(), &step));
        let mut accepted = None;
        for length in (0..50).map(|shrinks| 0.25_f64.powi(shrinks)) {
            // A step that had to be cut shows that the expansion is too flat here.
            let (trial, next) = (moved(length), if length == 1.0 { damping / 4.0 } else { 1.0 });
            let (sums, own) = evaluate(&trial, next)?;
            if own.loss - tally.loss < length * (slope - length * bend / 2.0) {
                accepted = Some((trial, next, sums, own));
                break;
            }
        }
        // If no step gains anything, the minimum is reached as nearly as rounding allows.
        let Some((trial, next, sums, own)) = accepted else { return Ok(true) };
        point.copy_from_slice(&trial);
        (damping, moments, tally) = (next, sums, own);
    }
    Ok(false)
}
