//! Each inner loop against a plain scalar version of itself.

use faer::{Mat, MatMut, MatRef};
use ndarray::{Array1, Array2, Axis, ShapeBuilder, array, s};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use pulp::Arch;
use slopewise_core::Error;
use slopewise_core::base::error::RowProblem;
use slopewise_core::data::curves::Curves;
use slopewise_core::data::frame::{LEADING, Rows};
use slopewise_core::data::survey::Survey;
use slopewise_core::families::loss::{Expander, Loss};
use slopewise_core::inference::jackknife;
use slopewise_core::kernels::product::SmallProduct;
use slopewise_core::learners::kernel_step;
use slopewise_core::learners::moments;
use slopewise_core::learners::multipliers::{Law, Multipliers, mix};
use slopewise_core::learners::newton;
use slopewise_core::smoothing::ridges;
use slopewise_core::terms::columns::{ColumnBlock, ColumnBlocks};
use slopewise_core::terms::projection::Projector;

fn noise(seed: u64, shape: (usize, usize)) -> Array2<f64> {
    let uniform = |(i, j)| (mix(mix(seed) ^ (i * shape.1 + j) as u64) >> 11) as f64 / (1_u64 << 53) as f64;
    Array2::from_shape_fn(shape, uniform) - 0.5
}

/// Rows with positive weights, no offset, and keys that run in threes.
fn table(seed: u64, rows: usize, features: usize) -> Array2<f64> {
    let mut table = noise(seed, (rows, LEADING + features + 1));
    for (i, mut row) in table.rows_mut().into_iter().enumerate() {
        (row[0], row[1], row[2]) = (0.06 + row[0] / 10.0, 0.0, (i / 3) as f64);
    }
    table
}

fn rows<'a>(table: &'a Array2<f64>, centring: &'a [f64]) -> Rows<'a> {
    Rows::new(table.as_slice().unwrap(), table.ncols(), centring, centring.len() - 1).unwrap()
}

fn cross_products(table: &Array2<f64>) -> Array2<f64> {
    let values = table.slice(s![.., LEADING..]);
    (&values.t() * &table.column(0)).dot(&values)
}

fn assert_close<'a>(actual: impl IntoIterator<Item = &'a f64>, expected: impl IntoIterator<Item = &'a f64>) {
    let (actual, expected): (Vec<_>, Vec<_>) = (actual.into_iter().collect(), expected.into_iter().collect());
    assert_eq!(actual.len(), expected.len());
    for (a, b) in actual.into_iter().zip(expected) {
        assert!((a - b).abs() <= 1e-7 * (1.0 + b.abs()), "{a} is not {b}");
    }
}

/// Every level of vector instructions that this processor has.
fn levels() -> Vec<Arch> {
    #[cfg(target_arch = "x86_64")]
    let middle = pulp::x86::V3::try_new().map(Arch::V3);
    #[cfg(not(target_arch = "x86_64"))]
    let middle = None;
    [Arch::Scalar, Arch::new()].into_iter().chain(middle).collect()
}

fn project<'a>(
    projector: &'a Projector,
    curves: Curves<'a>,
    count: usize,
) -> Result<(Array2<f64>, Survey), Error> {
    let mut out = Array2::zeros((count, projector.outputs()));
    let mut blocks = ColumnBlocks::new(vec![ColumnBlock::Projected(projector, curves)], count)?;
    blocks.with_ranges = true;
    let surveys = blocks.fill(out.view_mut(), 2)?;
    Ok((out, surveys[0]))
}

