"""The errors that users are meant to read."""

import re

# How ITK, onnxruntime, torch, the loader and the system each say that memory ran out.
_NO_MEMORY = re.compile(
    r"bad.alloc|(failed to|can't|cannot|could not|unable to) allocate|out of memory"
    r"|not enough memory|failed to map segment",
    re.IGNORECASE,
)


class InputError(Exception):
    """Something the user can put right. The message names the cause and the way out."""

    def __reduce__(self) -> tuple[object, ...]:
        # Unpickling would pass the finished message to a subclass's `__init__`.
        return type(self).__new__, (type(self), *self.args), self.__dict__


def user_message(error: BaseException) -> str | None:
    """Return what to tell the user about `error`, or None if it is a bug."""
    # A reader may have blamed its file for what was a lack of memory.
    cause: BaseException | None = error
    while isinstance(cause, InputError) and "ran out of memory" not in str(cause):
        cause = cause.__cause__
    foreign = not isinstance(cause, InputError)
    if foreign and (isinstance(cause, MemoryError) or _NO_MEMORY.search(str(cause))):
        return "There is not enough memory. Close other programs and try again."
    return str(error) if isinstance(error, InputError | OSError) else None
