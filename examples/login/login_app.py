"""A stand-in for an app: `python3 login_app.py [PORT]`. Every account's password is "secret"."""

import http.server
import json
import sys


class LoginApp(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        try:
            status = self.log_in(json.loads(body)["password"]) if self.path == "/login" else 404
        except (LookupError, TypeError, ValueError):
            status = 400
        self.send_response(status)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_in(self, password: object) -> int:
        return 200 if password == "secret" else 401


if __name__ == "__main__":
    port = int(sys.argv[1]) if sys.argv[1:] else 9000
    http.server.ThreadingHTTPServer(("127.0.0.1", port), LoginApp).serve_forever()
