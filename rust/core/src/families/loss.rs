//! Turns a row under any loss into rows of a least-squares problem: the loss's quadratic expansion there.
//!
//! With gradient g and curvature h at the linear predictor η, the working row is `√h · [z, η + g / h]`.
//! Learners only ever see working rows, so a new loss is one more arm of `Loss::expand`, or is `Supplied`.

use std::array::from_fn;

use crate::base::error::{Result, require};
use crate::data::frame::Rows;
use crate::kernels::linalg::dot;

/// Huber's corner, 1.345 standard deviations, in median absolute residuals.
const HUBER_CORNER: f64 = 1.345 / 0.6745;
/// The share of Gaussian residuals that lie within it.
const WITHIN_CORNER: f64 = 0.82;
/// The most by which a row's curvature is drawn towards the usual one.
const MOST_POOLED: f64 = 0.2;
/// About four standard deviations, in units of the scale over its share. Further out, rows get less of it.
const POOLED_WITHIN: f64 = 3.0;
/// Smoothing biases a quantile by the square of the kernel's width, but steadies its curvature.
const SHARPER: i32 = 2;
/// That of a logistic kernel of width one.
const LOGISTIC_DEVIATION: f64 = 1.814;
/// Keeps `g / h` finite where a loss is flat.
const FLATTEST: f64 = 1e-9;
/// The logarithm of the most that a gamma response may weigh, against one at its mean.
const MOST_EXCESS: f64 = 7.0;

/// From some rows' targets and predictors to each row's loss, negative gradient and curvature.
pub type Derivatives<'a> = &'a (dyn Fn(&[f64], &[f64]) -> Vec<[f64; 3]> + Sync);

#[derive(Clone, Copy)]
pub enum Loss<'a> {
    Squared,
    /// The target is a class from 0 to `contrasts`; class 0 is the reference.
    Logistic {
        contrasts: usize,
    },
    Poisson,
    Gamma,
    Huber,
    Quantile {
        level: f64,
    },
    /// A smooth loss that the caller evaluates, a tile of rows at a time.
    Supplied(Derivatives<'a>),
}

/// Weighted sums over the rows that were expanded.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Tally {
    pub weight: f64,
    pub loss: f64,
    pub squared_gradient: f64,
    pub curvature: f64,
    /// The weight of the rows whose residual is larger than the scale; or of the counts above zero.
    pub beyond_scale: f64,
    /// Σ (weight × curvature)², for Kish's count of the working rows.
    pub squared_curvature: f64,
    /// Σ weight², for Kish's count of the rows.
    pub squared_weight: f64,
}

/// The length of a tally as an array.
pub const TALLIES: usize = 7;

impl Tally {
    /// The variance of a row's gradient over its curvature: what the noise variance is to squared loss.
    pub fn dispersion(self, loss: Loss) -> f64 {
        if let Loss::Logistic { .. } = loss { 1.0 } else { self.squared_gradient / self.curvature }
    }

    pub fn from_array(sums: [f64; TALLIES]) -> Self {
        let [weight, loss, squared_gradient, curvature, beyond_scale, squared_curvature, squared_weight] =
            sums;
        Self { weight, loss, squared_gradient, curvature, beyond_scale, squared_curvature, squared_weight }
    }

    pub fn to_array(self) -> [f64; TALLIES] {
        let Self {
            weight,
            loss,
            squared_gradient,
            curvature,
            beyond_scale,
            squared_curvature,
            squared_weight,
        } = self;
        [weight, loss, squared_gradient, curvature, beyond_scale, squared_curvature, squared_weight]
    }

    /// The tally of these rows, with their weights multiplied by `forgetting`, and of `later` ones.
    pub fn followed_by(self, later: Self, forgetting: f64) -> Self {
        let (squared_curvature, squared_weight) =
            (forgetting * self.squared_curvature, forgetting * self.squared_weight);
        let earlier = Self { squared_curvature, squared_weight, ..self }.to_array();
        Self::from_array(from_fn(|i| forgetting * earlier[i] + later.to_array()[i]))
    }

    #[inline(always)]
    fn add_curvature(&mut self, weighted: f64) {
        self.curvature += weighted;
        self.squared_curvature += weighted * weighted;
    }
}

/// A loss at one predictor. `shift` moves the point of expansion away from where it would overflow.
struct Expansion {
    loss: f64,
    gradient: f64,
    curvature: f64,
    shift: f64,
}

impl Expansion {
    /// Turns a row's centred features, with one more place for its target, into its working row.
    #[inline(always)]
    fn finish(&self, weight: f64, predictor: f64, working: &mut [f64], tally: &mut Tally) {
        working[working.len() - 1] = predictor + self.shift + self.gradient / self.curvature;
        let root = (weight * self.curvature).sqrt();
        working.iter_mut().for_each(|value| *value *= root);
        tally.loss += weight * self.loss;
        tally.squared_gradient += weight * self.gradient.powi(2);
        tally.add_curvature(weight * self.curvature);
    }
}

