//! Binds the polynomial Gram matrix and expansions.

use numpy::{PyReadonlyArray1, PyReadonlyArray2, PyReadwriteArray1, PyReadwriteArray2};
use pyo3::prelude::*;
use slopewise_core::polynomial::{self, Expansion, Powers};

use crate::convert::{matrix, slice, slice_mut, to_python};

/// Monomials' parents and variables, or landmarks' centres and degree.
#[derive(FromPyObject)]
pub enum Features<'py> {
    Monomials(PyReadonlyArray1<'py, usize>, PyReadonlyArray1<'py, usize>),
    Landmarks(PyReadonlyArray2<'py, f64>, usize),
}

impl Features<'_> {
    fn parse(&self) -> PyResult<Expansion<'_>> {
        Ok(match self {
            Self::Monomials(parents, variables) => {
                Expansion::Monomials { parents: slice(parents)?, variables: slice(variables)? }
            }
            Self::Landmarks(centres, degree) => Expansion::Landmarks {
                centres: matrix(centres)?,
                powers: Powers::new(2, *degree).map_err(to_python)?,
            },
        })
    }
}

#[pyfunction]
pub fn polynomial_gram(
    scores: PyReadonlyArray2<f64>,
    lowest: usize,
    degree: usize,
    mut out: PyReadwriteArray2<f64>,
    threads: usize,
) -> PyResult<()> {
    let (py, scores, out) = (scores.py(), matrix(&scores)?, slice_mut(&mut out)?);
    py.detach(|| polynomial::gram(scores, Powers::new(lowest, degree)?, out, threads)).map_err(to_python)
}

#[pyfunction]
pub fn polynomial_moments(
    features: Features,
    scores: PyReadonlyArray2<f64>,
    targets: PyReadonlyArray1<f64>,
    weights: PyReadonlyArray1<f64>,
    mut sums: PyReadwriteArray2<f64>,
    threads: usize,
) -> PyResult<()> {
    let (py, expansion, scores) = (scores.py(), features.parse()?, matrix(&scores)?);
    let (targets, weights, sums) = (slice(&targets)?, slice(&weights)?, slice_mut(&mut sums)?);
    py.detach(|| expansion.add_moments(scores, targets, weights, sums, threads)).map_err(to_python)
}

#[pyfunction]
pub fn polynomial_values(
    features: Features,
    scores: PyReadonlyArray2<f64>,
    coefficients: PyReadonlyArray1<f64>,
    mut out: PyReadwriteArray1<f64>,
    threads: usize,
) -> PyResult<()> {
    let (py, expansion, scores) = (scores.py(), features.parse()?, matrix(&scores)?);
    let (coefficients, out) = (slice(&coefficients)?, slice_mut(&mut out)?);
    py.detach(|| expansion.evaluate(scores, coefficients, out, threads)).map_err(to_python)
}
