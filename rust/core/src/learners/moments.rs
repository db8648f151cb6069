//! Cross-products of working rows, summed by block.

use std::ops::Range;

use faer::{MatMut, MatRef};
use ndarray::{Array2, s};

use crate::base::error::{Result, require};
use crate::base::threads;
use crate::data::frame::Rows;
use crate::data::survey::Survey;
use crate::families::loss::{Expander, Loss, Tally};
use crate::kernels::linalg::{add_gram, add_scaled, count_differences, mirror, vectorised};
use crate::terms::columns::ColumnBlocks;

/// Rows expanded at a time: they are still in cache when they are multiplied.
pub(crate) const TILE: usize = 64;
/// Rows, from which it is plain that no column is mostly one value.
pub(crate) const PLAIN: usize = 16;
/// Rows of one block given to a thread at a time.
const PIECE: usize = 1024;

/// A symmetric matrix of cross-products, with its tally.
#[derive(Debug, PartialEq)]
pub struct Block {
    pub matrix: Vec<f64>,
    pub tally: Tally,
    /// The number of rows that have weight, and then how many of them are off the centring shift in each
    /// feature and each target. A target of classes has a count for each class. Empty unless asked for.
    pub support: Vec<f64>,
}

impl Block {
    pub(crate) fn add(&mut self, later: &Self) {
        add_scaled(&mut self.matrix, 1.0, &later.matrix);
        add_scaled(&mut self.support, 1.0, &later.support);
        self.tally = self.tally.followed_by(later.tally, 1.0);
    }

    pub(crate) fn fade(&mut self, forgetting: f64) {
        if forgetting != 1.0 {
            self.matrix.iter_mut().for_each(|sum| *sum *= forgetting);
            self.tally = self.tally.followed_by(Tally::default(), forgetting);
        }
    }
}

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
            block: Block { matrix: vec![0.0; size * size], tally: Tally::default(), support: Vec::new() },
            working: Vec::new(),
            threads,
        }
    }

    pub fn add(&mut self, rows: &Rows, picked: impl ExactSizeIterator<Item = usize> + Clone) {
        let Self { expander, size, block: Block { matrix: sums, tally, .. }, working, threads } = self;
        let count = picked.len() * expander.loss.outputs();
        working.resize(count * *size, 0.0);
        vectorised(
            #[inline(always)]
            || expander.expand(rows, picked.clone(), working, tally),
        );
        let columns = MatRef::from_column_major_slice(working, *size, count);
        add_gram(MatMut::from_column_major_slice_mut(sums, *size, *size), columns, *threads);
    }

    /// Counts a tile of rows into the block's support.
    pub fn add_support(&mut self, rows: &Rows, picked: impl Iterator<Item = usize>) {
        let classes = if let Loss::Logistic { contrasts } = self.expander.loss { contrasts + 1 } else { 0 };
        let compared = if classes > 0 { rows.features } else { rows.centring.len() };
        let (mut live, mut count) = ([&[][..]; TILE], 0);
        for row in picked.map(|index| rows.row(index)).filter(|row| row.weight > 0.0) {
            live[count] = row.values;
            count += 1;
        }
        self.block.support.resize(1 + compared + classes, 0.0);
        let (counted, rest) = self.block.support.split_at_mut(1);
        let (columns, classes) = rest.split_at_mut(compared);
        // Columns of measurements never meet the shift. If the first rows show that, none is rare here.
        if counted[0] >= PLAIN as f64 && columns[1..].iter().all(|own| *own == counted[0]) {
            let has_constant = columns[0] > 0.0;
            columns[usize::from(!has_constant)..].iter_mut().for_each(|own| *own += count as f64);
        } else {
            count_differences(&live[..count], &rows.centring[..compared], columns);
        }
        counted[0] += count as f64;
        if !classes.is_empty() {
            for values in &live[..count] {
                classes.get_mut(values[rows.features] as usize).into_iter().for_each(|own| *own += 1.0);
            }
        }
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
        mirror(MatMut::from_column_major_slice_mut(&mut sums.block.matrix, size, size));
        Ok((number, sums.block, found))
    })?;

    let (mut blocks, mut all): (Vec<Block>, Vec<R>) = Default::default();
    for (number, piece, found) in sums {
        all.push(found);
        let Some(block) = blocks.get_mut(number) else {
            blocks.push(piece);
            continue;
        };
        block.add(&piece);
    }
    Ok((blocks, all))
}

/// The cross-products of each block of rows. Block b holds the rows `order[edges[b]..edges[b + 1]]`.
pub fn block_moments(
    rows: Rows,
    expander: Expander,
    order: &[usize],
    edges: &[usize],
    with_support: bool,
    threads: usize,
) -> Result<Vec<Block>> {
    expander.check(&rows)?;
    require(order.iter().all(|&row| row < rows.count()), "a block names a row that is not there")?;
    require(edges.iter().all(|&edge| edge <= order.len()), "a block ends after the last row")?;
    let read = |piece: Range<usize>, sums: &mut Sums| {
        for tile in order[piece].chunks(TILE) {
            sums.add(&rows, tile.iter().copied());
            if with_support {
                sums.add_support(&rows, tile.iter().copied());
            }
        }
        Ok(())
    };
    Ok(by_block((expander, expander.size(&rows)), edges, (threads, 0), read)?.0)
}

/// What `fused_moments` keeps of a table.
pub struct Fused {
    pub blocks: Vec<Block>,
    pub surveys: Vec<Survey>,
    /// The picked rows, one after another.
    pub picked: Vec<f64>,
}

/// `block_moments` under squared loss, of consecutive rows whose table never leaves the cache.
///
/// Writing a large table out and reading it back would take as long as reading the curves.
pub fn fused_moments(
    columns: &ColumnBlocks,
    (centring, features): (&[f64], usize),
    edges: &[usize],
    picks: &[usize],
    threads: usize,
) -> Result<Fused> {
    let (expander, width) = (Expander::at(Loss::Squared, &[]), columns.width());
    let size = expander.size(&Rows::new(&[], width, centring, features)?);
    require(
        edges.first() == Some(&0) && edges.last() == Some(&columns.count()),
        "the blocks must cover the rows",
    )?;
    require(picks.is_sorted(), "the picked rows must be in order")?;
    let step = columns.fewest_rows().next_multiple_of(TILE);
    let read = |piece: Range<usize>, sums: &mut Sums| {
        let mut table = Array2::zeros((step.min(piece.len()), width));
        let (mut surveys, mut picked) = (Vec::new(), Vec::new());
        for first in piece.clone().step_by(step) {
            let count = step.min(piece.end - first);
            surveys.push(columns.write(first, table.slice_mut(s![..count, ..]))?);
            let table = &table.as_slice().unwrap_or_default()[..count * width];
            for pick in picks[picks.partition_point(|&pick| pick < first)..]
                .iter()
                .take_while(|&&pick| pick < first + count)
            {
                picked.extend_from_slice(&table[(pick - first) * width..][..width]);
            }
            for rows in Rows::new(table, width, centring, features)?.tiles(TILE) {
                sums.add(&rows, 0..rows.count());
                sums.add_support(&rows, 0..rows.count());
            }
        }
        Ok((columns.joined(surveys), picked))
    };
    let (blocks, found) = by_block((expander, size), edges, (threads, columns.work()), read)?;
    let (surveys, picked): (Vec<_>, Vec<_>) = found.into_iter().unzip();
    Ok(Fused { blocks, surveys: columns.joined(surveys), picked: picked.concat() })
}
