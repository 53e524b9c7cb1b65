"""A server's URL as people type it, parted into what may be shown and what signs in."""

from base64 import b64encode
from urllib.parse import unquote_to_bytes, urlsplit

from ..errors import InputError

# It quotes nothing: in a URL that cannot be read, any part may be the password.
_BAD_URL = (
    "that is not a server's URL: it must be like http://127.0.0.1:8471, with no query, "
    "and with any / ? or # of a password percent-encoded"
)


class Address:
    def __init__(self, url: str, token: str | None) -> None:
        try:
            parts = urlsplit(url.strip())
            sound = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            sound = False
        if not sound or parts.query or "@" in parts.path + parts.fragment:
            raise InputError("bad_url", _BAD_URL)
        credentials, _, self.netloc = parts.netloc.rpartition("@")
        self.scheme = parts.scheme
        self.url = f"{self.scheme}://{self.netloc}{parts.path.rstrip('/').removesuffix('/v1')}"
        """Holds no secret."""
        if " " in self.url or not self.url.isprintable():
            raise InputError("bad_url", _BAD_URL)
        self.is_local = parts.hostname in ("127.0.0.1", "localhost", "::1")
        token = (token or "").strip()
        if not all("!" <= character <= "~" for character in token):
            raise InputError("bad_token", "a token is printable ASCII with no spaces")
        self.authorization = f"Bearer {token}" if token else ""
        if credentials:
            pair = unquote_to_bytes(f"{parts.username}:{parts.password or ''}")
            self.authorization = f"Basic {b64encode(pair).decode()}"
