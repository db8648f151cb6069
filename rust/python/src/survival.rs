//! Binds the sums over risk sets.

use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1, PyReadonlyArray2};
use pyo3::prelude::*;
use slopewise_core::families::risk_sets::{self as core, Lifetimes};

use crate::convert::{matrix, slice, to_python};

/// The loss; and, flattened, `expected`, `exposed`, `means` and `shares`.
#[pyfunction]
pub fn risk_sets<'py>(
    features: PyReadonlyArray2<'py, f64>,
    outcomes: PyReadonlyArray1<u64>,
    weights: PyReadonlyArray1<f64>,
    predictors: PyReadonlyArray1<f64>,
) -> PyResult<(f64, [Bound<'py, PyArray1<f64>>; 4])> {
    let (py, features, outcomes) = (features.py(), matrix(&features)?, slice(&outcomes)?);
    let rows = Lifetimes { features, outcomes, weights: slice(&weights)?, predictors: slice(&predictors)? };
    let found = py.detach(|| core::risk_sets(&rows)).map_err(to_python)?;
    Ok((
        found.loss,
        [found.expected, found.exposed, found.means, found.shares].map(|own| own.into_pyarray(py)),
    ))
}

#[pyfunction]
pub fn concordant(
    outcomes: PyReadonlyArray1<u64>,
    ranks: PyReadonlyArray1<usize>,
    weights: PyReadonlyArray1<f64>,
) -> PyResult<(f64, f64)> {
    let (py, outcomes, ranks, weights) = (ranks.py(), slice(&outcomes)?, slice(&ranks)?, slice(&weights)?);
    py.detach(|| core::concordant(outcomes, ranks, weights)).map_err(to_python)
}
