"""Pieces of HTML in which users' text stays text."""

import base64
import io
from collections.abc import Iterable
from html import escape

from matplotlib.figure import Figure

MOST_FIGURES = 24  # of one kind


def bullets(sentences: Iterable[str]) -> str:
    return "<ul>\n" + "".join(f"<li>{escape(sentence)}</li>\n" for sentence in sentences) + "</ul>"


def paragraph(text: str) -> str:
    return f"<p>{escape(text)}</p>"


def blank(width: float, height: float) -> Figure:
    return Figure(figsize=(width, height), layout="constrained")


def picture(figure: Figure, caption: str) -> str:
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=160)
    data = base64.b64encode(image.getvalue()).decode()
    return (
        f'<figure><img alt="{escape(caption)}" width="{figure.get_figwidth() * 100:.0f}" '
        f'src="data:image/png;base64,{data}"><figcaption>{escape(caption)}</figcaption></figure>'
    )
