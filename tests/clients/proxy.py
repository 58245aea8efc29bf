"""Passes frames between two loopback ports, and can hold or drop them."""

import socket
import threading
from contextlib import suppress
from typing import Literal

from processes import free_port


class Proxy:
    """Kafka's lengths are big-endian, and those of the peer protocol little-endian."""

    def __init__(self, target: str, order: Literal["big", "little"]) -> None:
        self.target, self.order, port = ("127.0.0.1", int(target.split(":")[1])), order, free_port()
        self.address, self.listener = f"127.0.0.1:{port}", socket.create_server(("127.0.0.1", port))
        # Towards the target, and back. While one is clear, frames wait.
        self.open = (threading.Event(), threading.Event())
        self.drops_answers, self.dropped = False, 0
        self.release()
        threading.Thread(target=self.accept, daemon=True).start()

    def release(self) -> None:
        self.drops_answers = False
        for each in self.open:
            each.set()

    def close(self) -> None:
        self.release()
        self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()

    def accept(self) -> None:
        with suppress(OSError):
            while True:
                threading.Thread(target=self.serve, args=[self.listener.accept()[0]], daemon=True).start()

    def serve(self, client: socket.socket) -> None:
        with suppress(OSError), client, socket.create_connection(self.target) as server:
            back = threading.Thread(target=self.forward, args=[server, client, 1], daemon=True)
            back.start()
            self.forward(client, server, 0)
            back.join()

    def forward(self, source: socket.socket, sink: socket.socket, way: int) -> None:
        """As with TCP, a connection that has lost a frame passes no more."""
        has_lost = False
        with suppress(OSError), source.makefile("rb") as frames:
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while length := frames.read(4):
                frame = length + frames.read(int.from_bytes(length, self.order))
                self.open[way].wait()
                has_lost |= way == 1 and self.drops_answers
                if not has_lost:
                    sink.sendall(frame)
                elif self.drops_answers:
                    self.dropped += 1
                else:
                    break
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)
