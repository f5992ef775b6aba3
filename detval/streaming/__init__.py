"""Evaluation in partials: batch by batch, rank by rank, or shard by shard. Only compact outcomes are kept."""
