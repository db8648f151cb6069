"""A curve as the response: the same stream and sums, solved mode by mode along the response."""
