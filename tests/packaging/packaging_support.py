"""What the packaging tests share."""

import shutil
import subprocess

import pytest

from harness.host import LOOPBACK, REPO, free_port, pgbq_binary

PACKAGING = REPO / "packaging"


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"needs {program}")


def run(*command, expect=0, **options):
    result = subprocess.run([str(word) for word in command], stdout=subprocess.PIPE,
                            stderr=subprocess.STDOUT, text=True, **options)
    assert result.returncode == expect, result.stdout
    return result.stdout


def settings_error(folder, text="", variables=None):
    """What pgbq says is wrong with the settings, or None.

    Reading the hash key is the last step of loading them, so a key that is missing stops pgbq
    after every other check and before any connection."""
    file = folder / "settings.yaml"
    file.write_text(text)
    address = f"{LOOPBACK}:{free_port()}"
    output = run(pgbq_binary(), "check", "--config", file,
                 "--hash-key-file", folder / "missing.key",
                 "--rest-endpoint", f"http://{address}", "--grpc-endpoint", f"http://{address}",
                 env={**(variables or {}), "GCE_METADATA_HOST": address}, expect=78)
    return None if "missing.key" in output else output
