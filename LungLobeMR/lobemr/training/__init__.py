"""Training and exporting models. The only package that needs torch."""
