"""A JSON scanner that writes COCO records straight into columns.

It either succeeds or declines. What it declines goes through `json.loads`, which alone reports syntax errors.
"""
