"""The module's widgets. They decide nothing themselves."""
