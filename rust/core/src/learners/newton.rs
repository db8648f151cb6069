//! Stochastic Newton steps on tiles of rows, with the running inverse Hessian as the gain.
//!
//! A replica is kept as the Hessian times its distance from the estimate. In that form the shared gain drops
//! out of its update, which is the sum of the scores times their multipliers less one. The gain is applied
//! when a result is asked for, so a Hessian that was once singular leaves no trace.

use faer::{Mat, MatMut, MatRef, Scale};

use crate::base::error::{Error, Result, require};
use crate::base::threads;
use crate::data::frame::Rows;
use crate::families::loss::{Expander, Loss, TALLIES, Tally};
use crate::kernels::linalg::{add_product, add_scaled, dot, mirror, panels, solve_definite, vectorised};
use crate::learners::moments::{Block, PLAIN, Sums, TILE};
use crate::learners::multipliers::{Law, Multipliers};
use crate::learners::optimum::{Quadratic, minimise};
use crate::learners::replicas::Replicas;

/// Coefficients whose replicas a thread takes at a time.
const PANEL: usize = 66;
/// Numbers that the tiles being worked on may take up.
const IN_CACHE: usize = 400_000;

pub struct State<'a> {
    /// Cross-products of all working rows.
    pub moments: &'a mut [f64],
    /// The running estimate for each target in turn, the loss's scale, and the count of rows as they fade.
    pub point: &'a mut [f64],
    /// For each coefficient, a run of one number a replica.
    pub replicas: &'a mut [f64],
    pub tally: &'a mut [f64; TALLIES],
}

pub struct Settings<'a> {
    pub loss: Loss<'a>,
    /// Added to the Hessian in each step, so that the expansion is taken around a stable estimate.
    pub ridge: &'a [f64],
    pub tile: usize,
    /// Between which rows the working rows are to be summed apart, if at all.
    pub edges: &'a [usize],
    /// What is left of a row's weight after one more row.
    pub retention: f64,
    /// How far a step may move a predictor, in units of the loss's scale, before its rows are solved exactly.
    pub reach: f64,
    pub seed: u64,
    pub threads: usize,
}

/// The points around which the tiles were expanded, and the sums between the edges.
#[derive(Default)]
pub struct Trail {
    pub points: Vec<f64>,
    pub blocks: Vec<Block>,
}

