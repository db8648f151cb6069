"""A shortcut for text with no quotes and nothing but numbers in its curves, as instruments write it.

Arrow's CSV reader copies every cell and then converts column by column, which is slow across hundreds of
columns. Here the block itself is viewed as one array of strings, and is converted in a single pass.
"""

import numpy as np
import pyarrow as pa

from slopewise.tables.table import Request


def parse_plain(
    data: bytes, separator: str, shape: tuple[int, int], request: Request
) -> tuple[np.ndarray, dict[str, pa.Array]] | None:
    """The numbers and the text of a block of ``shape`` (lines, columns), or None if it is not that plain."""
    if request.decimal != "." or b'"' in data or not data.endswith(b"\n"):
        return None
    lines, width = shape
    codes = np.frombuffer(data, np.uint8)
    marks = np.flatnonzero((codes == ord(separator)) | (codes == ord("\n")))
    line_ends = marks[width - 1 :: width]
    if len(marks) != lines * width or (codes[line_ends] != ord("\n")).any():
        return None

    # The array's even elements are the cells, and its odd ones are what stands between them.
    offsets = np.zeros(2 * len(marks) + 1, np.int32)
    offsets[1::2] = marks
    np.add(offsets[1::2], 1, out=offsets[2::2])
    offsets[2 * width - 1 :: 2 * width] -= codes[line_ends - 1] == ord("\r")

    def strings(valid: pa.Buffer | None = None) -> pa.Array:
        return pa.StringArray.from_buffers(len(offsets) - 1, pa.py_buffer(offsets), pa.py_buffer(data), valid)

    # Whatever is not a requested number is marked null, and so is passed over by the cast.
    slots = 2 * np.array(request.numbers, dtype=int)
    wanted = np.zeros(2 * width, dtype=bool)
    wanted[slots] = True
    valid = (offsets[1:] > offsets[:-1]).reshape(lines, -1) & wanted
    if not valid.any(axis=1).all():
        return None
    try:
        values = strings(pa.py_buffer(np.packbits(valid, bitorder="little"))).cast(pa.float64())
        text = {
            name: strings().take(2 * (column + width * np.arange(lines)))
            for name, column in request.text.items()
        }
        for cells in text.values():
            cells.validate(full=True)
    except pa.ArrowInvalid:
        return None
    numbers = np.frombuffer(values.buffers()[1], count=valid.size).reshape(valid.shape).take(slots, axis=1)
    if np.count_nonzero(valid) < numbers.size:
        numbers[~valid[:, slots]] = np.nan
    return numbers, text
