//! The packed model frame that learners read: one projected curve a row.

use faer::MatRef;

use crate::base::error::{Result, require};

/// Columns before the values: the row's weight, its offset, and the key of its run or group.
pub const LEADING: usize = 3;

/// Each row is `weight, offset, key, features…, targets…`. `centring` is taken off the features and targets.
#[derive(Clone, Copy)]
pub struct Rows<'a> {
    table: &'a [f64],
    pub centring: &'a [f64],
    pub features: usize,
}

pub struct Row<'a> {
    pub weight: f64,
    pub offset: f64,
    pub key: u64,
    pub values: &'a [f64],
}

impl<'a> Rows<'a> {
    pub fn new(table: &'a [f64], width: usize, centring: &'a [f64], features: usize) -> Result<Self> {
        require(width == LEADING + centring.len(), "the centring shift does not fit the table")?;
        require((1..centring.len()).contains(&features), "a table needs features and a target")?;
        Ok(Self { table, centring, features })
    }

    fn width(&self) -> usize {
        LEADING + self.centring.len()
    }

    pub fn count(&self) -> usize {
        self.table.len() / self.width()
    }

    pub fn targets(&self) -> usize {
        self.centring.len() - self.features
    }

    #[inline(always)]
    pub fn row(&self, index: usize) -> Row<'a> {
        let row = &self.table[index * self.width()..][..self.width()];
        Row { weight: row[0], offset: row[1], key: row[2] as i64 as u64, values: &row[LEADING..] }
    }

    /// The features as they are stored, one row of the table a column.
    pub fn feature_columns(&self) -> MatRef<'a, f64> {
        MatRef::from_column_major_slice(self.table, self.width(), self.count())
            .subrows(LEADING, self.features)
    }

    /// These rows, copied to `scratch`, with each weight multiplied by `retention` for every later row.
    pub fn faded<'b>(&self, retention: f64, scratch: &'b mut Vec<f64>) -> Rows<'b>
    where
        'a: 'b,
    {
        self.table.clone_into(scratch);
        let mut forgetting = 1.0;
        for row in scratch.rchunks_exact_mut(self.width()) {
            row[0] *= forgetting;
            forgetting *= retention;
        }
        Rows { table: scratch, ..*self }
    }

    pub fn tiles(self, rows: usize) -> impl Iterator<Item = Self> {
        self.table.chunks(rows.saturating_mul(self.width())).map(move |table| Self { table, ..self })
    }
}
