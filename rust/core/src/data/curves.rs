//! Curves where the caller holds them, read two points at a time for a group of curves side by side.

use std::array::from_fn;
use std::marker::PhantomData;
use std::ops::Range;

use bytemuck::{cast_slice, cast_slice_mut};
use ndarray::{ArrayView2, aview_mut1};
use pulp::Simd;

use crate::data::survey::Survey;
use crate::kernels::linalg::vectorised;

/// Curves that are read together: a whole number of vectors at every vector width.
pub const GROUP: usize = 8;
/// One number for each curve of a group.
pub type Lanes = [f64; GROUP];

pub trait Value: Copy + Into<f64> {}
impl Value for f64 {}
impl Value for f32 {}

pub enum Layout<'a, T> {
    /// A curve a row, with any strides.
    Rows(ArrayView2<'a, T>),
    /// For each point, its value in every curve: a column-major matrix, or the columns of a data frame.
    Columns(Vec<&'a [T]>),
}

pub enum Curves<'a> {
    Double(Layout<'a, f64>),
    Single(Layout<'a, f32>),
}

impl<'a, T> From<ArrayView2<'a, T>> for Layout<'a, T> {
    fn from(matrix: ArrayView2<'a, T>) -> Self {
        let columns = (0..matrix.ncols()).map(|j| matrix.index_axis_move(ndarray::Axis(1), j).to_slice());
        let contiguous = (matrix.nrows() >= GROUP).then(|| columns.collect()).flatten();
        contiguous.map_or(Self::Rows(matrix), Self::Columns)
    }
}

impl<T: Value> Layout<'_, T> {
    pub fn has_shape(&self, count: usize, points: usize) -> bool {
        match self {
            Self::Rows(matrix) => matrix.dim() == (count, points),
            Self::Columns(columns) => columns.len() == points && columns.iter().all(|own| own.len() == count),
        }
    }

    /// The lowest and the highest reading in some of the curves.
    pub fn range(&self, rows: Range<usize>) -> Survey {
        vectorised(
            #[inline(always)]
            || match self {
                Self::Columns(columns) => Survey::of(columns.iter().map(|column| &column[rows.clone()])),
                Self::Rows(matrix) => {
                    let matrix = matrix.slice_axis(ndarray::Axis(0), rows.clone().into());
                    if let Some(values) = matrix.to_slice() {
                        Survey::of([values].into_iter())
                    } else if matrix.strides()[1] == 1 {
                        Survey::of(matrix.outer_iter().filter_map(|row| row.to_slice()))
                    } else {
                        matrix.fold(Survey::NONE, |survey, &value| survey.with(value.into()))
                    }
                }
            },
        )
    }

    #[inline(always)]
    pub fn copy_to(&self, row: usize, curve: &mut [f64]) {
        match self {
            Self::Rows(matrix) => {
                aview_mut1(curve).zip_mut_with(&matrix.row(row), |out, &own| *out = own.into())
            }
            Self::Columns(columns) => {
                curve.iter_mut().zip(columns).for_each(|(out, own)| *out = own[row].into())
            }
        }
    }
}

/// Two neighbouring values of each curve of a group.
pub type Pairs = [[f64; 2]; GROUP];

/// The first value of each pair, and the second. `lanes_of_pairs` tells which lane each lands in.
#[inline(always)]
fn unzip<S: Simd>(simd: S, mut pairs: Pairs) -> [Lanes; 2] {
    let mut lanes = [[0.0; GROUP]; 2];
    for (v, &two) in cast_slice_mut::<_, [S::f64s; 2]>(&mut pairs).iter().enumerate() {
        let [first, second] = simd.deinterleave_shfl_f64s(two);
        (cast_slice_mut(&mut lanes[0])[v], cast_slice_mut(&mut lanes[1])[v]) = (first, second);
    }
    lanes
}

