//! Solves with each row's own principal submatrix: the work of conditioning a Gaussian on what was read.

use faer::{Mat, MatMut};

use crate::base::error::{Result, require};
use crate::base::threads;
use crate::kernels::linalg::{add_scaled, dot, solve_definite};

/// Rows given to a thread at a time.
const PIECE: usize = 256;

/// With S a row's `chosen` columns and K the inverse of `matrix[S, S]`, padded with zeros: replaces the row
/// of `values` by K times it, and writes vᵀKv for each of the `vectors` to `forms`. Returns the sum of all K.
pub fn solve_subsets(
    (matrix, size): (&[f64], usize),
    chosen: &[bool],
    values: &mut [f64],
    vectors: &[f64],
    forms: &mut [f64],
    threads: usize,
) -> Result<Vec<f64>> {
    require(size > 0 && size.checked_mul(size) == Some(matrix.len()), "the matrix is not square")?;
    let (count, width) = (values.len() / size, vectors.len() / size);
    require(values.len() == count * size && chosen.len() == values.len(), "the rows do not fit the matrix")?;
    require(width > 0 && vectors.len() == width * size, "the vectors do not fit the matrix")?;
    require(forms.len() == count * width, "each row needs a place for its forms")?;
    let pieces = chosen.chunks(PIECE * size).zip(values.chunks_mut(PIECE * size));
    let pieces = pieces.zip(forms.chunks_mut(PIECE * width));
    let totals = threads::try_map(threads, count * size * size, pieces, |((chosen, values), forms)| {
        let mut total = vec![0.0; size * size];
        let mut rows = values.chunks_exact_mut(size).zip(forms.chunks_exact_mut(width));
        let patterns: Vec<&[bool]> = chosen.chunks_exact(size).collect();
        for alike in patterns.chunk_by(|a, b| a == b) {
            let set: Vec<usize> = (0..size).filter(|&column| alike[0][column]).collect();
            let mut inverse = Mat::identity(set.len(), set.len());
            let entry = |i: usize, j: usize| matrix[set[j] * size + set[i]];
            solve_definite(entry, |j| entry(j, j), inverse.as_mut())?;
            let times = |vector: &[f64]| -> Vec<f64> {
                let own: Vec<f64> = set.iter().map(|&column| vector[column]).collect();
                (0..set.len()).map(|j| dot(inverse.col_as_slice(j), &own)).collect()
            };
            let form =
                |vector: &[f64]| set.iter().zip(times(vector)).map(|(&at, own)| vector[at] * own).sum();
            let shared: Vec<f64> = vectors.chunks_exact(size).map(form).collect();
            for (values, forms) in rows.by_ref().take(alike.len()) {
                let solved = times(values);
                values.fill(0.0);
                set.iter().zip(solved).for_each(|(&column, own)| values[column] = own);
                forms.copy_from_slice(&shared);
            }
            let mut total = MatMut::from_column_major_slice_mut(&mut total, size, size);
            for (j, &column) in set.iter().enumerate() {
                for (&row, own) in set.iter().zip(inverse.col_as_slice(j)) {
                    total[(row, column)] += alike.len() as f64 * own;
                }
            }
        }
        Ok(total)
    })?;
    let mut sum = vec![0.0; size * size];
    totals.iter().for_each(|total| add_scaled(&mut sum, 1.0, total));
    Ok(sum)
}
