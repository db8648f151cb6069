//! Binds the learners' loops. Their state lives in NumPy arrays that Python owns.

use std::num::NonZeroU16;

use numpy::{
    IntoPyArray, PyArray1, PyArray2, PyArray3, PyArrayMethods, PyReadonlyArray1, PyReadonlyArray2,
    PyReadwriteArray1, PyReadwriteArray2, PyUntypedArrayMethods,
};
use pyo3::prelude::*;
use slopewise_core::data::frame::Rows;
use slopewise_core::families::loss::{Expander, TALLIES};
use slopewise_core::inference::jackknife;
use slopewise_core::learners::clusters;
use slopewise_core::learners::conditioning;
use slopewise_core::learners::kernel_step;
use slopewise_core::learners::levels;
use slopewise_core::learners::moments;
use slopewise_core::learners::multipliers::{Law, Multipliers};
use slopewise_core::learners::newton;
use slopewise_core::learners::optimum;

use crate::convert::{slice, slice_mut, to_python};
use crate::families::GivenLoss;
use crate::projector::{BorrowedBlock, Surveyed, blocks_of, surveyed};

/// A table of rows, its centring shift, and its number of features.
#[derive(FromPyObject)]
pub struct Table<'py>(PyReadonlyArray2<'py, f64>, PyReadonlyArray1<'py, f64>, usize);

impl Table<'_> {
    fn rows(&self) -> PyResult<Rows<'_>> {
        Rows::new(slice(&self.0)?, self.0.shape()[1], slice(&self.1)?, self.2).map_err(to_python)
    }
}

type Matrix<'py> = Bound<'py, PyArray2<f64>>;
/// Each block's cross-products, and a row for each with its tally, and with its support.
type Blocks<'py> = (Vec<Matrix<'py>>, Matrix<'py>, Matrix<'py>);

#[pyfunction]
pub fn block_moments<'py>(
    table: Table<'py>,
    loss: GivenLoss,
    around: (PyReadonlyArray1<f64>, usize, f64),
    order: PyReadonlyArray1<usize>,
    edges: PyReadonlyArray1<usize>,
    threads: usize,
) -> PyResult<Blocks<'py>> {
    let (py, rows, order, edges) = (table.0.py(), table.rows()?, slice(&order)?, slice(&edges)?);
    let (points, rows_each, leverage) = (slice(&around.0)?, around.1, around.2);
    let (blocks, size) = loss.detach(py, |loss| {
        let expander = Expander { rows_each, leverage, ..Expander::at(loss, points) };
        Ok((moments::block_moments(rows, expander, order, edges, true, threads)?, expander.size(&rows)))
    })?;
    to_arrays(py, blocks, size)
}

#[pyfunction]
pub fn level_moments<'py>(
    table: Table<'py>,
    loss: GivenLoss,
    around: (PyReadonlyArray1<f64>, usize, f64),
    levels: PyReadonlyArray1<usize>,
    n_levels: usize,
) -> PyResult<Bound<'py, PyArray3<f64>>> {
    let (py, rows, levels) = (table.0.py(), table.rows()?, slice(&levels)?);
    let (points, rows_each, leverage) = (slice(&around.0)?, around.1, around.2);
    let (sums, shape) = loss.detach(py, |loss| {
        let expander = Expander { rows_each, leverage, ..Expander::at(loss, points) };
        let sums = levels::level_moments(rows, expander, levels, n_levels)?;
        Ok((sums, [n_levels, loss.outputs(), expander.size(&rows)]))
    })?;
    sums.into_pyarray(py).reshape(shape)
}

