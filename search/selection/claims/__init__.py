"""Claims about configs, as pure functions of trials' records. None of them reads the test split.

A claim about one model needs only the noise of the patients. A claim about a config needs that of training too.
"""
