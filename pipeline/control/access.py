"""Whether the TLS files can be used on this machine."""

from __future__ import annotations

import ssl
from pathlib import Path

from pipeline.errors import PipelineError
from pipeline.protocol.settings import HubSettings


def check_tls(settings: HubSettings) -> None:
    """Load the files as the gateway will, so that a mistake stops the start and not each restart."""
    if not settings.tls_certificate:
        if settings.tls_key:
            raise PipelineError("TlsKey is set without TlsCertificate; set both, or neither")
        return
    for name, path in (("TlsCertificate", settings.tls_certificate), ("TlsKey", settings.tls_key)):
        try:
            Path(path).open("rb").close()
        except OSError as error:
            raise PipelineError(
                f"cannot read {name} {path} ({error.strerror}); check its name and permissions"
            ) from None

    def refuse_passphrase() -> str:
        raise PipelineError(f"TlsKey {settings.tls_key} has a passphrase; remove it with `openssl pkey`")

    try:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(settings.tls_certificate, settings.tls_key, refuse_passphrase)
    except ssl.SSLError:
        raise PipelineError(
            f"TlsCertificate {settings.tls_certificate} and TlsKey {settings.tls_key} are not a certificate"
            " and its key; give both in PEM form"
        ) from None
