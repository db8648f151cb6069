//! The tiled polynomial loops against scalar sums.

use proptest::collection::vec;
use proptest::prelude::*;
use slopewise_core::kernels::linalg::matrix;
use slopewise_core::polynomial::{Expansion, Powers, Scores, gram};

fn values(count: usize, seed: usize) -> Vec<f64> {
    (0..count).map(|i| ((i * i + seed) as f64).sin() / 2.0).collect()
}

fn powers(left: Scores, i: usize, right: Scores, j: usize, lowest: usize, degree: usize) -> f64 {
    let product: f64 = (0..left.ncols()).map(|k| left[(i, k)] * right[(j, k)]).sum();
    (lowest..=degree).map(|power| product.powi(power as i32)).sum()
}

fn close(actual: f64, expected: f64) -> bool {
    (actual - expected).abs() <= 1e-10 * (1.0 + expected.abs())
}

/// Checks an expansion's values and moments, given each curve's features.
fn check(expansion: Expansion, scores: Scores, features: impl Fn(usize) -> Vec<f64>) {
    let (count, size) = (scores.nrows(), features(0).len());
    let (coefficients, targets) = (values(size, 1), values(count, 2));
    let weights: Vec<f64> = (0..count).map(|i| (i % 3) as f64).collect();
    let (mut out, mut sums) = (vec![f64::NAN; count], vec![1.0; (size + 1).pow(2)]);
    let mut expected = sums.clone();
    expansion.evaluate(scores, &coefficients, &mut out, 2).unwrap();
    expansion.add_moments(scores, &targets, &weights, &mut sums, 2).unwrap();
    for i in 0..count {
        let mut row = features(i);
        assert!(close(out[i], row.iter().zip(&coefficients).map(|(a, b)| a * b).sum()));
        row.push(targets[i]);
        for (place, sum) in expected.iter_mut().enumerate() {
            *sum += weights[i] * row[place / row.len()] * row[place % row.len()];
        }
    }
    assert!(sums.iter().zip(&expected).all(|(&actual, &expected)| close(actual, expected)));
}

fn seeded(cases: u32) -> ProptestConfig {
    let rng_seed = prop::test_runner::RngSeed::Fixed(0);
    ProptestConfig { cases, rng_seed, failure_persistence: None, ..ProptestConfig::default() }
}

proptest! {
    #![proptest_config(seeded(10))]

    #[test]
    fn gram_is_the_sum_of_powers_on_any_threads(
        count in 0..450_usize, width in 0..12_usize, lowest in 0..3_usize, degree in 2..7_usize,
    ) {
        let numbers = values(count * width, degree);
        let scores = matrix(&numbers, count, width).unwrap();
        let [one, two] = [1, 2].map(|threads| {
            let mut out = vec![f64::NAN; count * count];
            gram(scores, Powers::new(lowest, degree).unwrap(), &mut out, threads).unwrap();
            out
        });
        prop_assert!(one == two);
        for (place, &value) in one.iter().enumerate() {
            let (i, j) = (place / count, place % count);
            prop_assert!(value == one[j * count + i] && close(value, powers(scores, i, scores, j, lowest, degree)));
        }
    }

    #[test]
    fn monomials_are_products_of_scores(count in 1..900_usize, picks in vec((0..99_usize, 0..4_usize), 0..30)) {
        let numbers = values(count * 4, 0);
        let scores = matrix(&numbers, count, 4).unwrap();
        let (parents, variables): (Vec<usize>, Vec<usize>) =
            picks.iter().enumerate().map(|(m, &(parent, variable))| (parent % (m + 1), variable)).unzip();
        check(Expansion::Monomials { parents: &parents, variables: &variables }, scores, |i| {
            let mut row = vec![1.0];
            parents.iter().zip(&variables).for_each(|(&parent, &j)| row.push(row[parent] * scores[(i, j)]));
            row
        });
    }

    #[test]
    fn landmarks_are_powers_of_inner_products(count in 1..420_usize, landmarks in 0..220_usize) {
        let (numbers, others) = (values(count * 3, 0), values(landmarks * 3, 5));
        let (scores, centres) = (matrix(&numbers, count, 3).unwrap(), matrix(&others, landmarks, 3).unwrap());
        check(Expansion::Landmarks { centres, powers: Powers::new(2, 3).unwrap() }, scores, |i| {
            let higher = (0..landmarks).map(|j| powers(scores, i, centres, j, 2, 3));
            [1.0].into_iter().chain(scores.row(i).iter().copied()).chain(higher).collect()
        });
    }
}

proptest! {
    #![proptest_config(seeded(3_000))]

    #[test]
    fn only_consistent_arguments_are_taken_and_none_panics(
        sizes in vec(0..3_usize, 5), parents in vec(0..2_usize, 0..3), variables in vec(0..2_usize, 0..3),
    ) {
        let (count, width, numbers) = (sizes[0], sizes[1], [f64::NAN; 9]);
        let scores = matrix(&numbers[..count * width], count, width).unwrap();
        let built = gram(scores, Powers::new(0, 2).unwrap(), &mut vec![0.0; sizes[2]], 0);
        prop_assert_eq!(built.is_ok(), sizes[2] == count * count);
        let centres = matrix(&numbers[..sizes[2]], 1, sizes[2]).unwrap();
        let landmarks = Expansion::Landmarks { centres, powers: Powers::new(2, 2).unwrap() };
        for expansion in [Expansion::Monomials { parents: &parents, variables: &variables }, landmarks] {
            let (own, side) = (&numbers[..sizes[3]], sizes[4] + 2);
            let values = expansion.evaluate(scores, &numbers[..side - 1], &mut own.to_vec(), 0);
            let moments = expansion.add_moments(scores, own, own, &mut vec![0.0; side * side], 0);
            prop_assert_eq!(values.is_ok(), moments.is_ok());
            prop_assert!(values.is_err() || own.len() == count);
        }
    }
}
