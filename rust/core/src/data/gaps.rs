//! Fills the gaps (NaN) of one curve by linear interpolation along its grid.

use crate::base::error::RowProblem;
use crate::data::survey::Survey;

/// Beyond its first and last reading a curve stays level, unless it has a period, in which case it wraps.
#[inline(always)]
pub fn fill(curve: &mut [f64], grid: &[f64], period: Option<f64>) -> Result<Survey, RowProblem> {
    let count = |test: fn(f64) -> bool| curve.iter().filter(|&&value| test(value)).count();
    let (points, missing) = (curve.len(), count(f64::is_nan));
    if count(f64::is_infinite) > 0 {
        return Err(RowProblem::Infinite {
            point: curve.iter().take_while(|own| !own.is_infinite()).count(),
        });
    }
    if missing == points {
        return Err(RowProblem::Empty);
    }
    let is_gap = |value: &&f64| value.is_nan();
    let first = curve.iter().take_while(is_gap).count();
    let last = points - 1 - curve.iter().rev().take_while(is_gap).count();
    let turn = period.map(|period| period.copysign(grid[points - 1] - grid[0]));
    let (mut left, mut end, mut longest_gap) = (missing, 0, 0);
    while left > 0 {
        let start = end + until_gap(&curve[end..]);
        end = start + curve[start..].iter().take_while(is_gap).count();
        left -= end - start;
        longest_gap = longest_gap.max(end - start);
        let reading = |j: usize| Some((grid[j], curve[j]));
        let wrapped = |j: usize, turns: f64| turn.map(|turn| (grid[j] + turns * turn, curve[j]));
        let before = if start > 0 { reading(start - 1) } else { wrapped(last, -1.0) };
        let after = if end < points { reading(end) } else { wrapped(first, 1.0) };
        let level = curve[if start > 0 { start - 1 } else { first }];
        for (value, position) in curve[start..end].iter_mut().zip(&grid[start..]) {
            *value = match (before, after) {
                (Some((s, a)), Some((t, b))) if s != t => a + (b - a) * (position - s) / (t - s),
                _ => level,
            };
        }
    }
    Ok(Survey { gappy: usize::from(missing > 0), missing, longest_gap, ..Survey::NONE })
}

/// The number of readings before the first gap. Testing sixteen at a time vectorises.
#[inline(always)]
fn until_gap(values: &[f64]) -> usize {
    let mut clear = 0;
    for run in values.as_chunks::<16>().0 {
        let gaps =
            run.iter().enumerate().fold(0_u32, |bits, (j, value)| bits | u32::from(value.is_nan()) << j);
        if gaps != 0 {
            return clear + gaps.trailing_zeros() as usize;
        }
        clear += 16;
    }
    clear + values[clear..].iter().take_while(|value| !value.is_nan()).count()
}