/// Takes a step for each tile of rows.
pub fn advance(mut state: State, rows: Rows, settings: &Settings) -> Result<Trail> {
    let Settings { loss, tile, retention, edges, .. } = *settings;
    Expander::at(loss, state.point).check(&rows)?;
    let unknowns = loss.outputs() * rows.features;
    let (size, estimated) = (unknowns + rows.targets(), unknowns * rows.targets());
    require(tile > 0 && state.point.len() == estimated + 2, "the point does not fit the table")?;
    require(state.moments.len() == size * size, "the moments do not fit the table")?;
    require(settings.ridge.len() == unknowns * unknowns, "the ridge does not fit the table")?;
    require(state.replicas.len().is_multiple_of(estimated), "the replicas do not fit the table")?;
    let covers = edges.is_empty() || (edges[0] == 0 && edges.last() == Some(&rows.count()));
    require(covers && edges.is_sorted_by(|a, b| a < b), "the blocks must cover the rows, in order")?;
    let count = state.replicas.len() / estimated;
    // Under squared loss no step waits for the estimate before it, so threads can take several at once.
    let together =
        if loss.is_squared() { (IN_CACHE / size / tile.saturating_add(size)).clamp(2, 16) } else { 1 };
    let (mut trail, mut copies) = (Trail::default(), vec![Vec::new(); together]);
    let group = tile.saturating_mul(together);
    for (rows, first) in rows.tiles(group).zip((0..).step_by(group)) {
        let work = 2 * size * size * rows.count();
        let tiles = rows.tiles(tile).zip(&mut copies);
        let tiles: Vec<Rows> = tiles
            .map(|(rows, copy)| if retention == 1.0 { rows } else { rows.faded(retention, copy) })
            .collect();
        let inner = if tiles.len() == 1 { settings.threads } else { 1 };
        let mut around = state.point.to_vec();
        around[estimated + 1] = counted(around[estimated + 1], tiles[0].count(), retention);
        let expanded =
            threads::map(settings.threads, work, tiles.into_iter().enumerate(), |(place, rows)| {
                Tile::expand(rows, first + place * tile, settings, &around, inner)
            });
        let steps: Vec<Step> = expanded
            .into_iter()
            .map(|tile| state.absorb(tile, settings, &mut trail))
            .collect::<Result<_>>()?;
        let moves = threads::try_map(settings.threads, work, steps, |step| step.finish(settings, count > 0))?;
        if let Some((estimates, ..)) = moves.last() {
            state.point[..estimated].copy_from_slice(estimates);
        }
        let replicas = panels(MatMut::from_column_major_slice_mut(state.replicas, count, estimated), PANEL);
        threads::map(settings.threads, 16 * count * estimated * moves.len(), replicas, |(first, values)| {
            let mut replicas = Replicas {
                values,
                first: 0,
                multipliers: Multipliers { law: Law::Sign, seed: settings.seed },
            };
            for (_, forgetting, push) in &moves {
                if *forgetting != 1.0 {
                    replicas.values *= Scale(*forgetting);
                }
                if let Some(Push { keys, scores, factor }) = push {
                    let scores = MatRef::from_column_major_slice(scores, estimated, keys.len());
                    replicas.advance(
                        scores.subrows(first, replicas.values.ncols()),
                        |step| keys[step],
                        &mut vec![0.0; keys.len() * count],
                        |_, _, own| own.fill(*factor),
                    );
                }
            }
        });
    }
    mirror(MatMut::from_column_major_slice_mut(state.moments, size, size));
    for block in &mut trail.blocks {
        mirror(MatMut::from_column_major_slice_mut(&mut block.matrix, size, size));
    }
    Ok(trail)
}

/// Rows with their expansion around some point.
struct Tile<'a> {
    rows: Rows<'a>,
    /// The place of its first row among all.
    first: usize,
    /// Its sums between the edges, each with the number of its block.
    pieces: Vec<(usize, Block)>,
    /// The length of a working row.
    size: usize,
    working: Vec<f64>,
    /// The lower triangle of the working rows' cross-products, and later of all rows' so far.
    moments: Vec<f64>,
    tally: Tally,
}

/// A tile that the moments have taken in.
struct Step<'a> {
    tile: Tile<'a>,
    /// The estimate after the step, if it has been needed already.
    estimates: Option<Vec<f64>>,
    /// What is left of the earlier rows' weights.
    forgetting: f64,
    /// The count of rows so far, as they fade.
    count: f64,
}

/// The summed scores of each run of rows that share a key, for the replicas to add times `factor`.
struct Push {
    keys: Vec<u64>,
    scores: Vec<f64>,
    factor: f64,
}

/// The count of rows, as they fade, after some more.
fn counted(count: f64, more: usize, retention: f64) -> f64 {
    let forgetting = retention.powf(more as f64);
    count * forgetting + if retention == 1.0 { more as f64 } else { (1.0 - forgetting) / (1.0 - retention) }
}

