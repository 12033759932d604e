"""This package drafts a manifest from a hospital's DICOM export and label sheet."""