/// The inverse of `unzip`.
#[inline(always)]
pub fn zip<S: Simd>(simd: S, lanes: &[Lanes; 2]) -> Pairs {
    let mut pairs = [[0.0; 2]; GROUP];
    for (v, two) in cast_slice_mut::<_, [S::f64s; 2]>(&mut pairs).iter_mut().enumerate() {
        *two = simd.interleave_shfl_f64s([cast_slice(&lanes[0])[v], cast_slice(&lanes[1])[v]]);
    }
    pairs
}

/// The lane that each pair belongs to. Shuffles are cheapest in an order that depends on the processor.
#[inline(always)]
pub fn lanes_of_pairs<S: Simd>(simd: S) -> [usize; GROUP] {
    zip(simd, &[from_fn(|lane| lane as f64); 2]).map(|pair| pair[0] as usize)
}

pub trait Group {
    /// The curves at `point` and at the next. `turn` counts the calls.
    ///
    /// # Safety
    /// The curves must have both points.
    unsafe fn at<S: Simd>(&self, simd: S, point: usize, turn: usize) -> [Lanes; 2];
}

/// The first rows of a matrix. Where it runs out, its last row is repeated.
pub struct RowGroup<'a, T> {
    rows: [*const T; GROUP],
    /// The distance between rows.
    stride: isize,
    matrix: PhantomData<&'a T>,
}

impl<'a, T> RowGroup<'a, T> {
    /// `None` unless each row is contiguous.
    #[inline(always)]
    pub fn new(matrix: ArrayView2<'a, T>) -> Option<Self> {
        matrix.row(0).to_slice()?;
        let (start, stride) = (matrix.as_ptr(), matrix.strides()[0]);
        let row = |r: usize| start.wrapping_offset(r.min(matrix.nrows() - 1) as isize * stride);
        Some(Self { rows: from_fn(row), stride, matrix: PhantomData })
    }
}

impl<T: Value> Group for RowGroup<'_, T> {
    #[inline(always)]
    unsafe fn at<S: Simd>(&self, simd: S, point: usize, turn: usize) -> [Lanes; 2] {
        // Rows read side by side are too brief for the hardware to see the next group coming.
        let later = self.rows[0]
            .wrapping_offset((GROUP + 2 * turn % GROUP) as isize * self.stride)
            .wrapping_add(point);
        prefetch(later);
        prefetch(later.wrapping_offset(self.stride));
        // SAFETY: these are rows of a matrix that is still borrowed, and the caller vouches for the points.
        let pair = |lane: usize| unsafe { self.rows[lane].add(point).cast::<[T; 2]>().read() };
        let lanes = lanes_of_pairs(simd);
        unzip(simd, from_fn(|slot| pair(lanes[slot]).map(T::into)))
    }
}

/// A group that has been read already, a point at a time.
impl Group for &[Lanes] {
    #[inline(always)]
    unsafe fn at<S: Simd>(&self, _: S, point: usize, _: usize) -> [Lanes; 2] {
        // SAFETY: the caller vouches for the points.
        unsafe { self.as_ptr().add(point).cast::<[Lanes; 2]>().read() }
    }
}

/// A whole group of curves from `first` on.
pub struct ColumnGroup<'a, T> {
    pub columns: &'a [&'a [T]],
    pub first: usize,
}

impl<T: Value> Group for ColumnGroup<'_, T> {
    #[inline(always)]
    unsafe fn at<S: Simd>(&self, _: S, point: usize, _: usize) -> [Lanes; 2] {
        from_fn(|next| {
            let values = &self.columns[point + next][self.first..][..GROUP];
            prefetch(values.as_ptr().wrapping_add(8 * GROUP));
            from_fn(|r| values[r].into())
        })
    }
}

#[inline(always)]
#[cfg_attr(not(target_arch = "x86_64"), allow(unused_variables))]
pub fn prefetch<T>(place: *const T) {
    #[cfg(target_arch = "x86_64")]
    {
        use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
        // SAFETY: every x86-64 processor has this instruction, and it is only a hint, whatever the address.
        unsafe { _mm_prefetch::<_MM_HINT_T1>(place.cast()) };
    }
}
