//! Binds the learners' loops. Their state lives in NumPy arrays that Python owns.

use numpy::{
    IntoPyArray, PyArray1, PyArray2, PyArrayMethods, PyReadonlyArray1, PyReadonlyArray2, PyReadwriteArray1,
    PyReadwriteArray2, PyUntypedArrayMethods,
};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use slopewise_core::loss::{Expander, Loss};
use slopewise_core::rows::Rows;
use slopewise_core::{jackknife, kernel_step, moments, newton, optimum, units};

use crate::convert::{slice, slice_mut, to_python};
use crate::projector::{BorrowedPart, parts_of};

/// A table of rows, its origin, and its number of features.
#[derive(FromPyObject)]
pub struct Table<'py>(PyReadonlyArray2<'py, f64>, PyReadonlyArray1<'py, f64>, usize);

impl Table<'_> {
    fn rows(&self) -> PyResult<Rows<'_>> {
        Rows::new(slice(&self.0)?, self.0.shape()[1], slice(&self.1)?, self.2).map_err(to_python)
    }
}

/// A loss's name, and its number of contrasts or its level.
#[derive(FromPyObject)]
pub struct NamedLoss(String, f64);

impl NamedLoss {
    fn parse(&self) -> PyResult<Loss> {
        match self.0.as_str() {
            "squared" => Ok(Loss::Squared),
            "logistic" => Ok(Loss::Logistic { contrasts: self.1 as usize }),
            "poisson" => Ok(Loss::Poisson),
            "huber" => Ok(Loss::Huber),
            "quantile" => Ok(Loss::Quantile { level: self.1 }),
            other => Err(PyValueError::new_err(format!("unknown loss {other:?}"))),
        }
    }
}

type Blocks<'py> = (Vec<Bound<'py, PyArray2<f64>>>, Bound<'py, PyArray2<f64>>);

#[pyfunction]
pub fn block_moments<'py>(
    table: Table<'py>,
    loss: NamedLoss,
    around: (PyReadonlyArray1<f64>, usize),
    order: PyReadonlyArray1<usize>,
    edges: PyReadonlyArray1<usize>,
    threads: usize,
) -> PyResult<Blocks<'py>> {
    let (py, rows, order, edges) = (table.0.py(), table.rows()?, slice(&order)?, slice(&edges)?);
    let expander = Expander { rows_each: around.1, ..Expander::at(loss.parse()?, slice(&around.0)?) };
    let blocks =
        py.detach(|| moments::block_moments(rows, expander, order, edges, threads)).map_err(to_python)?;
    to_arrays(py, blocks, expander.size(&rows))
}

fn to_arrays(py: Python<'_>, blocks: Vec<moments::Block>, size: usize) -> PyResult<Blocks<'_>> {
    let tallies: Vec<f64> = blocks.iter().flat_map(|(_, tally)| tally.to_array()).collect();
    let tallies = tallies.into_pyarray(py).reshape([blocks.len(), 5])?;
    let matrices = blocks.into_iter().map(|(sums, _)| sums.into_pyarray(py).reshape([size, size]));
    Ok((matrices.collect::<PyResult<_>>()?, tallies))
}

#[pyfunction]
pub fn poured_moments<'py>(
    table: (Vec<BorrowedPart<'py>>, PyReadonlyArray1<'py, f64>, usize),
    edges: PyReadonlyArray1<usize>,
    picks: PyReadonlyArray1<usize>,
    threads: usize,
) -> PyResult<(Blocks<'py>, Vec<f64>, Bound<'py, PyArray1<f64>>)> {
    let (py, origin, edges, picks) = (table.1.py(), slice(&table.1)?, slice(&edges)?, slice(&picks)?);
    let (parts, features) = (parts_of(&table.0, edges.last().copied().unwrap_or(0))?, table.2);
    let poured = py
        .detach(|| moments::poured_moments(&parts, (origin, features), edges, picks, threads))
        .map_err(to_python)?;
    Ok((to_arrays(py, poured.blocks, origin.len())?, poured.peaks, poured.picked.into_pyarray(py)))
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
pub fn minimise(
    table: Table,
    loss: NamedLoss,
    mut point: PyReadwriteArray1<f64>,
    penalty: PyReadonlyArray2<f64>,
    limits: (usize, f64),
    threads: usize,
) -> PyResult<bool> {
    let (rows, loss, point) = (table.rows()?, loss.parse()?, slice_mut(&mut point)?);
    let prior =
        optimum::Quadratic { matrix: slice(&penalty)?, linear: &vec![0.0; point.len().saturating_sub(2)] };
    penalty.py().detach(|| optimum::minimise(rows, loss, point, &prior, limits, threads)).map_err(to_python)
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
    loss: NamedLoss,
    ridge: PyReadonlyArray2<f64>,
    pace: (usize, f64),
    seed: u64,
    threads: usize,
) -> PyResult<Bound<'py, PyArray1<f64>>> {
    let state = newton::State {
        moments: slice_mut(&mut state.0)?,
        point: slice_mut(&mut state.1)?,
        replicas: slice_mut(&mut state.2)?,
        tally: slice_mut(&mut state.3)?.try_into()?,
    };
    let (rows, (tile, retention)) = (table.rows()?, pace);
    let settings =
        newton::Settings { loss: loss.parse()?, ridge: slice(&ridge)?, tile, retention, seed, threads };
    let trail = ridge.py().detach(|| newton::advance(state, rows, &settings)).map_err(to_python)?;
    Ok(trail.into_pyarray(table.0.py()))
}

#[pyfunction]
pub fn kernel_advance(
    mut last: PyReadwriteArray2<f64>,
    mut lagged: PyReadwriteArray2<f64>,
    seen: usize,
    table: Table,
    loss: NamedLoss,
    seed: u64,
    threads: usize,
) -> PyResult<()> {
    let state = kernel_step::State { last: slice_mut(&mut last)?, lagged: slice_mut(&mut lagged)?, seen };
    let (rows, loss) = (table.rows()?, loss.parse()?);
    table.0.py().detach(|| kernel_step::advance(state, rows, loss, seed, threads)).map_err(to_python)
}

#[pyfunction]
pub fn number_runs(mut rows: PyReadwriteArray2<f64>, first: usize, longest: f64) -> PyResult<()> {
    let width = rows.shape()[1];
    units::number_runs(slice_mut(&mut rows)?, width, first, longest).map_err(to_python)
}

#[pyfunction]
pub fn add_unit_weights(mut buckets: PyReadwriteArray1<f64>, table: Table, retention: f64) -> PyResult<()> {
    units::add_weights(slice_mut(&mut buckets)?, table.rows()?, retention).map_err(to_python)
}

/// Maps whole numbers to pseudo-random ones below 2⁵², which a float holds exactly.
#[pyfunction]
pub fn scramble<'py>(numbers: PyReadonlyArray1<'py, f64>) -> PyResult<Bound<'py, PyArray1<f64>>> {
    let scrambled = slice(&numbers)?.iter().map(|&number| units::scramble(number as i64 as u64));
    Ok(PyArray1::from_iter(numbers.py(), scrambled))
}

#[pyfunction]
pub fn ranks_below(
    py: Python<'_>,
    first: u64,
    count: u32,
    ceiling: f64,
) -> (Bound<'_, PyArray1<isize>>, Bound<'_, PyArray1<f64>>) {
    let (places, ranks) = units::ranks_below(first, count, ceiling);
    (places.into_pyarray(py), ranks.into_pyarray(py))
}
