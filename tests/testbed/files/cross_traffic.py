"""Keep a slow link's queue standing. The send buffer bounds it, so that nothing is dropped."""

import socket
import sys

SO_SNDBUFFORCE = 32
DISCARD_PORT = 9

with socket.socket(type=socket.SOCK_DGRAM) as sender:
    sender.setsockopt(socket.SOL_SOCKET, SO_SNDBUFFORCE, 200_000)
    while True:
        sender.sendto(bytes(1400), (sys.argv[1], DISCARD_PORT))
