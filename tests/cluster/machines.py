"""Machines made of namespaces: each has its own network, processes, host name and home, and no route out."""

import ctypes
import os
import shutil
import socket
import subprocess
import sys
import sysconfig
import tempfile
import time
import venv
from contextlib import ExitStack, contextmanager, suppress
from importlib.metadata import distribution
from pathlib import Path

import psutil
import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

REPOSITORY = Path(__file__).parents[2]
UNSHARE = ["unshare", "--net", "--uts", "--mount", "--pid", "--mount-proc", "--kill-child"]


def need(*programs):
    if missing := [name for name in programs if not shutil.which(name)]:
        pytest.skip(f"not installed: {', '.join(missing)}")


def wait_for(condition, what, seconds=180):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.2)
    return found


class Site:
    """`shared` is a folder that all machines see. `own` has one path, and another content on each."""

    def __init__(self, cleanup):
        need("unshare", "nsenter", "ip")
        if subprocess.run([*UNSHARE, "ip", "link", "add", "type", "veth"], capture_output=True).returncode:
            pytest.skip("making namespaces needs root")
        self.cleanup, self.machines = cleanup, []
        # Short, since Ray's sockets lie below it.
        self.shared = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="", dir="/tmp")))
        self.shared.chmod(0o755)
        self.own, self.hosts = self.shared / "own", self.shared / "hosts"
        self.own.mkdir()
        self.hosts.write_text("127.0.0.1 localhost\n")

    def machine(self, name, python=sys.executable):
        self.machines.append(Machine(self, name, Path(python), f"10.77.0.{len(self.machines) + 1}"))
        with self.hosts.open("a") as hosts:
            hosts.write(f"{self.machines[-1].address} {name}\n")
        return self.machines[-1]

    def connect(self, hub, *others):
        hub.shell(f"ip link add lan type bridge; ip address add {hub.address}/24 dev lan; ip link set lan up")
        for other in others:
            with hub.network():
                link = f"link add {other.name} master lan up type veth peer name lan netns {other.init.pid}"
                subprocess.run(["ip", *link.split()], check=True)
            other.shell(f"ip address add {other.address}/24 dev lan; ip link set lan up")


@contextmanager
def site():
    with ExitStack() as cleanup:
        yield Site(cleanup)


class Machine:
    def __init__(self, site, name, python, address):
        self.name, self.address, self.shared, self.started = name, address, site.shared, []
        self.home = site.shared / name  # where the test sees this machine's `own` folder
        (self.home / "tmp").mkdir(parents=True)
        # Nothing of the test's is inherited: MLflow turns its telemetry off when it sees pytest or CI.
        self.variables = {
            "PATH": f"{python.parent}:/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin",
            "HOME": str(site.own),
            "TMPDIR": str(site.own / "tmp"),
            "OMP_NUM_THREADS": "1",
            "LANG": "C.UTF-8",
        }
        holder = psutil.Popen([*UNSHARE, "sleep", "3600"])
        site.cleanup.callback(self._end, holder)
        [self.init] = wait_for(lambda: [one for one in holder.children() if one.name() == "sleep"], name)
        self.namespace = site.cleanup.enter_context(Path(f"/proc/{self.init.pid}/ns/net").open("rb"))  # noqa: SIM115
        self.shell(
            f"ip link set lo up; hostname {name}; mount -B {self.home} {site.own}; mount -B {site.hosts} /etc/hosts"
        )

    def start(self, *command, folder=None, **variables):
        """A process, with its output in the files `out` and `err`."""
        enter = ["nsenter", f"--target={self.init.pid}", "--net", "--uts", "--mount", "--pid"]
        files = [self.shared / f"{self.name}-{len(self.started)}.{kind}" for kind in ("out", "err")]
        with files[0].open("w") as out, files[1].open("w") as err:
            process = psutil.Popen(
                [*enter, "env", f"--chdir={folder or self.shared}", *map(str, command)],
                env=self.variables | variables,
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=err,
                start_new_session=True,
            )
        process.out, process.err = files
        self.started.append(process)
        return process

    def run(self, *command, status=0, **options):
        return finish(self.start(*command, **options), status)

    def shell(self, script):
        return self.run("sh", "-ec", script)

    @contextmanager
    def network(self):
        """This thread, and the processes that it starts, are on this machine's network."""
        with Path("/proc/thread-self/ns/net").open("rb") as before:
            _set_namespace(self.namespace)
            try:
                yield
            finally:
                _set_namespace(before)

    def wait_for_port(self, process, port, host="127.0.0.1"):
        def listening():
            assert process.poll() is None, output(process)
            with self.network(), socket.socket() as probe:
                return probe.connect_ex((host, port)) == 0

        wait_for(listening, f"port {port} of {self.name}")

    def processes(self):
        """The command lines of all that run here."""
        here, found = Path(f"/proc/{self.init.pid}/ns/pid").readlink(), []
        for process in psutil.process_iter():
            with suppress(OSError, psutil.Error):
                if Path(f"/proc/{process.pid}/ns/pid").readlink() == here and process != self.init:
                    found += filter(None, [" ".join(process.cmdline())])
        return found

    def power_off(self):
        """With a namespace's first process, the kernel ends all the others."""
        with suppress(psutil.NoSuchProcess):
            self.init.kill()

    def _end(self, holder):
        holder.kill()
        for process in (*self.started, holder):
            process.wait()


def finish(process, status=0):
    assert process.wait(400) == status, output(process)
    return process


def output(process):
    return process.out.read_text() + process.err.read_text()


def install(folder, requirements):
    """A virtual environment that links to these distributions and what they require, and to no other."""
    venv.create(folder, symlinks=True)
    python, packages = folder / "bin/python", Path(sysconfig.get_path("purelib", vars={"base": folder}))
    waiting, seen = [Requirement(line) for line in requirements], set()
    while waiting:
        asked = waiting.pop()
        if (key := (canonicalize_name(asked.name), *sorted(asked.extras))) in seen:
            continue
        seen.add(key)
        found = distribution(asked.name)
        assert asked.specifier.contains(found.version, prereleases=True)
        for top in {file.parts[0] for file in found.files} - {"..", "__pycache__"}:
            with suppress(FileExistsError):
                (packages / top).symlink_to(found.locate_file(top))
        for entry in found.entry_points.select(group="console_scripts"):
            script = folder / "bin" / entry.name
            script.write_text(f"#!{python}\nimport sys, {entry.module}\nsys.exit({entry.module}.{entry.attr}())\n")
            script.chmod(0o755)
        for one in map(Requirement, found.requires or ()):
            if not one.marker or any(one.marker.evaluate({"extra": extra}) for extra in ("", *asked.extras)):
                waiting.append(one)
    return python


def _set_namespace(file):
    if ctypes.CDLL(None, use_errno=True).setns(file.fileno(), 0):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
