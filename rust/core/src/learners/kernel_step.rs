//! Algorithm 1 of Xie et al., in the features whose inner product is the kernel's.
//!
//! A tile of steps is two matrix products and a small triangular correction. The average of the iterates is
//! not updated row by row: it is `last − Σ (i − 1) · stepᵢ / n`, and that sum is one more product.

use faer::{Mat, MatMut, MatRef};

use crate::base::error::{Result, require};
use crate::base::threads;
use crate::data::frame::Rows;
use crate::families::loss::Loss;
use crate::kernels::linalg::{add_gram, add_product, add_scaled, panels};
use crate::learners::multipliers::{Law, Multipliers};
use crate::learners::replicas::Replicas;

/// Steps taken together. The correction's cost for each grows with this; the products' overhead shrinks.
const TILE: usize = 18;
/// Rows that are prepared, and added to the lagged sum, together.
const SLAB: usize = 504;
/// Replicas given to a thread at a time: few enough to stay in the first-level cache.
const GROUP: usize = 52;

pub struct State<'a> {
    /// The last iterates: for each feature, a run of the estimate and then one number a replica.
    pub last: &'a mut [f64],
    /// `Σ (i − 1) · stepᵢ`, laid out alike.
    pub lagged: &'a mut [f64],
    pub seen: usize,
}

/// Takes a step for each row. A row's weight is its whole step size; the centring shift is not used.
pub fn advance(state: State, rows: Rows, loss: Loss, seed: u64, threads: usize) -> Result<()> {
    let State { last, lagged, seen } = state;
    let size = rows.features;
    require(rows.targets() == 1 && loss.outputs() == 1, "kernel steps take one response")?;
    require(!matches!(loss, Loss::Supplied(_)), "kernel steps take only the compiled losses")?;
    require(!last.is_empty() && last.len().is_multiple_of(size), "the replicas do not fit the table")?;
    require(lagged.len() == last.len(), "the lagged sums do not fit the replicas")?;
    let count = last.len() / size;
    let slabs = threads::map(threads, rows.count() * size * TILE * 4, rows.tiles(SLAB), Slab::new);
    let groups =
        |values| panels(MatMut::from_column_major_slice_mut(values, count, size).transpose_mut(), GROUP);
    let tasks = groups(last).into_iter().zip(groups(lagged));
    threads::map(threads, 3 * rows.count() * size * count, tasks, |((first, mut last), (_, mut lagged))| {
        // Private copies are compact, and share no cache line with another thread's replicas.
        let (mut values, mut sums) =
            (last.as_ref().transpose().to_owned(), lagged.as_ref().transpose().to_owned());
        let mut lengths = vec![0.0; values.nrows() * SLAB.min(rows.count())];
        let multipliers = Multipliers { law: Law::Uniform, seed };
        let mut replicas = Replicas { values: values.as_mut(), first, multipliers };
        for (index, slab) in slabs.iter().enumerate() {
            let lengths = &mut lengths[..sums.nrows() * slab.rows.count()];
            slab.step(&mut replicas, loss, lengths);
            for (i, own) in lengths.chunks_exact_mut(sums.nrows()).enumerate() {
                let lag = seen as f64 + (index * SLAB + i) as f64;
                own.iter_mut().for_each(|length| *length *= lag);
            }
            let lengths = MatRef::from_column_major_slice(lengths, sums.nrows(), slab.rows.count());
            add_product(sums.as_mut(), lengths, slab.rows.feature_columns().transpose());
        }
        last.copy_from(values.transpose());
        lagged.copy_from(sums.transpose());
    });
    Ok(())
}

/// Rows, and the inner products within each of their tiles, which all replicas share.
struct Slab<'a> {
    rows: Rows<'a>,
    couplings: Vec<Mat<f64>>,
}

impl<'a> Slab<'a> {
    fn new(rows: Rows<'a>) -> Self {
        let coupling = |tile: Rows| {
            let mut products = Mat::zeros(tile.count(), tile.count());
            add_gram(products.as_mut(), tile.feature_columns().transpose(), 1);
            products
        };
        Self { rows, couplings: rows.tiles(TILE).map(coupling).collect() }
    }

    fn step(&self, replicas: &mut Replicas, loss: Loss, lengths: &mut [f64]) {
        let count = replicas.values.nrows();
        let tiles = self.rows.tiles(TILE).zip(&self.couplings);
        for ((tile, coupling), lengths) in tiles.zip(lengths.chunks_mut(TILE * count)) {
            lengths.fill(0.0);
            let predictors = MatMut::from_column_major_slice_mut(lengths, count, tile.count());
            add_product(predictors, replicas.values.as_ref(), tile.feature_columns());
            replicas.advance(
                tile.feature_columns(),
                |i| tile.row(i).key,
                lengths,
                #[inline(always)]
                |i, earlier, own| {
                    for (j, length) in earlier.chunks_exact(count).enumerate() {
                        add_scaled(own, coupling[(i, j)], length);
                    }
                    let row = tile.row(i);
                    let target = row.values[tile.features];
                    // Named apart so that the common case compiles to a loop with no branch in it.
                    if loss.is_squared() {
                        own.iter_mut().for_each(|p| *p = row.weight * Loss::Squared.descent(target, *p));
                    } else {
                        own.iter_mut().for_each(|p| *p = row.weight * loss.descent(target, *p + row.offset));
                    }
                },
            );
        }
    }
}
