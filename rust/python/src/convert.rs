//! Conversions between Python's values and the core's.

use numpy::ndarray::Dimension;
use numpy::{Element, PyReadonlyArray, PyReadonlyArray2, PyReadwriteArray, PyUntypedArrayMethods};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use slopewise_core::Error;
use slopewise_core::kernels::linalg::{self, MatRef};

pyo3::create_exception!(
    slopewise._core,
    RowError,
    PyValueError,
    "An unusable row: its block, index and fault."
);

/// Runs Python's signal handlers. What they raise is left pending, for `to_python` to pick up.
pub fn signal_raised() -> bool {
    // `attach` would panic in a thread that is still working while the interpreter shuts down.
    Python::try_attach(|py| py.check_signals().map_err(|error| error.restore(py)).is_err()).unwrap_or(false)
}

pub fn to_python(error: Error) -> PyErr {
    match error {
        Error::Row { block, row, problem } => RowError::new_err((block, row, problem.to_string())),
        Error::Interrupted => Python::attach(PyErr::fetch),
        other => PyValueError::new_err(other.to_string()),
    }
}

fn require_c_order(holds: bool) -> PyResult<()> {
    if holds { Ok(()) } else { Err(PyValueError::new_err("an array is not C-contiguous")) }
}

pub fn slice<'a, T: Element, D: Dimension>(array: &'a PyReadonlyArray<T, D>) -> PyResult<&'a [T]> {
    require_c_order(array.is_c_contiguous())?;
    Ok(array.as_slice()?)
}

pub fn matrix<'a>(array: &'a PyReadonlyArray2<f64>) -> PyResult<MatRef<'a, f64>> {
    linalg::matrix(slice(array)?, array.shape()[0], array.shape()[1]).map_err(to_python)
}

pub fn slice_mut<'a, D: Dimension>(array: &'a mut PyReadwriteArray<f64, D>) -> PyResult<&'a mut [f64]> {
    require_c_order(array.is_c_contiguous())?;
    Ok(array.as_slice_mut()?)
}
