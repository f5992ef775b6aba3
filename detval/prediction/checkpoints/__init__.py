"""Checkpoints of torchvision's detectors: their files, what they were built for, and the models that they make."""
