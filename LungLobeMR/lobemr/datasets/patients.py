"""Telling whether a text holds the name that a DICOM header gives its patient."""

import re
import unicodedata
from dataclasses import dataclass, replace
from itertools import permutations
from pathlib import Path

from lobemr.datasets.first_headers import patient_header

_PLACEHOLDERS = {
    *("anon", "anonym", "anonymous", "anonymized", "anonymised", "case", "control", "exam"),
    *("healthy", "none", "patient", "phantom", "study", "subject", "test", "unknown", "volunteer"),
}
_UMLAUTS = str.maketrans({"ä": "ae", "ö": "oe", "ü": "ue"})
# A shorter name, such as Li or Eva, lies inside too many other words.
_TELLING_LETTERS = 4
# Real names have fewer, and every pair of them is tried.
_MOST_WORDS = 16


@dataclass(frozen=True)
class Patient:
    """`words` is empty where the header has a pseudonym or no name."""

    alias: str
    words: frozenset[str]

    def is_named_in(self, text: str) -> bool:
        found = _words(text) | _words(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text))
        pairs = list(permutations(self.words, 2))
        anywhere = filter(_is_telling, self.words | {first + second for first, second in pairs})
        with_initial = {form for a, b in pairs if len(a) > 1 for form in (a + b[0], b[0] + a)}
        whole = {word for word in self.words if len(word) > 1 or _is_wide(word)} | with_initial
        return bool(whole & found) or any(name in word for name in anywhere for word in found)

    def is_all_of(self, text: str) -> bool:
        """Whether `text` is the name and no more: no date, and no word for the visit."""
        rest = _plain(text)
        for word in sorted(self.words, key=lambda word: (-len(word), word)):
            rest = rest.replace(word, " ")
        return set(re.findall(r"[^\W_]+", rest)) <= {word[0] for word in self.words}


def patient_at(path: Path) -> Patient:
    header = patient_header(path)
    name, identifier = (str(header.get(key) or "") for key in ("PatientName", "PatientID"))
    # After each = the name is given again in another script.
    words = {word for group in name.split("=") for word in _name_words(group, identifier)}
    patient = Patient("", frozenset(words))
    if not identifier or patient.is_named_in(identifier):
        identifier = str(header.get("StudyInstanceUID") or "")[-12:]
    return replace(patient, alias=f"id-{identifier.replace('/', '-')}")


def _name_words(name: str, identifier: str) -> set[str]:
    """None for a study code: P007, CF012^Visit, COPD 12, or one word that is also the ID."""
    # The parts after the family, given and middle names are titles.
    pieces = re.findall(r"[^\s,]+", " ".join(name.split("^")[:3]))[:_MOST_WORDS]
    lettered = [piece for piece in pieces if not re.search(r"\d", piece)]
    if len(lettered) < len(pieces) and (len(lettered) < 2 or pieces[0] != lettered[0]):
        return set()
    if [piece.casefold() for piece in pieces] == [identifier.casefold()]:
        return set()
    # O'Neil is also ONeil.
    joined = [re.sub(r"\W", "", piece) for piece in lettered]
    return _words(" ".join(lettered + joined)) - _PLACEHOLDERS


def _is_telling(word: str) -> bool:
    return len(word) >= (2 if _is_wide(word) else _TELLING_LETTERS)


def _is_wide(word: str) -> bool:
    """Chinese, Japanese and Korean names have few signs, and no blank after them."""
    return unicodedata.east_asian_width(word[0]) == "W"


def _words(text: str) -> set[str]:
    """Müller is also Mueller and Muller."""
    text = unicodedata.normalize("NFKC", text).casefold()
    return set(re.findall(r"[^\W\d_]+", _plain(f"{text} {text.translate(_UMLAUTS)}")))


def _plain(text: str) -> str:
    apart = unicodedata.normalize("NFKD", text.casefold())
    return unicodedata.normalize("NFC", "".join(c for c in apart if not unicodedata.combining(c)))