fn to_arrays(py: Python<'_>, blocks: Vec<moments::Block>, size: usize) -> PyResult<Blocks<'_>> {
    let tallies: Vec<f64> = blocks.iter().flat_map(|block| block.tally.to_array()).collect();
    let tallies = tallies.into_pyarray(py).reshape([blocks.len(), TALLIES])?;
    let supports: Vec<f64> = blocks.iter().flat_map(|block| &block.support).copied().collect();
    let width = blocks.first().map_or(0, |block| block.support.len());
    let supports = supports.into_pyarray(py).reshape([blocks.len(), width])?;
    let matrices = blocks.into_iter().map(|block| block.matrix.into_pyarray(py).reshape([size, size]));
    Ok((matrices.collect::<PyResult<_>>()?, tallies, supports))
}

#[pyfunction]
pub fn fused_moments<'py>(
    table: (Vec<BorrowedBlock<'py>>, PyReadonlyArray1<'py, f64>, usize),
    edges: PyReadonlyArray1<usize>,
    picks: PyReadonlyArray1<usize>,
    threads: usize,
) -> PyResult<(Blocks<'py>, Vec<Surveyed>, Bound<'py, PyArray1<f64>>)> {
    let (py, centring, edges, picks) = (table.1.py(), slice(&table.1)?, slice(&edges)?, slice(&picks)?);
    let (mut columns, features) = (blocks_of(&table.0, edges.last().copied().unwrap_or(0))?, table.2);
    columns.with_ranges = true;
    let fused = py
        .detach(|| moments::fused_moments(&columns, (centring, features), edges, picks, threads))
        .map_err(to_python)?;
    Ok((to_arrays(py, fused.blocks, centring.len())?, surveyed(fused.surveys), fused.picked.into_pyarray(py)))
}

#[pyfunction]
pub fn leave_out(
    system: PyReadonlyArray2<f64>,
    columns: PyReadonlyArray1<usize>,
    blocks: Vec<(PyReadonlyArray2<f64>, f64)>,
    contrast: PyReadonlyArray1<f64>,
    mut moves: PyReadwriteArray2<f64>,
    threads: usize,
) -> PyResult<()> {
    let (py, contrast) = (system.py(), slice(&contrast)?);
    let blocks: Vec<_> =
        blocks.iter().map(|(block, factor)| Ok((slice(block)?, *factor))).collect::<PyResult<_>>()?;
    let (system, columns, moves) = (slice(&system)?, slice(&columns)?, slice_mut(&mut moves)?);
    py.detach(|| jackknife::leave_out(system, columns, &blocks, contrast, moves, threads)).map_err(to_python)
}

#[pyfunction]
pub fn solve_subsets<'py>(
    matrix: PyReadonlyArray2<'py, f64>,
    chosen: PyReadonlyArray2<bool>,
    mut values: PyReadwriteArray2<f64>,
    vectors: PyReadonlyArray2<f64>,
    mut forms: PyReadwriteArray2<f64>,
    threads: usize,
) -> PyResult<Matrix<'py>> {
    let (py, size) = (matrix.py(), matrix.shape()[0]);
    let (matrix, chosen, vectors) = ((slice(&matrix)?, size), slice(&chosen)?, slice(&vectors)?);
    let (values, forms) = (slice_mut(&mut values)?, slice_mut(&mut forms)?);
    let total = py.detach(|| conditioning::solve_subsets(matrix, chosen, values, vectors, forms, threads));
    total.map_err(to_python)?.into_pyarray(py).reshape([size, size])
}

#[pyfunction]
pub fn minimise(
    table: Table,
    loss: GivenLoss,
    mut point: PyReadwriteArray1<f64>,
    penalty: PyReadonlyArray2<f64>,
    limits: (usize, f64),
    threads: usize,
) -> PyResult<bool> {
    let (rows, point) = (table.rows()?, slice_mut(&mut point)?);
    let prior =
        optimum::Quadratic { matrix: slice(&penalty)?, linear: &vec![0.0; point.len().saturating_sub(2)] };
    loss.detach(penalty.py(), |loss| optimum::minimise(rows, loss, point, &prior, limits, threads))
}

