"""A Google Cloud bucket on loopback, for an account that may use its objects and may not read the bucket itself."""

import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, quote, unquote, urlsplit


class Handler(BaseHTTPRequestHandler):
    """As much of the JSON API as Arrow calls."""

    protocol_version = "HTTP/1.1"

    def handle_any(self):
        objects, address = self.server.objects, urlsplit(self.path)
        query = dict(parse_qsl(address.query))
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if query.get("uploadType") == "resumable":
            name = query.get("name") or json.loads(body)["name"]
            self.server.uploads[name] = b""
            return self.answer(200, {}, Location=f"http://{self.headers['Host']}/uploading/{quote(name, safe='')}")
        if address.path.startswith("/uploading/"):
            return self.take_part(unquote(address.path.removeprefix("/uploading/")), body)
        found = re.search(r"/b/knees/o(?:/(.+))?$", address.path)
        if not found:
            self.server.denied.append(self.path)
            return self.answer(403, {"error": {"code": 403, "message": "no storage.buckets.get access"}})
        if not found[1]:
            return self.answer(200, self.listing(query.get("prefix", ""), query.get("delimiter")))
        name = unquote(found[1])
        if name not in objects:
            return self.answer(404, {"error": {"code": 404, "message": "no such object"}})
        if self.command == "DELETE":
            del objects[name]
            return self.answer(204, b"")
        return self.answer(200, objects[name] if query.get("alt") == "media" else self.described(name))

    do_GET = do_POST = do_PUT = do_DELETE = handle_any

    def take_part(self, name, body):
        uploads = self.server.uploads
        uploads[name] += body
        if self.headers["Content-Range"].endswith("/*"):  # more is to come
            return self.answer(308, b"", Range=f"bytes=0-{len(uploads[name]) - 1}")
        self.server.objects[name] = uploads.pop(name)
        return self.answer(200, self.described(name))

    def listing(self, prefix, delimiter):
        rests = [name.removeprefix(prefix) for name in sorted(self.server.objects) if name.startswith(prefix)]
        deeper = [rest for rest in rests if delimiter and delimiter in rest]
        folders = sorted({prefix + rest.partition("/")[0] + "/" for rest in deeper})
        return {"items": [self.described(prefix + rest) for rest in rests if rest not in deeper], "prefixes": folders}

    def described(self, name):
        return {"bucket": "knees", "name": name, "generation": "1", "size": str(len(self.server.objects[name]))}

    def answer(self, code, content, **headers):
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(code)
        for name, value in {"Content-Length": len(content), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass


@contextmanager
def mock_gcs():
    """Yield the address of a folder in an empty bucket. No request may have been for the bucket itself."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.objects, server.uploads, server.denied = {}, {}, []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        options = f"scheme=http&endpoint_override=127.0.0.1:{server.server_port}&retry_limit_seconds=2"
        try:
            yield f"gs://anonymous@knees/kneetune?{options}"
        finally:
            server.shutdown()
    assert not server.denied
