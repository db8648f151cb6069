//! Multiplies curves by a banded matrix, in the one pass that reads them, and finds their gaps on the way.

use std::array::from_fn;

use ndarray::{ArrayView2, ArrayViewMut2, Axis};
use pulp::{Arch, Simd, WithSimd};

use crate::error::{Error, Result, RowProblem, require};
use crate::{gaps, threads};

/// Values beyond this would overflow when squared and summed.
const LARGEST: f64 = 1e100;
/// Curves that share each load of the weights.
const GROUP: usize = 8;
/// Points in a span. With column-major input, each is a stream that the hardware must prefetch.
const SPAN: usize = 32;
/// Rows given to a thread at a time.
const TILE: usize = 256;

/// A run of points that feeds one vector of outputs.
struct Span {
    output: usize,
    first_point: usize,
    /// One vector of weights for each point.
    weights: Vec<f64>,
}

pub struct Projector {
    arch: Arch,
    lanes: usize,
    outputs: usize,
    spans: Vec<Span>,
    grid: Vec<f64>,
    period: Option<f64>,
}

struct Lanes;

impl WithSimd for Lanes {
    type Output = usize;

    fn with_simd<S: Simd>(self, _: S) -> usize {
        S::F64_LANES
    }
}

impl Projector {
    /// `entries` are the matrix's (point, output, weight) triples.
    pub fn new(
        arch: Arch,
        grid: Vec<f64>,
        period: Option<f64>,
        outputs: usize,
        mut entries: Vec<(usize, usize, f64)>,
    ) -> Result<Self> {
        require((1..=entries.len()).contains(&outputs), "every output needs a weight")?;
        require(entries.iter().all(|e| e.0 < grid.len() && e.1 < outputs), "a weight is outside the matrix")?;
        let lanes = arch.dispatch(Lanes);
        entries.sort_by_key(|&(point, output, _)| (output / lanes, point));
        let mut spans: Vec<Span> = Vec::new();
        for (point, output, weight) in entries {
            let joins = spans.last().is_some_and(|span| {
                span.output == output / lanes
                    && point - span.first_point <= (span.weights.len() / lanes).min(SPAN - 1)
            });
            if !joins {
                spans.push(Span { output: output / lanes, first_point: point, weights: Vec::new() });
            }
            let last = spans.len() - 1;
            let at = (point - spans[last].first_point) * lanes;
            spans[last].weights.resize(at + lanes, 0.0);
            spans[last].weights[at + output % lanes] += weight;
        }
        Ok(Self { arch, lanes, outputs, spans, grid, period })
    }

    /// Writes `curves × matrix` to `out`, and returns the largest magnitude written.
    pub fn project<T>(
        &self,
        curves: ArrayView2<T>,
        mut out: ArrayViewMut2<f64>,
        threads: usize,
    ) -> Result<f64>
    where
        T: Copy + Into<f64> + Sync,
    {
        require(curves.ncols() == self.grid.len(), "the curves do not fit the grid")?;
        require(out.dim() == (curves.nrows(), self.outputs), "the output has the wrong shape")?;
        require(out.is_empty() || self.outputs == 1 || out.strides()[1] == 1, "the output is not row-major")?;
        let step = if by_column(&curves) { 2 * TILE } else { TILE };
        let tiles = curves.axis_chunks_iter(Axis(0), step).zip(out.axis_chunks_iter_mut(Axis(0), step));
        let work = curves.nrows() * 2 * self.spans.iter().map(|s| s.weights.len()).sum::<usize>();
        let peaks = threads::map(threads, work, tiles.enumerate(), |(index, (curves, out))| {
            self.arch.dispatch(Tile { projector: self, curves, out, first_row: index * step })
        });
        peaks.into_iter().try_fold(0.0, |peak, tile| Ok(tile?.max(peak)))
    }

    /// Adds the products of `N` curves, from `row` on, with one span's weights to `sums`.
    #[inline(always)]
    fn accumulate<S: Simd, T: Copy + Into<f64>, const N: usize>(
        simd: S,
        span: &Span,
        curves: &ArrayView2<T>,
        row: usize,
        sums: &mut [S::f64s],
        width: usize,
    ) {
        let (weights, _) = S::as_simd_f64s(&span.weights);
        assert!(row + N <= curves.nrows() && span.first_point + weights.len() <= curves.ncols());
        let mut totals: [S::f64s; N] = from_fn(|r| sums[(row + r) * width + span.output]);
        for (j, &weight) in weights.iter().enumerate() {
            for (r, total) in totals.iter_mut().enumerate() {
                // SAFETY: both indices are within the bounds asserted above.
                let value = unsafe { *curves.uget((row + r, span.first_point + j)) };
                *total = simd.mul_add_e_f64s(simd.splat_f64s(value.into()), weight, *total);
            }
        }
        for (r, total) in totals.into_iter().enumerate() {
            sums[(row + r) * width + span.output] = total;
        }
    }

