"""Learners turn tables of rows into unpenalised state. Each is a value: updating one makes a new one."""
