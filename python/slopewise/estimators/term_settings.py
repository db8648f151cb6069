"""Terms' settings as scikit-learn's nested parameters, so that a search can vary them."""

from dataclasses import fields, is_dataclass, replace
from typing import Any


def _settings(term: Any) -> dict[str, str]:
    """Each one's name in the term, by its name in the estimator."""
    if not (is_dataclass(term) and hasattr(term, "name")):
        return {}
    return {f"{term.name}__{field.name}": field.name for field in fields(term) if field.name != "name"}


def settings_of(terms: Any) -> dict[str, Any]:
    listed = terms if isinstance(terms, list | tuple) else ()
    return {key: getattr(term, name) for term in listed for key, name in _settings(term).items()}


def with_settings(terms: Any, settings: dict[str, Any]) -> list[Any]:
    changes = (
        {name: settings[key] for key, name in _settings(term).items() if key in settings} for term in terms
    )
    return [replace(term, **own) if own else term for term, own in zip(terms, changes, strict=True)]
