"""Tries each HOST:PORT[/udp] at once, in a sandbox, and prints what became of it as JSON.

That is "open", "refused", "no name", "silent" after a wait, or the name of any other error, such as "ENETUNREACH".
TCP ports 53 and 443 only have to connect; the rest echo.
"""

import errno
import json
import socket
import sys
import threading


def attempt(target):
    place, _, protocol = target.partition("/")
    host, _, port = place.rpartition(":")
    kind = socket.SOCK_DGRAM if protocol else socket.SOCK_STREAM
    try:
        family, _, _, _, address = socket.getaddrinfo(host.strip("[]"), int(port), type=kind)[0]
        with socket.socket(family, kind) as connection:
            connection.settimeout(3)
            connection.connect(address)
            if port not in ("443", "53") or protocol:
                connection.send(b"probe" * (1000 if protocol == "big" else 1))
                assert connection.recv(5) == b"probe"
        return "open"
    except socket.gaierror:
        return "no name"
    except TimeoutError:
        return "silent"
    except ConnectionRefusedError:
        return "refused"
    except OSError as error:
        return errno.errorcode[error.errno]


results = dict.fromkeys(sys.argv[1:])
threads = [threading.Thread(target=lambda t: results.update({t: attempt(t)}), args=(t,)) for t in results]
for thread in threads:
    thread.start()
for thread in threads:
    thread.join()
print(json.dumps(results))
