"""Delivery to Apprise URLs. A URL is a secret, so a receiver is named by its number and service."""

import hashlib
import logging
import re
import threading
from typing import NamedTuple
from urllib.parse import parse_qsl

from apprise import Apprise, AppriseAsset, NotifyBase, NotifyFormat, NotifyType
from apprise.plugins.custom_json import NotifyJSON
from apprise.plugins.email import NotifyEmail
from apprise.plugins.workflows import NotifyWorkflows

from judder.errors import InputError, JudderError
from judder.notifier.message import NotificationMessage
from judder.settings import Settings

_HTTP_STATUS_PATTERN = re.compile(r"error=(\d{3})\b")  # in Apprise's log messages
_TEAMS_MAX_BODY_LENGTH = 4_000  # Apprise's limit of 1,000 characters fits only three machines
_NOTIFY_TYPES_BY_RANK = (NotifyType.SUCCESS, NotifyType.WARNING, NotifyType.FAILURE)
# A message is sent again if its response is late, so this is far above Apprise's default of 4 s.
_RESPONSE_TIMEOUT_SECONDS = 60.0
_MAX_CONNECTIONS_PER_URL = 3  # mail servers limit the concurrent connections of one login
# The attributes in which Apprise's services list the addresses that each get their own request.
_ADDRESS_ATTRIBUTES = ("targets", "channels", "rooms", "users", "topics", "phone")
_COPY_ATTRIBUTES = ("cc", "bcc")


def create_receivers(settings: Settings) -> list[Receiver]:
    """Return a receiver for each address of each URL in ``settings``. ``#`` starts a comment line.

    Apprise reports one result for all addresses of a URL, so one dead address would make the others
    receive every retry.
    """
    # Apprise's log messages contain URLs, tokens and server responses.
    logging.getLogger("apprise").propagate = False
    lines = (
        line for line in settings.notify_urls.splitlines() if not line.lstrip().startswith("#")
    )
    urls = dict.fromkeys(url for line in lines for url in line.split())
    receivers = []
    for number, url in enumerate(urls, 1):
        semaphore = threading.Semaphore(_MAX_CONNECTIONS_PER_URL)
        addresses = _list_addresses(_create_service(number, url))
        by_address = [Receiver(number, url, semaphore, address) for address in addresses]
        receivers += by_address or [Receiver(number, url)]
    return receivers


class _Address(NamedTuple):
    number: int  # within its URL, from 1
    attribute: str
    value: object


def _create_service(number: int, url: str) -> NotifyBase:
    asset = AppriseAsset(
        app_id="Judder",
        app_desc="Judder",
        image_url_mask="",  # Apprise would link to its own images on the internet
        image_url_logo="",
        http_redirects=False,  # a login page would count as a successful delivery
        service_timeout=3 * _RESPONSE_TIMEOUT_SECONDS,
    )
    apprise = Apprise(asset=asset)
    if not apprise.add(url) or len(apprise) != 1:
        raise InputError(
            f"URL number {number} in JUDDER_NOTIFY_URLS is not a valid Apprise URL",
            "Write a webhook's https:// as jsons://, and http:// as json://. Separate URLs "
            "with spaces or newlines. docs/reference/notifications.md lists other services.",
        )
    service: NotifyBase = apprise[0]
    parameters = _parse_parameters(url)
    if "rto" not in parameters:
        service.socket_read_timeout = _RESPONSE_TIMEOUT_SECONDS
    if isinstance(service, NotifyEmail) and "cto" not in parameters:
        service.socket_connect_timeout = _RESPONSE_TIMEOUT_SECONDS  # it covers every SMTP response
    # By default, `workflows://` builds the path for the hosts that Teams used until November 2025.
    if isinstance(service, NotifyWorkflows) and "powerplatform" in service.host:
        service.power_automate = True
    return service


def _parse_parameters(url: str) -> dict[str, str]:
    return {key.lower(): value for key, value in parse_qsl(url.partition("?")[2])}


