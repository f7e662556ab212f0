"""The endpoint of the OPC UA server, and who may connect to it."""

import asyncio
import ipaddress
import logging
import re
from pathlib import Path
from typing import NamedTuple

from asyncua import ua
from asyncua.crypto.permission_rules import User, UserRole
from asyncua.server.server import Server
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey
from cryptography.hazmat.primitives.serialization import load_pem_private_key

from judder.console.security.authentication import Authenticator
from judder.console.security.users import UsersFile, compute_sha256
from judder.errors import InputError, JudderError
from judder.settings import Settings

_ANONYMOUS_APPLICATION_URI = "urn:judder:bridge"
_SECURE_POLICIES = [
    ua.SecurityPolicyType.Basic256Sha256_SignAndEncrypt,
    ua.SecurityPolicyType.Aes128Sha256RsaOaep_SignAndEncrypt,
    ua.SecurityPolicyType.Aes256Sha256RsaPss_SignAndEncrypt,
]
_CERTIFICATE_FIX = "docs/reference/opc-ua.md shows how to create them."
log = logging.getLogger("judder")


class Endpoint(NamedTuple):
    """Where the server listens."""

    url: str
    is_secure: bool  # whether it requires encryption and a login


def parse_endpoint(settings: Settings) -> Endpoint:
    """Return the endpoint. Raise `InputError` if it is beyond loopback and has no certificate."""
    match = re.fullmatch(r"(?:([\w.-]*|\[[\da-fA-F:.]+\]):)?(\d{1,5})", settings.opcua_listen)
    if not (match and 0 < int(match[2]) < 65_536):
        raise InputError(
            f"JUDDER_OPCUA_LISTEN is {settings.opcua_listen!r}", "Write it as HOST:PORT."
        )
    host, is_secure = match[1] or "127.0.0.1", bool(settings.opcua_cert or settings.opcua_key)
    if not (is_secure or _is_loopback(host)):
        raise InputError(
            f"the OPC UA server needs a certificate and a login to listen on {host}",
            f"Set JUDDER_OPCUA_CERT and JUDDER_OPCUA_KEY; {_CERTIFICATE_FIX}",
        )
    return Endpoint(f"opc.tcp://{host}:{match[2]}", is_secure)


async def create_server(settings: Settings, endpoint: Endpoint) -> Server:
    """Return an initialized server on which no client has the right to change anything."""
    authenticator = None
    if endpoint.is_secure:
        application_uri = _read_application_uri(settings)
        authenticator = Authenticator(UsersFile(settings.users_file))
        if not authenticator.users.read().logins:
            fix = "Add one: judder users add NAME --role viewer"
            raise InputError("the OPC UA server has a certificate, but no login exists", fix)
    server = Server(user_manager=_UserManager(authenticator))
    await server.init()
    server.set_endpoint(endpoint.url)
    server.set_server_name("Judder")
    if endpoint.is_secure:
        await server.set_application_uri(application_uri)
        await server.load_certificate(Path(settings.opcua_cert), format="pem")
        await server.load_private_key(Path(settings.opcua_key), format="pem")
        server.set_security_policy(_SECURE_POLICIES)
        server.set_identity_tokens([ua.UserNameIdentityToken])
    else:
        await server.set_application_uri(_ANONYMOUS_APPLICATION_URI)
        server.set_security_policy([ua.SecurityPolicyType.NoSecurity])
        server.set_identity_tokens([ua.AnonymousIdentityToken])
    return server


class _UserManager:
    """Admits the console's logins, or anyone if there is no `authenticator`, but never an admin."""

    def __init__(self, authenticator: Authenticator | None) -> None:
        self._authenticator = authenticator

    async def get_user(
        self,
        iserver: object,
        username: str | None = None,
        password: str | None = None,
        certificate: bytes | None = None,
    ) -> User | None:
        if self._authenticator is None:
            return User(UserRole.User)
        if not (username and password and certificate):  # only an encrypted channel has the last
            return None
        # asyncua does not pass the client's address, so failures are counted by its certificate.
        client = compute_sha256(certificate.hex())
        try:
            login = await asyncio.to_thread(
                self._authenticator.verify_password, username, password, client
            )
        except JudderError as error:
            log.warning("An OPC UA login was refused: %s", error)
            return None
        return User(UserRole.User, login.name) if login else None


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host == "localhost"


def _read_application_uri(settings: Settings) -> str:
    """Validate the certificate and its key. Return its URI, which the server must announce."""
    try:
        certificate = x509.load_pem_x509_certificate(Path(settings.opcua_cert).read_bytes())
        key = load_pem_private_key(Path(settings.opcua_key).read_bytes(), None)
        names = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
        uris = names.get_values_for_type(x509.UniformResourceIdentifier)
    except OSError, ValueError, TypeError, x509.ExtensionNotFound:
        uris = []
    if not (
        uris and isinstance(key, RSAPrivateKey) and key.public_key() == certificate.public_key()
    ):
        raise InputError(
            "JUDDER_OPCUA_CERT and JUDDER_OPCUA_KEY must be the PEM files of a certificate that "
            "has an application URI, and of its unencrypted RSA key",
            _CERTIFICATE_FIX,
        )
    return uris[0]
