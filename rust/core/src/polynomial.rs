//! Polynomials of curves' scores: their Gram matrix, and the moments and values of their expansions.

use faer::prelude::{Reborrow, ReborrowMut};
use faer::{Accum, Mat, MatMut, MatRef, Par};

use crate::base::error::{Result, require};
use crate::base::threads;
use crate::kernels::linalg::{add_gram, add_product, matrix, mirror, panels, transpose, vectorised};

/// The side of a square of the Gram matrix that is still in cache when the polynomial is applied to it.
const TILE: usize = 192;
/// Few enough curves that faer multiplies by them as they lie, and a whole number of its register tiles.
const PANEL: usize = 48;
/// Curves expanded at a time for their moments.
const DEPTH: usize = 384;
/// Curves expanded at a time for their values.
const RUN: usize = 96;
/// The most features that an expansion may have.
const WIDEST: usize = 1 << 16;

/// A row of scores for each curve.
pub type Scores<'a> = MatRef<'a, f64>;

/// The sum of the powers of an inner product, from `lowest` to `degree`.
#[derive(Clone, Copy)]
pub struct Powers {
    lowest: usize,
    degree: usize,
}

impl Powers {
    pub fn new(lowest: usize, degree: usize) -> Result<Self> {
        require(lowest <= degree && degree <= 64, "the powers are out of order, or too high")?;
        Ok(Self { lowest, degree })
    }

    /// Horner's rule, on enough values at once to fill the vector registers.
    #[inline(always)]
    fn apply(self, values: &mut [f64]) {
        let (groups, rest) = values.as_chunks_mut::<16>();
        for group in groups {
            self.horner(group);
        }
        for value in rest {
            self.horner(std::array::from_mut(value));
        }
    }

    #[inline(always)]
    fn horner<const N: usize>(self, products: &mut [f64; N]) {
        let mut sums = [1.0; N];
        for power in (0..self.degree).rev() {
            let coefficient = if power >= self.lowest { 1.0 } else { 0.0 };
            for (sum, product) in sums.iter_mut().zip(&*products) {
                *sum = *sum * product + coefficient;
            }
        }
        *products = sums;
    }

    /// Sets `out`, which is column-major, to the powers of `left × rightᵀ`.
    fn of_products(self, mut out: MatMut<f64>, left: MatRef<f64>, right: MatRef<f64>) {
        faer::linalg::matmul::matmul(out.rb_mut(), Accum::Replace, left, right.transpose(), 1.0, Par::Seq);
        self.apply_to(out);
    }

    fn apply_to(self, mut out: MatMut<f64>) {
        vectorised(
            #[inline(always)]
            || {
                for column in out.rb_mut().col_iter_mut().filter_map(|column| column.try_as_col_major_mut()) {
                    self.apply(column.as_slice_mut());
                }
            },
        );
    }
}

/// Writes the powers of the inner product of every two curves to `out`. Each pair is multiplied once.
pub fn gram(scores: Scores, powers: Powers, out: &mut [f64], threads: usize) -> Result<()> {
    let count = scores.nrows();
    matrix(out, count, count)?;
    let work = out.len().saturating_mul(scores.ncols() / 2 + 8);
    // Threads that first touch one fresh page together would each have the system clear it.
    threads::map(threads, work, out.chunks_mut(1 << 20), |run| {
        run.iter_mut().step_by(512).for_each(|own| *own = 0.0)
    });
    // A task owns the strip below one diagonal square, and the strip to its right that mirrors it.
    let (mut rest, mut strips) = (MatMut::from_column_major_slice_mut(out, count, count), Vec::new());
    for first in (0..count).step_by(TILE) {
        let width = TILE.min(count - first);
        let (square, right, below, corner) = rest.split_at_mut(width, width);
        strips.push((first, square, below, right));
        rest = corner;
    }
    threads::map(threads, work, strips, |(first, mut square, mut below, mut right)| {
        let (own, later) = scores.get(first.., ..).split_at_row(square.ncols());
        square.fill(0.0);
        add_gram(square.rb_mut(), own, 1);
        mirror(square.rb_mut());
        powers.apply_to(square);
        let packed: Vec<_> = (0..own.nrows())
            .step_by(PANEL)
            .map(|at| own.subrows(at, PANEL.min(own.nrows() - at)).to_owned())
            .collect();
        for start in (0..later.nrows()).step_by(TILE) {
            let height = TILE.min(later.nrows() - start);
            for (index, own) in packed.iter().enumerate() {
                let mut tile = right.rb_mut().submatrix_mut(index * PANEL, start, own.nrows(), height);
                powers.of_products(tile.rb_mut(), own.as_ref(), later.subrows(start, height));
                transpose(below.rb_mut().submatrix_mut(start, index * PANEL, height, own.nrows()), tile.rb());
            }
        }
    });
    Ok(())
}

