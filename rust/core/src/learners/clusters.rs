//! The runs or groups of rows that share their multipliers.

use crate::base::error::{Result, require};
use crate::data::frame::{LEADING, Rows};
use crate::learners::multipliers::mix;

/// n rows make this many times √n runs.
const RUNS: f64 = 0.7;

/// Sets the key of each row of a table to the number of its run. The first is row `first` of its stream.
///
/// Runs grow as √n until they are `longest` rows long.
pub fn number_runs(table: &mut [f64], width: usize, first: usize, longest: f64) -> Result<()> {
    require(width >= LEADING, "the table has no keys")?;
    let turn = (RUNS * longest / 2.0).powi(2);
    for (index, row) in table.chunks_exact_mut(width).enumerate() {
        let number = first as f64 + index as f64;
        let run = if number <= turn {
            RUNS * number.sqrt()
        } else {
            RUNS * turn.sqrt() + (number - turn) / longest
        };
        row[2] = run as i64 as f64;
    }
    Ok(())
}

/// Adds each row's weight to its key's bucket, while all weights fade by `retention` a row.
pub fn add_weights(buckets: &mut [f64], rows: Rows, retention: f64) -> Result<()> {
    require(buckets.len().is_power_of_two(), "the buckets are not a power of two")?;
    let (kept, mut forgetting) = (retention.powf(rows.count() as f64), 1.0);
    buckets.iter_mut().for_each(|bucket| *bucket *= kept);
    for row in (0..rows.count()).rev().map(|index| rows.row(index)) {
        buckets[row.key as usize & (buckets.len() - 1)] += forgetting * row.weight;
        forgetting *= retention;
    }
    Ok(())
}

/// A pseudo-random whole number below 2⁵², which a float holds exactly.
pub fn scramble(number: u64) -> f64 {
    (mix(number) >> 12) as i64 as f64
}

/// Gives each of `count` rows from `first` on a rank between 0 and 1, and returns those below the ceiling.
pub fn ranks_below(first: u64, count: u32, ceiling: f64) -> (Vec<isize>, Vec<f64>) {
    let rank = |place: u32| scramble(first.wrapping_add((1 << 51) + u64::from(place))) * f64::EPSILON;
    (0..count).map(|place| (place as isize, rank(place))).filter(|&(_, rank)| rank < ceiling).unzip()
}
