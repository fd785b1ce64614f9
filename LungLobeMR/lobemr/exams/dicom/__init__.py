"""DICOM: finding the files, telling exams apart, and reading the frames of one."""
