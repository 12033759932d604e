"""An S3 bucket on loopback, with made-up keys."""

import logging
import os
from contextlib import contextmanager
from unittest import mock

import requests
from moto.server import ThreadedMotoServer


@contextmanager
def mock_bucket():
    """Yield the address of a folder in an empty bucket. This process and those that it starts can reach it."""
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    endpoint = "http://{}:{}".format(*server.get_host_and_port())
    environment = {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ACCESS_KEY_ID": "a",
        "AWS_SECRET_ACCESS_KEY": "b",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    try:
        with mock.patch.dict(os.environ, environment):
            requests.post(f"{endpoint}/moto-api/reset").raise_for_status()  # its servers in one process share buckets
            requests.put(f"{endpoint}/knees").raise_for_status()
            yield "s3://knees/kneetune"
    finally:
        server.stop()
