"""Arrays that carry their place in the patient, and their files."""
