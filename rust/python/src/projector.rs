//! Binds the banded projection, and the filling of tables with it.

use numpy::ndarray::Dimension;
use numpy::{
    Element, PyArray, PyArrayMethods, PyReadonlyArray, PyReadonlyArray1, PyReadonlyArray2, PyReadwriteArray2,
    PyUntypedArrayMethods,
};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyList, PyTuple};
use slopewise_core::data::curves::{Curves, Layout};
use slopewise_core::data::survey::Survey;
use slopewise_core::terms::columns::{ColumnBlock, ColumnBlocks};
use slopewise_core::terms::projection;

use crate::convert::{slice, to_python};

/// Below this many multiplications, releasing the GIL and taking it back costs more than the work.
const BRIEF: usize = 240_000;

#[pyclass(frozen, module = "slopewise._core")]
pub struct Projector(projection::Projector);

fn require_aligned<T, D>(array: &Bound<PyArray<T, D>>) -> PyResult<()> {
    if array.is_aligned() { Ok(()) } else { Err(PyValueError::new_err("an array is not aligned")) }
}

fn borrow<'py, T: Element, D: Dimension>(array: &Bound<'py, PyAny>) -> PyResult<PyReadonlyArray<'py, T, D>> {
    let array = array.cast::<PyArray<T, D>>()?;
    require_aligned(array)?;
    Ok(array.try_readonly()?)
}

/// A matrix, or a list of its columns.
pub enum Borrowed<'py, T: Element> {
    Matrix(PyReadonlyArray2<'py, T>),
    Columns(Vec<PyReadonlyArray1<'py, T>>),
}

impl<'py, T: Element> Borrowed<'py, T> {
    fn new(values: &Bound<'py, PyAny>) -> PyResult<Self> {
        match values.cast::<PyList>() {
            Ok(columns) => columns.iter().map(|own| borrow(&own)).collect::<PyResult<_>>().map(Self::Columns),
            Err(_) => borrow(values).map(Self::Matrix),
        }
    }

    fn layout(&self) -> PyResult<Layout<'_, T>> {
        match self {
            Self::Matrix(matrix) => Ok(matrix.as_array().into()),
            Self::Columns(columns) => columns.iter().map(slice).collect::<PyResult<_>>().map(Layout::Columns),
        }
    }
}

/// A tuple that starts with values and their projector, or `None` if they are simply to be copied.
pub enum BorrowedBlock<'py> {
    Double(Bound<'py, Projector>, Borrowed<'py, f64>),
    Single(Bound<'py, Projector>, Borrowed<'py, f32>),
    Copied(PyReadonlyArray2<'py, f64>),
}

impl<'py> FromPyObject<'_, 'py> for BorrowedBlock<'py> {
    type Error = PyErr;

    fn extract(block: pyo3::Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let block = block.cast::<PyTuple>()?;
        let (values, by): (_, Option<Bound<Projector>>) = (block.get_item(0)?, block.get_item(1)?.extract()?);
        let Some(by) = by else { return borrow(&values).map(Self::Copied) };
        match Borrowed::new(&values) {
            Ok(curves) => Ok(Self::Double(by, curves)),
            Err(_) => Ok(Self::Single(by, Borrowed::new(&values)?)),
        }
    }
}

pub fn blocks_of<'a>(borrowed: &'a [BorrowedBlock], count: usize) -> PyResult<ColumnBlocks<'a>> {
    let block = |block: &'a BorrowedBlock| {
        Ok(match block {
            BorrowedBlock::Double(by, curves) => {
                ColumnBlock::Projected(&by.get().0, Curves::Double(curves.layout()?))
            }
            BorrowedBlock::Single(by, curves) => {
                ColumnBlock::Projected(&by.get().0, Curves::Single(curves.layout()?))
            }
            BorrowedBlock::Copied(values) => ColumnBlock::Copied(values.as_array()),
        })
    };
    ColumnBlocks::new(borrowed.iter().map(block).collect::<PyResult<_>>()?, count).map_err(to_python)
}

/// The fields of a `Survey`.
pub type Surveyed = (f64, f64, usize, usize, usize);

pub fn surveyed(surveys: Vec<Survey>) -> Vec<Surveyed> {
    surveys.into_iter().map(|own| (own.low, own.high, own.gappy, own.missing, own.longest_gap)).collect()
}

#[pyfunction]
pub fn fill_frame(
    mut table: PyReadwriteArray2<f64>,
    blocks: Vec<BorrowedBlock>,
    threads: usize,
    with_ranges: bool,
) -> PyResult<Vec<Surveyed>> {
    require_aligned(&table)?;
    let (py, table) = (table.py(), table.as_array_mut());
    let mut blocks = blocks_of(&blocks, table.nrows())?;
    blocks.with_ranges = with_ranges;
    let fill = || blocks.fill(table, threads);
    if blocks.work() < BRIEF { fill() } else { py.detach(fill) }.map(surveyed).map_err(to_python)
}

#[pymethods]
impl Projector {
    #[new]
    fn new(
        grid: PyReadonlyArray1<f64>,
        period: Option<f64>,
        n_outputs: usize,
        points: PyReadonlyArray1<usize>,
        outputs: PyReadonlyArray1<usize>,
        weights: PyReadonlyArray1<f64>,
    ) -> PyResult<Self> {
        let places = slice(&points)?.iter().zip(slice(&outputs)?);
        let entries = places.zip(slice(&weights)?).map(|((&i, &j), &weight)| (i, j, weight)).collect();
        let built = projection::Projector::new(
            Default::default(),
            slice(&grid)?.to_vec(),
            period,
            n_outputs,
            entries,
        );
        built.map(Self).map_err(to_python)
    }
}
