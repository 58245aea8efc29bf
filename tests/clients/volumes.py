"""Small file systems of a test's own. They need root."""

import os
import subprocess
from pathlib import Path

import pytest


def run(*command: str | Path) -> None:
    subprocess.run(command, check=True, capture_output=True)


class Volume:
    """An ext4 image on a loop device."""

    def __init__(self, folder: Path, size_mib: int) -> None:
        if os.geteuid() != 0:
            pytest.skip("this rig mounts a file system, which needs root")
        self.folder, self.image = folder, folder.with_suffix(".image")
        folder.mkdir()
        run("mkfs.ext4", "-q", "-m", "0", "-b", "4096", self.image, f"{size_mib}M")
        try:
            self.mount()
        except subprocess.CalledProcessError as refusal:
            pytest.skip(f"this rig needs a loop device: {refusal.stderr.decode().strip()}")

    def mount(self) -> None:
        # With a long commit interval, nothing becomes durable by luck.
        run("mount", "-o", "loop,commit=600", self.image, self.folder)

    def unmount(self) -> None:
        run("umount", self.folder)

    def cut_power(self) -> None:
        """Whatever has not reached the device is lost. Nothing may be using it."""
        copy = self.image.with_suffix(".copy")
        run("cp", "--sparse=always", self.image, copy)
        self.unmount()
        copy.replace(self.image)
        self.mount()
