//! How a penalised least-squares solution moves when one block of rows is left out.

use faer::MatMut;

use crate::base::error::{Result, require};
use crate::base::threads;
use crate::kernels::linalg::{dot, solve_definite, vectorised};

/// For each block B, with its factor f, writes the solution of `(system − f B) x = f B contrast` to `moves`.
///
/// `system` is the penalised Gram matrix of the `columns` in use. Blocks are symmetric, and have more.
pub fn leave_out(
    system: &[f64],
    columns: &[usize],
    blocks: &[(&[f64], f64)],
    contrast: &[f64],
    moves: &mut [f64],
    threads: usize,
) -> Result<()> {
    let (used, size) = (columns.len(), contrast.len());
    require(used > 0 && system.len() == used * used, "the system does not fit its columns")?;
    require(columns.iter().all(|&column| column < size), "a column is outside the blocks")?;
    require(
        blocks.iter().all(|block| size.checked_mul(size) == Some(block.0.len())),
        "blocks differ in size",
    )?;
    require(moves.len() == blocks.len() * used, "each block needs a place for its move")?;
    let tasks = blocks.iter().zip(moves.chunks_exact_mut(used));
    let solved = threads::try_map(threads, blocks.len() * used.pow(3), tasks, |(&(block, factor), score)| {
        vectorised(
            #[inline(always)]
            || {
                for (score, column) in score.iter_mut().zip(columns) {
                    *score = factor * dot(&block[column * size..][..size], contrast);
                }
            },
        );
        let rest = |i: usize, j: usize| system[j * used + i] - factor * block[columns[j] * size + columns[i]];
        solve_definite(rest, |j| system[j * used + j], MatMut::from_column_major_slice_mut(score, used, 1))
    });
    solved.map(drop)
}
