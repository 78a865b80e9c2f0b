"""Makes what the guests boot from: Debian's kernel and its modules, an initramfs, and a key."""

import fcntl
import hashlib
import lzma
import os
import re
import shutil
import subprocess
from pathlib import Path

HERE = Path(__file__).resolve().parent
PATH = os.environ["PATH"] + ":/usr/sbin:/sbin"
# Enough to mount this machine's files. The guests load the rest from there.
EARLY_MODULES = ["virtio_pci", "9pnet_virtio", "9p", "overlay"]
# A tenth of the package, so that depmod is quick.
MODULE_FOLDERS = ["arch", "crypto", "lib", "net", "drivers/char", "drivers/virtio",
                  "drivers/net/virtio_net.*", "drivers/net/net_failover.*",
                  "drivers/infiniband/core", "drivers/infiniband/sw", "fs/9p", "fs/fscache",
                  "fs/netfs", "fs/configfs", "fs/overlayfs", "fs/nfs*", "fs/lockd"]


def output_of(*argv: str | Path, cwd: Path) -> str:
    result = subprocess.run(argv, cwd=cwd, env={**os.environ, "PATH": PATH}, text=True,
                            capture_output=True)
    if result.returncode:
        raise RuntimeError(f"cannot make the guests' image: {argv} said: {result.stderr}")
    return result.stdout


def unpack_packages(folder: Path) -> None:
    """Installing these would add a kernel and an NFS server to this machine."""
    depends = output_of("apt-cache", "depends", "linux-image-amd64", cwd=folder)
    kernel = re.search(r"Depends: (linux-image\S+)", depends)
    if not kernel:
        raise RuntimeError("apt does not know Debian's linux-image-amd64; try apt-get update")
    output_of("apt-get", "download", kernel[1], "nfs-kernel-server", cwd=folder)
    for package in folder.glob("*.deb"):
        output_of("dpkg-deb", "--extract", package, "packages", cwd=folder)
        package.unlink()


def keep_kernel(folder: Path) -> None:
    """Decompressed here, since that takes a guest many seconds."""
    [compressed] = folder.glob("packages/boot/vmlinuz-*")
    data = compressed.read_bytes()
    (folder / "kernel").write_bytes(
        lzma.LZMADecompressor().decompress(data[data.index(b"\xfd7zXZ\0\0"):]))


def keep_modules(folder: Path) -> str:
    """Returns the kernel's version."""
    [source] = [path.parent for path in folder.glob("packages/**/modules.order")]
    kept = ["modules.*", *(f"kernel/{name}" for name in MODULE_FOLDERS)]
    for path in [path for pattern in kept for path in source.glob(pattern)]:
        target = folder / "lib/modules" / source.name / path.relative_to(source)
        target.parent.mkdir(parents=True, exist_ok=True)
        path.rename(target)
    output_of("depmod", "--basedir", folder, source.name, cwd=folder)
    return source.name


def make_initramfs(folder: Path, version: str) -> None:
    root = folder / "packages/initramfs"
    root.mkdir()
    shutil.copy("/bin/busybox", root)
    shutil.copy(HERE / "guest/init", root)
    steps = output_of("modprobe", "--dirname", folder, "--set-version", version, "--show-depends",
                      "--all", *EARLY_MODULES, cwd=folder)
    for number, module in enumerate(dict.fromkeys(re.findall(r"insmod (\S+)", steps))):
        shutil.copy(module, root / f"module-{number:02}-{Path(module).name}")
    output_of("sh", "-c", "ls | /bin/busybox cpio -o -H newc >../../initramfs", cwd=root)


def provide_image(folder: Path) -> None:
    """Does nothing if the folder has an image that was made in the same way."""
    recipe = hashlib.sha256((HERE / "image.py").read_bytes() + (HERE / "guest/init").read_bytes())
    folder.mkdir(parents=True, exist_ok=True)
    with open(folder / "recipe", "a+") as stamp:
        fcntl.flock(stamp, fcntl.LOCK_EX)
        stamp.seek(0)
        if stamp.read() == recipe.hexdigest():
            return
        stamp.truncate(0)
        for name in "packages", "lib", "sbin", "ssh":
            shutil.rmtree(folder / name, ignore_errors=True)
        unpack_packages(folder)
        keep_kernel(folder)
        make_initramfs(folder, keep_modules(folder))
        (folder / "packages/usr/sbin").rename(folder / "sbin")
        shutil.rmtree(folder / "packages")
        (folder / "ssh").mkdir()
        output_of("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", "ssh/key", cwd=folder)
        stamp.write(recipe.hexdigest())
