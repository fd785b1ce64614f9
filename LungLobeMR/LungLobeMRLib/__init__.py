"""The Slicer side of LungLobeMR.

bridge    MRML nodes to and from Volumes, for all of the extension's modules
logic     what the buttons do: segmenting, tables that follow edits, and exports
fissures  the Segment Editor's Fissure effect
panel     the module's widgets, its file reader and its sample data
"""
