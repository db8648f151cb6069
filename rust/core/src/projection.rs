//! Multiplies curves by a banded matrix, in the one pass that reads them, and finds their gaps on the way.
//!
//! Each lane of a vector is one curve. A window of sums slides along the outputs and stays in registers, so a
//! value is loaded once, and a curve's result has the same bits in any layout and among any neighbours.

use std::array::from_fn;
use std::iter::once;
use std::ops::Range;

use bytemuck::cast;
use ndarray::{ArrayView2, ArrayViewMut2, Axis};
use pulp::{Arch, Simd, WithSimd};

use crate::curves::{ColumnGroup, Curves, GROUP, Group, Lanes, Layout, RowGroup, Value, lanes_of_pairs, zip};
use crate::error::{Error, Result, RowProblem, require};
use crate::gaps;
use crate::linalg::vectorised;

/// Values beyond this would overflow when squared and summed.
const LARGEST: f64 = 1e100;
/// Outputs that a point can feed at once: as many as cubic splines overlap.
const WINDOW: usize = 4;
/// Columns that are read side by side. Each is a stream that the hardware must prefetch.
const STREAMS: usize = 16;

/// The weights of a point, and of the next, for the outputs from `output` on.
struct Step {
    output: usize,
    point: usize,
    weights: [[f64; WINDOW]; 2],
}

