"""Joins the images and classes that one source names to those of another."""
