//! What a random intercept needs of its rows: each level's products of its constants with the working rows.

use crate::base::error::{Result, require};
use crate::data::frame::Rows;
use crate::families::loss::{Expander, Tally};
use crate::kernels::linalg::add_scaled;

const TILE: usize = 256;

/// For each level and each predictor, that predictor's constant times the working rows. Feature 0 is constant.
pub fn level_moments(rows: Rows, expander: Expander, levels: &[usize], n_levels: usize) -> Result<Vec<f64>> {
    expander.check(&rows)?;
    let fits = levels.len() == rows.count()
        && n_levels <= levels.len()
        && levels.iter().all(|&level| level < n_levels);
    require(fits, "the levels do not fit the table")?;
    let (size, outputs) = (expander.size(&rows), expander.loss.outputs());
    let width = outputs * size;
    let (mut sums, mut working) = (vec![0.0; n_levels * width], vec![0.0; TILE * width]);
    for (first, levels) in (0..).step_by(TILE).zip(levels.chunks(TILE)) {
        let working = &mut working[..levels.len() * width];
        expander.expand(&rows, first..first + levels.len(), working, &mut Tally::default());
        for (&level, own) in levels.iter().zip(working.chunks_exact(width)) {
            for (predictor, sum) in sums[level * width..][..width].chunks_exact_mut(size).enumerate() {
                own.chunks_exact(size).for_each(|row| add_scaled(sum, row[predictor * rows.features], row));
            }
        }
    }
    Ok(sums)
}
