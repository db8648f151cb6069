//! Each inner loop on one thread, beside the machine's own limits for arithmetic and for memory.
//!
//! Throughput is in multiply-adds, or in bytes where the loop only has to read, so that a loop's share of the
//! limit is its throughput over that of `limit/arithmetic` or `limit/memory`.

use std::hint::black_box;

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use faer::Mat;
use ndarray::{Array2, ShapeBuilder};
use pulp::{Arch, Simd, WithSimd};
use slopewise_core::data::curves::Curves;
use slopewise_core::data::frame::{LEADING, Rows};
use slopewise_core::families::loss::{Expander, Loss, TALLIES};
use slopewise_core::inference::jackknife;
use slopewise_core::kernels::linalg::{dot, vectorised};
use slopewise_core::learners::kernel_step;
use slopewise_core::learners::moments;
use slopewise_core::learners::multipliers::mix;
use slopewise_core::learners::newton;
use slopewise_core::smoothing::ridges;
use slopewise_core::terms::columns::{ColumnBlock, ColumnBlocks};
use slopewise_core::terms::projection::Projector;

const ROWS: usize = 8000;
const CURVES: usize = 100_000;
const POINTS: usize = 200;

fn noise(index: usize) -> f64 {
    (mix(index as u64) >> 11) as f64 / (1_u64 << 53) as f64 - 0.5
}

/// Rows of this weight, in runs of 500, with a target of 0 or 1.
fn table(features: usize, weight: f64) -> Vec<f64> {
    let row = |i: usize| {
        let values = (1..features).map(move |j| noise(i * features + j));
        [weight, 0.0, (i / 500) as f64, 1.0].into_iter().chain(values).chain([f64::from(noise(!i) > 0.0)])
    };
    (0..ROWS).flat_map(row).collect()
}

fn measure<R>(c: &mut Criterion, name: &str, amount: Throughput, mut run: impl FnMut() -> R) {
    let (group, name) = name.split_once('/').unwrap();
    c.benchmark_group(group).throughput(amount).bench_function(name, |b| b.iter(&mut run));
}

fn products(count: usize) -> Throughput {
    Throughput::Elements(count as u64)
}

/// Independent multiply-adds on values that never leave the registers.
struct Arithmetic(usize);

impl WithSimd for Arithmetic {
    type Output = f64;

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> f64 {
        let factor = simd.splat_f64s(black_box(0.5));
        let mut sums: [S::f64s; 12] = std::array::from_fn(|i| simd.splat_f64s(black_box(i as f64)));
        for _ in 0..self.0 / (12 * S::F64_LANES) {
            for sum in &mut sums {
                *sum = simd.mul_add_e_f64s(*sum, factor, factor);
            }
        }
        sums.map(|sum| simd.reduce_sum_f64s(sum)).iter().sum()
    }
}

fn reading(c: &mut Criterion) {
    let values: Vec<f64> = (0..CURVES * POINTS).map(noise).collect();
    let bytes = Throughput::Bytes(8 * values.len() as u64);
    measure(c, "limit/arithmetic", products(9_600_000), || Arch::new().dispatch(Arithmetic(9_600_000)));
    measure(c, "limit/memory", bytes.clone(), || {
        vectorised(
            #[inline(always)]
            || dot(&values, &values),
        )
    });
    for (name, outputs, by_column) in
        [("rows", 61, false), ("columns", 61, true), ("predict", 1_usize, false)]
    {
        let band = outputs.min(4);
        let entries =
            (0..POINTS).flat_map(|j| (0..band).map(move |k| (j, j * (outputs + 1 - band) / POINTS + k, 0.1)));
        let grid = (0..POINTS).map(|j| j as f64).collect();
        let projector = Projector::new(Arch::new(), grid, None, outputs, entries.collect()).unwrap();
        let curves = Array2::from_shape_vec((CURVES, POINTS).set_f(by_column), values.clone()).unwrap();
        let mut out = Array2::zeros((4000, outputs));
        measure(c, &format!("projection/{name}"), bytes.clone(), || {
            for slab in curves.axis_chunks_iter(ndarray::Axis(0), 4000) {
                let part = ColumnBlock::Projected(&projector, Curves::Double(slab.into()));
                ColumnBlocks::new(vec![part], 4000).unwrap().fill(out.view_mut(), 1).unwrap();
            }
        });
        if name == "rows" {
            let (leading, edges) = (ndarray::array![[1.0, 0.0, 0.0, 1.0]], [0, CURVES]);
            let parts = vec![
                ColumnBlock::Copied(leading.view()),
                ColumnBlock::Projected(&projector, Curves::Double(curves.view().into())),
                ColumnBlock::Copied(curves.slice(ndarray::s![.., ..1])),
            ];
            let parts = ColumnBlocks::new(parts, CURVES).unwrap();
            measure(c, "exact/fused", products(CURVES * (4 * POINTS + 63 * 32)), || {
                moments::fused_moments(&parts, (&[0.0; 63], 62), &edges, &[], 1).unwrap()
            });
        }
    }
}

