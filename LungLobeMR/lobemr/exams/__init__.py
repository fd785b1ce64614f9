"""From what a scanner exports to one 3D stack.

`reading.read_exam` takes a path, and `assembly.assemble_exam` takes arrays already in memory.
"""
