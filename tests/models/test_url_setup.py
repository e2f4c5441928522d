"""Servers as people really set them up: with private certificates, and headers copied from an example."""

import email
import ssl
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

import pytest

from harness.errors import InputError
from harness.models import open_model

x509 = pytest.importorskip("cryptography.x509")


def sign_itself(path, address, days):
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    key, name, now = (
        ec.generate_private_key(ec.SECP256R1()),
        x509.Name.from_rfc4514_string("CN=test"),
        datetime.now(UTC),
    )
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(9), now + timedelta(days))
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ip_address(address))]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    path.write_bytes(
        certificate.public_bytes(pem) + key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain)
    )


@pytest.fixture
def secure(server, tmp_path):
    """Turns TLS on for the server, and returns its certificate."""

    def with_certificate(address="127.0.0.1", days=1):
        sign_itself(tmp_path / "own.pem", address, days)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(tmp_path / "own.pem")
        accept = server.get_request

        def accept_securely():
            connection, client = accept()
            return context.wrap_socket(connection, server_side=True), client

        server.get_request, server.url = accept_securely, server.url.replace("http:", "https:")
        return str(tmp_path / "own.pem")

    return with_certificate


def test_an_untrusted_certificate_is_named_at_once_with_a_cure_that_works(
    secure, connect, clips, monkeypatch
):
    certificate = secure()
    model = connect()
    with pytest.raises(InputError, match=r"not trusted \(self.signed certificate\).*SSL_CERT_FILE"):
        model.predict(clips[:1])
    assert model.spec.usage.sent == 1
    monkeypatch.setenv("SSL_CERT_FILE", certificate)
    assert connect("labels: ['yes', 'no']").predict(clips[:1].abs()) == ["yes"]


@pytest.mark.parametrize(
    ("fault", "why"), [({"days": -1}, "has expired"), ({"address": "127.0.0.2"}, "mismatch")]
)
def test_a_certificate_that_does_not_hold_says_why(fault, why, secure, connect, clips, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", secure(**fault))
    with pytest.raises(InputError, match=why):
        connect().predict(clips[:1])


def test_https_to_a_plain_port_is_named(server, connect, clips):
    server.url = server.url.replace("http:", "https:")
    server.finish_request = lambda connection, _: (
        connection.recv(4096),
        connection.send(b"HTTP/1.0 400 No\r\n\r\n"),
    )
    with pytest.raises(InputError, match="does not speak TLS"):
        connect().predict(clips[:1])


@pytest.mark.parametrize(
    ("headers", "file_type"),
    [
        ("Content-Type: multipart/form-data", "audio/wav"),
        ("content-type: 'Multipart/Form-Data; boundary=copied', Content-Length: '12'", "audio/wav"),
        ("Content-Type: audio/x-wav", "audio/x-wav"),
    ],
)
def test_a_form_can_be_parsed_whatever_the_headers_say(headers, file_type, server, write_spec, clips):
    keys = f"url: '{server.url}', upload_field: sound, labels: ['yes', 'no'], headers: {{{headers}}}"
    open_model(write_spec(f"{{{keys}}}")).predict(clips[:1])
    [request] = server.requests
    form = email.message_from_bytes(
        f"Content-Type: {request.headers['Content-Type']}\r\n\r\n".encode() + request.body
    )
    [part] = form.get_payload()
    assert (part.get_param("name", header="Content-Disposition"), part["Content-Type"]) == (
        "sound",
        file_type,
    )