impl State<'_> {
    /// Adds a tile to the moments and the tally, and notes in `trail` where it was expanded.
    fn absorb<'a>(&mut self, mut tile: Tile<'a>, settings: &Settings, trail: &mut Trail) -> Result<Step<'a>> {
        let Settings { loss, retention, threads, .. } = *settings;
        let (rows, size, estimated) = (tile.rows, tile.size, self.point.len() - 2);
        let (unknowns, forgetting) = (size - rows.targets(), retention.powf(rows.count() as f64));
        if forgetting != 1.0 {
            self.moments.iter_mut().for_each(|sum| *sum *= forgetting);
        }
        let count = counted(self.point[estimated + 1], rows.count(), retention);
        self.point[estimated + 1] = count;
        add_scaled(&mut tile.moments, 1.0, self.moments);

        let mut around = self.point.to_vec();
        let mut estimates = (!loss.is_squared()).then(|| tile.solve(settings.ridge)).transpose()?;
        if estimates.as_ref().is_some_and(|after| overreaches(&rows, settings, &around, after)) {
            // The expansion does not hold that far out: find the tile's own optimum, and expand there.
            let sums = MatRef::from_column_major_slice(self.moments, size, size);
            let entry = |k: usize| sums[((k / unknowns).max(k % unknowns), (k / unknowns).min(k % unknowns))];
            let matrix: Vec<f64> = settings.ridge.iter().enumerate().map(|(k, own)| own + entry(k)).collect();
            let linear: Vec<f64> = (0..unknowns).map(|j| sums[(unknowns, j)]).collect();
            let prior = Quadratic { matrix: &matrix, linear: &linear };
            let converged = minimise(rows, loss, &mut around, &prior, (500, 1e-6), threads)?;
            // A robust loss is all but flat between its rows. Steps may creep there, but cannot run away.
            if !converged && !matches!(loss, Loss::Quantile { .. } | Loss::Huber) {
                return Err(Error::Unstable);
            }
            tile = Tile::expand(rows, tile.first, settings, &around, threads);
            add_scaled(&mut tile.moments, 1.0, self.moments);
            estimates = Some(tile.solve(settings.ridge)?);
        }
        trail.points.extend(around);
        let later = settings.edges.last().map_or(0, |last| last - tile.first - rows.count());
        for (number, mut piece) in tile.pieces.drain(..) {
            piece.fade(retention.powf(later as f64));
            match trail.blocks.get_mut(number) {
                Some(block) => block.add(&piece),
                None => trail.blocks.push(piece),
            }
        }
        let tally = Tally::from_array(*self.tally).followed_by(tile.tally, forgetting);
        *self.tally = tally.to_array();
        self.point[estimated] = next_scale(loss, self.point[estimated], &rows, tile.tally, tally.weight);
        self.moments.copy_from_slice(&tile.moments);
        Ok(Step { tile, estimates, forgetting, count })
    }
}

impl Step<'_> {
    /// The estimate after this step, the replicas' fading, and what they are to add.
    fn finish(self, settings: &Settings, has_replicas: bool) -> Result<(Vec<f64>, f64, Option<Push>)> {
        let Self { tile, estimates, forgetting, count } = self;
        let (estimates, rows) = (estimates.map_or_else(|| tile.solve(settings.ridge), Ok)?, tile.rows);
        // Residuals after the step are too small by the rows' mean leverage.
        let leverage = (rows.features as f64 / count).min(0.5);
        let push = has_replicas.then(|| tile.push(&estimates, (1.0 - leverage).sqrt().recip()));
        Ok((estimates, forgetting, push))
    }
}

impl<'a> Tile<'a> {
    fn expand(rows: Rows<'a>, first: usize, settings: &Settings, around: &[f64], threads: usize) -> Self {
        let (expander, edges) = (Expander::at(settings.loss, around), settings.edges);
        let size = expander.size(&rows);
        let (moments, tally) = (Vec::new(), Tally::default());
        let mut tile = Self { rows, first, pieces: Vec::new(), size, working: Vec::new(), moments, tally };
        let (mut start, mut next) = (0, edges.partition_point(|&edge| edge <= first));
        while start < rows.count() {
            let end = edges.get(next).map_or(rows.count(), |edge| rows.count().min(edge - first));
            let mut sums = Sums::new(expander, size, threads);
            sums.add(&rows, start..end);
            if start == 0 {
                tile.moments = sums.block.matrix.clone();
            } else {
                add_scaled(&mut tile.moments, 1.0, &sums.block.matrix);
            }
            tile.tally = tile.tally.followed_by(sums.block.tally, 1.0);
            if !edges.is_empty() {
                let rest = end.min(start + PLAIN);
                sums.add_support(&rows, start..rest);
                (rest..end).step_by(TILE).for_each(|at| sums.add_support(&rows, at..end.min(at + TILE)));
                tile.pieces.push((next - 1, sums.block));
            }
            if start == 0 {
                tile.working = sums.working;
            } else {
                tile.working.extend(sums.working);
            }
            (start, next) = (end, next + 1);
        }
        tile
    }

