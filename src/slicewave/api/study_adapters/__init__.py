"""The part of a study that differs by job: one `StudyAdapter` of `api/study_interface.py` for each."""
