//! The inner loops of slopewise. Every function works on borrowed arrays and keeps no state of its own.
//!
//! Work is cut into pieces by the shape of the problem, never by the number of threads, so results have the
//! same bits on any number of them.

pub mod base {
    pub mod error;
    pub mod threads;
}

/// Vector loops, each tested against a plain scalar version.
pub mod kernels {
    pub mod linalg;
    pub mod product;
    pub(crate) mod sweep;
}

pub mod data {
    pub mod curves;
    pub mod frame;
    pub mod gaps;
    pub mod survey;
}

pub mod terms {
    pub mod columns;
    pub mod projection;
    pub mod splines;
}

pub mod families {
    pub mod loss;
    pub mod risk_sets;
}

pub mod learners {
    pub mod clusters;
    pub mod conditioning;
    pub mod kernel_step;
    pub mod levels;
    pub mod moments;
    pub mod multipliers;
    pub mod newton;
    pub mod optimum;
    mod replicas;
}

pub mod smoothing {
    pub mod ridges;
}

pub mod inference {
    pub mod jackknife;
}

pub mod polynomial;

pub use base::error::{Error, Result};
