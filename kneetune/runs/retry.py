"""A shared folder or a bucket may fail for a moment. While trials run, such a fault is waited out."""

import errno
import os
import time
from collections.abc import Callable
from functools import wraps

WAITS = (1, 2, 4, 8, 15, 30, 60, 60, 60, 60)  # seconds before each further try
# Arrow, PyTorch and safetensors each wrap the cause in an error of their own, so only its words are left to go by.
SYSTEM_FAULTS = (errno.EIO, errno.ESTALE, errno.ETIMEDOUT, errno.ECONNRESET, errno.EHOSTDOWN, errno.EHOSTUNREACH)
S3_FAULTS = ("NETWORK_CONNECTION", "SLOW_DOWN", "THROTTLING", "REQUEST_TIMEOUT", "INTERNAL_FAILURE", "HTTP status 5")
SIGNS_OF_A_PASSING_FAULT = (*map(os.strerror, SYSTEM_FAULTS), *S3_FAULTS, "UNAVAILABLE")  # the last is GCS's too


def retried[**Arguments, Result](function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Have a function that can safely be repeated try again for five minutes. Any other error is raised at once."""

    @wraps(function)
    def patient(*arguments: Arguments.args, **options: Arguments.kwargs) -> Result:
        for seconds in WAITS:
            try:
                return function(*arguments, **options)
            except Exception as error:
                if not any(sign in str(error) for sign in SIGNS_OF_A_PASSING_FAULT):
                    raise
            time.sleep(seconds)
        return function(*arguments, **options)

    return patient
