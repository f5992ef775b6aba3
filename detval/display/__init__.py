"""Showing results: tables for terminals and files, plots, and the HTML report."""
