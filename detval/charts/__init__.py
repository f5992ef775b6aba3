"""What each chart shows, as plain numbers. `detval.plot` draws them with matplotlib, and the report as SVG."""
