//! How a penalised least-squares solution moves when one block of rows is left out.

use faer::{Mat, MatMut};

use crate::error::{Result, require};
use crate::linalg::solve_definite;
use crate::threads;

/// For each block b, solves `(system − factor[b] · block[b]) x = scores[b]` in place.
///
/// `system` is the penalised Gram matrix of the `columns` in use. Blocks are symmetric, of side `size`.
pub fn leave_out(
    system: &[f64],
    columns: &[usize],
    blocks: &[(&[f64], f64)],
    size: usize,
    scores: &mut [f64],
    threads: usize,
) -> Result<()> {
    let used = columns.len();
    require(used > 0 && system.len() == used * used, "the system does not fit its columns")?;
    require(columns.iter().all(|&column| column < size), "a column is outside the blocks")?;
    require(
        blocks.iter().all(|block| size.checked_mul(size) == Some(block.0.len())),
        "blocks differ in size",
    )?;
    require(scores.len() == blocks.len() * used, "each block needs a score")?;
    let tasks = blocks.iter().zip(scores.chunks_exact_mut(used));
    let solved = threads::try_map(threads, blocks.len() * used.pow(3), tasks, |(&(block, factor), score)| {
        let mut rest = Mat::zeros(used, used);
        for (j, &column) in columns.iter().enumerate() {
            let (whole, part) = (&system[j * used..][j..used], &block[column * size..][..size]);
            for ((out, whole), &row) in rest.col_as_slice_mut(j)[j..].iter_mut().zip(whole).zip(&columns[j..])
            {
                *out = whole - factor * part[row];
            }
        }
        solve_definite(rest, |j| system[j * used + j], MatMut::from_column_major_slice_mut(score, used, 1))
    });
    solved.map(drop)
}
