"""The Slicer side of LungLobeMR.

bridge     MRML nodes to and from Volumes, for all of the extension's modules
gathering  from one chosen volume to all the slices and frames of its exam
running    segmenting in a child process, and putting the result in the scene
review     tables that follow edits, numbers by lobe, and exports
fissures   the Segment Editor's Fissure effect
panel      the module's widgets

file_reader and sample_data add 4D files to Add Data, and the generated exam to Sample Data.
"""