pub struct Projector {
    arch: Arch,
    outputs: usize,
    /// In order of their outputs.
    steps: Vec<Step>,
    grid: Vec<f64>,
    period: Option<f64>,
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
        entries.sort_by_key(|&(point, output, _)| (point, output));
        let mut windows: Vec<(usize, usize, [f64; WINDOW])> = Vec::new();
        for (point, output, weight) in entries {
            match windows.last_mut() {
                Some((first, own, weights)) if *own == point && output - *first < WINDOW => {
                    weights[output - *first] += weight
                }
                _ => windows.push((output, point, [weight, 0.0, 0.0, 0.0])),
            }
        }
        windows.sort_by_key(|&(output, ..)| output);
        let mut steps = Vec::new();
        for pair in windows.chunk_by(|a, b| (a.0, a.1 + 1) == (b.0, b.1)).flat_map(|run| run.chunks(2)) {
            // A point with no partner takes a neighbour, at a weight of zero.
            let (output, point) = (pair[0].0, pair[0].1.min(grid.len().saturating_sub(2)));
            let weights = from_fn(|next| {
                pair.iter().find(|own| own.1 == point + next).map_or([0.0; WINDOW], |own| own.2)
            });
            steps.push(Step { output, point, weights });
        }
        Ok(Self { arch, outputs, steps, grid, period })
    }

    pub fn outputs(&self) -> usize {
        self.outputs
    }

    /// About how long a curve takes, in multiplications.
    pub fn work(&self) -> usize {
        6 * WINDOW * self.steps.len()
    }

    pub fn fits(&self, curves: &Curves, count: usize) -> bool {
        match curves {
            Curves::Double(layout) => layout.has_shape(count, self.grid.len()),
            Curves::Single(layout) => layout.has_shape(count, self.grid.len()),
        }
    }

    /// Fills `out` with the products of the curves from `first` on, and returns the largest magnitude written.
    pub fn project(&self, curves: &Curves, first: usize, out: ArrayViewMut2<f64>) -> Result<f64> {
        match curves {
            Curves::Double(curves) => self.project_layout(curves, first, out),
            Curves::Single(curves) => self.project_layout(curves, first, out),
        }
    }

    fn project_layout<T: Value>(
        &self,
        curves: &Layout<T>,
        first: usize,
        mut out: ArrayViewMut2<f64>,
    ) -> Result<f64> {
        let length = self.outputs + WINDOW;
        let whole = if matches!(curves, Layout::Columns(columns) if columns.len() > 1) {
            out.nrows() / GROUP
        } else {
            0
        };
        let mut scratch = vec![[0.0; GROUP]; (whole + 1) * length];
        let (spare, summed) = scratch.split_at_mut(length);
        if let Layout::Columns(columns) = curves
            && whole > 0
        {
            self.down_columns(columns, first, summed);
        }
        let (mut summed, mut peak, mut copies) = (summed.chunks_exact(length), 0.0_f64, Vec::new());
        for (mut out, first) in out.axis_chunks_iter_mut(Axis(0), GROUP).zip((first..).step_by(GROUP)) {
            let sums = match curves {
                Layout::Rows(matrix) => {
                    self.along_rows(matrix.slice_axis(Axis(0), (first..first + out.nrows()).into()), spare)
                }
                Layout::Columns(_) => summed.next(),
            };
            // A group that met a gap is done again from a copy, and so is one that cannot be read in place.
            peak = peak.max(match sums.map(|sums| self.arch.dispatch(Write { sums, out: out.view_mut() })) {
                Some(top) if top <= LARGEST => top,
                _ => self.with_gaps_filled(curves, first, &mut copies, spare, out)?,
            });
        }
        Ok(peak)
    }

    fn along_rows<'a, T: Value>(&self, matrix: ArrayView2<T>, sums: &'a mut [Lanes]) -> Option<&'a [Lanes]> {
        (matrix.ncols() >= self.grid.len().max(2)).then_some(())?;
        sums[..WINDOW].fill([0.0; GROUP]);
        let group = RowGroup::new(matrix)?;
        let (steps, outputs, points) = (&self.steps[..], 0..self.outputs, matrix.ncols());
        if steps.len() > 2 * points {
            // A dense matrix comes back to each point many times, so the group is turned only once.
            let turned = self.arch.dispatch(Turn { group, points });
            self.arch.dispatch(Sweep { groups: once((&turned[..], &mut *sums)), steps, outputs });
        } else {
            self.arch.dispatch(Sweep { groups: once((group, &mut *sums)), steps, outputs });
        }
        Some(sums)
    }

    /// Follows the memory, down a few columns at a time.
    fn down_columns<T: Value>(&self, columns: &[&[T]], first: usize, sums: &mut [Lanes]) {
        for (index, steps) in self.steps.chunks(STREAMS / 2).enumerate() {
            let done = if index == 0 { 0 } else { steps[0].output };
            let until = self.steps.get((index + 1) * STREAMS / 2).map_or(self.outputs, |next| next.output);
            let groups = (first..).step_by(GROUP).map(|first| ColumnGroup { columns, first });
            let groups = groups.zip(sums.chunks_exact_mut(self.outputs + WINDOW));
            self.arch.dispatch(Sweep { groups, steps, outputs: done..until });
        }
    }

    /// Does one group from a copy of it, and refuses the first of its curves that cannot be mended.
    fn with_gaps_filled<T: Value>(
        &self,
        curves: &Layout<T>,
        first: usize,
        copies: &mut Vec<f64>,
        sums: &mut [Lanes],
        mut out: ArrayViewMut2<f64>,
    ) -> Result<f64> {
        let (points, shape) = (self.grid.len(), (out.nrows(), self.grid.len().max(2)));
        copies.resize(shape.0 * shape.1, 0.0);
        let mut filled = [const { Ok(()) }; GROUP];
        vectorised(
            #[inline(always)]
            || {
                for (lane, curve) in copies.chunks_exact_mut(shape.1).enumerate() {
                    let curve = &mut curve[..points];
                    curves.copy_to(first + lane, curve);
                    filled[lane] = gaps::fill(curve, &self.grid, self.period);
                }
            },
        );
        let sums =
            ArrayView2::from_shape(shape, copies).ok().and_then(|copies| self.along_rows(copies, sums));
        let peak =
            self.arch.dispatch(Write { sums: sums.expect("the copies are contiguous"), out: out.view_mut() });
        for ((filled, sums), row) in filled.into_iter().zip(out.rows()).zip(first..) {
            let usable = peak <= LARGEST || sums.iter().all(|sum| sum.abs() <= LARGEST);
            filled.and(usable.then_some(()).ok_or(RowProblem::Huge)).map_err(|problem| Error::Row {
                part: 0,
                row,
                problem,
            })?;
        }
        Ok(peak)
    }
}

/// Reads all of a group's points, of which it has two or more.
struct Turn<G> {
    group: G,
    points: usize,
}