fn multiplier(law: Law, seed: u64, key: u64, replica: usize) -> f64 {
    let mut value = [1.0];
    Multipliers { law, seed }.apply(key, replica, &mut value);
    value[0]
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 24, rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..Default::default() })]

    #[test]
    fn projection_is_the_matrix_product(seed: u64, n in 1..1100_usize, m in 1..90_usize, p in 1..20_usize, by_column: bool, stride in 1..3_usize) {
        let mut matrix = noise(seed, (m, p)).mapv(|value| value.max(0.0));
        matrix.row_mut(0).fill(1.0);
        let entries: Vec<_> = matrix.indexed_iter().filter(|e| *e.1 != 0.0).map(|((i, j), &w)| (i, j, w)).collect();
        let mut single = Array2::zeros((n, stride * m).set_f(by_column));
        single.assign(&noise(!seed, (n, stride * m)).mapv(|value| value as f32));
        let (double, some) = (single.mapv(f64::from), s![.., ..;stride]);
        let expected = double.slice(some).dot(&matrix);
        for arch in levels() {
            let projector = Projector::new(arch, vec![0.0; m], None, p, entries.clone()).unwrap();
            let (out, survey) = project(&projector, Curves::Single(single.slice(some).into()), n).unwrap();
            assert_close(&out, &expected);
            prop_assert_eq!(survey, single.slice(some).fold(Survey::NONE, |all, &value| all.with(value.into())));
            prop_assert_eq!(&project(&projector, Curves::Double(double.slice(some).into()), n).unwrap().0, &out);
            let last = double.slice(s![n - 1.., ..;stride]);
            prop_assert_eq!(project(&projector, Curves::Double(last.into()), 1).unwrap().0, out.slice(s![n - 1.., ..]));
        }
    }

    #[test]
    fn fused_accumulation_is_filling_a_frame_and_summing_it(seed: u64, n in 20..2500_usize, p in 1..20_usize, cut in 1..20_usize, by_column: bool) {
        let source = table(seed, n, p);
        let mut curves = Array2::zeros((n, p).set_f(by_column));
        curves.assign(&source.slice(s![.., LEADING..LEADING + p]));
        let identity = Projector::new(Arch::new(), vec![0.0; p], None, p, (0..p).map(|j| (j, j, 1.0)).collect()).unwrap();
        let parts = vec![
            ColumnBlock::Copied(source.slice(s![.., ..LEADING])),
            ColumnBlock::Projected(&identity, Curves::Double(curves.view().into())),
            ColumnBlock::Copied(source.slice(s![.., LEADING + p..])),
        ];
        let (parts, centring, edges, picks) = (ColumnBlocks::new(parts, n).unwrap(), vec![0.1; p + 1], [0, cut, n], [0, 7, n - 1]);
        let fused = moments::fused_moments(&parts, (&centring, p), &edges, &picks, 2).unwrap();
        let (squared, order) = (Expander::at(Loss::Squared, &[]), (0..n).collect::<Vec<_>>());
        prop_assert_eq!(fused.blocks, moments::block_moments(rows(&source, &centring), squared, &order, &edges, true, 1).unwrap());
        assert_close(&fused.picked, &source.select(Axis(0), &picks));
        prop_assert_eq!(fused.surveys[1], Survey::NONE);
    }

    #[test]
    fn ridge_sums_are_those_of_the_spectrum(seed: u64, rank in 1..70_usize, extra in 0..9_usize) {
        let count = rank + extra;
        let (root, weights) = (noise(seed, (count, rank)) / count as f64, noise(!seed, (1, count)).mapv(|own| (20.0 * own + 10.0).exp()));
        let (z, lambdas) = (noise(seed / 2, (1, rank)).row(0).to_vec(), [1e-8, 1e-3, 1e4]);
        let view = |own: &Array2<f64>| Mat::from_fn(own.nrows(), own.ncols(), |i, j| own[(i, j)]);
        let forms = ridges::reduce(view(&root).as_ref(), view(&weights).as_ref(), 2).unwrap();
        let sums = ridges::sums(&forms[0], &z, &lambdas).unwrap();
        let eigen = view(&(&root.t() / &weights).dot(&root)).self_adjoint_eigen(faer::Side::Lower).unwrap();
        for (i, strength) in lambdas.into_iter().enumerate() {
            let mut expected = [0.0; 4];
            for k in 0..rank {
                let (shrinkage, square) = (strength / (strength + eigen.S()[k]), (0..rank).map(|j| eigen.U()[(j, k)] * z[j]).sum::<f64>().powi(2));
                for (sum, term) in expected.iter_mut().zip([-shrinkage.ln(), shrinkage, shrinkage * square, shrinkage.powi(2) * square]) {
                    *sum += term;
                }
            }
            assert_close(sums.iter().map(|own| &own[i]), &expected);
        }
    }

    #[test]
    fn the_small_product_is_the_matrix_product(seed: u64, m in 8..=128_usize, n in 6..30_usize, depth in 0..150_usize) {
        let (left, right) = (noise(seed, (depth, m)), noise(!seed, (depth, n)));
        for arch in levels() {
            let mut out = vec![1.0; m * n];
            arch.dispatch(SmallProduct {
                out: MatMut::from_column_major_slice_mut(&mut out, m, n),
                left: MatRef::from_column_major_slice(left.as_slice().unwrap(), m, depth),
                right: MatRef::from_row_major_slice(right.as_slice().unwrap(), depth, n),
                lower: false,
            });
            assert_close(&out, &(right.t().dot(&left) + 1.0));
        }
    }

    #[test]
    fn block_moments_are_weighted_cross_products(seed: u64, n in 2..2500_usize, p in 1..110_usize) {
        let (table, centring, order) = (table(seed, n, p), vec![0.0; p + 1], (0..n).rev().collect::<Vec<_>>());
        let squared = Expander::at(Loss::Squared, &[]);
        let sum = |threads| moments::block_moments(rows(&table, &centring), squared, &order, &[0, 1, n], true, threads).unwrap();
        assert_close(&sum(2)[1].matrix, &cross_products(&table.slice(s![..n - 1, ..]).to_owned()));
        prop_assert_eq!(sum(1), sum(2));
    }

    #[test]
    fn support_counts_the_weighted_rows_that_are_off_the_centring_shift(seed: u64, n in 1..2500_usize, p in 1..50_usize, rounded: bool) {
        let mut table = table(seed, n, p).mapv(|value| if rounded { (3.0 * value).round() } else { value });
        table.column_mut(0).indexed_iter_mut().for_each(|(i, weight)| *weight = (i % 3) as f64);
        let (centring, order) = (vec![1.0; p + 1], (0..n).collect::<Vec<_>>());
        let blocks = moments::block_moments(rows(&table, &centring), Expander::at(Loss::Squared, &[]), &order, &[0, n], true, 2).unwrap();
        let count = |test: &dyn Fn(usize) -> bool| (0..n).filter(|&i| i % 3 > 0 && test(i)).count() as f64;
        let columns = (0..=p).map(|j| count(&|i| table[(i, LEADING + j)] != 1.0));
        prop_assert_eq!(&blocks[0].support, &[count(&|_| true)].into_iter().chain(columns).collect::<Vec<_>>());
    }

    #[test]
    fn expansions_have_the_losses_gradient_and_curvature(seed: u64, which in 0..6_usize) {
        let losses = [Loss::Poisson, Loss::Huber, Loss::Quantile { level: 0.8 }, Loss::Gamma, Loss::Logistic { contrasts: 1 }, Loss::Logistic { contrasts: 3 }];
        let (loss, mut table) = (losses[which], table(seed, 40, 3));
        let (size, classes) = (3 * loss.outputs(), loss.outputs() as f64 + 1.0);
        table.column_mut(LEADING + 3).mapv_inplace(|value| ((value + 0.5) * classes).floor() + f64::from(which == 3));
        let order: Vec<usize> = (0..40).collect();
        let evaluate = |at: &Array1<f64>, scale: f64| {
            let point: Vec<f64> = at.iter().copied().chain([scale, 1e22]).collect();
            let moments::Block { matrix, tally, .. } = moments::block_moments(rows(&table, &[0.0; 4]), Expander::at(loss, &point), &order, &[0, 40], false, 1).unwrap().remove(0);
            let sums = Array2::from_shape_vec((size + 1, size + 1), matrix).unwrap();
            let hessian = sums.slice(s![..size, ..size]).to_owned();
            (tally.loss, hessian.dot(at) - sums.slice(s![..size, size]), hessian)
        };
        let (at, direction) = (noise(!seed, (1, size)).row(0).to_owned(), noise(seed / 2, (1, size)).row(0).to_owned());
        let [below, here, above] = [-1e-6, 0.0, 1e-6].map(|length| evaluate(&(&at + length * &direction), if which == 2 { 2e7 } else { 0.4 }));
        assert_close(&[(above.0 - below.0) / 2e-6], &[here.1.dot(&direction)]);
        // A quantile's curvature is that of a kernel twice as wide as its gradient's.
        let hessian = if which == 2 { evaluate(&at, 1e7).2 } else { here.2 };
        assert_close(&((above.1 - below.1) / 2e-6), &hessian.dot(&direction));
    }

    #[test]
    fn leaving_out_solves_the_reduced_system(seed: u64, p in 2..40_usize) {
        let [part, rest] = [seed, !seed].map(|seed| cross_products(&table(seed, 3 * p, p)));
        let (kept, whole) = (s![1.., 1..], 0.5 * &part + &rest);
        let (system, contrast) = (whole.slice(kept).iter().copied().collect::<Vec<_>>(), noise(seed, (1, p + 1)).row(0).to_owned());
        let (columns, mut moves) = ((1..=p).collect::<Vec<_>>(), Array1::zeros(p));
        jackknife::leave_out(&system, &columns, &[(part.as_slice().unwrap(), 0.5)], contrast.as_slice().unwrap(), moves.as_slice_mut().unwrap(), 1).unwrap();
        assert_close(&rest.slice(kept).dot(&moves), &(0.5 * part.slice(s![1.., ..]).dot(&contrast)));
    }

    #[test]
    fn kernel_steps_equal_one_row_at_a_time(seed: u64, n in 1..700_usize, p in 1..20_usize, count in 1..120_usize) {
        let table = table(seed, n, p);
        let (mut last, mut lagged) = (Array2::zeros((p, count)), Array2::zeros((p, count)));
        let state = kernel_step::State { last: last.as_slice_mut().unwrap(), lagged: lagged.as_slice_mut().unwrap(), seen: 0 };
        kernel_step::advance(state, rows(&table, &vec![0.0; p + 1]), Loss::Squared, seed, 2).unwrap();
        let averages = last - lagged / n as f64;
        for replica in [0, count / 2, count - 1] {
            let (mut iterate, mut sum) = (Array1::<f64>::zeros(p), Array1::<f64>::zeros(p));
            for row in table.rows() {
                let (features, step) = (row.slice(s![LEADING..LEADING + p]), row[0] * multiplier(Law::Uniform, seed, row[2] as u64, replica));
                let residual: f64 = row[LEADING + p] - features.dot(&iterate);
                iterate.scaled_add(step * residual, &features);
                sum += &iterate;
            }
            assert_close(averages.column(replica), &(sum / n as f64));
        }
    }

    #[test]
    fn a_newton_step_is_least_squares_and_replicas_sum_signed_scores(seed: u64, n in 40..200_usize, p in 1..12_usize) {
        let table = table(seed, n, p);
        let (mut moments, mut point) = (vec![0.0; (p + 1) * (p + 1)], Array1::zeros(p + 2));
        let (mut replicas, ridge) = (Array2::zeros((p, 9)), vec![0.0; p * p]);
        let state = newton::State { moments: &mut moments, point: point.as_slice_mut().unwrap(), replicas: replicas.as_slice_mut().unwrap(), tally: &mut Default::default() };
        let settings = newton::Settings { loss: Loss::Squared, ridge: &ridge, tile: n, edges: &[0, 7, n], retention: 1.0, reach: 2.0, seed, threads: 1 };
        let trail = newton::advance(state, rows(&table, &vec![0.0; p + 1]), &settings).unwrap();
        assert_close(&trail.blocks[1].matrix, &cross_products(&table.slice(s![7.., ..]).to_owned()));
        let features = table.slice(s![.., LEADING..LEADING + p]);
        let residuals = (&table.column(LEADING + p) - features.dot(&point.slice(s![..p]))) * table.column(0);
        assert_close(&features.t().dot(&residuals), &vec![0.0; p]);
        let signs = table.column(2).mapv(|key| multiplier(Law::Sign, seed, key as u64, 8));
        assert_close(replicas.column(8), &(features.t().dot(&(residuals * signs)) / (1.0 - p as f64 / n as f64).sqrt()));
    }
}