    /// Sets `sums`, a padded row for each curve, to the curves' products with the matrix.
    #[inline(always)]
    fn multiply<S: Simd, T: Copy + Into<f64>>(
        &self,
        simd: S,
        curves: ArrayView2<T>,
        sums: &mut [f64],
        next: ArrayView2<T>,
    ) {
        sums.fill(0.0);
        let (sums, _) = S::as_mut_simd_f64s(sums);
        let (rows, width) = (curves.nrows(), self.outputs.div_ceil(self.lanes));
        let mut fetched = 0;
        for (index, span) in self.spans.iter().enumerate() {
            while fetched * self.spans.len() < (index + 1) * next.nrows() {
                prefetch(next.row(fetched).to_slice().unwrap_or_default());
                fetched += 1;
            }
            for group in 0..rows / GROUP {
                Self::accumulate::<S, T, GROUP>(simd, span, &curves, group * GROUP, sums, width);
            }
            for row in rows - rows % GROUP..rows {
                Self::accumulate::<S, T, 1>(simd, span, &curves, row, sums, width);
            }
        }
    }
}

#[inline(always)]
#[cfg_attr(not(target_arch = "x86_64"), allow(unused_variables))]
fn prefetch<T>(values: &[T]) {
    #[cfg(target_arch = "x86_64")]
    for value in values.iter().step_by(64 / size_of::<T>()) {
        use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
        // SAFETY: every x86-64 processor has this instruction, and it only hints at a valid address.
        unsafe { _mm_prefetch::<_MM_HINT_T1>(std::ptr::from_ref(value).cast()) };
    }
}

fn by_column<T>(curves: &ArrayView2<T>) -> bool {
    curves.strides()[0].abs() < curves.strides()[1].abs()
}

/// The largest magnitude, or NaN if there is one. Magnitudes are ordered as their bits are, with NaN on top.
#[inline(always)]
fn peak_of(values: &[f64]) -> f64 {
    f64::from_bits(values.iter().map(|value| value.abs().to_bits() as i64).max().unwrap_or(0) as u64)
}

struct Tile<'a, T> {
    projector: &'a Projector,
    curves: ArrayView2<'a, T>,
    out: ArrayViewMut2<'a, f64>,
    first_row: usize,
}

impl<T: Copy + Into<f64>> WithSimd for Tile<'_, T> {
    type Output = Result<f64>;

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> Result<f64> {
        let Self { projector, curves, mut out, first_row } = self;
        let width = projector.outputs.next_multiple_of(projector.lanes);
        // Follow the input's memory: along a few rows at a time, or down a few columns.
        let step = if by_column(&curves) { curves.nrows() } else { GROUP.min(curves.nrows()) };
        let mut scratch = vec![0.0; step * width];
        let mut peak = 0.0_f64;
        for (index, block) in curves.axis_chunks_iter(Axis(0), step).enumerate() {
            let sums = &mut scratch[..block.nrows() * width];
            // Short rows read side by side are too brief for the hardware to see them coming.
            let ahead = ((index + 2) * step).min(curves.nrows());
            let fetched =
                if curves.ncols() * size_of::<T>() < 6000 { step.min(curves.nrows() - ahead) } else { 0 };
            projector.multiply(
                simd,
                block,
                sums,
                curves.slice_axis(Axis(0), (ahead..ahead + fetched).into()),
            );
            let mut top = peak_of(sums);
            if top.is_nan() || top > LARGEST {
                for (r, sums) in sums.chunks_exact_mut(width).enumerate() {
                    if peak_of(sums) <= LARGEST {
                        continue;
                    }
                    let refuse = |problem| Error::Row { row: first_row + index * step + r, problem };
                    let mut curve: Vec<f64> = block.row(r).iter().map(|&value| value.into()).collect();
                    gaps::fill(&mut curve, &projector.grid, projector.period).map_err(refuse)?;
                    projector.multiply(
                        simd,
                        ndarray::aview1(&curve).insert_axis(Axis(0)),
                        sums,
                        ArrayView2::from(&[[0.0; 1]; 0]),
                    );
                    (peak_of(sums) <= LARGEST).then_some(()).ok_or_else(|| refuse(RowProblem::Huge))?;
                }
                top = peak_of(sums);
            }
            peak = peak.max(top);
            for (r, sums) in sums.chunks_exact(width).enumerate() {
                if let Some(row) = out.row_mut(index * step + r).into_slice() {
                    row.copy_from_slice(&sums[..projector.outputs]);
                }
            }
        }
        Ok(peak)
    }
}
