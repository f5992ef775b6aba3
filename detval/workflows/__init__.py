"""Workflows that score several times: comparing checkpoints, and explaining one."""
