//! The inner loops of slopewise. Every function works on borrowed arrays and keeps no state of its own.
//!
//! Work is cut into pieces by the shape of the problem, never by the number of threads, so results have the
//! same bits on any number of them.

pub mod curves;
pub mod error;
mod gaps;
pub mod jackknife;
pub mod kernel_step;
pub mod linalg;
pub mod loss;
pub mod moments;
pub mod multipliers;
pub mod newton;
pub mod optimum;
pub mod polynomial;
pub mod product;
pub mod projection;
mod replicas;
pub mod ridges;
pub mod rows;
mod sweep;
pub mod table;
pub mod threads;
pub mod units;

pub use error::{Error, Result};
