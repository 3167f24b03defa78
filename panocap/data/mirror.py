"""A folder or a server that stands in for the official archives."""

from dataclasses import dataclass
from pathlib import Path

import requests

from panocap.data.download import Remote, is_url
from panocap.errors import PanocapError
from panocap.files import digest_of, write_text


@dataclass(frozen=True)
class Mirror:
    base: str
    checksums: dict[str, str]

    def replace(self, path: str, official: Remote) -> Remote:
        """The mirror's copy of `official`, which it keeps at the relative `path`."""
        checksum = self.checksums.get(path, official.checksum)
        size = official.size if checksum == official.checksum else 0
        return Remote(f"{self.base.rstrip('/')}/{path}", checksum, size)


def open_mirror(base: str, cache: Path, refresh: bool = True) -> Mirror:
    """Read the mirror's SHA256SUMS. A server's is kept in `cache`, for nodes without a network."""
    if is_url(base):
        listing = cache / f"{digest_of(base)}.SHA256SUMS"
        if refresh or not listing.exists():
            _fetch_listing(f"{base.rstrip('/')}/SHA256SUMS", listing)
    elif Path(base).is_dir():
        listing = Path(base) / "SHA256SUMS"
    else:
        raise PanocapError(f"mirror: {base} is neither a folder nor an http(s) URL. Correct it.")
    return Mirror(base, _parse(listing, base) if listing.exists() else {})


def _fetch_listing(url: str, listing: Path) -> None:
    try:
        response = requests.get(url, timeout=5)
        if response.status_code not in (403, 404):  # S3 says 403 for a file that is not there.
            response.raise_for_status()
    except requests.RequestException as error:
        if listing.exists():
            return
        raise PanocapError(
            f"mirror: cannot reach {url} ({type(error).__name__}). Check the URL and the network."
        ) from None
    write_text(listing, response.content.decode("utf-8-sig", "replace") if response.ok else "")


def _parse(listing: Path, base: str) -> dict[str, str]:
    content = listing.read_bytes()
    utf16 = content.startswith((b"\xff\xfe", b"\xfe\xff"))  # PowerShell's `>`.
    checksums = {}
    for number, line in enumerate(
        content.decode("utf-16" if utf16 else "utf-8-sig", "replace").splitlines(), 1
    ):
        fields = line.split(maxsplit=1)
        if not fields or fields[0].startswith("#"):
            continue
        if len(fields) != 2 or len(fields[0]) != 64:
            raise PanocapError(
                f"Line {number} of SHA256SUMS in {base} is not a checksum and a path. "
                "Write the file with `sha256sum`."
            )
        path = fields[1].strip().lstrip("*").replace("\\", "/").removeprefix("./")
        checksums[path] = f"sha256:{fields[0].lower()}"
    return checksums
