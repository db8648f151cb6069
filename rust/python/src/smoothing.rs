//! Binds the sums from which penalties are chosen.

use numpy::{IntoPyArray, PyArray1, PyArray3, PyArrayMethods, PyReadonlyArray1, PyReadonlyArray2};
use pyo3::prelude::*;
use slopewise_core::smoothing::ridges;

use crate::convert::{matrix, slice, to_python};

#[pyfunction]
pub fn ridge_forms<'py>(
    root: PyReadonlyArray2<'py, f64>,
    weights: PyReadonlyArray2<f64>,
    threads: usize,
) -> PyResult<Vec<Bound<'py, PyArray1<f64>>>> {
    let (py, root, weights) = (root.py(), matrix(&root)?, matrix(&weights)?);
    let forms = py.detach(|| ridges::reduce(root, weights, threads)).map_err(to_python)?;
    Ok(forms.into_iter().map(|form| form.into_pyarray(py)).collect())
}

#[pyfunction]
pub fn ridge_sums<'py>(
    forms: Vec<PyReadonlyArray1<f64>>,
    z: PyReadonlyArray1<'py, f64>,
    lambdas: PyReadonlyArray1<f64>,
) -> PyResult<Bound<'py, PyArray3<f64>>> {
    let (py, z, lambdas) = (z.py(), slice(&z)?, slice(&lambdas)?);
    let mut all = Vec::new();
    for form in &forms {
        all.extend(ridges::sums(slice(form)?, z, lambdas).map_err(to_python)?.concat());
    }
    all.into_pyarray(py).reshape([forms.len(), 4, lambdas.len()])
}
