"""The Slicer side of PseudoMRSynth. Only `panel` uses Qt.

chest         a CT in the scene with its lobes
runs          the slow steps, each in a child process
preview       the nodes that show a pseudo-MR
dependencies  installing torch and what needs it
"""
