//! The replica loop that both gains feed: `replica += Σ multiplier · residual · direction` over a tile of steps.

use faer::{MatMut, MatRef};

use crate::kernels::linalg::{add_product, vectorised};
use crate::learners::multipliers::Multipliers;

/// Consecutive replicas, one a row of a column-major matrix, so that a vector instruction serves several.
pub struct Replicas<'a> {
    pub values: MatMut<'a, f64>,
    pub first: usize,
    pub multipliers: Multipliers,
}

impl Replicas<'_> {
    /// Takes one step along each column of `directions`.
    ///
    /// `lengths` holds a run of one number a replica for each step, and ends up holding the steps' lengths.
    /// `residuals(step, earlier, own)` turns `own` into that step's residuals, given the earlier steps' lengths.
    #[inline(always)]
    pub fn advance(
        &mut self,
        directions: MatRef<f64>,
        key: impl Fn(usize) -> u64,
        lengths: &mut [f64],
        residuals: impl Fn(usize, &[f64], &mut [f64]),
    ) {
        let (count, steps) = (self.values.nrows(), directions.ncols());
        vectorised(
            #[inline(always)]
            || {
                for step in 0..steps {
                    let (earlier, rest) = lengths.split_at_mut(step * count);
                    residuals(step, earlier, &mut rest[..count]);
                    self.multipliers.apply(key(step), self.first, &mut rest[..count]);
                }
            },
        );
        let lengths = MatRef::from_column_major_slice(&lengths[..count * steps], count, steps);
        add_product(self.values.as_mut(), lengths, directions.transpose());
    }
}
