"""Estimates as Open Sound Control messages over UDP, in the form that openMHA's osc2ac reads."""

import logging
import socket

import numpy as np

from ..estimates import Estimates
from .base import Writer

logger = logging.getLogger("rtclf")

FIELD_BY_ADDRESS = {
    "/rtclf/shares": "share",
    "/rtclf/scene": "scene",
    "/rtclf/speech_probability": "speech_probability",
    "/rtclf/tags": "tag_probability",
}


def _encode_string(text: str) -> bytes:
    return text.encode() + b"\0" * (4 - len(text) % 4)


class OscWriter(Writer):
    """Sends one OSC 1.0 message of floats for each field and frame. No name ever reaches the receiver."""

    def __init__(self, host: str, port: int) -> None:
        try:
            candidates = socket.getaddrinfo(host, port, type=socket.SOCK_DGRAM)
        except (OSError, UnicodeError) as error:
            raise OSError(f"cannot resolve the OSC host {host!r}") from error
        # IPv4 first: "localhost" may also be ::1, where few OSC receivers listen.
        family, socket_type, _, _, address = min(candidates, key=lambda entry: entry[0] != socket.AF_INET)
        self._socket = socket.socket(family, socket_type)  # unconnected, so the receiver may restart
        self._address, self._has_warned = address, False
        self._header_by_field: dict[str, bytes] = {}

    def write_estimates(self, estimates: Estimates) -> None:
        self._header_by_field = self._header_by_field or {
            field: _encode_string(address) + _encode_string("," + "f" * getattr(estimates, field)[0].size)
            for address, field in FIELD_BY_ADDRESS.items()
            if estimates.schema.has_field(field)
        }
        messages = [
            (header, np.asarray(getattr(estimates, field), ">f4"))
            for field, header in self._header_by_field.items()
        ]
        try:
            for row in range(len(estimates)):
                for header, values in messages:
                    self._socket.sendto(header + values[row : row + 1].tobytes(), self._address)
        except OSError as error:  # a network outage must not end a long recording
            if not self._has_warned:
                logger.warning("cannot send OSC (%s); retrying with each frame", error.strerror)
            self._has_warned = True

    def close(self) -> None:
        self._socket.close()