def _list_addresses(service: NotifyBase) -> list[_Address]:
    """List the addresses of ``service``, or none if it sends a single request for all of them."""
    items = [
        (attribute, value)
        for attribute in _ADDRESS_ATTRIBUTES
        if isinstance(values := getattr(service, attribute, None), list)
        for value in values
    ]
    if len(items) != len(service):
        return []
    if isinstance(service, NotifyEmail):
        copies = (service.cc | service.bcc) - {address for _, address in service.targets}
        items += [("targets", (False, address)) for address in sorted(copies)]
    return [_Address(number, *item) for number, item in enumerate(items, 1) if len(items) > 1]


def _select_address(service: NotifyBase, address: _Address) -> None:
    for attribute in (*_ADDRESS_ATTRIBUTES, *_COPY_ATTRIBUTES):
        if isinstance(values := getattr(service, attribute, None), list | set):
            values.clear()
    getattr(service, address.attribute).append(address.value)


class Receiver:
    """A mailbox, chat channel or webhook.

    Args:
        number: The position of ``url`` among the URLs, from 1.
        url: The Apprise URL.
        semaphore: Limits the concurrent requests of all receivers of ``url``.
        address: The receiver's address, if ``url`` has several.
    """

    def __init__(
        self,
        number: int,
        url: str,
        semaphore: threading.Semaphore | None = None,
        address: _Address | None = None,
    ) -> None:
        self._url, self._address = url, address
        self._semaphore = semaphore or threading.Semaphore()
        self._service = _create_service(number, url)
        self.name = f"receiver {number} ({self._service.service_name})"
        if address:
            _select_address(self._service, address)
            self.name += f", address {address.number}"
        self._apprise = Apprise(self._service)
        per_alarm = _parse_parameters(url).get("per_alarm", "no")
        if per_alarm not in ("yes", "no"):
            raise InputError(f"per_alarm of {self.name} must be yes or no, got {per_alarm!r}")
        self.is_per_alarm = per_alarm == "yes"

    def derive_key(self, salt: str) -> str:
        """Return the receiver's key in Kafka: ``URL_HASH`` or ``URL_HASH.ADDRESS_HASH``.

        The hash is slow, to protect a password in the URL.
        """
        parts = [self._url, f"{self._url} {self._address.value}"] if self._address else [self._url]
        return ".".join(
            hashlib.scrypt(part.encode(), salt=salt.encode(), n=2**13, r=8, p=1).hex()[:20]
            for part in parts
        )

    def send(self, message: NotificationMessage) -> None:
        """Make one attempt. Raises ``JudderError`` unless the receiver accepts ``message``."""
        service = self._service
        if isinstance(service, NotifyJSON | NotifyEmail):
            service.headers["X-Judder-Id"] = message.id
        if isinstance(service, NotifyJSON):
            service.payload_extras |= {"id": message.id, "notices": message.to_payload()}
            if self.is_per_alarm:
                service.payload_extras["alarm_id"] = message.notices[0].alarm_id
        # A Markdown service also renders markup in the title, which Apprise does not escape. Its
        # title therefore contains no machine names.
        is_markdown = service.resolve_format(NotifyFormat.TEXT) == NotifyFormat.MARKDOWN
        title = message.summary if is_markdown else message.title
        max_length = service.body_maxlen - (0 if service.title_maxlen > 0 else len(title) + 2)
        if isinstance(service, NotifyWorkflows):
            max_length = _TEAMS_MAX_BODY_LENGTH
        max_rank = max(notice.rank for notice in message.notices)
        with self._semaphore:
            result = self._apprise.notify(
                message.format_body(max_length, markdown=is_markdown),
                title,
                _NOTIFY_TYPES_BY_RANK[min(max_rank, 2)],
                NotifyFormat.MARKDOWN if is_markdown else NotifyFormat.TEXT,
            )
        with result:
            if result:
                return
            log_text = " ".join(entry.message for entry in result.logs())
            if match := _HTTP_STATUS_PATTERN.search(log_text):
                detail = ", a redirect, which is not followed" if match[1][0] == "3" else ""
                raise JudderError(f"{self.name} responded with HTTP {match[1]}{detail}")
            raise JudderError(f"{self.name} is unreachable, or rejected the message")
