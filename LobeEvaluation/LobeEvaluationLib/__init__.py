"""The panels of the Lobe Evaluation module, and its nodes."""
