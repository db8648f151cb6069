//! The polynomial's inner loops on one thread. Throughput counts multiplications.

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use faer::Mat;
use slopewise_core::polynomial::{Expansion, Powers, gram};

const CURVES: usize = 2_000;

/// Row-major, as the bindings pass them, once transposed.
fn columns(width: usize) -> Mat<f64> {
    Mat::from_fn(width, CURVES, |j, i| ((i * width + j) as f64).sin() / (width as f64).sqrt())
}

fn gram_matrix(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("polynomial gram");
    let mut out = vec![0.0; CURVES * CURVES];
    for (width, degree) in [(24, 2), (200, 2), (200, 6)] {
        let (scores, powers) = (columns(width), Powers::new(0, degree).unwrap());
        group.throughput(Throughput::Elements((CURVES * CURVES * width / 2) as u64));
        group.bench_function(format!("{width} points, degree {degree}"), |bencher| {
            bencher.iter(|| gram(scores.transpose(), powers, &mut out, 1).unwrap())
        });
    }
}

fn monomial_moments(criterion: &mut Criterion) {
    let (scores, ones) = (columns(30), vec![1.0; CURVES]);
    let pairs = (0..=30).flat_map(|parent| (parent.max(1) - 1..30).map(move |variable| (parent, variable)));
    let (parents, variables): (Vec<usize>, Vec<usize>) = pairs.unzip();
    let expansion = Expansion::Monomials { parents: &parents, variables: &variables };
    let mut sums = vec![0.0; (parents.len() + 2).pow(2)];
    let mut group = criterion.benchmark_group("polynomial moments");
    group.throughput(Throughput::Elements((CURVES * sums.len() / 2) as u64));
    group.bench_function("30 scores, degree 2", |bencher| {
        bencher.iter(|| expansion.add_moments(scores.transpose(), &ones, &ones, &mut sums, 1).unwrap())
    });
}

criterion_group!(benches, gram_matrix, monomial_moments);
criterion_main!(benches);
