"""How each kind of task is trained and scored. The rest of `trainables` asks a kind, and never tests which it has.

To add a kind, give it a package here with a `Training` (see training.py) and a `Task` (see task.py). A kind that
labels whole exams can take `MRNet`, `ExamTargets` and `sample_logits` as they are.
"""
