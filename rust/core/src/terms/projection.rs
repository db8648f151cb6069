//! Multiplies curves by a banded matrix, in the one pass that reads them, and finds their gaps on the way.

use std::array::from_fn;
use std::iter::once;

use ndarray::{ArrayView2, ArrayViewMut1, ArrayViewMut2, Axis};
use pulp::Arch;

use crate::base::error::{Error, Result, RowProblem, require};
use crate::data::curves::{ColumnGroup, Curves, GROUP, Lanes, Layout, RowGroup, Value};
use crate::data::gaps;
use crate::data::survey::Survey;
use crate::kernels::linalg::{dot, vectorised};
use crate::kernels::sweep::{Step, Sweep, Turn, WINDOW, Write};

/// Values beyond this would overflow when squared and summed.
const LARGEST: f64 = 1e100;
/// Columns that are read side by side. Each is a stream that the hardware must prefetch.
const STREAMS: usize = 16;

pub struct Projector {
    arch: Arch,
    outputs: usize,
    /// In order of their outputs.
    steps: Vec<Step>,
    /// The matrix, if it has one column. A prediction would leave most of a window idle.
    column: Option<Vec<f64>>,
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
        let is_column = outputs == 1 && entries.iter().map(|entry| entry.0).eq(0..grid.len());
        let column = is_column.then(|| entries.iter().map(|entry| entry.2).collect());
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
        Ok(Self { arch, outputs, steps, column, grid, period })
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

    /// Fills `out` with the products of the curves from `first` on, and counts their gaps.
    pub fn project(&self, curves: &Curves, first: usize, out: ArrayViewMut2<f64>) -> Result<Survey> {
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
    ) -> Result<Survey> {
        if let (Some(column), Layout::Rows(matrix)) = (&self.column, curves)
            && dots(matrix.slice_axis(Axis(0), (first..).into()), column, out.column_mut(0)).is_some()
        {
            return Ok(Survey::NONE);
        }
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
        let (mut summed, mut survey, mut copies) = (summed.chunks_exact(length), Survey::NONE, Vec::new());
        for (mut out, first) in out.axis_chunks_iter_mut(Axis(0), GROUP).zip((first..).step_by(GROUP)) {
            let sums = match curves {
                Layout::Rows(matrix) => {
                    self.along_rows(matrix.slice_axis(Axis(0), (first..first + out.nrows()).into()), spare)
                }
                Layout::Columns(_) => summed.next(),
            };
            // A group that met a gap is done again from a copy, and so is one that cannot be read in place.
            let peak = sums.map(|sums| self.arch.dispatch(Write { sums, out: out.view_mut() }));
            if !peak.is_some_and(|peak| peak <= LARGEST) {
                survey = survey.and(self.with_gaps_filled(curves, first, &mut copies, spare, out)?);
            }
        }
        Ok(survey)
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
    ) -> Result<Survey> {
        let (points, shape) = (self.grid.len(), (out.nrows(), self.grid.len().max(2)));
        copies.resize(shape.0 * shape.1, 0.0);
        let mut filled = [const { Ok(Survey::NONE) }; GROUP];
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
        let mut survey = Survey::NONE;
        for ((filled, sums), row) in filled.into_iter().zip(out.rows()).zip(first..) {
            let usable = peak <= LARGEST || sums.iter().all(|sum| sum.abs() <= LARGEST);
            let own = filled.and_then(|own| usable.then_some(own).ok_or(RowProblem::Huge));
            survey = survey.and(own.map_err(|problem| Error::Row { block: 0, row, problem })?);
        }
        Ok(survey)
    }
}

/// Writes each row's product with `column`. Gives up at a row that needs more care.
fn dots<T: Value>(matrix: ArrayView2<T>, column: &[f64], mut out: ArrayViewMut1<f64>) -> Option<()> {
    vectorised(
        #[inline(always)]
        || {
            for (row, out) in matrix.outer_iter().zip(&mut out) {
                *out = dot(row.to_slice()?, column);
                (out.abs() <= LARGEST).then_some(())?;
            }
            Some(())
        },
    )
}
