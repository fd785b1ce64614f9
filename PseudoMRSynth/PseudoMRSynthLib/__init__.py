"""The Slicer side of PseudoMRSynth. Only `panel` uses Qt."""
