"""From the model and its samples to pixels."""