#[inline(always)]
fn sigmoid(x: f64) -> f64 {
    1.0 / (1.0 + (-x).exp())
}

impl Loss<'_> {
    pub fn is_squared(self) -> bool {
        matches!(self, Self::Squared)
    }

    /// Linear predictors, and so working rows, for each row.
    pub fn outputs(self) -> usize {
        if let Self::Logistic { contrasts } = self { contrasts } else { 1 }
    }

    /// The negative gradient with no smoothing and a scale of one, for plain stochastic gradient steps.
    #[inline(always)]
    pub fn descent(self, target: f64, predictor: f64) -> f64 {
        match self {
            Self::Squared => target - predictor,
            Self::Logistic { .. } => target - sigmoid(predictor),
            Self::Poisson => target - predictor.exp(),
            Self::Gamma => target * (-predictor).exp() - 1.0,
            Self::Huber => (target - predictor).clamp(-1.345, 1.345),
            Self::Quantile { level } => level - f64::from(target < predictor),
            Self::Supplied(_) => f64::NAN,
        }
    }

    /// The share of the residuals that are smaller than the scale. A far quantile's scale is that of its tail.
    pub fn within_scale(self) -> f64 {
        if let Self::Quantile { level } = self { level.min(1.0 - level).max(0.02) } else { 0.5 }
    }

    /// A robust loss's mean curvature, if the residuals have this scale.
    fn usual_curvature(self, scale: f64) -> Option<f64> {
        match self {
            Self::Huber => Some(WITHIN_CORNER),
            Self::Quantile { .. } => Some(self.within_scale() / (2.0 * scale)),
            _ => None,
        }
    }

    /// From a quantile's scale: half a standard deviation of Gaussian noise, or a little more.
    fn half_deviation(self, scale: f64) -> f64 {
        (1.05 - 0.4 * (2.0 * self.within_scale()).ln()) * scale
    }

    /// The largest count for Poisson, Huber's corner, or a quantile's bandwidth.
    fn width(self, scale: f64, count: f64) -> f64 {
        match self {
            Self::Huber => HUBER_CORNER * scale,
            Self::Quantile { .. } => self.half_deviation(scale) * ((10.0 + count.ln()) / count).powf(0.4),
            _ => scale,
        }
    }

    #[inline(always)]
    fn expand(self, target: f64, predictor: f64, width: f64, blur: f64) -> Expansion {
        let residual = target - predictor;
        let (loss, gradient, curvature, shift) = match self {
            Self::Poisson => {
                // Neither a wild prediction nor a wild count may dominate a step that is never revisited.
                let mean = predictor.exp();
                let ceiling = 10.0 * (width.max(target) + 1.0);
                let (near, shift) =
                    if mean > ceiling { (ceiling, ceiling.ln() - predictor) } else { (mean, 0.0) };
                (mean - target * predictor, target - near, near.max((target - 5.0) / 10.0).max(1e-30), shift)
            }
            Self::Gamma => {
                // A response far above its mean is expanded where it is less far, as a wild prediction is above.
                let excess = target.ln() - predictor;
                let (ratio, shift) = (excess.min(MOST_EXCESS).exp(), (excess - MOST_EXCESS).max(0.0));
                (excess.exp() - excess - 1.0, ratio - 1.0, ratio.max(FLATTEST), shift)
            }
            Self::Huber => {
                let clipped = residual.min(width).max(-width);
                let curvature = if residual.abs() <= width { 1.0 } else { FLATTEST * width / residual.abs() };
                (clipped * (residual - clipped / 2.0), clipped, curvature, 0.0)
            }
            Self::Quantile { level } => {
                // The pinball loss convolved with a logistic kernel. Its curvature is taken under a wider one.
                let (mut narrow, mut width) = (width / f64::from(SHARPER), width);
                if blur > 0.0 {
                    (narrow, width) = (narrow.hypot(blur), width.hypot(blur));
                }
                let wide = (-residual.abs() / width).exp();
                let tail = if blur > 0.0 { (-residual.abs() / narrow).exp() } else { wide.powi(SHARPER) };
                let below = if residual > 0.0 { tail } else { 1.0 } / (1.0 + tail);
                let loss = level * residual + (-residual).max(0.0) + narrow * tail.ln_1p();
                let density = wide / (1.0 + wide).powi(2) / width;
                (loss, level - below, density.max(FLATTEST / (width + residual.abs())), 0.0)
            }
            Self::Squared | Self::Logistic { .. } | Self::Supplied(_) => {
                (residual * residual / 2.0, residual, 1.0, 0.0)
            }
        };
        Expansion { loss, gradient, curvature, shift }
    }
}