#[test]
fn gaps_are_filled_and_hopeless_curves_named() {
    let project = |period, curves: Array2<f64>| {
        let identity = (0..4).map(|j| (j, j, 1.0)).collect();
        let projector = Projector::new(Arch::new(), vec![0.0, 1.0, 2.0, 5.0], period, 4, identity).unwrap();
        project(&projector, Curves::Double(curves.view().into()), curves.nrows()).map(|(out, _)| out)
    };
    let gap = f64::NAN;
    assert_eq!(project(None, array![[gap, 1.0, gap, 5.0]]), Ok(array![[1.0, 1.0, 2.0, 5.0]]));
    assert_eq!(project(Some(6.0), array![[gap, 1.0, gap, 5.0]]), Ok(array![[3.0, 1.0, 2.0, 5.0]]));
    let problem = RowProblem::Empty;
    assert_eq!(project(None, array![[0.0; 4], [gap; 4]]), Err(Error::Row { block: 0, row: 1, problem }));
}

#[test]
fn multipliers_are_uncorrelated_with_unit_variance() {
    for (law, mean) in [(Law::Sign, 0.0), (Law::Uniform, 1.0)] {
        let draws =
            Array2::from_shape_fn((20_000, 24), |(key, r)| multiplier(law, 5, key as u64, r + 1) - mean);
        let covariance = draws.t().dot(&draws) / 20_000.0 - Array2::<f64>::eye(24);
        assert!(covariance.iter().all(|error| error.abs() < 0.03));
        assert!(draws.mean().unwrap().abs() < 0.005);
        assert!((&draws.slice(s![1.., ..]) * &draws.slice(s![..-1, ..])).mean().unwrap().abs() < 0.005);
    }
}
