//! Stochastic Newton steps on tiles of rows, with the running inverse Hessian as the gain.
//!
//! A replica is kept as the Hessian times its distance from the estimate. In that form the shared gain drops
//! out of its update, which is the sum of the scores times their multipliers less one. The gain is applied
//! when a result is asked for, so a Hessian that was once singular leaves no trace.

use faer::{Mat, MatMut, MatRef};
use pulp::Arch;

use crate::error::{Result, require};
use crate::linalg::{add_gram, add_scaled, dot, mirror, solve_definite};
use crate::loss::{Expander, Loss, Tally};
use crate::multipliers::{Law, Multipliers};
use crate::replicas::Replicas;
use crate::rows::Rows;

pub struct State<'a> {
    /// Cross-products of all working rows.
    pub moments: &'a mut [f64],
    /// The running estimate: a run of coefficients for each target.
    pub coefficients: &'a mut [f64],
    /// For each coefficient, a run of one number a replica.
    pub replicas: &'a mut [f64],
    /// The five sums of a `Tally`, then the count of rows (faded, if they fade), then the loss's scale.
    pub running: &'a mut [f64; 7],
}

pub struct Settings<'a> {
    pub loss: Loss,
    /// Added to the Hessian in each step, so that the expansion is taken around a stable estimate.
    pub ridge: &'a [f64],
    pub tile: usize,
    /// What is left of a row's weight after one more row.
    pub retention: f64,
    pub seed: u64,
    pub threads: usize,
}

pub fn advance(state: State, rows: Rows, settings: &Settings) -> Result<()> {
    let State { moments, coefficients, replicas, running } = state;
    let Settings { loss, ridge, tile, retention, seed, threads } = *settings;
    Expander { loss, coefficients, scale: 1.0, count: 1.0 }.check(&rows)?;
    let (unknowns, targets) = (loss.outputs() * rows.features, rows.targets());
    let size = unknowns + targets;
    require(tile > 0 && coefficients.len() == unknowns * targets, "the coefficients do not fit the table")?;
    require(moments.len() == size * size, "the moments do not fit the table")?;
    require(ridge.len() == unknowns * unknowns, "the ridge does not fit the table")?;
    require(replicas.len().is_multiple_of(coefficients.len()), "the replicas do not fit the table")?;
    let count = replicas.len() / coefficients.len();
    let mut scratch = vec![0.0; tile.min(rows.count()) * loss.outputs() * size];
    let (mut scores, mut keys, mut lengths) = (Vec::new(), Vec::new(), Vec::new());

    for rows in rows.tiles(tile) {
        let fades: Vec<f64> =
            std::iter::successors(Some(1.0), |f| Some(f * retention)).take(rows.count()).collect();
        if retention != 1.0 {
            let fade = fades[rows.count() - 1] * retention;
            moments
                .iter_mut()
                .chain(&mut *replicas)
                .chain(&mut running[..6])
                .for_each(|value| *value *= fade);
        }
        running[5] += fades.iter().sum::<f64>();
        let working = &mut scratch[..rows.count() * loss.outputs() * size];
        let mut tally = Tally::default();
        let expander = Expander { loss, coefficients, scale: running[6], count: running[5] };
        Arch::new().dispatch(
            #[inline(always)]
            || expander.expand(&rows, fades.iter().rev().copied().enumerate(), working, &mut tally),
        );
        add_scaled(&mut running[..5], 1.0, &tally.to_array());
        running[6] = next_scale(loss, running[6], &rows, tally, running[0]);

        let mut sums = MatMut::from_column_major_slice_mut(moments, size, size);
        add_gram(
            sums.as_mut(),
            MatRef::from_column_major_slice(working, size, working.len() / size),
            threads,
        );
        let system = Mat::from_fn(unknowns, unknowns, |i, j| sums[(i, j)] + ridge[j * unknowns + i]);
        let mut estimate = MatMut::from_column_major_slice_mut(coefficients, unknowns, targets);
        estimate.copy_from(sums.as_ref().get(unknowns.., ..unknowns).transpose());
        solve_definite(system, |j| sums[(j, j)] + ridge[j * unknowns + j], estimate)?;
        if count == 0 {
            continue;
        }

        // Residuals after the step are too small by the rows' mean leverage.
        let inflation = (1.0 - (rows.features as f64 / running[5]).min(0.5)).sqrt().recip();
        scores.clear();
        keys.clear();
        Arch::new().dispatch(
            #[inline(always)]
            || {
                for (index, row) in working.chunks_exact(size).enumerate() {
                    let key = rows.row(index / loss.outputs()).key;
                    if keys.last() != Some(&key) {
                        keys.push(key);
                        scores.resize(keys.len() * coefficients.len(), 0.0);
                    }
                    let (features, responses) = row.split_at(unknowns);
                    let own = scores[(keys.len() - 1) * coefficients.len()..].chunks_exact_mut(unknowns);
                    for ((score, estimate), response) in
                        own.zip(coefficients.chunks_exact(unknowns)).zip(responses)
                    {
                        add_scaled(score, response - dot(features, estimate), features);
                    }
                }
            },
        );
        lengths.resize(keys.len() * count, 0.0);
        let values = MatMut::from_column_major_slice_mut(replicas, count, coefficients.len());
        Replicas { values, first: 0, multipliers: Multipliers { law: Law::Sign, seed } }.advance(
            MatRef::from_column_major_slice(&scores, coefficients.len(), keys.len()),
            |step| keys[step],
            &mut lengths,
            |_, _, own| own.fill(inflation),
        );
    }
    mirror(MatMut::from_column_major_slice_mut(moments, size, size));
    Ok(())
}

/// Follows the largest count, or the median absolute residual by stochastic approximation on its logarithm.
fn next_scale(loss: Loss, scale: f64, rows: &Rows, tile: Tally, total_weight: f64) -> f64 {
    match loss {
        Loss::Poisson => (0..rows.count()).fold(scale, |top, i| top.max(rows.row(i).values[rows.features])),
        Loss::Huber | Loss::Quantile { .. } if tile.weight > 0.0 => {
            let gain = 2.0 * (tile.weight / total_weight).sqrt();
            (scale * (gain * (tile.beyond_scale / tile.weight - 0.5)).exp()).max(1e-100)
        }
        _ => scale,
    }
}
