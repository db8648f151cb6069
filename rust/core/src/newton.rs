//! Stochastic Newton steps on tiles of rows, with the running inverse Hessian as the gain.
//!
//! A replica is kept as the Hessian times its distance from the estimate. In that form the shared gain drops
//! out of its update, which is the sum of the scores times their multipliers less one. The gain is applied
//! when a result is asked for, so a Hessian that was once singular leaves no trace.

use faer::{Mat, MatMut, MatRef};

use crate::error::{Error, Result, require};
use crate::linalg::{add_gram, add_product, add_scaled, dot, mirror, solve_definite, vectorised};
use crate::loss::{Expander, Loss, Tally};
use crate::multipliers::{Law, Multipliers, mix};
use crate::optimum::{Quadratic, minimise};
use crate::replicas::Replicas;
use crate::rows::Rows;

/// The furthest that one step may move a row's predictor: in log-odds or log-counts, or else in scales.
const REACH: f64 = 2.0;

pub struct State<'a> {
    /// Cross-products of all working rows.
    pub moments: &'a mut [f64],
    /// The running estimate for each target in turn, the loss's scale, and the count of rows (as they fade).
    pub point: &'a mut [f64],
    /// For each coefficient, a run of one number a replica.
    pub replicas: &'a mut [f64],
    pub tally: &'a mut [f64; 5],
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

/// Takes a step for each tile of rows, and returns the points around which the tiles were expanded.
pub fn advance(mut state: State, rows: Rows, settings: &Settings) -> Result<Vec<f64>> {
    let Settings { loss, tile, retention, .. } = *settings;
    Expander::at(loss, state.point).check(&rows)?;
    let unknowns = loss.outputs() * rows.features;
    let (size, estimated) = (unknowns + rows.targets(), unknowns * rows.targets());
    require(tile > 0 && state.point.len() == estimated + 2, "the point does not fit the table")?;
    require(state.moments.len() == size * size, "the moments do not fit the table")?;
    require(settings.ridge.len() == unknowns * unknowns, "the ridge does not fit the table")?;
    require(state.replicas.len().is_multiple_of(estimated), "the replicas do not fit the table")?;
    let mut scratch = vec![0.0; tile.min(rows.count()) * loss.outputs() * size];
    let (mut trail, mut faded) = (Vec::new(), Vec::new());

    for mut rows in rows.tiles(tile) {
        let mut count = state.point[estimated + 1] + rows.count() as f64;
        if retention != 1.0 {
            let fade = retention.powf(rows.count() as f64);
            let sums = state.moments.iter_mut().chain(&mut *state.replicas).chain(&mut *state.tally);
            sums.for_each(|sum| *sum *= fade);
            count = state.point[estimated + 1] * fade + (1.0 - fade) / (1.0 - retention);
            rows = rows.faded(retention, &mut faded);
        }
        state.point[estimated + 1] = count;
        let working = &mut scratch[..rows.count() * loss.outputs() * size];

        let diagonal = |moments: &[f64]| (0..unknowns).map(|j| moments[j * (size + 1)]).collect::<Vec<_>>();
        let known = diagonal(state.moments);
        let earlier = (loss != Loss::Squared).then(|| state.moments.to_vec());
        let mut around = state.point.to_vec();
        let mut tally = state.step(&rows, &around, working, settings)?;
        if let Some(earlier) = earlier.filter(|_| overreaches(&rows, loss, &around, state.point)) {
            // The expansion does not hold that far out: find the tile's own optimum, and expand there.
            state.moments.copy_from_slice(&earlier);
            let sums = MatRef::from_column_major_slice(&earlier, size, size);
            let entry = |k: usize| sums[((k / unknowns).max(k % unknowns), (k / unknowns).min(k % unknowns))];
            let matrix: Vec<f64> = settings.ridge.iter().enumerate().map(|(k, own)| own + entry(k)).collect();
            let linear: Vec<f64> = (0..unknowns).map(|j| sums[(unknowns, j)]).collect();
            let prior = Quadratic { matrix: &matrix, linear: &linear };
            if !minimise(rows, loss, &mut around, &prior, (500, 1e-6), settings.threads)? {
                return Err(Error::Unstable);
            }
            tally = state.step(&rows, &around, working, settings)?;
        }
        trail.extend(around);
        add_scaled(state.tally, 1.0, &tally.to_array());
        state.point[estimated] = next_scale(loss, state.point[estimated], &rows, tally, state.tally[0]);
        // Residuals after the step are too small by the rows' mean leverage.
        let leverage = (rows.features as f64 / count).min(0.5);
        state.perturb(&rows, working, settings, |i| rows.row(i).key, (1.0 - leverage).sqrt().recip());

        // A tile that brings much of what is known of some feature, such as a new level or a sensor that has
        // woken, has its runs' scores fitted away. That share of the variance is restored row by row.
        let shares = known.iter().zip(diagonal(state.moments)).map(|(before, after)| 1.0 - before / after);
        let share = shares.fold(0.0, f64::max);
        if share > 0.11_f64.max(2.1 * tally.weight / state.tally[0]) {
            let first = mix(rows.row(0).key ^ mix(count as u64));
            state.perturb(&rows, working, settings, |i| first.wrapping_add(i as u64), share.sqrt());
        }
    }
    mirror(MatMut::from_column_major_slice_mut(state.moments, size, size));
    Ok(trail)
}

