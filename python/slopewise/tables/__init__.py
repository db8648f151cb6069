"""Tables in, curves out: files are opened, their columns found by name, and their rows read in batches."""
