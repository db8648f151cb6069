//! Cross-products of working rows, summed by block.

use faer::{MatMut, MatRef};

use crate::error::{Result, require};
use crate::linalg::{add_gram, add_scaled, mirror, vectorised};
use crate::loss::{Expander, Tally};
use crate::rows::Rows;
use crate::threads;

/// Rows expanded at a time: they are still in cache when they are multiplied.
const TILE: usize = 128;
/// Rows of one block given to a thread at a time.
const PIECE: usize = 1024;

/// The symmetric matrix of cross-products of each block of rows, with its tally.
///
/// Block b holds the rows `order[edges[b]..edges[b + 1]]`.
pub fn block_moments(
    rows: Rows,
    expander: Expander,
    order: &[usize],
    edges: &[usize],
    threads: usize,
) -> Result<Vec<(Vec<f64>, Tally)>> {
    expander.check(&rows)?;
    require(order.iter().all(|&row| row < rows.count()), "a block names a row that is not there")?;
    require(edges.is_sorted_by(|a, b| a < b), "blocks must be in order, and not empty")?;
    require(edges.iter().all(|&edge| edge <= order.len()), "a block ends after the last row")?;
    let (size, outputs) = (expander.size(&rows), expander.loss.outputs());
    let pieces: Vec<(usize, &[usize])> = (edges.windows(2).enumerate())
        .flat_map(|(block, edge)| order[edge[0]..edge[1]].chunks(PIECE).map(move |piece| (block, piece)))
        .collect();
    let inner_threads = if pieces.len() == 1 { threads } else { 1 };
    let work = size * size * (order.len() * outputs / 2 + 16 * pieces.len());
    let sums = threads::try_map(threads, work, pieces, |(block, piece)| {
        let (mut sum, mut tally) = (vec![0.0; size * size], Tally::default());
        let mut matrix = MatMut::from_column_major_slice_mut(&mut sum, size, size);
        let mut scratch = vec![0.0; TILE.min(piece.len()) * outputs * size];
        for tile in piece.chunks(TILE) {
            let working = &mut scratch[..tile.len() * outputs * size];
            vectorised(
                #[inline(always)]
                || expander.expand(&rows, tile.iter().copied(), working, &mut tally),
            );
            let columns = MatRef::from_column_major_slice(working, size, tile.len() * outputs);
            add_gram(matrix.as_mut(), columns, inner_threads);
        }
        mirror(matrix);
        Ok((block, sum, tally))
    })?;

    let mut blocks: Vec<(Vec<f64>, Tally)> = Vec::new();
    for (block, sum, tally) in sums {
        let Some((earlier, total)) = blocks.get_mut(block) else {
            blocks.push((sum, tally));
            continue;
        };
        add_scaled(earlier, 1.0, &sum);
        *total = Tally::from_array(std::array::from_fn(|i| total.to_array()[i] + tally.to_array()[i]));
    }
    Ok(blocks)
}