impl State<'_> {
    /// Adds the rows' expansion to the moments, and moves the estimate to the new minimum.
    fn step(
        &mut self,
        rows: &Rows,
        around: &[f64],
        working: &mut [f64],
        settings: &Settings,
    ) -> Result<Tally> {
        let (expander, mut tally) = (Expander::at(settings.loss, around), Tally::default());
        vectorised(
            #[inline(always)]
            || expander.expand(rows, 0..rows.count(), working, &mut tally),
        );
        let size = expander.size(rows);
        let unknowns = size - rows.targets();
        let mut sums = MatMut::from_column_major_slice_mut(self.moments, size, size);
        let columns = MatRef::from_column_major_slice(working, size, working.len() / size);
        add_gram(sums.as_mut(), columns, settings.threads);

        let entry = |i: usize, j: usize| sums[(i, j)] + settings.ridge[j * unknowns + i];
        let coefficients = &mut self.point[..unknowns * rows.targets()];
        let mut estimate = MatMut::from_column_major_slice_mut(coefficients, unknowns, rows.targets());
        estimate.copy_from(sums.as_ref().get(unknowns.., ..unknowns).transpose());
        solve_definite(entry, |j| entry(j, j), estimate)?;
        Ok(tally)
    }

    /// Sums the scores of each run of rows that share a key, and hands them to the replicas.
    fn perturb(
        &mut self,
        rows: &Rows,
        working: &[f64],
        settings: &Settings,
        key: impl Fn(usize) -> u64,
        factor: f64,
    ) {
        let (estimates, outputs) = (&self.point[..self.point.len() - 2], settings.loss.outputs());
        let (count, unknowns) = (self.replicas.len() / estimates.len(), outputs * rows.features);
        if count == 0 {
            return;
        }
        let (targets, size) = (rows.targets(), unknowns + rows.targets());
        let columns = MatRef::from_column_major_slice(working, size, working.len() / size);
        let (features, observed) = columns.split_at_row(unknowns);
        let mut residuals = observed.to_owned();
        let negated = Mat::from_fn(targets, unknowns, |k, j| -estimates[k * unknowns + j]);
        add_product(residuals.as_mut(), negated.as_ref(), features);

        let all_keys: Vec<u64> = (0..rows.count()).map(key).collect();
        let (mut scores, mut keys, mut first) = (Vec::new(), Vec::new(), 0);
        for run in all_keys.chunk_by(|a, b| a == b) {
            keys.push(run[0]);
            scores.resize(keys.len() * estimates.len(), 0.0);
            let (own, length) = (&mut scores[(keys.len() - 1) * estimates.len()..], run.len() * outputs);
            let own = MatMut::from_column_major_slice_mut(own, unknowns, targets);
            add_product(own, features.subcols(first, length), residuals.subcols(first, length).transpose());
            first += length;
        }
        let values = MatMut::from_column_major_slice_mut(self.replicas, count, estimates.len());
        Replicas { values, first: 0, multipliers: Multipliers { law: Law::Sign, seed: settings.seed } }
            .advance(
                MatRef::from_column_major_slice(&scores, estimates.len(), keys.len()),
                |step| keys[step],
                &mut vec![0.0; keys.len() * count],
                |_, _, own| own.fill(factor),
            );
    }
}

fn overreaches(rows: &Rows, loss: Loss, before: &[f64], after: &[f64]) -> bool {
    let size = before.len() - 2;
    let reach =
        if matches!(loss, Loss::Huber | Loss::Quantile { .. }) { REACH * before[size] } else { REACH };
    let change: Vec<f64> = after[..size].iter().zip(before).map(|(after, before)| after - before).collect();
    vectorised(
        #[inline(always)]
        || {
            let mut within = true;
            for change in change.chunks_exact(rows.features) {
                let at_origin = dot(&rows.origin[..rows.features], change);
                for row in 0..rows.count() {
                    within &=
                        (dot(&rows.row(row).values[..rows.features], change) - at_origin).abs() <= reach;
                }
            }
            !within
        },
    )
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
