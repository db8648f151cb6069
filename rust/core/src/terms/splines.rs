//! Cubic B-splines of readings, on evenly spaced knots, integrated along each curve.

use faer::MatRef;

use crate::base::error::{Result, require};
use crate::base::threads;

const ROWS_A_TASK: usize = 128;
const MOST_VALUES: usize = 1 << 30;

/// `pieces` intervals of width `step` from `origin`. Readings beyond them count as at their ends.
#[derive(Clone, Copy)]
pub struct Knots {
    pub origin: f64,
    pub step: f64,
    pub pieces: usize,
}

impl Knots {
    /// The first of the four splines that are not zero at a reading, and their values.
    #[inline(always)]
    fn at(&self, reading: f64) -> (usize, [f64; 4]) {
        let place = ((reading - self.origin) / self.step).clamp(0.0, self.pieces as f64);
        let piece = (place as usize).min(self.pieces - 1);
        let (past, short) = (place - piece as f64, 1.0 - (place - piece as f64));
        let tail = |x: f64| x * x * x * (1.0 / 6.0);
        let hump = |x: f64| 2.0 / 3.0 - x * x * (1.0 - x / 2.0);
        (piece, [tail(short), hump(past), hump(short), tail(past)])
    }
}

/// A sparse matrix with a row for each point of a curve: point `t` has the entries `starts[t]..starts[t + 1]`.
pub struct Integrals<'a> {
    pub starts: &'a [usize],
    pub outputs: &'a [usize],
    pub weights: &'a [f64],
    pub n_outputs: usize,
}

/// For each curve, Σₜ integrals[t, output] · splineₖ(curve[t]), by output and then by k. NaN adds nothing.
pub fn integrated(
    curves: MatRef<f64>,
    knots: Knots,
    integrals: &Integrals,
    threads: usize,
) -> Result<Vec<f64>> {
    let Integrals { starts, outputs, weights, n_outputs } = *integrals;
    require(knots.pieces > 0 && knots.step > 0.0 && n_outputs > 0, "there are no splines")?;
    let is_whole = starts.len() == curves.ncols() + 1
        && starts.is_sorted()
        && starts.last() == Some(&outputs.len())
        && outputs.len() == weights.len()
        && outputs.iter().all(|&output| output < n_outputs);
    require(is_whole, "the integrals do not fit the curves")?;
    let total =
        knots.pieces.saturating_add(3).saturating_mul(n_outputs).saturating_mul(curves.nrows().max(1));
    require(total <= MOST_VALUES, "there are too many splines")?;
    let size = knots.pieces + 3;
    let width = size * n_outputs;
    let mut features = vec![0.0; curves.nrows() * width];
    let tasks = features.chunks_mut(ROWS_A_TASK * width).enumerate();
    threads::map(threads, 16 * curves.nrows() * weights.len(), tasks, |(task, rows)| {
        for (row, out) in rows.chunks_exact_mut(width).enumerate() {
            for (&reading, own) in curves.row(task * ROWS_A_TASK + row).iter().zip(starts.windows(2)) {
                if reading.is_nan() {
                    continue;
                }
                let (first, values) = knots.at(reading);
                for (output, weight) in outputs[own[0]..own[1]].iter().zip(&weights[own[0]..own[1]]) {
                    for (out, value) in out[output * size + first..][..4].iter_mut().zip(values) {
                        *out += weight * value;
                    }
                }
            }
        }
    });
    Ok(features)
}
