"""A URL's parts, and which of them are secret.

It is split here and not by `urllib`, since people type keys with a slash in them, names with
spaces, and globs with a question mark.
"""

import re
from dataclasses import dataclass, field
from urllib.parse import quote, unquote

BUCKET_SCHEMES = ("s3", "gs", "gcs")

# The second form is what `pathlib` makes of a URL.
_SCHEME = re.compile(r"\s*(?:([a-z][a-z0-9+.:-]+)://|(s3|gs|gcs|abfss?|hdfs):/)", re.IGNORECASE)
_LOGIN = re.compile(r"(?:[^/:@?]*:[^@]*@(?:[^/]*@)?|[^/:@?]*@)")
_PORT = re.compile(r"[^/:@]*:\d+[/?]")
_QUERY = re.compile(r"\?(?=[\w.-]+=)")
# Amazon's and Google's two versions, CloudFront's, and Azure's. pyarrow takes the last on abfs://.
_PRESIGNED = re.compile(
    r"\s*(?:https?|s3a?|gs|gcs):/.*[?&](?:amp;)?(?:x-amz-signature|x-goog-signature|signature|sig)=",
    re.IGNORECASE,
)
_NAMED_BY_USER = ("abfs", "abfss", "hdfs")  # where that is a container, or no credential
_PUBLIC_OPTIONS = (
    *("region", "scheme", "endpoint_override", "allow_bucket_creation", "allow_bucket_deletion"),
    *("allow_delayed_open", "force_virtual_addressing", "tls_ca_file_path", "tls_ca_dir_path"),
    *("tls_verify_certificates", "location", "project_id", "retry_limit_seconds", "enable_tls"),
    *("blob_storage_authority", "dfs_storage_authority", "credential_kind", "user"),
)


@dataclass(frozen=True)
class Url:
    """A parsed URL. Any query option that is not known to be harmless counts as a secret."""

    scheme: str
    host: str
    path: str = ""
    login: str = field(default="", repr=False)
    query: str = field(default="", repr=False)

    @classmethod
    def parse(cls, text: str) -> "Url | None":
        if (start := _SCHEME.match(text)) is None:
            return None
        scheme, rest, login = (start[1] or start[2]).lower(), text[start.end() :], ""
        has_port = scheme not in BUCKET_SCHEMES and _PORT.match(rest)
        if not has_port and (match := _LOGIN.match(rest)):
            login, rest = match[0][:-1], rest[match.end() :]
        rest, *query = _QUERY.split(rest, 1)
        host, _, path = rest.partition("/")
        if scheme in BUCKET_SCHEMES and ":" in host:
            raise ValueError(
                f"This {scheme}:// URL has a colon in its bucket's name. Keys end with '@', as in "
                f"{scheme}://KEY:SECRET@bucket/name, and a server goes in ?endpoint_override=."
            )
        return cls(scheme, host, path, login, "".join(query).strip())

    @property
    def origin(self) -> str:
        """The scheme and host, without secrets."""
        user = f"{self._public_user}@" if self._public_user else ""
        return f"{self.scheme}://{user}{self.host}"

    @property
    def options(self) -> str:
        """The query from its question mark on, without secrets."""
        public = "&".join(filter(_is_public, self.query.split("&")))
        return f"?{public}" if public else ""

    @property
    def secrets(self) -> list[str]:
        user, _, password = self.login.partition(":")
        hidden = (
            option.partition("=")[2] for option in self.query.split("&") if not _is_public(option)
        )
        return list(filter(None, [password, "" if self._public_user else user, *hidden]))

    def with_secrets(self, path: str) -> str:
        """The full URL of `path`, with credentials escaped for a strict parser."""
        login = ":".join(quote(unquote(part), safe="") for part in self.login.split(":", 1))
        query = f"?{self.query}" if self.query else ""
        authority = f"{login}@{self.host}" if login else self.host
        return f"{self.scheme}://{authority}/{path}{query}"

    def scrubbed(self, text: str) -> str:
        """`text`, such as a library's error, with this URL's secrets masked."""
        forms = {
            form
            for secret in self.secrets
            for form in (secret, unquote(secret), quote(unquote(secret), safe=""))
        }
        for form in sorted(forms, key=len, reverse=True):
            text = text.replace(form, "***")
        return text

    @property
    def _public_user(self) -> str:
        user = self.login.partition(":")[0]
        return user if self.scheme in _NAMED_BY_USER or self.login == "anonymous" else ""


def refuse_presigned(text: str) -> None:
    """Raise if `text` is a presigned URL. The error leaves out all from the question mark on."""
    if _PRESIGNED.match(text):
        address = without_secrets(text.strip()).partition("?")[0].partition("&")[0]
        raise ValueError(
            f"{address!r} is given as a presigned URL, which nbfeed cannot use: its signature "
            "allows one kind of request for one object, and no listing. Pass the object's own "
            "URL, such as s3://bucket/name, gs://bucket/name or "
            "abfs://container@account.dfs.core.windows.net/name, with credentials in the "
            "environment; or download the file and pass its path."
        )


def is_bucket_url(text: str) -> bool:
    return text.lower().startswith(tuple(f"{scheme}://" for scheme in BUCKET_SCHEMES))


def without_secrets(text: str) -> str:
    """`text` unchanged, or without its credentials if it is a URL that has some."""
    try:
        url = Url.parse(text)
    except ValueError:
        return text.partition("/")[0] + "//"
    if url is None and _PRESIGNED.match(text):  # as `pathlib` spells it, with one slash
        return text.partition("?")[0]
    if url is None or not url.secrets:
        return text
    path = f"/{url.path}" if url.path else ""
    return f"{url.origin}{path}{url.options}"


def _is_public(option: str) -> bool:
    name, _, value = option.partition("=")
    return name in _PUBLIC_OPTIONS and "@" not in unquote(value)
