"""The user's arrays and frames, checked, and the typed model frame that they become."""
