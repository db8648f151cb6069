//! Fills a table from its parts, a tile of rows at a time, so that each row is fetched once.

use ndarray::{ArrayView2, ArrayViewMut2, Axis, s};

use crate::curves::{Curves, Layout};
use crate::error::{Error, Result, require};
use crate::projection::Projector;
use crate::threads;

/// What goes in some neighbouring columns of a table.
pub enum Part<'a> {
    Projected(&'a Projector, Curves<'a>),
    /// A row for each of the table's, or one for all.
    Copied(ArrayView2<'a, f64>),
}

impl Part<'_> {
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

    fn write(&self, first: usize, mut out: ArrayViewMut2<f64>) -> Result<f64> {
        let values = match self {
            Self::Projected(projector, curves) => return projector.project(curves, first, out),
            Self::Copied(values) if values.nrows() == 1 => values.view(),
            Self::Copied(values) => values.slice(s![first..first + out.nrows(), ..]),
        };
        for (mut out, values) in out.columns_mut().into_iter().zip(values.columns()) {
            out.assign(&values);
        }
        Ok(values.fold(0.0, |peak, value| if value.abs() > peak { value.abs() } else { peak }))
    }
}

/// A table of `count` rows that has not been written yet.
pub struct Parts<'a> {
    parts: Vec<Part<'a>>,
    count: usize,
}

impl<'a> Parts<'a> {
    pub fn new(parts: Vec<Part<'a>>, count: usize) -> Result<Self> {
        require(u32::try_from(count).is_ok(), "the table is too long")?;
        require(parts.iter().all(|part| part.fits(count)), "a part has the wrong shape")?;
        Ok(Self { parts, count })
    }

    pub fn count(&self) -> usize {
        self.count
    }

    pub fn width(&self) -> usize {
        self.parts.iter().map(Part::width).sum()
    }

    /// About how long writing takes, in multiplications.
    pub fn work(&self) -> usize {
        let each = |part: &Part| if let Part::Projected(projector, _) = part { projector.work() } else { 0 };
        self.count.saturating_mul(self.parts.iter().map(each).sum())
    }

    /// The fewest rows at a time that can be written at full speed.
    pub fn fewest_rows(&self) -> usize {
        let by_column = |part: &Part| {
            matches!(
                part,
                Part::Projected(_, Curves::Double(Layout::Columns(_)) | Curves::Single(Layout::Columns(_)))
            )
        };
        if self.parts.iter().any(by_column) { 512 } else { 128 }
    }

    /// Fills `tile` with the rows from `first` on, and returns each part's largest magnitude.
    pub fn write(&self, first: usize, mut tile: ArrayViewMut2<f64>) -> Result<Vec<f64>> {
        let mut column = 0;
        let write = |(index, part): (usize, &Part)| {
            column += part.width();
            part.write(first, tile.slice_mut(s![.., column - part.width()..column])).map_err(|error| {
                match error {
                    Error::Row { row, problem, .. } => Error::Row { part: index, row, problem },
                    other => other,
                }
            })
        };
        self.parts.iter().enumerate().map(write).collect()
    }

    /// Each part's largest magnitude, from those in some tiles.
    pub fn largest(&self, tiles: Vec<Vec<f64>>) -> Vec<f64> {
        (0..self.parts.len()).map(|part| tiles.iter().fold(0.0, |peak, tile| tile[part].max(peak))).collect()
    }

    /// Writes the whole table, and returns each part's largest magnitude.
    pub fn fill(&self, mut table: ArrayViewMut2<f64>, threads: usize) -> Result<Vec<f64>> {
        require(table.dim() == (self.count, self.width()), "the parts do not fill the table")?;
        require(
            table.is_empty() || table.ncols() == 1 || table.strides()[1] == 1,
            "the table is not row-major",
        )?;
        let step = self.fewest_rows();
        if self.count <= step {
            return self.write(0, table);
        }
        let tiles = table.axis_chunks_iter_mut(Axis(0), step).enumerate();
        let peaks = threads::map(threads, self.work(), tiles, |(index, tile)| self.write(index * step, tile));
        Ok(self.largest(peaks.into_iter().collect::<Result<_>>()?))
    }
}
