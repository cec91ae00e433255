"""Stands in for Slack or a pager: it prints each alert that is posted to http://127.0.0.1:8765."""

import json
from http.server import BaseHTTPRequestHandler, HTTPServer


class Pager(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        print(message["text"], flush=True)
        self.send_response_only(200)
        self.end_headers()


if __name__ == "__main__":
    HTTPServer(("127.0.0.1", 8765), Pager).serve_forever()
