"""A real Docker engine with its own sockets, data, network and processes. It needs root or sudo."""

import contextlib
import io
import os
import pwd
import re
import shlex
import shutil
import socket
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import docker
import psutil
from docker.errors import DockerException

from tests.support.helpers import wait_until

IMAGE = "python:3.11-alpine"
"""Only the default's name. It holds busybox and nothing else."""
REGISTRY, SLOW_REGISTRY = "127.0.0.1:5000", "127.0.0.1:5001"
"""On the engine's own loopback."""
SUDO = ["sudo", "-n"] if os.geteuid() else []
USER = (os.getuid(), os.getgid()) if os.getuid() else (65534, 65534)
"""Somebody other than root."""
BECOME_USER = ["setpriv", f"--reuid={USER[0]}", f"--regid={USER[1]}", "--clear-groups"]
_UNPACKED = f"{sys.prefix}/servers/usr"
_PATH = f"/usr/sbin:/usr/bin:/sbin:/bin:/usr/local/bin:{_UNPACKED}/bin:{_UNPACKED}/sbin"


def program(name):
    found = shutil.which(name, path=_PATH)
    assert found, f"{name} is missing. `python3 packaging/bootstrap.py test` installs it."
    return found


class RealEngine:
    def __init__(self, *, rootless=False, hiding=None):
        """It sees an empty folder in place of `hiding`, as another machine would."""
        # A socket's path must be short, and a rootless engine's user must be able to reach it.
        self.folder = Path(tempfile.mkdtemp(prefix="engine-")).resolve()
        os.chown(self.folder, *USER)
        self.unix = f"unix://{self.folder}/docker.sock"
        self._rootless = rootless
        self._hiding = hiding
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.tcp = f"tcp://127.0.0.1:{self._listener.getsockname()[1]}"
        try:
            self.start()
        except AssertionError:
            self._clear_away()
            raise
        self.client = docker.APIClient(self.unix)
        self.make_image(IMAGE)

    def start(self):
        folder = self.folder
        (folder / "daemon.json").write_text("{}")
        (folder / "ids").write_text(f"{pwd.getpwuid(USER[0]).pw_name}:200000:65536\n")
        (folder / "registry.yml").write_text(
            "version: 0.1\nhttp: {addr: ':5000'}\n"
            f"storage: {{filesystem: {{rootdirectory: {folder}/registry}}}}\n"
        )
        daemon = (
            f"{program('dockerd')} --config-file daemon.json --host {self.unix} --pidfile /run/pid "
            f"--data-root {folder}/data --exec-root /run/docker --iptables=false"
        )
        if self._rootless:
            # Unless it has a network driver, a newer engine crashes when asked for its version.
            is_old = "version 20." in subprocess.getoutput(f"{program('dockerd')} --version")
            network = "host" if is_old else "slirp4netns"
            # Only root may be able to open the system's own.
            tunnel = (
                "" if is_old else "mount -t tmpfs net /dev/net; mknod -m666 /dev/net/tun c 10 200"
            )
            script = f"""
                {tunnel}
                mount --bind ids /etc/subuid; mount --bind ids /etc/subgid
                exec {shlex.join(BECOME_USER)} env HOME={folder} XDG_RUNTIME_DIR={folder} \
                    {program("rootlesskit")} --copy-up /run --copy-up /etc --state-dir kit \
                    --net {network} \
                    {daemon} --group 0 --bridge none --ip-forward=false </dev/null"""
        else:
            relay = shlex.join([sys.executable, str(Path(__file__).with_name("slow_relay.py"))])
            # Its TCP socket comes in as stdin, and so is on our loopback and not on its own.
            script = f"""
                {program("docker-registry")} serve registry.yml </dev/null &
                {relay} 5001 5000 </dev/null &
                export LISTEN_PID=$$ LISTEN_FDS=1
                exec {daemon} --host fd:// --group {USER[1]} 3<&0 </dev/null"""
        apart = ["unshare", "--net", "--mount", "--pid", "--kill-child", "--mount-proc"]
        setup = f"export PATH={_PATH}; mount -t tmpfs run /run; ip link set lo up"
        setup += f"; mount -t tmpfs other {self._hiding}" if self._hiding else ""
        with (folder / "log").open("w") as log:
            self._process = subprocess.Popen(
                [*SUDO, *apart, "sh", "-ec", setup + script],
                cwd=folder,
                stdin=self._listener,
                stdout=log,
                stderr=log,
            )
        try:
            wait_until(self._answers, 60)
        except AssertionError as error:
            error.add_note((folder / "log").read_text()[-2000:])
            raise

    def kill(self):
        """Its first process takes every other with it."""
        family = psutil.Process(self._process.pid).children(recursive=True)
        first = next(child for child in family if child.name() in ("dockerd", "rootlesskit"))
        subprocess.run([*SUDO, "sh", "-c", f"kill -9 {first.pid}"], check=True)
        self._process.wait()

    def close(self):
        self.client.close()
        self._clear_away()

    def _clear_away(self):
        if self._process.poll() is None:
            self.kill()
        self._listener.close()
        subprocess.run([*SUDO, "rm", "-rf", self.folder], check=True)

    def make_image(self, name, *changes, without=(), files=None):
        busybox = program("busybox")
        applets = set(subprocess.check_output([busybox, "--list"], text=True).split())
        files = dict(files or {})
        if without and "sh" not in without:
            # Busybox's own shell would find the programs inside itself.
            libraries = re.findall(r"(/\S+) \(", subprocess.getoutput("ldd /bin/sh"))
            files |= {path[1:]: Path(path).read_bytes() for path in ["/bin/sh", *libraries]}
            applets.remove("sh")
        passwd = b"root:x:0:0::/root:/bin/sh\napp:x:1000:1000::/home/app:/bin/sh\n"
        with tarfile.open(fileobj=(data := io.BytesIO()), mode="w") as archive:

            def add(path, content=b"", **fields):
                info = tarfile.TarInfo(path)
                for field, value in {"mode": 0o755, "size": len(content), **fields}.items():
                    setattr(info, field, value)
                archive.addfile(info, io.BytesIO(content))

            for folder in ("bin", "etc", "root", "tmp", "home", "home/app"):
                add(folder, type=tarfile.DIRTYPE)
            add("bin/busybox", Path(busybox).read_bytes())
            for applet in applets - {"busybox", *without}:
                add(f"bin/{applet}", type=tarfile.SYMTYPE, linkname="busybox")
            for path, content in {"etc/passwd": passwd, **files}.items():
                add(path, content)
        repository, tag = docker.utils.parse_repository_tag(name)
        self.client.import_image_from_data(data.getvalue(), repository, tag, list(changes))
        return name

    def publish(self, name, size):
        """Put an image in the registry, and leave the engine without it."""
        self.make_image(full := f"{REGISTRY}/{name}", files={"bulk": os.urandom(size)})
        wait_until(lambda: '"error"' not in self.client.push(full))
        self.client.remove_image(full)

    def damage_latest_layer(self):
        stored = [
            path for path in self.folder.glob("registry/**/data") if path.stat().st_size > 1e5
        ]
        layer = max(stored, key=lambda path: path.stat().st_mtime_ns)
        subprocess.run([*SUDO, "shred", "--exact", "-n1", layer], check=True)

    def containers(self, role=""):
        label = f"handrail.role={role}" if role else "handrail.role"
        return self.client.containers(all=True, filters={"label": label})

    def volumes(self):
        return self.client.volumes({"label": "handrail.installation"})["Volumes"] or []

    def serve_ssh(self, bin_folder):
        """Put an `ssh` in `bin_folder` that knows the host Builder, whose Docker is this engine."""
        folder = bin_folder.parent
        for key in ("host_key", "key"):
            keygen = [program("ssh-keygen"), "-qt", "ed25519", "-N", "", "-f", folder / key]
            subprocess.run(keygen, check=True)
        (folder / "passwd").write_text(
            f"root:*:0:0::{folder}:/bin/sh\nsshd:*:99:99::/:/bin/false\n"
        )
        # A newer server is in several programs, which are not where it expects them.
        parts = Path(_UNPACKED).glob("lib/openssh/sshd-*")
        helpers = "".join(f"Sshd{each.name[5:].title()}Path {each}\n" for each in parts)
        (folder / "sshd_config").write_text(
            f"HostKey {folder}/host_key\nAuthorizedKeysFile {folder}/key.pub\nStrictModes no\n"
            f"SetEnv DOCKER_HOST={self.unix}\nKexAlgorithms curve25519-sha256\n{helpers}"
        )
        server = (
            f"mount -t tmpfs run /run; mkdir /run/sshd; mount --bind {folder}/passwd /etc/passwd; "
            f"exec {program('sshd')} -i -f {folder}/sshd_config"
        )
        (folder / "ssh_config").write_text(
            f"Host Builder\nIdentityFile {folder}/key\nHost *\nUser root\nIdentitiesOnly yes\n"
            f"IdentityFile {folder}/host_key\nIdentityAgent none\nStrictHostKeyChecking no\n"
            "UserKnownHostsFile /dev/null\nLogLevel ERROR\n"
            f"ProxyCommand {shlex.join([*SUDO, 'unshare', '--mount', 'sh', '-ec', server])}\n"
        )
        bin_folder.mkdir()
        (bin_folder / "ssh").write_text(
            f'#!/bin/sh\nexec {program("ssh")} -F {folder}/ssh_config "$@"\n'
        )
        (bin_folder / "ssh").chmod(0o755)

    def _answers(self):
        assert self._process.poll() is None, "the engine has ended"
        with socket.socket(socket.AF_UNIX) as probe:
            if probe.connect_ex(self.unix.removeprefix("unix://")):
                return False
        with contextlib.suppress(DockerException), docker.APIClient(self.unix) as client:
            return client.ping()
