"""How each kind of task is trained and scored. The rest of `trainables` asks, and never tests which kind it has.

A kind that labels whole exams needs only a `Coding` (see classification/coding.py). Any other needs a family of its
own, with a `Training` (see training.py) and a `Task` (see task.py).
"""