fn exact(c: &mut Criterion) {
    let (values, centring, order) = (table(62, 1.0), [0.0; 63], (0..ROWS).collect::<Vec<_>>());
    let rows = Rows::new(&values, LEADING + 63, &centring, 62).unwrap();
    let edges: Vec<usize> = (0..=ROWS).step_by(1000).collect();
    let sum =
        || moments::block_moments(rows, Expander::at(Loss::Squared, &[]), &order, &edges, true, 1).unwrap();
    measure(c, "exact/moments", products(ROWS * 63 * 32), sum);

    let block = &sum()[0].matrix;
    let (blocks, system) = ([(&block[..], 0.01); 100], block);
    measure(c, "exact/jackknife", products(100 * 63 * 63 * 69 / 6), || {
        jackknife::leave_out(system, &order[..63], &blocks, &[1.0; 63], &mut [1.0; 6300], 1).unwrap();
    });

    let (root, weights) = (Mat::from_fn(61, 61, |i, j| noise(61 * i + j) / 61.0), Mat::ones(7, 61));
    measure(c, "exact/tridiagonal", products(7 * 61 * 61 * 61 * 7 / 6), || {
        ridges::reduce(root.as_ref(), weights.as_ref(), 1).unwrap()
    });
}

fn stochastic(c: &mut Criterion) {
    let (values, centring, ridge) = (table(33, 1.0), [0.0; 34], [0.0; 33 * 33]);
    let rows = Rows::new(&values, LEADING + 34, &centring, 33).unwrap();
    for (name, loss) in [("squared", Loss::Squared), ("logistic", Loss::Logistic { contrasts: 1 })] {
        let (mut moments, mut point, mut replicas, mut tally) =
            ([0.0; 34 * 34], [0.0; 35], vec![0.0; 6600], [0.0; TALLIES]);
        let settings = newton::Settings {
            loss,
            ridge: &ridge,
            tile: 250,
            edges: &[0, ROWS],
            retention: 1.0,
            reach: 2.0,
            seed: 0,
            threads: 1,
        };
        measure(c, &format!("newton/{name}"), products(ROWS * (34 * 35 / 2 + 66)), || {
            let state = newton::State {
                moments: &mut moments,
                point: &mut point,
                replicas: &mut replicas,
                tally: &mut tally,
            };
            newton::advance(state, rows, &settings).unwrap()
        });
    }

    let (values, centring) = (table(56, 1e-3), [0.0; 57]);
    let rows = Rows::new(&values, LEADING + 57, &centring, 56).unwrap();
    let (mut last, mut lagged) = (vec![0.0; 56 * 201], vec![0.0; 56 * 201]);
    measure(c, "kernel/steps", products(ROWS * 201 * (3 * 56 + 9)), || {
        let state = kernel_step::State { last: &mut last, lagged: &mut lagged, seen: 0 };
        kernel_step::advance(state, rows, Loss::Squared, 0, 1).unwrap();
    });
}

criterion_group! {
    name = benches;
    config = Criterion::default().sample_size(20).noise_threshold(0.05);
    targets = reading, exact, stochastic
}
criterion_main!(benches);