impl<G: Group> WithSimd for Turn<G> {
    type Output = Vec<Lanes>;

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> Vec<Lanes> {
        let mut turned = vec![[0.0; GROUP]; self.points];
        for turn in 0..self.points.div_ceil(2) {
            let point = (2 * turn).min(self.points - 2);
            // SAFETY: this point and the next are below `points`.
            turned[point..point + 2].copy_from_slice(&unsafe { self.group.at(simd, point, turn) });
        }
        turned
    }
}

/// Turns a group's sums into rows of `out`, and returns their largest magnitude, or NaN if there is one.
struct Write<'a, 'b> {
    sums: &'a [Lanes],
    out: ArrayViewMut2<'b, f64>,
}

impl WithSimd for Write<'_, '_> {
    type Output = f64;

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> f64 {
        let Self { sums, mut out } = self;
        assert!(!out.is_empty() && (out.ncols() == 1 || out.strides()[1] == 1));
        let (sums, start, stride, last) =
            (&sums[..out.ncols()], out.as_mut_ptr(), out.strides()[0], out.nrows() - 1);
        // Lanes past the last row repeat it.
        let row = |lane: usize| start.wrapping_offset(lane.min(last) as isize * stride);
        let (rows, (twos, odd)) = (lanes_of_pairs(simd).map(row), sums.as_chunks::<2>());
        for (index, two) in twos.iter().enumerate() {
            let pairs = zip(simd, two);
            for slot in 0..GROUP {
                // SAFETY: this is a contiguous row of `out`, which has a place for each of the sums.
                unsafe { rows[slot].cast::<[f64; 2]>().add(index).write(pairs[slot]) };
            }
        }
        for (lane, &sum) in odd.as_flattened().iter().enumerate() {
            // SAFETY: as above.
            unsafe { row(lane).add(sums.len() - 1).write(sum) };
        }
        // Magnitudes are ordered as their bits are, with NaN on top.
        let bits = sums.as_flattened().iter().map(|sum| sum.abs().to_bits() as i64);
        f64::from_bits(bits.max().unwrap_or(0) as u64)
    }
}

/// Takes some steps for each group, and finishes these `outputs`, which no later step feeds.
///
/// Between sweeps, the window waits in the sums that follow the finished ones.
struct Sweep<'a, I> {
    groups: I,
    steps: &'a [Step],
    outputs: Range<usize>,
}

impl<'a, G: Group, I: Iterator<Item = (G, &'a mut [Lanes])>> WithSimd for Sweep<'_, I> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Self { groups, steps, outputs } = self;
        for (group, sums) in groups {
            match S::F64_LANES {
                8 => sweep::<S, 1>(simd, group, steps, outputs.clone(), sums),
                4 => sweep::<S, 2>(simd, group, steps, outputs.clone(), sums),
                2 => sweep::<S, 4>(simd, group, steps, outputs.clone(), sums),
                _ => sweep::<S, 8>(simd, group, steps, outputs.clone(), sums),
            }
        }
    }
}

#[inline(always)]
fn sweep<S: Simd, const V: usize>(
    simd: S,
    group: impl Group,
    steps: &[Step],
    outputs: Range<usize>,
    sums: &mut [Lanes],
) {
    let mut window: [[S::f64s; V]; WINDOW] = from_fn(|k| cast(sums[outputs.start + k]));
    let (mut steps, mut turn) = (steps, 0);
    for done in outputs.start.. {
        while let [step, later @ ..] = steps
            && step.output == done
        {
            // SAFETY: steps hold only points of the grid, or 0 and 1, and the curves were checked against those.
            let values: [[S::f64s; V]; 2] = cast(unsafe { group.at(simd, step.point, turn) });
            for (values, weights) in values.iter().zip(&step.weights) {
                for k in 0..WINDOW {
                    let weight = simd.splat_f64s(weights[k]);
                    for v in 0..V {
                        window[k][v] = simd.mul_add_e_f64s(values[v], weight, window[k][v]);
                    }
                }
            }
            (steps, turn) = (later, turn + 1);
        }
        if done == outputs.end {
            break;
        }
        sums[done] = cast(window[0]);
        window = [window[1], window[2], window[3], [simd.splat_f64s(0.0); V]];
    }
    for k in 0..WINDOW {
        sums[outputs.end + k] = cast(window[k]);
    }
}
