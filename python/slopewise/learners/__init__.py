"""Rows become unpenalised sums. Each learner is a value: updating one makes a new one."""
