"""This package turns a user's files into checked, split and prepared arrays. It imports no torch.

A reader (`readers/`) lists a data set's `Exams`, whose images `formats/` loads as stacks. `examine` surveys the
images, finds the groups and cuts the splits. `views` then prepares each plane (`preprocess`) into the cache.
"""
