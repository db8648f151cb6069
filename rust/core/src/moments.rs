//! Cross-products of working rows, summed by block.

use std::ops::Range;

use faer::{MatMut, MatRef};
use ndarray::{Array2, s};

use crate::error::{Result, require};
use crate::linalg::{add_gram, add_scaled, mirror, vectorised};
use crate::loss::{Expander, Loss, Tally};
use crate::rows::Rows;
use crate::table::Parts;
use crate::threads;

/// Rows expanded at a time: they are still in cache when they are multiplied.
const TILE: usize = 64;
/// Rows of one block given to a thread at a time.
const PIECE: usize = 1024;

/// A symmetric matrix of cross-products, with its tally.
pub type Block = (Vec<f64>, Tally);

/// The lower triangle of some rows' cross-products, as it grows.
pub(crate) struct Sums<'a> {
    expander: Expander<'a>,
    size: usize,
    pub block: Block,
    /// The working rows that were added last.
    pub working: Vec<f64>,
    threads: usize,
}

impl<'a> Sums<'a> {
    pub fn new(expander: Expander<'a>, size: usize, threads: usize) -> Self {
        Self {
            expander,
            size,
            block: (vec![0.0; size * size], Tally::default()),
            working: Vec::new(),
            threads,
        }
    }

    pub fn add(&mut self, rows: &Rows, picked: impl ExactSizeIterator<Item = usize> + Clone) {
        let Self { expander, size, block: (sums, tally), working, threads } = self;
        let count = picked.len() * expander.loss.outputs();
        working.resize(count * *size, 0.0);
        vectorised(
            #[inline(always)]
            || expander.expand(rows, picked.clone(), working, tally),
        );
        let columns = MatRef::from_column_major_slice(working, *size, count);
        add_gram(MatMut::from_column_major_slice_mut(sums, *size, *size), columns, *threads);
    }
}

/// Has `read` add each piece of each block to its sums, and returns the blocks and what else was read.
fn by_block<R: Send>(
    (expander, size): (Expander, usize),
    edges: &[usize],
    (threads, reading): (usize, usize),
    read: impl Fn(Range<usize>, &mut Sums) -> Result<R> + Sync,
) -> Result<(Vec<Block>, Vec<R>)> {
    require(edges.is_sorted_by(|a, b| a < b), "blocks must be in order, and not empty")?;
    let pieces: Vec<(usize, Range<usize>)> = (edges.windows(2).enumerate())
        .flat_map(|(block, edge)| {
            (edge[0]..edge[1]).step_by(PIECE).map(move |at| (block, at..edge[1].min(at + PIECE)))
        })
        .collect();
    let inner_threads = if pieces.len() == 1 { threads } else { 1 };
    let count = edges.last().unwrap_or(&0) * expander.loss.outputs();
    let work = reading + size * size * (count / 2 + 16 * pieces.len());
    let sums = threads::try_map(threads, work, pieces, |(number, piece)| {
        let mut sums = Sums::new(expander, size, inner_threads);
        let found = read(piece, &mut sums)?;
        mirror(MatMut::from_column_major_slice_mut(&mut sums.block.0, size, size));
        Ok((number, sums.block, found))
    })?;

    let (mut blocks, mut all): (Vec<Block>, Vec<R>) = Default::default();
    for (number, (sum, tally), found) in sums {
        all.push(found);
        let Some((earlier, total)) = blocks.get_mut(number) else {
            blocks.push((sum, tally));
            continue;
        };
        add_scaled(earlier, 1.0, &sum);
        *total = Tally::from_array(std::array::from_fn(|i| total.to_array()[i] + tally.to_array()[i]));
    }
    Ok((blocks, all))
}

/// The cross-products of each block of rows. Block b holds the rows `order[edges[b]..edges[b + 1]]`.
pub fn block_moments(
    rows: Rows,
    expander: Expander,
    order: &[usize],
    edges: &[usize],
    threads: usize,
) -> Result<Vec<Block>> {
    expander.check(&rows)?;
    require(order.iter().all(|&row| row < rows.count()), "a block names a row that is not there")?;
    require(edges.iter().all(|&edge| edge <= order.len()), "a block ends after the last row")?;
    let read = |piece: Range<usize>, sums: &mut Sums| {
        order[piece].chunks(TILE).for_each(|tile| sums.add(&rows, tile.iter().copied()));
        Ok(())
    };
    Ok(by_block((expander, expander.size(&rows)), edges, (threads, 0), read)?.0)
}

/// What `poured_moments` keeps of a table.
pub struct Poured {
    pub blocks: Vec<Block>,
    /// Each part's largest magnitude.
    pub peaks: Vec<f64>,
    /// The picked rows, one after another.
    pub picked: Vec<f64>,
}

/// `block_moments` under squared loss, of consecutive rows whose table never leaves the cache.
///
/// Writing a large table out and reading it back would take as long as reading the curves.
pub fn poured_moments(
    parts: &Parts,
    (origin, features): (&[f64], usize),
    edges: &[usize],
    picks: &[usize],
    threads: usize,
) -> Result<Poured> {
    let (expander, width) = (Expander::at(Loss::Squared, &[]), parts.width());
    let size = expander.size(&Rows::new(&[], width, origin, features)?);
    require(
        edges.first() == Some(&0) && edges.last() == Some(&parts.count()),
        "the blocks must cover the rows",
    )?;
    require(picks.is_sorted(), "the picked rows must be in order")?;
    let step = parts.fewest_rows().next_multiple_of(TILE);
    let read = |piece: Range<usize>, sums: &mut Sums| {
        let mut table = Array2::zeros((step.min(piece.len()), width));
        let (mut peaks, mut picked) = (Vec::new(), Vec::new());
        for first in piece.clone().step_by(step) {
            let count = step.min(piece.end - first);
            peaks.push(parts.write(first, table.slice_mut(s![..count, ..]))?);
            let table = &table.as_slice().unwrap_or_default()[..count * width];
            for pick in picks[picks.partition_point(|&pick| pick < first)..]
                .iter()
                .take_while(|&&pick| pick < first + count)
            {
                picked.extend_from_slice(&table[(pick - first) * width..][..width]);
            }
            Rows::new(table, width, origin, features)?
                .tiles(TILE)
                .for_each(|rows| sums.add(&rows, 0..rows.count()));
        }
        Ok((parts.largest(peaks), picked))
    };
    let (blocks, found) = by_block((expander, size), edges, (threads, parts.work()), read)?;
    let (peaks, picked): (Vec<_>, Vec<_>) = found.into_iter().unzip();
    Ok(Poured { blocks, peaks: parts.largest(peaks), picked: picked.concat() })
}
