//! What can go wrong in the core.

#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum Error {
    /// One row of one block of the input cannot be used. The caller knows what they are called.
    #[error("row {row} {problem}")]
    Row { block: usize, row: usize, problem: RowProblem },
    #[error("inconsistent arguments: {0}")]
    Argument(&'static str),
    #[error("the equations of the fit have no finite solution")]
    Singular,
    #[error(
        "these rows are too unlike the earlier ones for a one-pass step under this loss; use the exact fit"
    )]
    Unstable,
    #[error("interrupted")]
    Interrupted,
}

#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum RowProblem {
    #[error("has no readings")]
    Empty,
    #[error("holds infinity at point {point}")]
    Infinite { point: usize },
    #[error("holds values too large to square (over 1e100)")]
    Huge,
}

pub type Result<T> = std::result::Result<T, Error>;

/// Turns a broken precondition into an error, so that no argument can cause a panic.
pub fn require(holds: bool, what: &'static str) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::Argument(what)) }
}
