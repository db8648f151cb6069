//! Binds the banded projection.

use numpy::{Element, PyArray2, PyArrayMethods, PyReadonlyArray1, PyUntypedArrayMethods};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use slopewise_core::projection;

use crate::convert::{slice, to_python};

/// Below this many values, releasing the GIL and taking it back costs more than the work.
const BRIEF: usize = 20_000;

#[pyclass(frozen, module = "slopewise._core")]
pub struct Projector(projection::Projector);

impl Projector {
    fn run<T>(&self, curves: &Bound<PyArray2<T>>, out: &Bound<PyArray2<f64>>, threads: usize) -> PyResult<f64>
    where
        T: Element + Copy + Into<f64>,
    {
        if !curves.is_aligned() || !out.is_aligned() {
            return Err(PyValueError::new_err("an array is not aligned"));
        }
        let py = curves.py();
        let (curves, mut out) = (curves.try_readonly()?, out.try_readwrite()?);
        let (curves, out) = (curves.as_array(), out.as_array_mut());
        let project = || self.0.project(curves, out, threads);
        if curves.len() < BRIEF { project() } else { py.detach(project) }.map_err(to_python)
    }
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

    fn project(&self, curves: &Bound<PyAny>, out: &Bound<PyArray2<f64>>, threads: usize) -> PyResult<f64> {
        match curves.cast::<PyArray2<f64>>() {
            Ok(curves) => self.run(curves, out, threads),
            Err(_) => self.run(curves.cast::<PyArray2<f32>>()?, out, threads),
        }
    }
}
