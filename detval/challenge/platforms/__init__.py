"""One module a platform. Each has `upload(competition)`, which gives the files for it."""
