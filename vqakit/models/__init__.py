"""Batch and Prediction, the built-in models and their checkpoints, backbones and hub adapters."""
