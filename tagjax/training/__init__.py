"""Fitting any model: validation and refitting, and the training loop of the neural models."""
