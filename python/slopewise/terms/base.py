"""What every term supplies. Nothing outside a term asks which kind it is."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, Self, TypeAlias

import numpy as np
from scipy import sparse

from slopewise import _core
from slopewise.data.dates import days_of
from slopewise.data.frame import ColumnBlock, Slab
from slopewise.data.grids import Grid
from slopewise.data.sources import Source, as_slice
from slopewise.terms.bases import Basis, DemmlerReinsch
from slopewise.terms.bins import Binned, Bins, Filler
from slopewise.terms.penalty import Smoothness
from slopewise.terms.steps import Steps

# Takes coefficients to quantities that users ask for, one a row.
Contrast: TypeAlias = np.ndarray | sparse.csr_array
# The estimator's choice of a basis for a grid.
BasisRule = Callable[[Grid], Basis]


class PenaltyBlock(NamedTuple):
    """Some ``columns`` that share one penalty, and the basis in which it is diagonal."""

    name: str
    columns: np.ndarray
    basis: DemmlerReinsch
    smoothness: Smoothness = Smoothness()


class Readings(NamedTuple):
    """Some ``columns`` of X whose numbers are on one scale. Dates count in days."""

    title: str
    columns: np.ndarray
    are_dates: bool = False

    def of(self, source: Source, slab: Slab) -> np.ndarray:
        if self.are_dates:
            return days_of(slab.keep(source.labels(slab.rows, self.columns[0])), repr(self.title))[:, None]
        return slab.keep(source.numbers(slab.rows, as_slice(self.columns)))


class Section(NamedTuple):
    """One function of a ``term`` that has many.

    It is the slope of the level ``by``, less that of the level ``versus``; or the effect of a reading of this
    ``value``, less that of a ``reference`` one.
    """

    term: str | None
    by: object = None
    versus: object = None
    value: Any = None
    reference: float | None = None

    @property
    def given(self) -> list[str]:
        return [name for name in self._fields[1:] if getattr(self, name) is not None]


# How users name a term, or one of its functions.
Asked: TypeAlias = str | Section | None


class Term(Protocol):
    """A term that is tied to ``columns`` of X. It turns them into ``size`` features.

    A new kind subclasses this, and defines ``size``, ``read``, ``contrast`` and ``labels`` or ``axis``. The
    other members suit a term that is unpenalised and never changes.
    """

    name: str
    columns: np.ndarray
    reach: str = "all"  # which part of it acts on each point of a response curve

    @property
    def size(self) -> int: ...

    # Its columns for some rows

    def read(self, source: Source, slab: Slab, threads: int) -> ColumnBlock:
        """The slab's features, perhaps still to be projected. Refuses a row that it cannot use."""
        ...

    def copies(self, source: Source) -> int:
        """How many values of each row ``read`` may copy."""
        return self.size

    def projector_of(self, n_columns: int) -> _core.Projector | None:
        """What takes whole rows of X straight to the features, if anything does."""
        return None

    def times(self, coefficients: np.ndarray) -> Callable[[ColumnBlock], ColumnBlock]:
        """Turns what ``read`` gives into ``features @ coefficients``."""
        return lambda block: block._replace(values=block.values @ coefficients)

    @property
    def indicators(self) -> np.ndarray:
        """Which features are 0 or 1. They are neither centred nor scaled."""
        return np.zeros(self.size, dtype=bool)

    @property
    def covariates(self) -> dict[str, np.ndarray]:
        """The features of each covariate that is in no penalty block, by its title."""
        if self.penalty_blocks():
            return {}
        return {f"{self.name}[{place}]": np.array([place]) for place in range(self.size)}

    @property
    def references(self) -> np.ndarray:
        """Which features are left out of a fit that has an intercept, since they would repeat it."""
        return np.zeros(self.size, dtype=bool)

    def orthonormal(self, in_user_units: bool) -> sparse.sparray:
        """Takes the features to coordinates whose dot product is the inputs' inner product."""
        return sparse.eye_array(self.size)

    def pooled(self, variances: np.ndarray) -> np.ndarray:
        """For each of those coordinates, the summed variance of all that share its scale."""
        return variances

    # Its readings

    @property
    def readings(self) -> list[Readings]:
        """The numbers in X that are to be screened for wild values. Its other columns hold labels."""
        return [Readings(f"{self.name}[{column}]", np.array([column])) for column in self.columns]

    @property
    def is_projected_raw(self) -> bool:
        """Whether the core sees its readings as they are in X, and so can tell their range."""
        return False

    @property
    def bins(self) -> Bins | None:
        """In which its gaps are to be filled from the other rows, if they are."""
        return None

    @property
    def n_binned(self) -> int:
        """The columns of what ``binned`` reads: one for each bin, and then any that the term needs."""
        return len(self.bins or ())

    def binned(self, source: Source, slab: Slab, threads: int) -> Binned:
        raise TypeError(f"term {self.name!r} has no bins")

    def filled(
        self, readings: np.ndarray, filler: Filler, coefficients: np.ndarray, threads: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """What filling adds to the features of ``binned`` rows; and its doubt's variance in each output."""
        raise TypeError(f"term {self.name!r} has no bins")

    def check_gaps(self, binned: np.ndarray, n_rows: int) -> None:
        """Refuses these ones among so many first rows, if it is unclear what their gaps mean."""
        return None

    # Its preprocessing

    @property
    def steps(self) -> Steps:
        return ()

    @property
    def is_undecided(self) -> bool:
        return any(isinstance(step, str) for step in self.steps)

    def options(self, source: Source, slab: Slab) -> list[Self]:
        """The terms that an undecided one may become, given some training rows."""
        return [self]

    def prepared_like(self, other: Self) -> Self:
        return self

    # Its curves, if it reads any

    @property
    def curve(self) -> "Term | None":
        """The term ∫ X(t) β(t) dt of the same curves, which alone answers for them."""
        return None

    def of_curve(self, features: np.ndarray) -> np.ndarray:
        """From rows of this term's features, those of its ``curve``."""
        return features

    def curves(self, features: np.ndarray) -> np.ndarray:
        """Those in the basis that have these features."""
        raise TypeError(f"term {self.name!r} has no curves")

    def remainders(self, readings: np.ndarray, threads: int) -> tuple[np.ndarray, np.ndarray]:
        """From the values of its columns: the curves within the domain, and what the basis leaves of them."""
        raise TypeError(f"term {self.name!r} has no curves")

    # Its penalty

    def penalty_blocks(self) -> list[PenaltyBlock]:
        """Features that are in no block are not penalised. A block's name is its key in ``penalty=``."""
        return []

    @property
    def refusal(self) -> str | None:
        """What kind of term this is, if only the penalised linear estimators can fit it."""
        return None

    def implied(self, source: Source) -> "Input | None":
        """A term that the model must have too, unless another reads its columns."""
        return None

    def clusters(self, source: Source, counted: np.ndarray | bool, rows: slice = slice(None)) -> np.ndarray:
        """If it ``is_random``: a number for each row's level. Those that are ``counted`` must have one."""
        raise TypeError(f"term {self.name!r} has no levels")

    @property
    def numbers(self) -> np.ndarray:
        """If it ``is_random``: the number of the level that has each of its ``labels``."""
        raise TypeError(f"term {self.name!r} has no levels")

    @property
    def is_random(self) -> bool:
        """Whether it gives each of some levels an intercept. Those are in no feature."""
        return False

    # What users ask for

    def centred(self, means: np.ndarray) -> Self:
        """The term that answers for training rows whose features have these means."""
        return self

    @property
    def is_centred_on_rows(self) -> bool:
        """Whether it needs those means."""
        return False

    def section(self, asked: Section) -> "Term":
        """A term with the same features, whose slope is the function that was asked for."""
        if asked.given:
            needed = "by=" if asked.given[0] in ("by", "versus") else "nonlinear=True"
            raise ValueError(f"{asked.given[0]}= is for a Curve with {needed}, which {self.name!r} is not")
        return self

    @property
    def sections(self) -> dict[str, Section]:
        """Those that a summary shows, by their titles."""
        return {self.name: Section(self.name)}

    def quantiles(self, levels: np.ndarray) -> np.ndarray:
        """Of the training readings, roughly, if its sections have a value."""
        raise ValueError(f"term {self.name!r} is not nonlinear")

    def places(self, at: Any) -> np.ndarray:
        """Positions as users give them, as numbers."""
        return np.asarray(at, dtype=float)

    def shown(self, places: np.ndarray) -> np.ndarray:
        """The reverse."""
        return places

    def contrast(self, at: np.ndarray | None = None) -> sparse.csr_array:
        """Takes coefficients to ``slope``: at ``positions``, or ``at`` others."""
        ...

    @property
    def axis(self) -> Grid | None:
        """The grid along which the slope is a function, if it is one."""
        return None

    @property
    def labels(self) -> list[str]:
        """A name for each row of the contrast, if they are to be listed one by one."""
        return []

    @property
    def positions(self) -> np.ndarray:
        """What a band gives as its grid."""
        return np.array(self.labels)

    def effect_contrast(self, start: Any, stop: Any) -> Contrast:
        if start is not None or stop is not None:
            raise ValueError(f"term {self.name!r} is not a curve, so its effect takes no range")
        return self.contrast()

    def reading_contrast(self, at: np.ndarray) -> Contrast:
        """Takes coefficients to the effect of raising the readings at these positions by one, all at once."""
        raise ValueError(f"term {self.name!r} is not a curve, so it has no positions")

    @property
    def is_tested_jointly(self) -> bool:
        """By Wald's test of its contrast; or else by the largest standardised value there."""
        return self.axis is None

    def test_contrast(self, covariance: Callable[[], np.ndarray]) -> Contrast:
        """What a test of the term looks at. It may ask for the ``covariance`` of its features."""
        return self.contrast()

    def is_known(self, known: np.ndarray) -> bool:
        """Whether the contrast is identified, given which coefficients are."""
        return bool((known | self.references).all() and not self.references.all())

    def is_reproduced(self, reproduced: np.ndarray) -> bool:
        """Whether other terms leave this one no interval, given which of its features they reproduce."""
        return bool(reproduced.any())

    # How it grows

    def widened(self, source: Source, slab: Slab) -> Self:
        """This term with any features that new rows call for. They are zero in all earlier rows."""
        return self

    @property
    def has_range(self) -> bool:
        """Whether rows can widen it that ``read`` would not refuse."""
        return False

    def emptied(self) -> Self:
        """This term without what rows that are to be forgotten have widened it by."""
        return self

    def moves_on(self, features: np.ndarray) -> bool:
        """Whether consecutive rows with these features suggest that later ones will need ever more."""
        return False

    def resized(self, size: int) -> Self:
        """This term in a coarser basis that its own holds, for one of ``bases.SIZES``."""
        return self

    def finest(self) -> Self:
        """This term in the largest basis that it may grow to."""
        return self

    def map_to(self, other: Self) -> np.ndarray:
        """The matrix that takes these features to those of a widened or resized form of this term."""
        return np.eye(self.size)

    def identity(self) -> dict[str, object]:
        """What two models must share for this term to mean the same in both."""
        return {"columns": self.columns.tolist(), "size": self.size}

    def common(self, other: Self) -> Self:
        """The form of this term that both map to."""
        return self


class Input(Protocol):
    """A term as users give it, in ``terms=``."""

    @property
    def name(self) -> str: ...

    def bind(self, source: Source, basis: BasisRule) -> Term:
        """The term for the columns of this X."""
        ...
