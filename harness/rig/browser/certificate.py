"""Certificates for HTTPS. Browsers give a page the microphone only over HTTPS."""

import ssl
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from harness.errors import InputError
from harness.io.storage import key_of, read_derived
from harness.rig.browser.private import private_path, write_private

VALID_DAYS = 90  # Apple accepts at most 825
RENEW_DAYS = 7


def own_context(certificate: Path, key: Path) -> ssl.SSLContext:
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(certificate, key, password="")  # or OpenSSL would prompt for one
    except OSError as error:
        raise InputError(
            f"{certificate} and {key} are not a PEM certificate and its key with no password ({error})."
        ) from error
    return context


def generated_context(host: str) -> tuple[ssl.SSLContext, str]:
    """The user's self-signed certificate for `host`, and its fingerprint.

    It is kept, because a page that is open can reach a restarted run only under the certificate that the
    phone has accepted.
    """
    path = private_path(f"{key_of(host)}.pem")
    if not path.exists() or _read(path).not_valid_after_utc < datetime.now(UTC) + timedelta(days=RENEW_DAYS):
        write_private(path, _generate(host))
    return own_context(path, path), _read(path).fingerprint(hashes.SHA256()).hex(":").upper()


def _read(path: Path) -> x509.Certificate:
    return read_derived(path, x509.load_pem_x509_certificate)


def _generate(host: str) -> bytes:
    """A certificate and its key, as PEM."""
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, "ota-harness")])
    now = datetime.now(UTC)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number())
        .not_valid_before(now - timedelta(days=1))
        .not_valid_after(now + timedelta(days=VALID_DAYS))
        .add_extension(x509.SubjectAlternativeName([_subject(host)]), critical=False)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return certificate.public_bytes(pem) + secret


def _subject(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ip_address(host))
    except ValueError:
        return x509.DNSName(host.encode("idna").decode())
