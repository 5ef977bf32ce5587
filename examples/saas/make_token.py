"""Prints a signed token with the given claims, as your identity provider would.

    python3 make_token.py sub=ada plan=pro workspace=acme

The first run writes a random signing key to jwks.json in the current directory, for Envoy to read.
"""

import base64
import hmac
import json
import pathlib
import secrets
import sys
import time

KEYS = pathlib.Path("jwks.json")


def encode(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


def signing_key() -> bytes:
    if not KEYS.exists():
        key = {"kty": "oct", "alg": "HS256", "k": encode(secrets.token_bytes(32))}
        KEYS.touch(mode=0o600)
        KEYS.write_text(json.dumps({"keys": [key]}))
    return base64.urlsafe_b64decode(json.loads(KEYS.read_text())["keys"][0]["k"] + "=")


def main(arguments: list[str]) -> None:
    if not all("=" in each for each in arguments):
        sys.exit(__doc__)
    claims = {"iss": "https://auth.example.com", "aud": "api", "exp": int(time.time()) + 3600}
    claims.update(each.partition("=")[::2] for each in arguments)
    header = {"alg": "HS256", "typ": "JWT"}
    text = ".".join(encode(json.dumps(part).encode()) for part in (header, claims))
    print(f"{text}.{encode(hmac.digest(signing_key(), text.encode(), 'sha256'))}")


if __name__ == "__main__":
    main(sys.argv[1:])
