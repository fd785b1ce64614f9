"""ITK stops unpacking once it has enough bytes, so it never sees that they are the wrong ones."""

import re
import zlib
from pathlib import Path

# Room for the fields of a segmentation with thousands of segments.
LONGEST_HEADER = 1 << 22
_ZLIB_OR_GZIP = 32 + zlib.MAX_WBITS
_CHUNK_BYTES = 1 << 16
_END_OF_HEADER = re.compile(rb"\r?\n\r?\n|ElementDataFile *= *\S+\r?\n")
_COMPRESSED = re.compile(rb"(?im)^(encoding: gz|CompressedData *= *True)")


def is_intact(path: Path) -> bool:
    """False if compressed voxels follow the NRRD or MetaImage header and fail their checksum."""
    with path.open("rb") as file:
        start = file.read(LONGEST_HEADER)
        end = _END_OF_HEADER.search(start)
        if not end or not _COMPRESSED.search(start, 0, end.end()):
            return True
        if not start.startswith((b"\x1f\x8b", b"\x78"), end.end()):
            return True
        file.seek(end.end())
        stream = zlib.decompressobj(_ZLIB_OR_GZIP)
        try:
            while not stream.eof and (chunk := file.read(_CHUNK_BYTES)):
                stream.decompress(chunk)
        except zlib.error:
            return False
    return stream.eof