/// Features of a curve's scores. The first is the constant.
#[derive(Clone, Copy)]
pub enum Expansion<'a> {
    /// Feature `m + 1` is feature `parents[m]` times score `variables[m]`.
    Monomials { parents: &'a [usize], variables: &'a [usize] },
    /// The scores themselves, and then the powers of their inner product with each centre.
    Landmarks { centres: Scores<'a>, powers: Powers },
}

impl Expansion<'_> {
    /// The number of features, once the expansion is known to suit these scores.
    fn size(&self, scores: Scores) -> Result<usize> {
        require(scores.ncols() > 0, "there are no scores")?;
        let size = match *self {
            Self::Monomials { parents, variables } => {
                require(parents.len() == variables.len(), "every monomial needs a parent and a variable")?;
                require(parents.iter().enumerate().all(|(m, &parent)| parent <= m), "a parent comes late")?;
                require(variables.iter().all(|&j| j < scores.ncols()), "a monomial names no score")?;
                parents.len()
            }
            Self::Landmarks { centres, .. } => {
                require(centres.ncols() == scores.ncols(), "the centres do not fit the scores")?;
                scores.ncols().saturating_add(centres.nrows())
            }
        };
        require(size < WIDEST, "the expansion has too many features")?;
        Ok(size + 1)
    }

    /// Writes a row of features for each curve to `out`, which is column-major.
    fn expand(&self, scores: Scores, mut out: MatMut<f64>, threads: usize) {
        out.rb_mut().col_mut(0).fill(1.0);
        match *self {
            Self::Monomials { parents, variables } => {
                let scores = scores.to_owned();
                for (m, (&parent, &variable)) in parents.iter().zip(variables).enumerate() {
                    let (earlier, later) = out.rb_mut().split_at_col_mut(m + 1);
                    faer::zip!(later.col_mut(0), earlier.rb().col(parent), scores.col(variable))
                        .for_each(|faer::unzip!(product, left, right)| *product = left * right);
                }
            }
            Self::Landmarks { centres, powers } => {
                let (mut linear, higher) = out.get_mut(.., 1..).split_at_col_mut(scores.ncols());
                linear.copy_from(scores);
                let work = scores.nrows() * scores.ncols() * centres.nrows();
                threads::map(threads, work, panels(higher, TILE), |(first, panel)| {
                    let own = centres.subrows(first, panel.ncols());
                    powers.of_products(panel, scores, own);
                });
            }
        }
    }

    /// Adds the weighted cross-products of the features, with the target as one more, to the symmetric `sums`.
    pub fn add_moments(
        &self,
        scores: Scores,
        targets: &[f64],
        weights: &[f64],
        sums: &mut [f64],
        threads: usize,
    ) -> Result<()> {
        let (size, count) = (self.size(scores)?, scores.nrows());
        require(targets.len() == count && weights.len() == count, "every curve needs a target and a weight")?;
        matrix(sums, size + 1, size + 1)?;
        let mut sums = MatMut::from_column_major_slice_mut(sums, size + 1, size + 1);
        let mut scratch = Mat::zeros(DEPTH.min(count), size + 1);
        for (index, (targets, weights)) in targets.chunks(DEPTH).zip(weights.chunks(DEPTH)).enumerate() {
            let rows = targets.len();
            self.expand(scores.subrows(index * DEPTH, rows), scratch.get_mut(..rows, ..size), threads);
            scratch.col_as_slice_mut(size)[..rows].copy_from_slice(targets);
            if weights.iter().any(|&weight| weight != 1.0) {
                let roots: Vec<f64> = weights.iter().map(|weight| weight.sqrt()).collect();
                for column in 0..=size {
                    scratch.col_as_slice_mut(column).iter_mut().zip(&roots).for_each(|(x, root)| *x *= root);
                }
            }
            add_gram(sums.rb_mut(), scratch.get(..rows, ..).transpose(), threads);
        }
        mirror(sums);
        Ok(())
    }

    /// Writes each curve's features times `coefficients` to `out`.
    pub fn evaluate(
        &self,
        scores: Scores,
        coefficients: &[f64],
        out: &mut [f64],
        threads: usize,
    ) -> Result<()> {
        let size = self.size(scores)?;
        let coefficients = matrix(coefficients, size, 1)?;
        require(out.len() == scores.nrows(), "every curve needs a place in the output")?;
        let depth = if matches!(self, Self::Landmarks { .. }) { scores.ncols() + 8 } else { 8 };
        let work = out.len().saturating_mul(size * depth);
        out.fill(0.0);
        threads::map(threads, work, out.chunks_mut(8 * RUN).enumerate(), |(piece, out)| {
            let mut scratch = Mat::zeros(RUN.min(out.len()), size);
            for (index, out) in out.chunks_mut(RUN).enumerate() {
                let (rows, first) = (out.len(), (8 * piece + index) * RUN);
                self.expand(scores.subrows(first, rows), scratch.get_mut(..rows, ..), 1);
                let out = MatMut::from_column_major_slice_mut(out, rows, 1);
                add_product(out, scratch.get(..rows, ..), coefficients);
            }
        });
        Ok(())
    }
}