/// A loss, and the points around which it is expanded: one for every `rows_each` rows.
///
/// A point is the coefficients, then the loss's scale (a quantile of the absolute residuals; for Poisson, the largest
/// count), then the effective number of rows, which sets a quantile's bandwidth.
#[derive(Clone, Copy)]
pub struct Expander<'a> {
    pub loss: Loss<'a>,
    pub points: &'a [f64],
    pub rows_each: usize,
    /// From 0 to 1: how far to raise a flat loss's curvature towards that of a parabola which bounds it.
    pub damping: f64,
    /// The mean leverage that rows have through random intercepts.
    pub leverage: f64,
}

impl<'a> Expander<'a> {
    pub fn at(loss: Loss<'a>, point: &'a [f64]) -> Self {
        Self { loss, points: point, rows_each: usize::MAX, damping: 0.0, leverage: 0.0 }
    }

    pub fn check(&self, rows: &Rows) -> Result<()> {
        let needed = || {
            let length = rows.features.checked_mul(self.loss.outputs())?.checked_add(2)?;
            length.checked_mul(rows.count().div_ceil(self.rows_each).max(1))
        };
        let fits = self.loss.is_squared()
            || (rows.targets() == 1
                && self.loss.outputs() > 0
                && self.rows_each > 0
                && needed() == Some(self.points.len()));
        require(fits, "the points of expansion do not fit the table")
    }

    /// The length of a working row.
    pub fn size(&self, rows: &Rows) -> usize {
        self.loss.outputs() * rows.features + rows.targets()
    }

    /// Fills `out` with the working rows of the `picked` ones.
    #[inline(always)]
    pub fn expand(
        &self,
        rows: &Rows,
        picked: impl Iterator<Item = usize>,
        out: &mut [f64],
        tally: &mut Tally,
    ) {
        let unknowns = self.loss.outputs() * rows.features;
        let mut centred = vec![0.0; rows.centring.len()];
        let mut scratch = vec![0.0; 3 * self.loss.outputs()];
        let (mut served, mut coefficients, mut scale, mut width) = (0..0, &self.points[..0], 0.0, 0.0);
        let (mut damping, mut pooled, mut usual) = (self.damping, 0.0, 0.0);
        let mut blur = 0.0;
        let mut waiting = Vec::new();
        for (index, out) in picked.zip(out.chunks_exact_mut(self.loss.outputs() * self.size(rows))) {
            let row = rows.row(index);
            tally.weight += row.weight;
            tally.squared_weight += row.weight * row.weight;
            if self.loss.is_squared() {
                centre(out, row.weight.sqrt(), row.values, rows.centring);
                tally.add_curvature(row.weight);
                continue;
            }
            if !served.contains(&index) {
                let number = index / self.rows_each;
                let point = &self.points[number * (unknowns + 2)..];
                served = number * self.rows_each..(number + 1).saturating_mul(self.rows_each);
                (coefficients, scale) = (&point[..unknowns], point[unknowns]);
                width = self.loss.width(scale, point[unknowns + 1]);
                // A level's intercept has narrowed its rows' residuals, and errs for its next row by as much. A
                // kernel of twice that variance makes up for both, and keeps it from passing through its rows.
                blur =
                    2.0 * self.loss.half_deviation(scale) * (2.0 * self.leverage).sqrt() / LOGISTIC_DEVIATION;
                // Among few rows, some directions would have none in the corner, and so no curvature.
                let count = point[unknowns + 1];
                let least = match self.loss {
                    Loss::Quantile { .. } => 40.0 / count,
                    Loss::Huber => (unknowns as f64 / count).powi(2),
                    _ => 0.0,
                };
                damping = self.damping.max(least.min(1.0));
                // Nor may a lone row in the far end of a spline, or of a level, seem to gain without bound.
                if let Some(own) = self.loss.usual_curvature(scale) {
                    (pooled, usual) = ((unknowns as f64 / count).sqrt().min(MOST_POOLED), own);
                }
            }
            if let Loss::Logistic { .. } = self.loss {
                centre(&mut centred, 1.0, row.values, rows.centring);
                let (features, target) = (&centred[..rows.features], centred[rows.features]);
                expand_classes(row.weight, features, target as usize, coefficients, &mut scratch, out, tally);
                continue;
            }
            centre(out, 1.0, row.values, rows.centring);
            let (predictor, target) = (dot(&out[..rows.features], coefficients), out[rows.features]);
            if let Loss::Supplied(_) = self.loss {
                waiting.push((row, target, predictor));
                continue;
            }
            let mut local = self.loss.expand(target, predictor + row.offset, width, blur);
            if pooled > 0.0 {
                let nearness =
                    (POOLED_WITHIN * scale / self.loss.within_scale() / (target - predictor).abs()).min(1.0);
                local.curvature += pooled * (usual * nearness - local.curvature);
            }
            if damping > 0.0 && !matches!(self.loss, Loss::Poisson | Loss::Gamma) {
                let bound = local.gradient.abs() / ((target - predictor).abs() + width);
                local.curvature = local.curvature.max(damping * bound);
            }
            local.finish(row.weight, predictor, out, tally);
            let is_beyond =
                if let Loss::Poisson = self.loss { target > 0.0 } else { (target - predictor).abs() > scale };
            tally.beyond_scale += row.weight * f64::from(is_beyond);
        }
        if let Loss::Supplied(derivatives) = self.loss {
            let (targets, predictors): (Vec<f64>, Vec<f64>) =
                waiting.iter().map(|(row, target, predictor)| (*target, predictor + row.offset)).unzip();
            let found = waiting.iter().zip(derivatives(&targets, &predictors));
            for (((row, _, predictor), [loss, gradient, curvature]), out) in
                found.zip(out.chunks_exact_mut(self.size(rows)))
            {
                Expansion { loss, gradient, curvature, shift: 0.0 }
                    .finish(row.weight, *predictor, out, tally);
            }
        }
    }
}

