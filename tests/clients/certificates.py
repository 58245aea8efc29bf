"""An authority for a test, and the certificates that it signs."""

import subprocess
from pathlib import Path

REQUEST = "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -days 2"


class Authority:
    def __init__(self, folder: Path, name: str = "ca") -> None:
        self.folder, self.file, self.key = folder, folder / f"{name}.pem", folder / f"{name}.key"
        self.request(f"/CN={name}", self.file, self.key)

    @staticmethod
    def request(subject: str, file: Path, key: Path, *flags: str | Path) -> None:
        command = [*REQUEST.split(), "-subj", subject, "-out", file, "-keyout", key, *flags]
        subprocess.run(command, check=True, capture_output=True)

    def issue(self, name: str, subject: str) -> Path:
        """A key and its certificate for loopback, in one file that replaces any of that name."""
        file, key, both = (self.folder / f"{name}.{kind}" for kind in ("crt", "key", "pem"))
        leaf = [
            "-addext",
            "subjectAltName=IP:127.0.0.1,DNS:localhost",
            "-addext",
            "basicConstraints=CA:FALSE",
        ]
        self.request(subject, file, key, "-CA", self.file, "-CAkey", self.key, *leaf)
        key.write_text(key.read_text() + file.read_text())
        return key.replace(both)
