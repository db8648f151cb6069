//! Binds the losses: compiled ones by their names, and any other as a Python function.

use std::sync::OnceLock;

use numpy::{PyArray1, PyReadonlyArray2};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use slopewise_core::families::loss::Loss;

use crate::convert::to_python;

/// A loss's name with its number of contrasts or its level; or a function of targets and predictors.
#[derive(FromPyObject)]
pub enum GivenLoss {
    Named(String, f64),
    Supplied(Py<PyAny>),
}

impl GivenLoss {
    /// Runs `work` on this loss without the GIL. What a supplied function raises is raised here.
    pub fn detach<R: Send>(
        &self,
        py: Python<'_>,
        work: impl Send + FnOnce(Loss) -> slopewise_core::Result<R>,
    ) -> PyResult<R> {
        let failure = OnceLock::new();
        let derivatives;
        let loss = match self {
            Self::Named(name, parameter) => named(name, *parameter)?,
            Self::Supplied(function) => {
                derivatives = |targets: &[f64], predictors: &[f64]| {
                    Python::attach(|py| evaluate(function.bind(py), targets, predictors)).unwrap_or_else(
                        |error| {
                            failure.get_or_init(|| error);
                            vec![[f64::NAN; 3]; targets.len()]
                        },
                    )
                };
                Loss::Supplied(&derivatives)
            }
        };
        let outcome = py.detach(|| work(loss));
        failure.get().map_or_else(|| outcome.map_err(to_python), |error| Err(error.clone_ref(py)))
    }
}

fn named(name: &str, parameter: f64) -> PyResult<Loss<'static>> {
    match name {
        "squared" => Ok(Loss::Squared),
        "logistic" => Ok(Loss::Logistic { contrasts: parameter as usize }),
        "poisson" => Ok(Loss::Poisson),
        "gamma" => Ok(Loss::Gamma),
        "huber" => Ok(Loss::Huber),
        "quantile" => Ok(Loss::Quantile { level: parameter }),
        other => Err(PyValueError::new_err(format!("unknown loss {other:?}"))),
    }
}

fn evaluate(function: &Bound<PyAny>, targets: &[f64], predictors: &[f64]) -> PyResult<Vec<[f64; 3]>> {
    let py = function.py();
    let found = function.call1((PyArray1::from_slice(py, targets), PyArray1::from_slice(py, predictors)))?;
    let found: PyReadonlyArray2<f64> = found.extract()?;
    let found = found.as_array();
    if found.dim() != (targets.len(), 3) {
        return Err(PyValueError::new_err("a family must give a loss, gradient and curvature for each row"));
    }
    Ok(found.rows().into_iter().map(|row| [row[0], row[1], row[2]]).collect())
}