    /// The minimum of the moments, for each target in turn.
    fn solve(&self, ridge: &[f64]) -> Result<Vec<f64>> {
        let (size, targets) = (self.size, self.rows.targets());
        let unknowns = size - targets;
        let entry = |i: usize, j: usize| self.moments[j * size + i] + ridge[j * unknowns + i];
        let cross = |k: usize| self.moments[k % unknowns * size + unknowns + k / unknowns];
        let mut estimates: Vec<f64> = (0..unknowns * targets).map(cross).collect();
        solve_definite(
            entry,
            |j| entry(j, j),
            MatMut::from_column_major_slice_mut(&mut estimates, unknowns, targets),
        )?;
        Ok(estimates)
    }

    fn push(&self, estimates: &[f64], factor: f64) -> Push {
        let Self { rows, size, working, .. } = self;
        let (targets, unknowns) = (rows.targets(), size - rows.targets());
        let columns = MatRef::from_column_major_slice(working, *size, working.len() / size);
        let (features, observed) = columns.split_at_row(unknowns);
        let mut residuals = observed.to_owned();
        let negated = Mat::from_fn(targets, unknowns, |k, j| -estimates[k * unknowns + j]);
        add_product(residuals.as_mut(), negated.as_ref(), features);

        let all_keys: Vec<u64> = (0..rows.count()).map(|i| rows.row(i).key).collect();
        let (mut scores, mut keys, mut first) = (Vec::new(), Vec::new(), 0);
        for run in all_keys.chunk_by(|a, b| a == b) {
            keys.push(run[0]);
            scores.resize(keys.len() * estimates.len(), 0.0);
            let (own, length) =
                (&mut scores[(keys.len() - 1) * estimates.len()..], run.len() * unknowns / rows.features);
            let own = MatMut::from_column_major_slice_mut(own, unknowns, targets);
            add_product(own, features.subcols(first, length), residuals.subcols(first, length).transpose());
            first += length;
        }
        Push { keys, scores, factor }
    }
}

fn overreaches(rows: &Rows, settings: &Settings, before: &[f64], after: &[f64]) -> bool {
    let (size, loss) = (before.len() - 2, settings.loss);
    let reach = if matches!(loss, Loss::Huber | Loss::Quantile { .. }) {
        settings.reach * before[size] / (2.0 * loss.within_scale())
    } else {
        settings.reach
    };
    let change: Vec<f64> = after[..size].iter().zip(before).map(|(after, before)| after - before).collect();
    vectorised(
        #[inline(always)]
        || {
            let mut within = true;
            for change in change.chunks_exact(rows.features) {
                let at_centring = dot(&rows.centring[..rows.features], change);
                for row in 0..rows.count() {
                    within &=
                        (dot(&rows.row(row).values[..rows.features], change) - at_centring).abs() <= reach;
                }
            }
            !within
        },
    )
}

/// Follows the largest count, or a quantile of the absolute residuals by stochastic approximation on its logarithm.
fn next_scale(loss: Loss, scale: f64, rows: &Rows, tile: Tally, total_weight: f64) -> f64 {
    match loss {
        Loss::Poisson => (0..rows.count()).fold(scale, |top, i| top.max(rows.row(i).values[rows.features])),
        Loss::Huber | Loss::Quantile { .. } if tile.weight > 0.0 => {
            let within = loss.within_scale();
            let excess = ((tile.beyond_scale / tile.weight - 1.0) / (2.0 * within) + 0.5).max(-0.5);
            let gain = 2.0 * (tile.weight / total_weight).sqrt();
            (scale * (gain * excess).exp()).max(1e-100)
        }
        _ => scale,
    }
}
