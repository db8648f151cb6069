"""The terms of the additive model, a file for each kind, and the design that sets them side by side."""
