//! Fills a model frame from its column blocks, a tile of rows at a time, so that each row is fetched once.

use ndarray::{ArrayView2, ArrayViewMut2, Axis, s};

use crate::base::error::{Error, Result, require};
use crate::base::threads;
use crate::data::curves::{Curves, Layout};
use crate::data::survey::Survey;
use crate::terms::projection::Projector;

/// What goes in some neighbouring columns of a table.
pub enum ColumnBlock<'a> {
    Projected(&'a Projector, Curves<'a>),
    /// A row for each of the table's, or one for all.
    Copied(ArrayView2<'a, f64>),
}

impl ColumnBlock<'_> {
    fn width(&self) -> usize {
        match self {
            Self::Projected(projector, _) => projector.outputs(),
            Self::Copied(values) => values.ncols(),
        }
    }

    fn fits(&self, count: usize) -> bool {
        match self {
            Self::Projected(projector, curves) => projector.fits(curves, count),
            Self::Copied(values) => values.nrows() == count || values.nrows() == 1,
        }
    }

    fn write(&self, first: usize, mut out: ArrayViewMut2<f64>, with_range: bool) -> Result<Survey> {
        let values = match self {
            Self::Projected(projector, curves) => {
                let rows = first..first + out.nrows();
                let gaps = projector.project(curves, first, out)?;
                return Ok(gaps.and(match curves {
                    _ if !with_range => Survey::NONE,
                    Curves::Double(curves) => curves.range(rows),
                    Curves::Single(curves) => curves.range(rows),
                }));
            }
            Self::Copied(values) if values.nrows() == 1 => values.view(),
            Self::Copied(values) => values.slice(s![first..first + out.nrows(), ..]),
        };
        for (mut out, values) in out.columns_mut().into_iter().zip(values.columns()) {
            out.assign(&values);
        }
        Ok(Survey::NONE)
    }
}

/// A table of `count` rows that has not been written yet.
pub struct ColumnBlocks<'a> {
    blocks: Vec<ColumnBlock<'a>>,
    count: usize,
    /// Whether surveys are to have the range of the curves' readings.
    pub with_ranges: bool,
}

impl<'a> ColumnBlocks<'a> {
    pub fn new(blocks: Vec<ColumnBlock<'a>>, count: usize) -> Result<Self> {
        require(u32::try_from(count).is_ok(), "the table is too long")?;
        require(blocks.iter().all(|block| block.fits(count)), "a block has the wrong shape")?;
        Ok(Self { blocks, count, with_ranges: false })
    }

    pub fn count(&self) -> usize {
        self.count
    }

    pub fn width(&self) -> usize {
        self.blocks.iter().map(ColumnBlock::width).sum()
    }

    /// About how long writing takes, in multiplications.
    pub fn work(&self) -> usize {
        let each = |block: &ColumnBlock| {
            if let ColumnBlock::Projected(projector, _) = block { projector.work() } else { 0 }
        };
        self.count.saturating_mul(self.blocks.iter().map(each).sum())
    }

    /// The fewest rows at a time that can be written at full speed.
    pub fn fewest_rows(&self) -> usize {
        let by_column = |block: &ColumnBlock| {
            matches!(
                block,
                ColumnBlock::Projected(
                    _,
                    Curves::Double(Layout::Columns(_)) | Curves::Single(Layout::Columns(_))
                )
            )
        };
        if self.blocks.iter().any(by_column) { 512 } else { 128 }
    }

    /// Fills `tile` with the rows from `first` on, and surveys each block.
    pub fn write(&self, first: usize, mut tile: ArrayViewMut2<f64>) -> Result<Vec<Survey>> {
        let mut column = 0;
        let write = |(index, block): (usize, &ColumnBlock)| {
            column += block.width();
            block
                .write(first, tile.slice_mut(s![.., column - block.width()..column]), self.with_ranges)
                .map_err(|error| match error {
                    Error::Row { row, problem, .. } => Error::Row { block: index, row, problem },
                    other => other,
                })
        };
        self.blocks.iter().enumerate().map(write).collect()
    }

    /// Each block's survey, from those of some tiles.
    pub fn joined(&self, tiles: Vec<Vec<Survey>>) -> Vec<Survey> {
        (0..self.blocks.len())
            .map(|block| tiles.iter().fold(Survey::NONE, |all, tile| all.and(tile[block])))
            .collect()
    }

    /// Writes the whole table, and surveys each block.
    pub fn fill(&self, mut table: ArrayViewMut2<f64>, threads: usize) -> Result<Vec<Survey>> {
        require(table.dim() == (self.count, self.width()), "the blocks do not fill the table")?;
        require(
            table.is_empty() || table.ncols() == 1 || table.strides()[1] == 1,
            "the table is not row-major",
        )?;
        let step = self.fewest_rows();
        if self.count <= step {
            return self.write(0, table);
        }
        let tiles = table.axis_chunks_iter_mut(Axis(0), step).enumerate();
        let surveys =
            threads::map(threads, self.work(), tiles, |(index, tile)| self.write(index * step, tile));
        Ok(self.joined(surveys.into_iter().collect::<Result<_>>()?))
    }
}