/// The multinomial curvature `diag(p) − ppᵀ` is `LLᵀ` in closed form; each column of L gives a working row.
#[inline(always)]
fn expand_classes(
    weight: f64,
    features: &[f64],
    class: usize,
    coefficients: &[f64],
    scratch: &mut [f64],
    out: &mut [f64],
    tally: &mut Tally,
) {
    let (outputs, size) = (scratch.len() / 3, features.len());
    let (predictors, rest) = scratch.split_at_mut(outputs);
    let (probabilities, gradients) = rest.split_at_mut(outputs);
    for (predictor, coefficients) in predictors.iter_mut().zip(coefficients.chunks_exact(size)) {
        *predictor = dot(features, coefficients);
    }
    let top = predictors.iter().fold(0.0_f64, |top, &p| top.max(p));
    let odds = |predictor: f64| if predictor == top { 1.0 } else { (predictor - top).exp().max(1e-12) };
    for (probability, &predictor) in probabilities.iter_mut().zip(&*predictors) {
        *probability = odds(predictor);
    }
    let reference = odds(0.0);
    let total = reference + probabilities.iter().sum::<f64>();
    for (a, (probability, gradient)) in probabilities.iter_mut().zip(&mut *gradients).enumerate() {
        *probability /= total;
        *gradient = f64::from(class == a + 1) - *probability;
    }
    let own = predictors.get(class.wrapping_sub(1)).unwrap_or(&0.0);
    tally.loss += weight * (top + total.ln() - own);
    tally.add_curvature(weight * probabilities.iter().map(|own| own * (1.0 - own)).sum::<f64>());

    let root = weight.sqrt();
    for (a, out) in out.chunks_exact_mut(outputs * size + 1).enumerate() {
        let later = reference / total + probabilities[a + 1..].iter().sum::<f64>();
        let pivot = (probabilities[a] * later / (later + probabilities[a])).sqrt();
        let solved = gradients[a] / pivot;
        let mut target = solved;
        out[..a * size].fill(0.0);
        for b in a..outputs {
            let entry = if b == a { pivot } else { -pivot * probabilities[b] / later };
            scale_into(&mut out[b * size..], root * entry, features);
            gradients[b] -= entry * solved;
            target += entry * predictors[b];
        }
        out[outputs * size] = root * target;
    }
}

#[inline(always)]
fn centre(out: &mut [f64], factor: f64, values: &[f64], centring: &[f64]) {
    let eight = |values: &[f64; 8], centring: &[f64; 8]| -> [f64; 8] {
        from_fn(|i| factor * (values[i] - centring[i]))
    };
    let out = &mut out[..values.len()];
    // The last eight overlap those before, which is quicker than finishing one by one.
    if let (Some(last), Some(values), Some(centring)) =
        (out.last_chunk_mut(), values.last_chunk(), centring.last_chunk())
    {
        *last = eight(values, centring);
    } else {
        out.iter_mut()
            .zip(values)
            .zip(centring)
            .for_each(|((out, value), centring)| *out = factor * (value - centring));
    }
    for ((out, values), centring) in
        out.as_chunks_mut().0.iter_mut().zip(values.as_chunks().0).zip(centring.as_chunks().0)
    {
        *out = eight(values, centring);
    }
}

#[inline(always)]
fn scale_into(out: &mut [f64], factor: f64, values: &[f64]) {
    for (out, value) in out.iter_mut().zip(values) {
        *out = factor * value;
    }
}
