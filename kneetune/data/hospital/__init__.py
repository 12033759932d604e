"""A hospital's DICOM export -> a draft manifest."""
