"""Draws the picture that follows each example of a page: python examples/term_pictures.py docs/terms.md"""

import re
import sys
from pathlib import Path

import matplotlib.pyplot as plt

page, names = Path(sys.argv[1]), {}
examples = r"^```python\n(.*?)^```\n\n!\[.*?\]\((.*?)\)"
for code, picture in re.findall(examples, page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE):
    exec(code, names)
    plt.savefig(page.parent / picture, dpi=80)
    plt.close("all")
