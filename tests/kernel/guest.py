"""Runs a shell script as root under Debian's stock kernel, in QEMU's software emulation.

The guest has no network. It sees this machine's files read-only, and one folder that it may write.
"""

import re
import shlex
import shutil
import subprocess

from tests.support.tools import ROOT, tool

KERNEL = ROOT / ".tools/kernel"
# Installing these would start their services on this machine.
NFS_SERVER = ("nfs-kernel-server", "nfs-common", "rpcbind", "libnfsidmap1", "libevent-core-2.1-7", "libwrap0")
# The first process. It learns the shared folder from the kernel's command line.
INIT = """#!/busybox sh
for module in /*.ko; do /busybox insmod $module; done
share() { /busybox mount -t 9p -o trans=virtio,version=9p2000.L,msize=262144,$1 $2 $3; }
share ro,cache=loose machine /machine
share rw folder /machine$FOLDER
for each in proc:proc sysfs:sys devtmpfs:dev cgroup2:sys/fs/cgroup tmpfs:run tmpfs:dev/shm; do
  /busybox mkdir -p /machine/${each#*:} && /busybox mount -t ${each%:*} none /machine/${each#*:}
done
export PATH=/usr/sbin:/usr/bin
exec /busybox switch_root /machine /bin/sh -c 'cd $FOLDER; sh -e script >log 2>&1; echo $? >status; busybox poweroff -f'
"""


def output_of(*command, **options):
    return subprocess.check_output(command, text=True, **options)


def unpack(folder, *packages):
    output_of("apt-get", "-qq", "download", *packages, cwd=folder)
    for each in folder.glob("*.deb"):
        output_of("dpkg", "--extract", each, folder)


def unpack_the_kernel():
    """The package is never installed, and its modules for the shared folders go into a small first file system."""
    shutil.rmtree(KERNEL, ignore_errors=True)
    (first := KERNEL / "first/machine").mkdir(parents=True)
    package = re.search(r"Depends: (linux-image\S+)", output_of("apt-cache", "depends", "linux-image-amd64"))[1]
    unpack(KERNEL, package, *NFS_SERVER)
    release = package.removeprefix("linux-image-")
    output_of(tool("depmod"), "--basedir", KERNEL, release)
    flags = (f"--dirname={KERNEL}", f"--set-version={release}", "--show-depends", "--all")
    needed = re.findall(r"insmod (\S+)", output_of(tool("modprobe"), *flags, "virtio_pci", "9pnet_virtio", "9p"))
    for number, module in enumerate(dict.fromkeys(needed)):
        shutil.copy(module, first.with_name(f"{number:02}.ko"))
    shutil.copy(tool("busybox"), first.parent)
    first.with_name("init").write_text(INIT)
    first.with_name("init").chmod(0o755)
    output_of(
        "sh", "-c", "ls | cpio --quiet --create --format=newc >../partial && mv ../partial ../initrd", cwd=first.parent
    )


def run_in_a_guest(folder, script, environment, seconds=600, devices=()):
    """Fails unless the script succeeds. Its output is `folder/log`."""
    if not (KERNEL / "initrd").exists():
        unpack_the_kernel()
    exports = "".join(f"export {name}={shlex.quote(str(value))}\n" for name, value in environment.items())
    (folder / "script").write_text(exports + script)
    command = [tool("qemu-system-x86_64"), "-accel", "tcg", "-cpu", "max", "-smp", "2", "-m", "2G", "-nic", "none"]
    command += [
        "-nographic",
        "-no-reboot",
        "-kernel",
        next(KERNEL.glob("boot/vmlinuz-*")),
        "-initrd",
        KERNEL / "initrd",
    ]
    command += ["-append", f"console=ttyS0 quiet panic=-1 mitigations=off FOLDER={folder}"]
    command += ["-virtfs", "local,path=/,mount_tag=machine,security_model=none,multidevs=remap,readonly=on"]
    command += ["-virtfs", f"local,path={folder},mount_tag=folder,security_model=none"]
    console = output_of(*command, *devices, stdin=subprocess.DEVNULL, timeout=seconds)
    assert (folder / "status").exists(), console
    assert (folder / "status").read_text() == "0\n", (folder / "log").read_text()
