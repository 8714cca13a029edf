"""Throwaway certificates."""

import ipaddress
from datetime import datetime, timedelta, timezone
from pathlib import Path
from typing import Any, NamedTuple, Optional, Sequence

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from harness.host import LOOPBACK


class Certificate(NamedTuple):
    path: Path
    key: Path

    @property
    def sandbox_flags(self) -> list[str]:
        return ["--tls-cert", str(self.path), "--tls-key", str(self.key)]


def _signer(issuer: Certificate) -> tuple[x509.Name, ec.EllipticCurvePrivateKey]:
    key = serialization.load_pem_private_key(issuer.key.read_bytes(), None)
    assert isinstance(key, ec.EllipticCurvePrivateKey)
    return x509.load_pem_x509_certificate(issuer.path.read_bytes()).subject, key


def certify(directory: Path, name: str, subject: str = "localhost",
            issuer: Optional[Certificate] = None, hosts: Sequence[str] = (),
            days: int = 30) -> Certificate:
    """For a host or a role called subject, or else for the hosts.

    With no issuer it signs itself, and can sign others. With days=-1 it has expired."""
    key: Any = ec.generate_private_key(ec.SECP256R1())  # its stub lacks private_bytes
    owner = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, subject)])
    issuer_name, issuer_key = _signer(issuer) if issuer else (owner, key)
    names = [x509.IPAddress(ipaddress.ip_address(host)) if host == LOOPBACK else x509.DNSName(host)
             for host in hosts or [subject]]
    now = datetime.now(timezone.utc)
    certificate = (
        x509.CertificateBuilder(issuer_name, owner, key.public_key(), x509.random_serial_number(),
                                now - timedelta(days=2), now + timedelta(days=days))
        .add_extension(x509.BasicConstraints(ca=not issuer, path_length=None), critical=True)
        .add_extension(x509.SubjectAlternativeName(names), critical=False)
        .sign(issuer_key, hashes.SHA256()))

    made = Certificate(directory / f"{name}.crt", directory / f"{name}.key")
    pem = serialization.Encoding.PEM
    made.path.write_bytes(certificate.public_bytes(pem))
    made.key.touch(0o600)  # libpq refuses a key that others can read
    made.key.write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()))
    return made
