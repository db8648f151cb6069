//! Python bindings: each borrows its arrays, releases the GIL, calls the core and maps its error.

mod convert;
mod families;
mod learners;
mod polynomial;
mod projector;
mod smoothing;
mod survival;
mod terms;

use pyo3::prelude::*;

// Nothing here has been tested without the GIL.
#[pymodule(gil_used = true)]
mod _core {
    #[pymodule_export]
    use crate::convert::RowError;
    #[pymodule_export]
    use crate::learners::{
        add_cluster_weights, block_moments, fused_moments, kernel_advance, leave_out, level_moments,
        minimise, newton_advance, number_runs, ranks_below, replica_signs, scramble, solve_subsets,
    };
    #[pymodule_export]
    use crate::polynomial::{polynomial_gram, polynomial_moments, polynomial_values};
    #[pymodule_export]
    use crate::projector::{Projector, fill_frame};
    #[pymodule_export]
    use crate::smoothing::{ridge_forms, ridge_sums};
    #[pymodule_export]
    use crate::survival::{concordant, risk_sets};
    #[pymodule_export]
    use crate::terms::spline_features;

    #[pymodule_init]
    fn start(_module: &pyo3::Bound<pyo3::types::PyModule>) -> pyo3::PyResult<()> {
        slopewise_core::base::threads::SHOULD_STOP.get_or_init(|| crate::convert::signal_raised);
        Ok(())
    }
}
