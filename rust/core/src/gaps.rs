//! Fills the gaps (NaN) of one curve by linear interpolation along its grid.

use crate::error::RowProblem;

/// Beyond its first and last reading a curve stays level, unless it has a period, in which case it wraps.
pub fn fill(curve: &mut [f64], grid: &[f64], period: Option<f64>) -> Result<(), RowProblem> {
    if let Some(point) = curve.iter().position(|value| value.is_infinite()) {
        return Err(RowProblem::Infinite { point });
    }
    let points = curve.len();
    let present: Vec<usize> = (0..points).filter(|&j| !curve[j].is_nan()).collect();
    if present.is_empty() || 2 * present.len() < points {
        return Err(RowProblem::Sparse { present: present.len(), points });
    }
    let (first, last) = (present[0], present[present.len() - 1]);
    let turn = period.map(|period| period.copysign(grid[points - 1] - grid[0]));
    let reading = |j: usize| (grid[j], curve[j]);
    let wrapped = |j: usize, turns: f64| turn.map(|turn| (grid[j] + turns * turn, curve[j]));
    let mut filled = Vec::with_capacity(points - present.len());
    for j in (0..points).filter(|&j| curve[j].is_nan()) {
        let next = present.partition_point(|&known| known < j);
        let before = if j > first { Some(reading(present[next - 1])) } else { wrapped(last, -1.0) };
        let after = if j < last { Some(reading(present[next])) } else { wrapped(first, 1.0) };
        let value = match (before, after) {
            (Some((s, a)), Some((t, b))) if s != t => a + (b - a) * (grid[j] - s) / (t - s),
            _ => curve[j.clamp(first, last)],
        };
        filled.push((j, value));
    }
    for (j, value) in filled {
        curve[j] = value;
    }
    Ok(())
}
