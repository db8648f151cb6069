//! Cox's partial likelihood, with Efron's rule for ties.

use faer::MatRef;

use crate::base::error::{Result, require};
use crate::kernels::linalg::add_scaled;

/// Rows in rising order of `outcomes`. An outcome is `2 · rank of the time + event`, plus 2³² times the stratum.
pub struct Lifetimes<'a> {
    pub features: MatRef<'a, f64>,
    pub outcomes: &'a [u64],
    pub weights: &'a [f64],
    pub predictors: &'a [f64],
}

/// Each row's part in the likelihood. Matrices have a row for each, and are row-major.
pub struct RiskSets {
    /// The negative logarithm of the partial likelihood.
    pub loss: f64,
    /// The number of events that the fit expects of each row, at a weight of one.
    pub expected: Vec<f64>,
    /// The mean features of those at risk, summed over a row's own time at risk as `expected` is.
    pub exposed: Vec<f64>,
    /// For an event, the mean features of those at risk; and the weight that they count with.
    pub means: Vec<f64>,
    pub shares: Vec<f64>,
}

/// The edges of runs of outcomes that agree but for their lowest `bits`.
fn runs(outcomes: &[u64], first: usize, bits: u32) -> Vec<(usize, usize)> {
    let lengths = outcomes.chunk_by(|a, b| a >> bits == b >> bits).map(<[u64]>::len);
    lengths.scan(first, |next, length| Some((*next, *next + length)).inspect(|_| *next += length)).collect()
}

pub fn risk_sets(rows: &Lifetimes) -> Result<RiskSets> {
    let Lifetimes { features, outcomes, weights, predictors } = *rows;
    let (count, size) = features.shape();
    let fits = [outcomes.len(), weights.len(), predictors.len()] == [count; 3] && features.col_stride() == 1;
    require(fits && size > 0 && outcomes.is_sorted(), "the lifetimes do not fit, or are not in order")?;
    let row = |i: usize| features.row(i).try_as_row_major().map_or(&[][..], |row| row.as_slice());
    let (mut expected, mut shares, mut loss) = (vec![0.0; count], vec![0.0; count], 0.0);
    let (mut exposed, mut means) = (vec![0.0; count * size], vec![0.0; count * size]);
    let (mut risks, mut hazards) = (vec![0.0; count], vec![0.0; count]);
    for (start, stop) in runs(outcomes, 0, 32) {
        let top = predictors[start..stop].iter().fold(f64::MIN, |top, &own| top.max(own));
        (start..stop).for_each(|i| risks[i] = (predictors[i] - top).max(-600.0).exp());
        // For each time: its first row, its first event, and its end.
        let times: Vec<[usize; 3]> = runs(&outcomes[start..stop], start, 1)
            .into_iter()
            .map(|(first, end)| {
                [first, first + outcomes[first..end].partition_point(|own| own & 1 == 0), end]
            })
            .collect();

        // Backwards, the risk set grows. The k-th of d tied events has only 1 − k/d of the others in it.
        let (mut total, mut sum) = (0.0, vec![0.0; size]);
        for &[first, events, end] in times.iter().rev() {
            for i in first..events {
                total += weights[i] * risks[i];
                add_scaled(&mut sum, weights[i] * risks[i], row(i));
            }
            let n_tied = (end - events) as f64;
            let (mut tied_total, mut tied_sum) = (0.0, vec![0.0; size]);
            for i in events..end {
                tied_total += weights[i] * risks[i];
                add_scaled(&mut tied_sum, weights[i] * risks[i], row(i));
            }
            let share = weights[events..end].iter().sum::<f64>() / n_tied;
            for i in events..end {
                let left = (end - i) as f64 / n_tied;
                let at_risk = total + left * tied_total;
                let mean = &mut means[i * size..][..size];
                add_scaled(mean, 1.0 / at_risk, &sum);
                add_scaled(mean, left / at_risk, &tied_sum);
                (shares[i], hazards[i]) = (share, share / at_risk);
                loss += share * at_risk.ln() - weights[i] * (predictors[i] - top);
            }
            total += tied_total;
            add_scaled(&mut sum, 1.0, &tied_sum);
        }

        // Forwards, the hazard accumulates.
        let (mut survived, mut survived_sum) = (0.0, vec![0.0; size]);
        for &[first, events, end] in &times {
            let (mut ended, mut ended_sum) = (survived, survived_sum.clone());
            for i in events..end {
                let (left, mean) = ((end - i) as f64 / (end - events) as f64, &means[i * size..][..size]);
                (survived, ended) = (survived + hazards[i], ended + left * hazards[i]);
                add_scaled(&mut survived_sum, hazards[i], mean);
                add_scaled(&mut ended_sum, left * hazards[i], mean);
            }
            for i in first..end {
                let (hazard, sum) = if i < events { (survived, &survived_sum) } else { (ended, &ended_sum) };
                expected[i] = risks[i] * hazard;
                add_scaled(&mut exposed[i * size..][..size], risks[i], sum);
            }
        }
    }
    Ok(RiskSets { loss, expected, exposed, means, shares })
}

/// Harrell's count, among rows in the order of `outcomes` whose risks have these `ranks`, from 0.
///
/// Returns the weight of the pairs in which the earlier event had the higher risk, with ties as a half; and that
/// of all the pairs that can be compared.
pub fn concordant(outcomes: &[u64], ranks: &[usize], weights: &[f64]) -> Result<(f64, f64)> {
    let count = outcomes.len();
    let fits = ranks.len() == count && weights.len() == count && ranks.iter().all(|&rank| rank < count);
    require(fits && outcomes.is_sorted(), "the lifetimes do not fit, or are not in order")?;
    // A Fenwick tree of the weight at each rank, among the rows that outlived the present one.
    let mut tree = vec![0.0; count + 1];
    let above = |rank: usize| {
        std::iter::successors(Some(rank + 1), |node| Some(node + (node & node.wrapping_neg())))
            .take_while(move |&node| node <= count)
    };
    let below = |tree: &[f64], rank: usize| -> f64 {
        let nodes = std::iter::successors(Some(rank), |&node| (node > 0).then(|| node & (node - 1)));
        nodes.map(|node| tree[node]).sum()
    };
    let (mut agreeing, mut comparable) = (0.0, 0.0);
    for (start, stop) in runs(outcomes, 0, 32) {
        let mut later = 0.0;
        for (first, end) in runs(&outcomes[start..stop], start, 1).into_iter().rev() {
            let events = first + outcomes[first..end].partition_point(|own| own & 1 == 0);
            // Those censored at an event's time outlived it. Tied events are not compared.
            for (rows, are_events) in [(first..events, false), (events..end, true)] {
                for i in rows.clone().filter(|_| are_events) {
                    agreeing += weights[i] * (below(&tree, ranks[i]) + below(&tree, ranks[i] + 1)) / 2.0;
                    comparable += weights[i] * later;
                }
                for i in rows {
                    above(ranks[i]).for_each(|node| tree[node] += weights[i]);
                    later += weights[i];
                }
            }
        }
        ranks[start..stop].iter().flat_map(|&rank| above(rank)).for_each(|node| tree[node] = 0.0);
    }
    Ok((agreeing, comparable))
}