/// The moments, point, replicas and tally.
#[derive(FromPyObject)]
pub struct NewtonArrays<'py>(
    PyReadwriteArray2<'py, f64>,
    PyReadwriteArray1<'py, f64>,
    PyReadwriteArray2<'py, f64>,
    PyReadwriteArray1<'py, f64>,
);

#[pyfunction]
pub fn newton_advance<'py>(
    mut state: NewtonArrays,
    table: Table<'py>,
    loss: GivenLoss,
    ridge: PyReadonlyArray2<f64>,
    pace: (usize, f64, PyReadonlyArray1<usize>, f64),
    seed: u64,
    threads: usize,
) -> PyResult<(Bound<'py, PyArray1<f64>>, Blocks<'py>)> {
    let size = state.0.shape()[0];
    let state = newton::State {
        moments: slice_mut(&mut state.0)?,
        point: slice_mut(&mut state.1)?,
        replicas: slice_mut(&mut state.2)?,
        tally: slice_mut(&mut state.3)?.try_into()?,
    };
    let (rows, tile, retention, edges) = (table.rows()?, pace.0, pace.1, slice(&pace.2)?);
    let (ridge, reach) = (slice(&ridge)?, pace.3);
    let trail = loss.detach(table.0.py(), |loss| {
        newton::advance(
            state,
            rows,
            &newton::Settings { loss, ridge, tile, edges, retention, reach, seed, threads },
        )
    })?;
    Ok((trail.points.into_pyarray(table.0.py()), to_arrays(table.0.py(), trail.blocks, size)?))
}

#[pyfunction]
pub fn kernel_advance(
    mut last: PyReadwriteArray2<f64>,
    mut lagged: PyReadwriteArray2<f64>,
    seen: usize,
    table: Table,
    loss: GivenLoss,
    seed: u64,
    threads: usize,
) -> PyResult<()> {
    let state = kernel_step::State { last: slice_mut(&mut last)?, lagged: slice_mut(&mut lagged)?, seen };
    let rows = table.rows()?;
    loss.detach(table.0.py(), |loss| kernel_step::advance(state, rows, loss, seed, threads))
}

#[pyfunction]
pub fn number_runs(mut rows: PyReadwriteArray2<f64>, first: usize, longest: f64) -> PyResult<()> {
    let width = rows.shape()[1];
    clusters::number_runs(slice_mut(&mut rows)?, width, first, longest).map_err(to_python)
}

#[pyfunction]
pub fn add_cluster_weights(
    mut buckets: PyReadwriteArray1<f64>,
    table: Table,
    retention: f64,
) -> PyResult<()> {
    clusters::add_weights(slice_mut(&mut buckets)?, table.rows()?, retention).map_err(to_python)
}

/// The sign that each of `count` replicas gives to the scores of one run.
#[pyfunction]
pub fn replica_signs(py: Python<'_>, seed: u64, run: u64, count: NonZeroU16) -> Bound<'_, PyArray1<f64>> {
    let mut signs = vec![1.0; count.get().into()];
    Multipliers { law: Law::Sign, seed }.apply(run, 0, &mut signs);
    signs.into_pyarray(py)
}

/// Maps whole numbers to pseudo-random ones below 2⁵², which a float holds exactly.
#[pyfunction]
pub fn scramble<'py>(numbers: PyReadonlyArray1<'py, f64>) -> PyResult<Bound<'py, PyArray1<f64>>> {
    let scrambled = slice(&numbers)?.iter().map(|&number| clusters::scramble(number as i64 as u64));
    Ok(PyArray1::from_iter(numbers.py(), scrambled))
}

#[pyfunction]
pub fn ranks_below(
    py: Python<'_>,
    first: u64,
    count: u32,
    ceiling: f64,
) -> (Bound<'_, PyArray1<isize>>, Bound<'_, PyArray1<f64>>) {
    let (places, ranks) = clusters::ranks_below(first, count, ceiling);
    (places.into_pyarray(py), ranks.into_pyarray(py))
}
