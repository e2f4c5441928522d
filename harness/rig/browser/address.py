"""Where to listen when the session does not say: on one private address, and never on a public one."""

import re
import socket
from collections.abc import Mapping
from ipaddress import ip_address, ip_network

import psutil

from harness.errors import InputError

# In order of how often Wi-Fi networks use them. The last is common for containers.
PRIVATE = [ip_network(network) for network in ("192.168.0.0/16", "10.0.0.0/8", "172.16.0.0/12")]
VIRTUAL = re.compile("br-|docker|ppp|tap|tun|utun|vbox|veth|virbr|virtualbox|vmnet|vmware|wg")
WIRELESS = ("wl", "wi-fi", "en0")


def interface_addresses() -> dict[str, str]:
    """Each IPv4 address of an interface that is up, with that interface's name."""
    up = {name for name, state in psutil.net_if_stats().items() if state.isup}
    return {
        address.address: name
        for name, addresses in psutil.net_if_addrs().items()
        for address in addresses
        if name in up and address.family == socket.AF_INET
    }


def choose_address(interfaces: Mapping[str, str]) -> str:
    """The private address that a phone on the same Wi-Fi is most likely to reach."""
    ranked = [
        (not name.lower().startswith(WIRELESS), rank, address)
        for address, name in interfaces.items()
        for rank, network in enumerate(PRIVATE)
        if ip_address(address) in network and not VIRTUAL.match(name.lower())
    ]
    if not ranked:
        found = ", ".join(f"{address} ({name})" for address, name in interfaces.items())
        raise InputError(
            "This computer is on no private network, so the phones' server was not started. Join the phones' "
            f"Wi-Fi or a hotspot, or name an address in `browser: {{host: ...}}`. It has: {found}."
        )
    return min(ranked)[-1]
