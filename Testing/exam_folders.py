"""Empty files and tiny DICOM exams, for tests of finding cases."""

from lobemr.phantom import write_exam


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


def dicom(folder, seed=0, **attributes):
    write_exam(folder, slices=1, frames=2, pixels=8, seed=seed, edit=lambda d: d.update(attributes))
