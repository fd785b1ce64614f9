"""The module's widgets. They decide nothing: each button calls a function that needs no Qt."""
