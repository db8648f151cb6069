//! Binds the splines of readings.

use numpy::{IntoPyArray, PyArray2, PyArrayMethods, PyReadonlyArray1, PyReadonlyArray2};
use pyo3::prelude::*;
use slopewise_core::terms::splines::{self, Integrals, Knots};

use crate::convert::{matrix, slice, to_python};

#[pyfunction]
pub fn spline_features<'py>(
    curves: PyReadonlyArray2<'py, f64>,
    knots: (f64, f64, usize),
    integrals: (PyReadonlyArray1<usize>, PyReadonlyArray1<usize>, PyReadonlyArray1<f64>, usize),
    threads: usize,
) -> PyResult<Bound<'py, PyArray2<f64>>> {
    let (py, curves, (origin, step, pieces)) = (curves.py(), matrix(&curves)?, knots);
    let (starts, outputs, weights) = (slice(&integrals.0)?, slice(&integrals.1)?, slice(&integrals.2)?);
    let integrals = Integrals { starts, outputs, weights, n_outputs: integrals.3 };
    let knots = Knots { origin, step, pieces };
    let features =
        py.detach(|| splines::integrated(curves, knots, &integrals, threads)).map_err(to_python)?;
    features.into_pyarray(py).reshape([curves.nrows(), (pieces + 3) * integrals.n_outputs])
}
